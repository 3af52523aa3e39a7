//! The calling side of TLS and tokens.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Request, Status};

use crate::proxy::Proxy;
use crate::telemetry;

/// A peer that answers no ping for this long is taken to be gone, which ends every call to it.
pub(crate) const PING_EVERY: Duration = Duration::from_secs(10);
pub(crate) const PING_TIMEOUT: Duration = Duration::from_secs(20);

/// Many times one call's window, so that calls whose readers have stalled do not hold up the rest on their connection.
pub(crate) const CONNECTION_WINDOW: u32 = 1 << 30;

/// What generated clients are built on: `StoreClient::new(connection)`.
pub type Connection = InterceptedService<Channel, Credentials>;

/// Connects at the first call, and again whenever the connection has dropped. Trusts only the authority in `ca_pem`.
pub fn channel(url: &str, ca_pem: &str) -> Result<Channel> {
    Ok(endpoint(url, ca_pem)?.connect_lazy())
}

/// The same, through an HTTP proxy if one is named. TLS still ends at `url`, so the proxy can read nothing.
pub fn channel_via(url: &str, ca_pem: &str, proxy: Option<&str>) -> Result<Channel> {
    let Some(proxy) = proxy.map(str::parse::<Proxy>).transpose()? else { return channel(url, ca_pem) };
    Ok(endpoint(url, ca_pem)?.connect_with_connector_lazy(tower::service_fn(move |to| proxy.clone().tunnel(to))))
}

fn endpoint(url: &str, ca_pem: &str) -> Result<Endpoint> {
    ensure!(url.starts_with("https://"), "{url:?} is not an address that starts with https://");
    let endpoint = Endpoint::from_shared(url.to_owned()).with_context(|| format!("{url:?} is not an address"))?;
    let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca_pem)).timeout(PING_EVERY);
    Ok(endpoint
        .tls_config(tls)
        .context("the authority's certificate cannot be used")?
        .connect_timeout(PING_EVERY)
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_connection_window_size(CONNECTION_WINDOW))
}

/// Sends what `token` gives, and the current trace, with every call.
pub fn authorised(channel: Channel, token: impl Fn() -> String + Send + Sync + 'static) -> Connection {
    InterceptedService::new(channel, Credentials(Arc::new(token)))
}

#[derive(Clone)]
pub struct Credentials(Arc<dyn Fn() -> String + Send + Sync>);

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let value = format!("Bearer {}", (self.0)()).parse().map_err(|_| crate::caller::not_signed_in())?;
        request.metadata_mut().insert("authorization", value);
        telemetry::send_trace(request.metadata_mut());
        Ok(request)
    }
}
