//! XML with line numbers, which remembers what has been read of it so that the rest can be reported.

mod decode;
mod element;
mod limits;
mod path;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

pub(crate) use decode::decode;
pub(crate) use element::Element;
pub(crate) use path::{select, split_outside_brackets};

use crate::{Note, Refusal};

const MAX_WARNINGS: usize = 100;

/// An element's id, and perhaps the name of one of its attributes in lower case.
pub(crate) type Spot = (usize, Option<String>);

pub(crate) struct Document<'a> {
    tree: roxmltree::Document<'a>,
    /// The offset at which each line ends. The parser would count from the start for every look-up.
    line_ends: Vec<u32>,
    /// The line on which the parser's text starts.
    first_line: u32,
    /// Whether a namespace belongs to the format being read, rather than to an extension.
    owns_namespace: fn(&str) -> bool,
    /// How much of each node has been read, by its id.
    progress: Vec<Cell<Progress>>,
    warnings: RefCell<Warnings>,
    is_quiet: Cell<bool>,
    /// Texts that are read instead of those written.
    texts: RefCell<BTreeMap<Spot, String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Unread,
    /// The element was found, but not necessarily what it holds.
    Opened,
    Finished,
}

#[derive(Default)]
struct Warnings {
    kept: Vec<Note>,
    /// The first line and the number of those past the limit.
    overflow: Option<(u32, usize)>,
}

impl<'a> Document<'a> {
    /// `text` is what [`decode`] gave.
    pub(crate) fn parse(text: &'a str, owns_namespace: fn(&str) -> bool) -> Result<Self, Refusal> {
        // XML allows nothing before its declaration, but pasted files often start with a blank line.
        let xml = text.trim_start();
        let first_line = line_at(text, text.len() - xml.len());
        limits::check(xml, first_line)?;
        let tree = roxmltree::Document::parse(xml).map_err(|error| tree_fault(&error, xml, first_line))?;
        Ok(Self {
            line_ends: xml.match_indices('\n').map(|(offset, _)| offset as u32).collect(),
            first_line,
            owns_namespace,
            progress: vec![Cell::new(Progress::Unread); tree.descendants().len()],
            warnings: RefCell::default(),
            is_quiet: Cell::new(false),
            texts: RefCell::default(),
            tree,
        })
    }

    pub(crate) fn root(&self) -> Element<'_> {
        Element::new(self, self.tree.root_element())
    }

    /// Reads the document as if it had these texts.
    pub(crate) fn with_texts<T>(&self, texts: BTreeMap<Spot, String>, read: impl FnOnce() -> T) -> T {
        self.texts.replace(texts);
        let result = read();
        self.texts.take();
        result
    }

    /// Drops the warnings that `read` gives.
    pub(crate) fn quietly<T>(&self, read: impl FnOnce() -> T) -> T {
        self.is_quiet.set(true);
        let result = read();
        self.is_quiet.set(false);
        result
    }

    /// The reader's warnings, and one for each thing that it left unread.
    pub(crate) fn warnings(&self, known_attributes: &[&str]) -> Vec<Note> {
        self.root().report_unread(known_attributes);
        let Warnings { mut kept, overflow } = self.warnings.take();
        kept.extend(overflow.map(|(line, count)| Note::at(line, format!("{count} more warnings are not shown"))));
        kept.sort_by_key(|note| note.line);
        // What alternatives share is read for each of them.
        let mut seen = std::collections::BTreeSet::new();
        kept.retain(|note| seen.insert((note.line, note.message.clone())));
        kept
    }

    fn line(&self, offset: usize) -> u32 {
        self.first_line + self.line_ends.partition_point(|end| (*end as usize) < offset) as u32
    }

    fn warn(&self, line: u32, message: impl std::fmt::Display) {
        if self.is_quiet.get() {
            return;
        }
        let mut warnings = self.warnings.borrow_mut();
        if warnings.kept.len() < MAX_WARNINGS {
            warnings.kept.push(Note::at(line, message));
        } else {
            warnings.overflow.get_or_insert((line, 0)).1 += 1;
        }
    }
}

/// Counts from the start, so it is for refusals only.
fn line_at(text: &str, offset: usize) -> u32 {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u32
}

fn tree_fault(error: &roxmltree::Error, xml: &str, first_line: u32) -> Refusal {
    use roxmltree::Error::{MalformedEntityReference, NoRootNode, UnclosedRootNode, UnexpectedEndOfStream};
    let (row, cause) = match error {
        NoRootNode | UnclosedRootNode | UnexpectedEndOfStream => {
            (line_at(xml, xml.trim_end().len()), "the file ends before its elements do".into())
        }
        MalformedEntityReference(position) => (position.row, "a lone \"&\" must be written \"&amp;\"".into()),
        _ => (error.pos().row, error.to_string()),
    };
    malformed(first_line + row - 1, &cause)
}

/// The parsers' own positions (`at 3:14`) are left out, because they do not count leading blank lines.
fn malformed(line: u32, cause: &str) -> Refusal {
    let words: String = cause
        .split(" at ")
        .map(|part| match part.starts_with(|c: char| c.is_ascii_digit()) {
            true => part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':').into(),
            false => format!(" {part}"),
        })
        .collect();
    Refusal::at(line, format!("the XML is malformed:{}", words.replace(" cause ", ": ")))
}
