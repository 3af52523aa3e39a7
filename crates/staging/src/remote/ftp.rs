//! FTP, in passive mode. Data comes from the checked address, whichever one the server names.

use gridcoop_model::Creation;

use super::Fault;
use super::curl::{Curl, verdict};
use super::server::{Listing, Server, contents, encoded_path, exists};
use super::sink::{Sink, listing};
use crate::outputs::Found;

const CANNOT_RESUME: [i32; 2] = [31, 36];

/// One line of a listing in the style of Unix or of DOS.
fn entry(line: &str) -> Option<(String, bool)> {
    let is_dos = line.starts_with(|first: char| first.is_ascii_digit());
    let name = (0..if is_dos { 3 } else { 8 }).try_fold(line, |rest, _| Some(rest.trim_start().split_once(' ')?.1))?;
    let name = if line.starts_with('l') { name.split(" -> ").next()? } else { name };
    Some((name.trim_start().into(), line.starts_with('d') || line.split_whitespace().nth(2) == Some("<DIR>")))
}

impl Server<'_> {
    async fn ftp(&self, path: &str) -> Result<Curl, Fault> {
        let mut url = self.url.clone();
        url.set_path(&encoded_path(path));
        Ok(self.signed_in(self.curl(&url).await?).flag("ftp-skip-pasv-ip"))
    }

    pub(super) async fn ftp_get(&self, path: &str, sink: &mut Sink) -> Result<(), Fault> {
        let mut client = self.ftp(path).await?.with("continue-at", &sink.length.to_string()).start(self.remote)?;
        sink.drain(&mut client.stdout).await?;
        let end = client.finish().await?;
        if CANNOT_RESUME.contains(&end.0) {
            sink.start_over(None).await?;
        }
        verdict(end)
    }

    pub(super) async fn ftp_list(&self, folder: &str) -> Result<Listing, Fault> {
        let mut client = self.ftp(folder).await?.start(self.remote)?;
        let text = listing(&mut client.stdout).await?;
        verdict(client.finish().await?).map(|()| text.lines().filter_map(entry).collect())
    }

    pub(super) async fn ftp_put(&self, path: &str, file: &Found, creation: Creation) -> Result<(), Fault> {
        if creation == Creation::DontOverwrite {
            let mut client = self.ftp(path).await?.flag("head").start(self.remote)?;
            let about = listing(&mut client.stdout).await?;
            match verdict(client.finish().await?) {
                Ok(()) if about.contains("Content-Length") => return exists(),
                Ok(()) | Err(Fault::Refused(_)) => {}
                Err(fault) => return Err(fault),
            }
        }
        let curl = self.ftp(path).await?.with("upload-file", "-").flag("ftp-create-dirs");
        let mut client = if creation == Creation::Append { curl.flag("append") } else { curl }.start(self.remote)?;
        client.feed(contents(file).await?).await?;
        verdict(client.finish().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listings_of_unix_and_dos_are_read() {
        let text = "total 8\ndrwxr-xr-x  2 0 0  4096 Jan 02  2020 a b\nlrwxrwxrwx 1 0 0 1 Jan 02 10:00 l -> x\n\
            01-02-20  10:00AM       <DIR>          d\n01-02-20  10:00AM   12 f";
        let expected = [("a b", true), ("l", false), ("d", true), ("f", false)].map(|(name, is)| (name.into(), is));
        assert_eq!(Vec::from_iter(text.lines().filter_map(entry)), expected);
    }
}
