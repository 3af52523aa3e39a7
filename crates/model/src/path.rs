//! Paths inside a job's folder.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::text::{Invalid, invalid, serde_as_text};

/// A relative path that, read as text, cannot leave the job's folder. Symbolic links are for staging to check.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobPath(String);

impl JobPath {
    pub const MAX_LEN: usize = 1024;
    const TASK: &str = "{task}";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether each member of an array gets a path of its own.
    pub fn names_task(&self) -> bool {
        self.0.contains(Self::TASK)
    }

    pub fn for_task(&self, index: u32) -> Self {
        Self(self.0.replace(Self::TASK, &index.to_string()))
    }

    /// Whether this path is `folder` or lies under it.
    pub fn is_within(&self, folder: &Self) -> bool {
        Path::new(&self.0).starts_with(&folder.0)
    }
}

impl FromStr for JobPath {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.len() > Self::MAX_LEN {
            return Err(invalid!("a path of {} bytes is longer than the limit of {}", text.len(), Self::MAX_LEN));
        }
        let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
        if text.starts_with('/') || parts.contains(&"..") {
            return Err(invalid!("{text:?} leaves the job's folder; use a relative path without \"..\""));
        }
        if parts.is_empty() || text.contains('\0') || parts.iter().any(|part| part.len() > 255) {
            return Err(invalid!("{text:?} cannot name a file in the job's folder"));
        }
        Ok(Self(parts.join("/")))
    }
}

impl AsRef<Path> for JobPath {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for JobPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

serde_as_text!(JobPath);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_path_are_equal() {
        assert_eq!("./a//b/".parse::<JobPath>().unwrap().as_str(), "a/b");
    }

    #[test]
    fn paths_that_leave_the_folder_are_refused() {
        for text in ["/etc/passwd", "../x", "a/../../x", "", ".", "a\0b"] {
            assert!(text.parse::<JobPath>().is_err(), "{text:?}");
        }
    }
}
