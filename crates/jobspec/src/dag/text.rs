//! Lines, words and places, which both of HTCondor's languages have.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::PathBuf;
use std::rc::Rc;
use std::str::FromStr;

use crate::{Note, Refusal};

/// A line of the file that was given, or of another.
#[derive(Debug, Clone, Default)]
pub(super) struct At {
    pub file: Option<Rc<str>>,
    pub line: u32,
}

impl At {
    pub(super) fn on(&self, line: u32) -> Self {
        Self { file: self.file.clone(), line }
    }

    pub(super) fn refuse(&self, message: impl Display) -> Refusal {
        Refusal { file: self.file.as_deref().map(PathBuf::from), ..Refusal::at(self.line.max(1), message) }
    }

    pub(super) fn note(&self, message: impl Display) -> Note {
        Note { file: self.file.as_deref().map(PathBuf::from), ..Note::at(self.line.max(1), message) }
    }

    pub(super) fn number<T: FromStr>(&self, what: &str, text: &str) -> Result<T, Refusal> {
        text.parse().map_err(|_| self.refuse(format!("{what} needs a whole number in its range, not {text:?}")))
    }

    /// A comment may be in any encoding, but nothing else can be guessed at.
    pub(super) fn check_text(&self, line: &str) -> Result<(), Refusal> {
        match line.contains('\0') || line.contains(char::REPLACEMENT_CHARACTER) {
            true => Err(self.refuse("this line is not UTF-8 text; save the file as UTF-8")),
            false => Ok(()),
        }
    }
}

pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}

/// Trimmed and numbered, without comments and blanks. A final backslash joins a line to the next.
pub(super) fn lines(text: &str) -> impl Iterator<Item = (u32, Cow<'_, str>)> {
    let mut all = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.starts_with('#'));
    std::iter::from_fn(move || {
        let (number, first) = all.find(|(_, line)| !line.is_empty())?;
        let mut line = Cow::Borrowed(first);
        while line.ends_with('\\') {
            line.to_mut().pop();
            line.to_mut().push_str(all.next().map_or("", |next| next.1));
        }
        Some((number, line))
    })
}

/// The first word, and the rest.
pub(super) fn word(text: &str) -> (&str, &str) {
    let text = text.trim_ascii();
    let (first, rest) = text.split_at(text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len()));
    (first, rest.trim_ascii_start())
}

/// `path` as seen from `folder`, without `.` and with `..` only at its start.
pub(super) fn join(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')).filter(|part| !matches!(*part, "" | ".")) {
        match parts.last() {
            Some(last) if part == ".." && *last != ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let root = if folder.starts_with('/') || path.starts_with('/') { "/" } else { "" };
    root.to_owned() + &parts.join("/")
}

pub(super) fn last_part(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// Of a macro, or with `+` of an attribute.
pub(super) fn is_name(text: &str) -> bool {
    let name = text.strip_prefix('+').unwrap_or(text);
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
}

/// The one spelling of a macro's or attribute's name.
pub(super) fn key(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    name.strip_prefix("my.").map(|attribute| format!("+{attribute}")).unwrap_or(name)
}
