//! Sends a file to its owner as an attachment, through the site's relay.

use base64::Engine;
use gridcoop_model::Bytes;
use tokio::io::AsyncReadExt;

use super::Fault;
use super::curl::{Curl, verdict};
use super::server::{Server, contents, encoded};
use crate::outputs::Found;

const MAX_SIZE: Bytes = Bytes(10 << 20);

impl Server<'_> {
    pub(super) async fn mail(&self, file: &Found) -> Result<(), Fault> {
        // The store vouches for the owner's address with a credential, which nobody can add by hand.
        let Some((mail, to)) = self.remote.policy.mail.as_ref().zip(self.credential.prefix.strip_prefix("mailto:"))
        else {
            return Fault::refused("mail goes only to the address of the job's owner");
        };
        if file.stored.size > MAX_SIZE {
            return Fault::refused(format!("a file that is mailed may have at most {MAX_SIZE}"));
        }
        let mut data = Vec::new();
        contents(file).await?.read_to_end(&mut data).await?;
        let name = encoded(file.stored.path.as_str().rsplit('/').next().unwrap_or_default());
        let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %H:%M:%S +0000");
        let mut message = format!(
            "From: {}\r\nTo: {to}\r\nDate: {date}\r\nSubject: Your job's output {name}\r\nMIME-Version: 1.0\r\n\
             Content-Type: application/octet-stream\r\nContent-Disposition: attachment; filename*=UTF-8''{name}\r\n\
             Content-Transfer-Encoding: base64\r\n\r\n",
            mail.from
        );
        message.extend(data.chunks(57).map(|line| base64::engine::general_purpose::STANDARD.encode(line) + "\r\n"));
        let curl = Curl::new(&mail.relay).with("proto", "=smtp,smtps").with("mail-from", &mail.from);
        let mut client = curl.with("mail-rcpt", to).with("upload-file", "-").start(self.remote)?;
        client.feed(message.as_bytes()).await?;
        verdict(client.finish().await?)
    }
}
