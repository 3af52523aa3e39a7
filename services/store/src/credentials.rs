//! Which credential serves which URI.

use gridcoop_model::Invalid;
use gridcoop_proto::v1::Credential;
use prost::Message;
use url::Url;

const MAX_BYTES: usize = 64 << 10;
const MAX_PREFIX_BYTES: usize = 1024;

fn port(url: &Url) -> Option<u16> {
    let usual = match url.scheme() {
        "sftp" | "scp" => Some(22),
        "gsiftp" => Some(2811),
        _ => None,
    };
    url.port_or_known_default().or(usual)
}

pub(crate) fn check(credential: &Credential) -> Result<(), Invalid> {
    let is_server = |url: Url| {
        let is_staged = ["http", "https", "ftp", "sftp", "scp", "gsiftp", "s3"].contains(&url.scheme());
        is_staged && url.has_host() && url.password().is_none() && url.query().is_none()
    };
    let Credential { prefix, user, endpoint, region, .. } = credential;
    if !Url::parse(prefix).is_ok_and(is_server) || prefix.len() > MAX_PREFIX_BYTES {
        return Err(Invalid("a credential is for addresses that start alike; write SCHEME://HOST or SCHEME://HOST/FOLDER, with no password".into()));
    }
    if credential.encoded_len() > MAX_BYTES
        || [prefix, user, endpoint, region].iter().any(|it| it.contains(char::is_control))
    {
        return Err(Invalid("a credential may have at most 64 KiB, and no control character in a name".into()));
    }
    Ok(())
}

/// How closely it fits, if at all. Hosts and folders match only as wholes.
fn fit(credential: &Credential, uri: &Url) -> Option<(usize, bool)> {
    let prefix = Url::parse(&credential.prefix).ok()?;
    if prefix.scheme() == "mailto" {
        return prefix.as_str().eq_ignore_ascii_case(uri.as_str()).then_some((0, false));
    }
    let server = |url: &Url| (url.scheme().replace("scp", "sftp"), url.host_str().map(str::to_lowercase), port(url));
    let (folder, asked) = (prefix.path().trim_end_matches('/'), percent_encoding::percent_decode_str(uri.username()));
    let is_inside = uri.path().strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    let is_hers = uri.username().is_empty() || credential.user.is_empty() || asked.eq(credential.user.bytes());
    let is_named = prefix.username().is_empty() || prefix.username() == uri.username();
    (server(&prefix) == server(uri) && is_inside && is_hers && is_named)
        .then_some((folder.len(), !prefix.username().is_empty()))
}

/// The one that fits best, where the job's own come first. Host keys may come from any that fits.
pub(crate) fn choose(attached: &[Credential], saved: &[Credential], uri: &str) -> Option<Credential> {
    let uri = Url::parse(&gridcoop_model::as_url(uri)).ok()?;
    let all = saved.iter().map(|one| (false, one)).chain(attached.iter().map(|one| (true, one)));
    let mut fitting: Vec<_> = all.filter_map(|(is_own, one)| Some(((is_own, fit(one, &uri)?), one))).collect();
    fitting.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    let host_key = fitting.iter().map(|(_, one)| &one.host_key).find(|key| !key.is_empty()).cloned();
    Some(Credential { host_key: host_key.unwrap_or_default(), ..fitting.first()?.1.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential(prefix: &str, user: &str, host_key: &str) -> Credential {
        Credential { prefix: prefix.into(), user: user.into(), host_key: host_key.into(), ..Credential::default() }
    }

    #[test]
    fn a_credential_serves_only_its_own_server_folder_and_user() {
        let saved = [credential("https://a.example/in", "ada", "")];
        let serves = |uri: &str| choose(&[], &saved, uri).is_some();
        assert!(["https://A.example:443/in/x", "https://ada@a.example/in"].into_iter().all(serves));
        let others = "http://a.example/in/x https://a.example.org/in/x https://a.example:8443/in/x \
            https://a.example/inner https://a.example/in/../x https://bob@a.example/in/x https://a.example@b.example/in";
        assert_eq!(others.split(' ').find(|uri| serves(uri)), None);
        assert_eq!(choose(&[], &[credential("ftp://a.example", "", "")], "ftp://a.example?@b.example/x"), None);
    }

    #[test]
    fn a_jobs_own_password_goes_with_a_saved_host_key() {
        let chosen =
            choose(&[credential("scp://h", "ada", "")], &[credential("sftp://h:22/d", "", "key")], "scp://h/d/x");
        assert_eq!(chosen, Some(credential("scp://h", "ada", "key")));
    }
}
