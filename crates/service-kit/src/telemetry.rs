//! Logs as JSON lines on standard error, and traces over OTLP when an endpoint is set.

use anyhow::{Context, Result};
use opentelemetry::propagation::{Extractor, Injector, TextMapPropagator};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tonic::metadata::{MetadataKey, MetadataMap};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// Sends the last spans when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|provider| provider.shutdown()) {
            tracing::warn!(%error, "the last spans were not exported");
        }
    }
}

/// Call it once, inside the runtime. `COOP_LOG` sets levels, as in `info,gridcoop_bes=debug`.
pub fn start(service: &str) -> Result<Telemetry> {
    let levels: Targets = std::env::var("COOP_LOG").as_deref().unwrap_or("info").parse().context("COOP_LOG")?;
    let provider = std::env::var_os("OTEL_EXPORTER_OTLP_ENDPOINT").map(|_| provider(service)).transpose()?;
    let traces =
        provider.as_ref().map(|provider| tracing_opentelemetry::layer().with_tracer(provider.tracer("gridcoop")));
    let logs =
        tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(levels).with(traces).with(logs).try_init()?;
    Ok(Telemetry(provider))
}

fn provider(service: &str) -> Result<SdkTracerProvider> {
    let exporter =
        opentelemetry_otlp::SpanExporter::builder().with_tonic().build().context("OTEL_EXPORTER_OTLP_ENDPOINT")?;
    let resource = Resource::builder().with_service_name(service.to_owned()).build();
    Ok(SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build())
}

struct Incoming<'a>(&'a http::HeaderMap);

impl Extractor for Incoming<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}

struct Outgoing<'a>(&'a mut MetadataMap);

impl Injector for Outgoing<'_> {
    fn set(&mut self, key: &str, value: String) {
        if let (Ok(key), Ok(value)) = (MetadataKey::from_bytes(key.as_bytes()), value.parse()) {
            self.0.insert(key, value);
        }
    }
}

/// The span of one incoming call, inside the caller's trace.
pub(crate) fn call_span(path: &str, headers: &http::HeaderMap) -> Span {
    let span = tracing::info_span!("call", otel.name = path, otel.kind = "server");
    // It fails only when nothing is exported.
    let _ = span.set_parent(TraceContextPropagator::new().extract(&Incoming(headers)));
    span
}

pub(crate) fn send_trace(metadata: &mut MetadataMap) {
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut Outgoing(metadata));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_made_while_serving_another_stays_in_its_trace() {
        let tracer = SdkTracerProvider::builder().build().tracer("test");
        let _guard =
            tracing_subscriber::registry().with(tracing_opentelemetry::layer().with_tracer(tracer)).set_default();
        let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
        let mut headers = http::HeaderMap::new();
        headers.insert("traceparent", format!("00-{trace}-00f067aa0ba902b7-01").parse().unwrap());
        let mut sent = MetadataMap::new();
        call_span("/coop.v1.Gridqueue/Submit", &headers).in_scope(|| send_trace(&mut sent));
        assert!(sent.get("traceparent").unwrap().to_str().unwrap().starts_with(&format!("00-{trace}-")));
    }
}
