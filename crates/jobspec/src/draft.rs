//! What reading a job file gives, whatever its format.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use gridcoop_model::{JobPath, JobSpec};

/// A job as its file describes it, before any input has been opened.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Draft {
    /// Its `inputs` are empty: the client reads and hashes `sources`.
    pub spec: JobSpec,
    pub sources: Vec<Source>,
    /// In the order of their lines.
    pub warnings: Vec<Note>,
    /// Where the file asks for `cores`, `nodes`, `memory`, `time`, `gpus` and `features`.
    pub origins: BTreeMap<&'static str, Origin>,
}

/// A file or folder on the submitter's machine that the job needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Source {
    /// Where it goes in the job's folder.
    pub path: JobPath,
    /// As written.
    pub uri: String,
    /// Decoded. A relative one is relative to the job file's folder.
    pub local: PathBuf,
    pub line: Option<u32>,
}

/// The place in a job file that asks for a resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub line: u32,
    pub element: String,
}

/// Something in the file that may not do what its writer expects.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub line: u32,
    pub message: String,
}

impl Note {
    pub(crate) fn at(line: u32, message: impl fmt::Display) -> Self {
        Self { line, message: printable(message) }
    }
}

/// Why a file cannot become a job. It has no line when the file as a whole is at fault.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    pub line: Option<u32>,
    pub message: String,
}

impl Refusal {
    pub(crate) fn at(line: u32, message: impl fmt::Display) -> Self {
        Self { line: Some(line), message: printable(message) }
    }

    pub(crate) fn of_file(message: impl fmt::Display) -> Self {
        Self { line: None, message: printable(message) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Refusal {}

/// Messages quote the file, which may hold megabytes in one word, or a terminal's control codes.
fn printable(message: impl fmt::Display) -> String {
    const END_BYTES: usize = 250;
    let mut text = message.to_string();
    if text.len() > 2 * END_BYTES {
        let middle = text.floor_char_boundary(END_BYTES)..text.ceil_char_boundary(text.len() - END_BYTES);
        text.replace_range(middle, "…");
    }
    text.chars().map(|c| if c.is_control() { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
