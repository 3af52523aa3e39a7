//! GridFTP, through globus-url-copy, with the owner's X.509 proxy.

use std::net::SocketAddr;

use gridcoop_model::Creation;

use super::Fault;
use super::client::{Client, Home};
use super::server::{Listing, Server, contents, encoded_path, exists};
use super::sink::{Sink, listing};
use crate::outputs::Found;

/// Stands for the file's address among the arguments.
const FILE: &str = "FILE";

fn verdict((code, words): (i32, String)) -> Result<(), Fault> {
    let is_final =
        ["No such file", "Permission denied", " 530 ", "gss_", "GSS"].iter().any(|sign| words.contains(sign));
    match code {
        0 => Ok(()),
        _ if words.contains("Unable to connect") => Err(Fault::Unreached(words)),
        _ if is_final => Err(Fault::Refused(words)),
        _ => Err(Fault::Broken(words)),
    }
}

impl Server<'_> {
    async fn globus(&self, path: &str, arguments: &[&str]) -> Result<Client, Fault> {
        if self.credential.x509_proxy.is_empty() {
            return Fault::refused("it needs an X.509 proxy; give one with \"coop credential add --x509-proxy\"");
        }
        let address = SocketAddr::new(self.address(&self.url).await?, self.url.port().unwrap_or(2811));
        let (home, url) = (Home::new(&self.remote.homes)?, format!("gsiftp://{address}{}", encoded_path(path)));
        let (mut command, proxy) =
            (home.command("globus-url-copy"), home.write("proxy", &self.credential.x509_proxy, 0o600)?);
        // With all three set, Globus never falls back on the account's or the host's own certificate.
        command.envs(["X509_USER_PROXY", "X509_USER_CERT", "X509_USER_KEY"].map(|name| (name, &proxy)));
        command.envs(self.remote.policy.grid_certificates.iter().map(|folder| ("X509_CERT_DIR", folder)));
        command.args(["-subject", &format!("host@{}", self.url.host_str().unwrap_or_default())]);
        command.args(arguments.iter().map(|word| if *word == FILE { &url } else { *word }));
        Ok(Client::start(command, home)?)
    }

    pub(super) async fn gridftp_get(&self, path: &str, sink: &mut Sink) -> Result<(), Fault> {
        let mut client = self.globus(path, &[FILE, "-"]).await?;
        sink.start_over(None).await?;
        sink.drain(&mut client.stdout).await?;
        verdict(client.finish().await?)
    }

    pub(super) async fn gridftp_list(&self, folder: &str) -> Result<Listing, Fault> {
        let mut client = self.globus(folder, &["-list", FILE]).await?;
        let text = listing(&mut client.stdout).await?;
        let names = text.lines().filter_map(|line| line.strip_prefix("    ")).map(str::trim_end);
        let names = names.map(|name| (name.trim_end_matches('/').to_owned(), name.ends_with('/')));
        verdict(client.finish().await?).map(|()| names.collect())
    }

    pub(super) async fn gridftp_put(&self, path: &str, file: &Found, creation: Creation) -> Result<(), Fault> {
        if creation == Creation::DontOverwrite {
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            match self.gridftp_list(folder).await {
                Ok(names) if names.iter().any(|entry| entry.0 == name) => return exists(),
                Err(Fault::Refused(words)) if words.contains("No such file") => {}
                other => drop(other?),
            }
        }
        let mut client = self.globus(path, &["-create-dest", "-", FILE]).await?;
        client.feed(contents(file).await?).await?;
        verdict(client.finish().await?)
    }
}
