//! `sftp:` and `scp:`, which both use SFTP as today's scp does. OpenSSH checks the host's key and signs in.

use gridcoop_model::Creation;

use super::Fault;
use super::client::{Client, Home};
use super::server::{Listing, Server, contents};
use super::sftp::Sftp;
use super::sink::Sink;
use crate::outputs::Found;

/// Files are named relative to the client's home. Without an IdentityFile, ssh would try the BES account's keys.
const OPTIONS: &str = "IdentityFile=key IdentitiesOnly=yes IdentityAgent=none UserKnownHostsFile=hosts \
    GlobalKnownHostsFile=/dev/null HostKeyAlias=server StrictHostKeyChecking=yes CheckHostIP=no UpdateHostKeys=no \
    NumberOfPasswordPrompts=1 ConnectTimeout=30 ServerAliveInterval=30 LogLevel=ERROR";

/// `/~/` starts at the account's home.
fn on_server(path: &str) -> String {
    path.strip_prefix("/~/").map_or(path.into(), |rest| format!("./{rest}"))
}

impl Server<'_> {
    async fn session(&mut self) -> Result<&mut Sftp, Fault> {
        if self.sftp.is_none() {
            self.sftp = Some(Sftp::open(self.ssh().await?).await?);
        }
        Ok(self.sftp.as_mut().expect("it is open"))
    }

    async fn ssh(&self) -> Result<Client, Fault> {
        let (credential, address) = (&self.credential, self.address(&self.url).await?);
        if credential.host_key.is_empty() || credential.user.is_empty() {
            return Fault::refused(
                "it needs a user and the server's key; give them with \"coop credential add --user --host-key\"",
            );
        }
        let home = Home::new(&self.remote.homes)?;
        home.write(
            "hosts",
            &String::from_iter(credential.host_key.lines().map(|key| format!("server {key}\n"))),
            0o600,
        )?;
        home.write("key", &format!("{}\n", credential.private_key), 0o600)?;
        home.write("password", &credential.password, 0o600)?;
        let mut command = home.command("ssh");
        command.env("SSH_ASKPASS", home.write("ask", "#!/bin/sh\nexec cat password\n", 0o700)?);
        command.env("SSH_ASKPASS_REQUIRE", "force").env("DISPLAY", "none").args(["-F", "/dev/null"]);
        let ways = [("publickey", &credential.private_key), ("password,keyboard-interactive", &credential.password)];
        let ways = Vec::from_iter(ways.iter().filter(|(_, secret)| !secret.is_empty()).map(|(way, _)| *way));
        if ways.is_empty() {
            return Fault::refused("it needs a password or a private key; give one with \"coop credential add\"");
        }
        command.args(OPTIONS.split(' ').flat_map(|option| ["-o", option]));
        command.args(["-o", &format!("PreferredAuthentications={}", ways.join(",")), "-l", &credential.user]);
        command.args(["-p", &self.url.port().unwrap_or(22).to_string(), "-s", "--", &address.to_string(), "sftp"]);
        Ok(Client::start(command, home)?)
    }

    pub(super) async fn sftp_get(&mut self, path: &str, sink: &mut Sink) -> Result<(), Fault> {
        self.session().await?.get(&on_server(path), sink).await
    }

    pub(super) async fn sftp_list(&mut self, folder: &str) -> Result<Listing, Fault> {
        self.session().await?.list(&on_server(folder)).await
    }

    pub(super) async fn sftp_put(&mut self, path: &str, file: &Found, creation: Creation) -> Result<(), Fault> {
        self.session().await?.put(&on_server(path), contents(file).await?, creation).await
    }
}
