//! Web servers, and the requests that S3 shares with them. Each redirect's address is checked like the first.

use gridcoop_model::{Creation, Digest};
use gridcoop_service_kit::hashing::hash;
use tokio::io::AsyncBufReadExt;
use url::Url;

use super::Fault;
use super::client::Client;
use super::curl::{Curl, verdict};
use super::server::{Server, contents, encoded_path, exists};
use super::sink::{Sink, patiently};
use crate::outputs::Found;

const MAX_REDIRECTS: usize = 10;

/// The body is still to be read.
pub(super) struct Response {
    status: u16,
    head: String,
    pub client: Client,
}

impl Response {
    pub(super) async fn of(mut client: Client) -> Result<Self, Fault> {
        // curl writes the head before any of the body.
        if patiently(client.stdout.fill_buf()).await??.is_empty() {
            verdict(client.finish().await?)?;
        }
        let heads = String::from_utf8_lossy(&std::fs::read(client.home.path("head"))?).into_owned();
        let head = heads.rsplit("\nHTTP/").next().unwrap_or_default().to_owned();
        Ok(Self { status: head.split_whitespace().nth(1).and_then(|it| it.parse().ok()).unwrap_or(0), head, client })
    }

    fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    pub(super) fn successful(self) -> Result<Self, Fault> {
        let said = format!("the server answers with status {}", self.status);
        match self.status {
            200..=299 => Ok(self),
            401 | 403 => Fault::refused(format!("{said}; give the right credential with \"coop credential add\"")),
            404 | 410 => Fault::refused(format!("{said}: there is no such file")),
            412 => exists(),
            429 | 503 => Err(Fault::Unreached(said)),
            408 | 500 | 502 | 504 => Err(Fault::Broken(said)),
            _ => Err(Fault::Refused(said)),
        }
    }
}

/// Where a redirect leads, if it may be followed.
fn redirected(from: &Url, location: &str) -> Result<Url, Fault> {
    match from.join(location) {
        Ok(to) if to.scheme() == "https" || to.scheme() == from.scheme() => Ok(to),
        _ => Fault::refused("it redirects to another protocol, or from https to http"),
    }
}

impl Server<'_> {
    /// `file` is the body, and `options` add to each request.
    async fn request(
        &self,
        method: &str,
        path: &str,
        file: Option<&Found>,
        options: impl Fn(Curl) -> Curl,
    ) -> Result<Response, Fault> {
        let mut url = self.url.clone();
        if path != self.path() {
            url.set_path(&encoded_path(path));
        }
        for _ in 0..=MAX_REDIRECTS {
            let payload: Digest = file.map_or_else(|| hash(""), |file| file.stored.digest);
            let mut curl = match url.scheme() {
                "s3" => self.s3(method, path, "", payload).await?,
                // A password goes only to the server that it was given for.
                _ if url.origin() == self.url.origin() => self.signed_in(self.curl(&url).await?),
                _ => self.curl(&url).await?,
            };
            if let Some(file) = file {
                let length = format!("Content-Length: {}", file.stored.size.0);
                curl = curl.with("upload-file", "-").with("header", &length).with("header", "Transfer-Encoding:");
            }
            let mut client = options(curl).with("dump-header", "head").start(self.remote)?;
            if let Some(file) = file {
                client.feed(contents(file).await?).await?;
            }
            let response = Response::of(client).await?;
            match response.header("location").filter(|_| self.is_web() && (301..=308).contains(&response.status)) {
                Some(location) if file.is_none() || response.status != 303 => url = redirected(&url, location)?,
                _ => return Ok(response),
            }
        }
        Fault::refused(format!("it redirects more than {MAX_REDIRECTS} times"))
    }

    pub(super) async fn http_get(&self, path: &str, sink: &mut Sink) -> Result<(), Fault> {
        let (had, version) = (sink.length, sink.version.clone().filter(|_| sink.length > 0));
        let options = |curl: Curl| match &version {
            Some(version) => curl.with("range", &format!("{had}-")).with("header", &format!("If-Range: {version}")),
            None => curl,
        };
        let response = self.request("GET", path, None, options).await?;
        let tag = response.header("etag").filter(|tag| !tag.starts_with("W/"));
        let current = tag.or(response.header("last-modified")).map(String::from);
        let carries_on = response.header("content-range").is_some_and(|it| it.starts_with(&format!("bytes {had}-")));
        // S3 ignores If-Range, so the version is compared here too.
        if response.status == 416 || response.status == 206 && !(carries_on && current == version) {
            sink.start_over(None).await?;
            return Err(Fault::Broken("it changed while it was being fetched".into()));
        }
        let mut response = response.successful()?;
        if response.status != 206 {
            sink.start_over(current).await?;
        }
        sink.drain(&mut response.client.stdout).await?;
        verdict(response.client.finish().await?)
    }

    pub(super) async fn http_put(&self, path: &str, file: &Found, creation: Creation) -> Result<(), Fault> {
        let is_new = creation == Creation::DontOverwrite;
        // Not every server heeds If-None-Match.
        if is_new
            && self.request("HEAD", path, None, |curl| curl.flag("head").with("output", "/dev/null")).await?.status
                == 200
        {
            return exists();
        }
        let options = |curl: Curl| if is_new { curl.with("header", "If-None-Match: *") } else { curl };
        verdict(self.request("PUT", path, Some(file), options).await?.successful()?.client.finish().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_stays_on_the_web_and_never_loses_its_encryption() {
        let follows = |to: &str| redirected(&"https://a.example/x".parse().unwrap(), to).is_ok();
        let places = ["/y", "https://b.example/", "http://a.example/", "file:///x", "ftp://a.example/"];
        assert_eq!(places.map(follows), [true, true, false, false, false]);
    }
}
