//! What an account gives its user, and what an institution may be called.

use gridcoop_model::{Invalid, Name};
use gridcoop_service_kit::caller::User;

/// The group that every user is in.
const COOPERATIVE_GROUP: &str = "coop";

pub(crate) fn user(name: Name, institution: Name, staff: bool) -> User {
    let groups = vec![institution.clone(), COOPERATIVE_GROUP.parse().expect("a name")];
    User { name, institution, groups, staff, email: None }
}

/// Narrower than the standard, so that an address is safe in a URI and in a mail's header.
pub(crate) fn check_email(email: &str) -> Result<(), Invalid> {
    let is_plain =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "+-._'".contains(c));
    if email.len() > 254 || !email.split_once('@').is_some_and(|(name, domain)| is_plain(name) && is_plain(domain)) {
        return Err(Invalid(format!("{email:.64?} is no e-mail address; write one such as ada@example.org")));
    }
    Ok(())
}

/// An institution's name is also its group's.
pub(crate) fn check_institution(name: &Name) -> Result<(), Invalid> {
    if name.as_str() == COOPERATIVE_GROUP {
        return Err(Invalid(format!("{name} is the whole co-operative's group; give the institution another name")));
    }
    Ok(())
}
