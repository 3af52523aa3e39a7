//! S3 at the endpoint that the credential names. Requests are signed here, because older curls sign them wrongly.

use aws_lc_rs::hmac;
use gridcoop_model::{Digest, limits};
use gridcoop_proto::v1;
use gridcoop_service_kit::hashing::hash;
use url::{Position, Url};

use super::Fault;
use super::curl::{Curl, verdict};
use super::http::Response;
use super::server::{Listing, Server, encoded, encoded_path};
use super::sink::listing;

/// Signature version 4. The query must be sorted, and `time` is like `20130524T000000Z`.
fn authorisation(keys: &v1::Credential, method: &str, url: &Url, payload: Digest, time: &str) -> String {
    const SIGNED: &str = "host;x-amz-content-sha256;x-amz-date";
    let (host, query) = (&url[Position::BeforeHost..Position::AfterPort], url.query().unwrap_or_default());
    let headers = format!("host:{host}\nx-amz-content-sha256:{payload}\nx-amz-date:{time}\n");
    let request = hash(format!("{method}\n{}\n{query}\n{headers}\n{SIGNED}\n{payload}", url.path()));
    let parts = [&time[..8], if keys.region.is_empty() { "us-east-1" } else { &keys.region }, "s3", "aws4_request"];
    let scope = parts.join("/");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{request}");
    let sign = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature = hex::encode(parts.into_iter().chain([&*text]).fold(format!("AWS4{}", keys.password).into(), sign));
    format!("AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={SIGNED}, Signature={signature}", keys.user)
}

impl Server<'_> {
    pub(super) async fn s3(&self, method: &str, path: &str, query: &str, payload: Digest) -> Result<Curl, Fault> {
        let endpoint =
            Url::parse(&self.credential.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let Some(mut url) = endpoint else {
            return Fault::refused(
                "no endpoint is known for it; give one with \"coop credential add s3://BUCKET --endpoint URL\"",
            );
        };
        let bucket = self.url.host_str().unwrap_or_default();
        url.set_path(&format!("{}/{bucket}{}", url.path().trim_end_matches('/'), encoded_path(path)));
        url.set_query(Some(query).filter(|query| !query.is_empty()));
        let curl = self.curl(&url).await?.with("header", "Content-Type: application/octet-stream");
        if self.credential.user.is_empty() {
            return Ok(curl);
        }
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ").to_string();
        let signature = format!("Authorization: {}", authorisation(&self.credential, method, &url, payload, &time));
        let headers = [signature, format!("x-amz-date: {time}"), format!("x-amz-content-sha256: {payload}")];
        Ok(headers.iter().fold(curl, |curl, header| curl.with("header", header)))
    }

    pub(super) async fn s3_list(&self, folder: &str) -> Result<Listing, Fault> {
        let (prefix, mut names, mut resume) = (&folder[1..], Listing::new(), String::new());
        for _ in 0..limits::FILES / 10 {
            let query = format!("{resume}delimiter=%2F&list-type=2&prefix={}", encoded(prefix));
            let client = self.s3("GET", "", &query, hash("")).await?.with("dump-header", "head").start(self.remote)?;
            let mut client = Response::of(client).await?.successful()?.client;
            let text = listing(&mut client.stdout).await?;
            verdict(client.finish().await?)?;
            let mut page = xmlparser::Tokenizer::from(&*text).flatten();
            let (mut open, mut next) = (Vec::new(), None);
            for token in &mut page {
                use xmlparser::{ElementEnd, Token};
                match (token, &open[..]) {
                    (Token::ElementStart { local, .. }, _) => open.push(local.as_str()),
                    (Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. }, _) => _ = open.pop(),
                    (Token::Text { text }, [_, "NextContinuationToken"]) => next = Some(unescaped(&text)?),
                    (Token::Text { text }, [_, "Contents", "Key"] | [_, "CommonPrefixes", "Prefix"]) => {
                        let name = unescaped(&text)?.strip_prefix(prefix).unwrap_or_default().to_owned();
                        names.push((name.trim_end_matches('/').into(), name.ends_with('/')));
                    }
                    _ => {}
                }
            }
            match next {
                Some(_) if names.len() > crate::walk::MAX_ENTRIES => break,
                Some(token) => resume = format!("continuation-token={}&", encoded(&token)),
                None if names.is_empty() && !prefix.is_empty() => return Fault::refused("there is no such folder"),
                None => return Ok(names),
            }
        }
        Fault::refused("the folder's listing is too long")
    }
}

/// One text at a time, because the tree parser would recurse as deep as a server nests its answer.
fn unescaped(text: &str) -> Result<String, Fault> {
    let xml = format!("<a>{text}</a>");
    let document =
        roxmltree::Document::parse(&xml).map_err(|error| Fault::Refused(format!("its listing is damaged: {error}")))?;
    Ok(document.root_element().text().unwrap_or_default().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_signed_as_in_the_worked_example_of_the_specification() {
        let keys = v1::Credential { password: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into(), ..Default::default() };
        let url = "https://examplebucket.s3.amazonaws.com/?max-keys=2&prefix=J".parse().unwrap();
        let header = authorisation(&keys, "GET", &url, hash(""), "20130524T000000Z");
        assert!(header.ends_with("=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"), "{header}");
    }
}
