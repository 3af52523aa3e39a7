//! The HPC Profile's Credential, which says how to sign in at a DataStaging's servers.

use crate::xml::Element;
use crate::{Credential, Refusal};

/// What `staging` gives for the server of `uri`.
pub(super) fn given(staging: Element, uri: &str) -> Result<Option<Credential>, Refusal> {
    let Some(element) = staging.child("Credential")? else { return Ok(None) };
    if let Some(other) = element.peek().find(|kind| !kind.is("UsernameToken")) {
        return Err(other.refuse("cannot be used to sign in; give a UsernameToken"));
    }
    let (Some(token), Some((scheme, rest))) = (element.child("UsernameToken")?, uri.split_once("://")) else {
        return Ok(None);
    };
    let text = |name| token.filled(name).map(|found| found.map(|(_, text)| text).unwrap_or_default());
    let (user, password) = (text("Username")?, text("Password")?);
    let host = rest.split('/').next().and_then(|authority| authority.rsplit('@').next()).unwrap_or_default();
    let credential = Credential { prefix: format!("{scheme}://{host}"), user, password };
    Ok(Some(credential).filter(|it| !it.user.is_empty() || !it.password.is_empty()))
}

/// A job signs in at each server in one way.
pub(super) fn add(known: &mut Vec<Credential>, new: Credential, element: Element) -> Result<(), Refusal> {
    match known.iter().find(|known| known.prefix == new.prefix) {
        None => known.push(new),
        Some(same) if *same == new => {}
        Some(_) => return Err(element.refuse(format!("gives a second user or password for {}; keep one", new.prefix))),
    }
    Ok(())
}
