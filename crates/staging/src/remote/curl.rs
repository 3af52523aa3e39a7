//! One run of curl. All that it is told lies in a private file, and nothing on its command line.

use std::net::IpAddr;

use url::Url;

use super::client::{Client, Home};
use super::server::Server;
use super::{Fault, Remote};

pub(super) struct Curl(String);

impl Curl {
    pub(super) fn new(url: &str) -> Self {
        let always =
            "silent\nshow-error\ngloboff\npath-as-is\nconnect-timeout = 30\nspeed-limit = 1024\nspeed-time = 120\n";
        Self(always.into()).with("url", url)
    }

    pub(super) fn with(mut self, option: &str, value: &str) -> Self {
        let escapes = [('\\', "\\\\"), ('"', "\\\""), ('\n', "\\n"), ('\r', "\\r"), ('\0', "")];
        let value = escapes.into_iter().fold(value.to_owned(), |value, (from, to)| value.replace(from, to));
        self.0 += &format!("{option} = \"{value}\"\n");
        self
    }

    pub(super) fn flag(mut self, option: &str) -> Self {
        self.0 += &format!("{option}\n");
        self
    }

    pub(super) fn start(self, remote: &Remote) -> Result<Client, Fault> {
        let home = Home::new(&remote.homes)?;
        home.write("options", &self.0, 0o600)?;
        let mut command = home.command("curl");
        command.args(["--disable", "--config", "options"]);
        Ok(Client::start(command, home)?)
    }
}

impl Server<'_> {
    /// It can reach only the checked address, and follows no redirect.
    pub(super) async fn curl(&self, url: &Url) -> Result<Curl, Fault> {
        let pin = match self.address(url).await? {
            IpAddr::V4(address) => format!("::{address}:"),
            IpAddr::V6(address) => format!("::[{address}]:"),
        };
        let mut bare = url.clone();
        bare.set_username("").and(bare.set_password(None)).ok();
        let mut curl = Curl::new(bare.as_str()).with("proto", &format!("={}", url.scheme())).with("connect-to", &pin);
        if let Some(proxy) = &self.remote.policy.proxy {
            curl = curl.with("proxy", proxy).flag("proxytunnel").flag("suppress-connect-headers");
        }
        if let Some(ca) = &self.remote.policy.ca {
            curl = curl.with("cacert", &ca.to_string_lossy());
        }
        Ok(curl)
    }

    pub(super) fn signed_in(&self, curl: Curl) -> Curl {
        match (&self.credential.user, &self.credential.password) {
            (user, _) if user.is_empty() => curl,
            (user, password) => curl.with("user", &format!("{user}:{password}")),
        }
    }
}

/// What curl's exit status means.
pub(super) fn verdict((code, words): (i32, String)) -> Result<(), Fault> {
    match code {
        0 => Ok(()),
        5..=7 | 35 => Err(Fault::Unreached(words)),
        67 => Fault::refused(format!("{words}; give the right password with \"coop credential add\"")),
        60 => Fault::refused(words.split(" More details").next().unwrap_or_default()),
        1 | 3 | 9 | 19 | 25 | 78 => Err(Fault::Refused(words)),
        2 | 77 => Err(Fault::Site(std::io::Error::other(words))),
        _ => Err(Fault::Broken(words)),
    }
}
