//! Where a staged file comes from or goes to.

use std::path::PathBuf;

use gridcoop_model::{Invalid, remote_scheme};
use percent_encoding::percent_decode_str;

use crate::{Credential, local_path};

const SCHEMES: [&str; 10] = ["http", "https", "ftp", "sftp", "scp", "gsiftp", "s3", "mailto", "rns", "coop"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Address {
    /// On the submitter's machine.
    Local(PathBuf),
    /// The URI has lost its password.
    Remote { uri: String, credential: Option<Credential> },
}

impl Address {
    pub fn parse(uri: &str) -> Result<Self, Invalid> {
        let Some(scheme) = remote_scheme(uri) else { return local_path(uri).map(Self::Local) };
        if !SCHEMES.contains(&scheme.as_str()) {
            // Only the scheme is quoted, because the rest may hold a password.
            return Err(Invalid(format!(
                "\"{scheme}:\" addresses cannot be staged; use a file, or {}",
                SCHEMES.join(", ")
            )));
        }
        let rest = &uri[scheme.len() + 1..];
        let Some(rest) = rest.strip_prefix("//") else {
            return match scheme.as_str() {
                "mailto" | "rns" | "coop" => Ok(Self::Remote { uri: format!("{scheme}:{rest}"), credential: None }),
                _ => Err(Invalid(format!("this \"{scheme}:\" address names no host; write {scheme}://HOST/PATH"))),
            };
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let Some(((user, password), host)) =
            authority.rsplit_once('@').and_then(|(who, host)| Some((who.split_once(':')?, host)))
        else {
            return Ok(Self::Remote { uri: format!("{scheme}://{rest}"), credential: None });
        };
        let uri = format!("{scheme}://{user}@{host}{path}");
        let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        Ok(Self::Remote { uri, credential: Some(Credential { prefix: format!("{scheme}://{host}"), user, password }) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_leaves_its_uri() {
        let credential = Credential { prefix: "ftp://host:21".into(), user: "ada".into(), password: "p@ss:w".into() };
        let expected = Address::Remote { uri: "ftp://ada@host:21/a@b".into(), credential: Some(credential) };
        assert_eq!(Address::parse("FTP://ada:p%40ss:w@host:21/a@b"), Ok(expected));
        assert!(!Address::parse("gopher://ada:secret@host").unwrap_err().0.contains("secret"));
    }
}
