//! What an account gives its user, and what an institution may be called.

use gridcoop_model::{Invalid, Name};
use gridcoop_service_kit::caller::User;

/// The group that every user is in.
const COOPERATIVE_GROUP: &str = "coop";

pub(crate) fn user(name: Name, institution: Name, staff: bool) -> User {
    let groups = vec![institution.clone(), COOPERATIVE_GROUP.parse().expect("a name")];
    User { name, institution, groups, staff }
}

/// An institution's name is also its group's.
pub(crate) fn check_institution(name: &Name) -> Result<(), Invalid> {
    if name.as_str() == COOPERATIVE_GROUP {
        return Err(Invalid(format!("{name} is the whole co-operative's group; give the institution another name")));
    }
    Ok(())
}
