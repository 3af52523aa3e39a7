//! Who is calling, and the checks that handlers make on that.

use gridcoop_model::{Name, Owner};
use serde::{Deserialize, Serialize};
use tonic::{Request, Status};

use crate::config::GRIDQUEUE_PREFIX;

/// A signed-in person, as her token describes her.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct User {
    #[serde(rename = "sub")]
    pub name: Name,
    pub institution: Name,
    /// Her wallet: her institution's group, then the co-operative's.
    pub groups: Vec<Name>,
    pub staff: bool,
    /// The only address that her jobs may mail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
}

impl User {
    pub fn owner(&self) -> Owner {
        Owner { user: self.name.clone(), institution: self.institution.clone() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bes {
    pub name: Name,
    pub institution: Name,
}

/// Whose key signed something.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Holder {
    Service(String),
    Bes(Bes),
}

impl Holder {
    pub fn is_gridqueue(&self) -> bool {
        matches!(self, Self::Service(name) if name.starts_with(GRIDQUEUE_PREFIX))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Caller {
    User(User),
    /// A process that signed its own token.
    Holder(Holder),
}

impl Caller {
    /// The caller whose token the server checked before it routed the request.
    pub fn of<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().cloned().ok_or_else(not_signed_in)
    }

    pub fn user(self) -> Result<User, Status> {
        match self {
            Self::User(user) => Ok(user),
            Self::Holder(_) => Err(only("users")),
        }
    }

    pub fn staff(self) -> Result<User, Status> {
        self.user().ok().filter(|user| user.staff).ok_or_else(|| only("the co-operative's staff"))
    }

    pub fn bes(self) -> Result<Bes, Status> {
        match self {
            Self::Holder(Holder::Bes(bes)) => Ok(bes),
            _ => Err(only("a BES")),
        }
    }

    pub fn gridqueue(self) -> Result<(), Status> {
        match self {
            Self::Holder(holder) if holder.is_gridqueue() => Ok(()),
            _ => Err(only("a gridqueue")),
        }
    }
}

fn only(who: &str) -> Status {
    Status::permission_denied(format!("only {who} may do this"))
}

pub(crate) fn not_signed_in() -> Status {
    Status::unauthenticated("you are not signed in; sign in with \"coop login\"")
}
