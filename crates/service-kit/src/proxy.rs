//! Tunnels through an HTTP proxy. No message here shows its password.
//!
//! hyper-util reads the address and `no_proxy`. Its own tunnel is not used, as it drops the status of a refusal.

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use anyhow::{Context, Result};
use http::{HeaderValue, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// Less than a channel allows for connecting, so that the error can name the proxy.
const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_REPLY_BYTES: u64 = 1 << 16;

/// Read from `[http://][USER:PASSWORD@]HOST[:PORT]`, and shown as `HOST:PORT`.
#[derive(Clone)]
pub struct Proxy {
    address: String,
    authorization: Option<HeaderValue>,
}

impl FromStr for Proxy {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let read = || {
            // An unescaped / or @ in a password would make a part of it the host.
            let uri: Uri = text.parse().ok()?;
            let host_and_port = uri.authority()?.as_str().rsplit('@').next()?;
            let is_whole = text.matches('@').count() == usize::from(uri.authority()?.as_str().contains('@'));
            let port = if host_and_port == uri.host()? { 80 } else { uri.port_u16()? };
            let found = Matcher::builder().all(text).build().intercept(&Uri::from_static("https://any"))?;
            let proxy = Self { address: format!("{}:{port}", uri.host()?), authorization: found.basic_auth().cloned() };
            (is_whole && found.uri().scheme_str() == Some("http")).then_some(proxy)
        };
        read().context(
            "the proxy's address cannot be used; write it as http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, \
             with any punctuation in the password percent-encoded",
        )
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

impl Proxy {
    pub(crate) async fn tunnel(self, to: Uri) -> io::Result<TokioIo<TcpStream>> {
        let target = format!("{}:{}", to.host().unwrap_or_default(), to.port_u16().unwrap_or(443));
        let trouble = match tokio::time::timeout(TIMEOUT, self.ask(&target)).await {
            Ok(Ok((status, stream))) if status.is_success() => return Ok(TokioIo::new(stream)),
            Ok(Ok((status, _))) => format!("refused a tunnel to {target} with status {status}"),
            Ok(Err(error)) => format!("gave no tunnel to {target}: {error}"),
            Err(_) => format!("gave no tunnel to {target} in {} s", TIMEOUT.as_secs()),
        };
        Err(io::Error::other(format!("the proxy {self} {trouble}")))
    }

    async fn ask(&self, target: &str) -> io::Result<(StatusCode, TcpStream)> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
        if let Some(authorization) = &self.authorization {
            request.extend([b"Proxy-Authorization: ", authorization.as_bytes(), b"\r\n"].concat());
        }
        request.extend(b"\r\n");
        let mut stream = TcpStream::connect(&self.address).await?;
        stream.set_nodelay(true)?;
        stream.write_all(&request).await?;
        Ok((read_status(&mut stream).await?, stream))
    }
}

/// Reads a reply's head. In TLS the client speaks first, so the buffer takes nothing of the tunnel's.
async fn read_status(stream: impl AsyncRead + Unpin) -> io::Result<StatusCode> {
    let mut lines = BufReader::new(stream.take(MAX_REPLY_BYTES)).split(b'\n');
    let first = lines.next_segment().await?.unwrap_or_default();
    let code = first.strip_prefix(b"HTTP/").and_then(|rest| rest.trim_ascii().split(|byte| *byte == b' ').nth(1));
    if let Some(status) = code.and_then(|code| StatusCode::from_bytes(code).ok()) {
        while let Some(line) = lines.next_segment().await? {
            if line.trim_ascii().is_empty() {
                return Ok(status);
            }
        }
    }
    Err(io::Error::other("its answer is cut short, or is not HTTP"))
}

/// The proxy that `https_proxy` names for `url`, unless `no_proxy` exempts it. Either may be in capitals.
pub fn from_variables(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either =
        |name: &str| [name, &name.to_uppercase()].into_iter().filter_map(&variable).find(|set| !set.is_empty());
    let exempt = either("no_proxy").unwrap_or_default();
    // The matcher is asked only about the exemption: it would pass over a malformed proxy in silence.
    let matcher = Matcher::builder().all("any").no(exempt.as_str()).build();
    let is_exempt = exempt.trim() == "*" || matcher.intercept(&url.parse().ok()?).is_none();
    either("https_proxy").filter(|_| !is_exempt)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_becomes_basic_authorization_and_is_never_shown() {
        let proxy: Proxy = "http://ada:s%40cret@cache.example:3128/".parse().unwrap();
        assert_eq!(proxy.to_string(), "cache.example:3128");
        assert_eq!(proxy.authorization.unwrap(), "Basic YWRhOnNAY3JldA==");
        assert_eq!("cache.example".parse::<Proxy>().unwrap().to_string(), "cache.example:80");
        for bad in
            ["socks5://a:cret@b:1", "https://a:cret@b", "http://a:1/cret@b", "http://a:s@cret@b", "http://a:cret"]
        {
            assert!(!format!("{:?}", bad.parse::<Proxy>().err().expect(bad)).contains("cret"));
        }
    }

    #[test]
    fn no_proxy_exempts_domains_networks_and_everything() {
        let chosen = |url, exempt: &str| {
            from_variables(url, |name| match name {
                "https_proxy" => Some(String::new()),
                "HTTPS_PROXY" => Some("cache:1".into()),
                "no_proxy" => Some(exempt.into()),
                _ => None,
            })
        };
        assert_eq!(chosen("https://coop.example:7", "other.example").unwrap(), "cache:1");
        assert_eq!(chosen("https://coop.example:7", "a, .example"), None);
        assert_eq!(chosen("https://192.0.2.1", "192.0.2.0/24"), None);
        assert_eq!(chosen("https://192.0.2.1", "*"), None);
    }

    #[tokio::test]
    async fn only_a_whole_http_head_gives_a_status() {
        assert_eq!(read_status(&b"HTTP/1.0 200\r\nVia: \xff\r\n\r\n"[..]).await.unwrap(), 200);
        for reply in ["", "SSH-2.0 200 x\r\n\r\n", "HTTP/1.1 200 OK\r\nVia: a"] {
            assert!(read_status(reply.as_bytes()).await.is_err(), "{reply}");
        }
    }
}
