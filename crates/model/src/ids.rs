//! What things are called.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::text::{Invalid, invalid, serde_as_text};

/// The name of a user, institution, group, queue, BES or feature.
///
/// Names ignore letter case, and hold nothing that a path, header or batch command could misread.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<str>);

impl Name {
    pub const MAX_LEN: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let name = text.trim().to_ascii_lowercase();
        let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b"._@-".contains(&b));
        if plain && name.len() <= Self::MAX_LEN && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Ok(Self(name.into()));
        }
        Err(invalid!(
            "{text:?} is not a name: start with a letter or digit, and use at most {} letters, digits and . _ @ -",
            Self::MAX_LEN
        ))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A job's number, unique across all queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One thing to run: a plain job's only member (index 0), or one member of an array.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberId {
    pub job: JobId,
    pub index: u32,
}

/// A job or one of its members, as people write it: `17` or `17.3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobRef {
    pub job: JobId,
    pub member: Option<u32>,
}

impl From<JobId> for JobRef {
    fn from(job: JobId) -> Self {
        Self { job, member: None }
    }
}

impl FromStr for JobRef {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let refuse = |_| invalid!("{text:?} is not a job's number; write 17, or 17.3 for a member of an array");
        let trimmed = text.trim();
        let (job, member) = trimmed.split_once('.').map_or((trimmed, None), |(job, member)| (job, Some(member)));
        Ok(Self {
            job: JobId(job.parse().map_err(refuse)?),
            member: member.map(str::parse).transpose().map_err(refuse)?,
        })
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.member {
            Some(member) => write!(f, "{}.{member}", self.job),
            None => write!(f, "{}", self.job),
        }
    }
}

/// One try at running a member on one BES.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AttemptId(pub Uuid);

impl FromStr for AttemptId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse().map(Self).map_err(|_| invalid!("{text:?} is not an attempt's UUID"))
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A SHA-256 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest(pub [u8; 32]);

impl TryFrom<&[u8]> for Digest {
    type Error = Invalid;

    fn try_from(bytes: &[u8]) -> Result<Self, Invalid> {
        bytes.try_into().map(Self).map_err(|_| invalid!("a SHA-256 digest has 32 bytes, not {}", bytes.len()))
    }
}

impl FromStr for Digest {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        hex::FromHex::from_hex(text).map(Self).map_err(|_| invalid!("{text:?} is not a SHA-256 digest"))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

serde_as_text!(Name, JobRef, Digest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ignore_case_and_padding() {
        assert_eq!(" North ".parse::<Name>().unwrap().as_str(), "north");
    }

    #[test]
    fn names_that_a_path_or_command_could_misread_are_refused() {
        for text in ["", "..", "-x", "a b", "a/b", "a\nb", "é", &"x".repeat(65)] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_member_is_written_after_a_dot() {
        assert_eq!("17.3".parse(), Ok(JobRef { job: JobId(17), member: Some(3) }));
        assert_eq!("17".parse::<JobRef>().unwrap().to_string(), "17");
        for text in ["17.", ".3", "17.3.1", "x", "-1"] {
            assert!(text.parse::<JobRef>().is_err(), "{text:?}");
        }
    }
}
