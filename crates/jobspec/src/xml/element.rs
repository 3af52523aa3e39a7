//! One element. Finding it, or taking its text, marks it as read.

use std::cell::Cell;
use std::fmt::Display;

use roxmltree::{NS_XML_URI, Node};

use super::{Document, Progress};
use crate::{Origin, Refusal};

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    document: &'a Document<'a>,
    node: Node<'a, 'a>,
}

impl<'a> Element<'a> {
    pub(super) fn new(document: &'a Document<'a>, node: Node<'a, 'a>) -> Self {
        Self { document, node }
    }

    /// Without its prefix.
    pub(crate) fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub(crate) fn namespace(self) -> Option<&'a str> {
        self.node.tag_name().namespace().filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn line(self) -> u32 {
        self.document.line(self.node.range().start)
    }

    /// Rises in the document's order.
    pub(crate) fn id(self) -> usize {
        self.node.id().get_usize()
    }

    pub(crate) fn holds(self, other: Self) -> bool {
        self.node.range().contains(&other.node.range().start)
    }

    pub(crate) fn bytes(self) -> usize {
        self.node.range().len()
    }

    pub(crate) fn file_bytes(self) -> usize {
        self.document.tree.input_text().len()
    }

    pub(crate) fn origin(self) -> Origin {
        Origin { line: self.line(), element: self.name().into() }
    }

    /// Whether this is the format's element `name`. A slip of prefix or letter case leaves no doubt about what is meant.
    pub(crate) fn is(self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name) && self.namespace().is_none_or(self.document.owns_namespace)
    }

    /// All child elements, none of them marked as read.
    pub(crate) fn peek(self) -> impl Iterator<Item = Self> {
        self.node.children().filter(Node::is_element).map(move |node| Self { node, ..self })
    }

    /// All elements from here down, none of them marked as read.
    pub(crate) fn peek_deep(self) -> impl Iterator<Item = Self> {
        self.node.descendants().filter(Node::is_element).map(move |node| Self { node, ..self })
    }

    pub(crate) fn children(self, name: &str) -> impl Iterator<Item = Self> {
        self.peek().filter(move |child| child.is(name)).inspect(|child| child.mark(Progress::Opened))
    }

    /// The child that may appear at most once.
    pub(crate) fn child(self, name: &str) -> Result<Option<Self>, Refusal> {
        let mut found = self.children(name);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                Err(second.refuse(format!("is already given on line {}; keep one", first.line())))
            }
            (only, _) => Ok(only),
        }
    }

    pub(crate) fn required(self, name: &str) -> Result<Self, Refusal> {
        self.child(name)?.ok_or_else(|| self.refuse(format!("has no {name}; add one")))
    }

    /// Such a child and its text, unless it is blank.
    pub(crate) fn filled(self, name: &str) -> Result<Option<(Self, String)>, Refusal> {
        let Some(child) = self.child(name)? else { return Ok(None) };
        Ok(Some((child, child.text()?)).filter(|(_, text)| !text.is_empty()))
    }

    /// Such a child, if its value is the boolean `wanted`.
    pub(crate) fn flag(self, name: &str, wanted: bool) -> Result<Option<Self>, Refusal> {
        let Some((child, text)) = self.filled(name)? else { return Ok(None) };
        Ok((child.boolean(&text)? == wanted).then_some(child))
    }

    /// Takes the children of these names as read, with all that they hold.
    pub(crate) fn skip(self, names: &[&str]) {
        names.iter().flat_map(|name| self.children(name)).for_each(|child| child.mark(Progress::Finished));
    }

    pub(crate) fn attribute(self, name: &str) -> Option<String> {
        let mut plain = self.node.attributes().filter(|attribute| attribute.namespace().is_none());
        let written = plain.find(|attribute| attribute.name().eq_ignore_ascii_case(name))?.value();
        let texts = self.document.texts.borrow();
        Some(texts.get(&(self.id(), Some(name.to_ascii_lowercase()))).map_or(written, String::as_str).trim().into())
    }

    /// With or without a prefix.
    pub(crate) fn any_attribute(self, name: &str) -> Option<String> {
        let found = self.node.attributes().find(|attribute| attribute.name().eq_ignore_ascii_case(name));
        found.map(|attribute| attribute.value().trim().into())
    }

    /// Whether `xml:space="preserve"` is in force.
    pub(crate) fn preserves_space(self) -> bool {
        self.node.ancestors().find_map(|node| node.attribute((NS_XML_URI, "space"))) == Some("preserve")
    }

    /// With its padding, joined across comments and CDATA.
    pub(crate) fn raw_text(self) -> Result<String, Refusal> {
        if let Some(child) = self.peek().next() {
            return Err(self.refuse(format!("takes text, not the element {}; write \"<\" as \"&lt;\"", child.name())));
        }
        self.mark(Progress::Finished);
        Ok(self.document.texts.borrow().get(&(self.id(), None)).cloned().unwrap_or_else(|| self.written_text()))
    }

    /// As it is in the file, and without marking it as read.
    pub(crate) fn written_text(self) -> String {
        self.node.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
    }

    pub(crate) fn text(self) -> Result<String, Refusal> {
        Ok(self.raw_text()?.trim().into())
    }

    /// Reads `text`, which is this element's or one of its attributes'.
    pub(crate) fn boolean(self, text: &str) -> Result<bool, Refusal> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(self.refuse(format!("has {text:?} where true or false belongs"))),
        }
    }

    /// `predicate` finishes a sentence that starts with the element's name.
    pub(crate) fn refuse(self, predicate: impl Display) -> Refusal {
        Refusal::at(self.line(), format_args!("{} {predicate}", self.name()))
    }

    /// `cause` is a sentence of its own.
    pub(crate) fn blame(self, cause: impl Display) -> Refusal {
        Refusal::at(self.line(), format_args!("{}: {cause}", self.name()))
    }

    /// `predicate` finishes a sentence that starts with the element's name.
    pub(crate) fn warn(self, predicate: impl Display) {
        self.document.warn(self.line(), format_args!("{} {predicate}", self.name()));
    }

    /// Warns that the element has no effect, and takes all that it holds as read.
    pub(crate) fn ignore(self, reason: &str) {
        self.mark(Progress::Finished);
        self.warn(format_args!("is ignored: {reason}"));
    }

    pub(super) fn report_unread(self, known_attributes: &[&str]) {
        for attribute in self.node.attributes().filter(|attribute| attribute.namespace().is_none()) {
            if !known_attributes.iter().any(|known| known.eq_ignore_ascii_case(attribute.name())) {
                self.warn(format_args!("has the unknown attribute {}, which is ignored", attribute.name()));
            }
        }
        if self.progress().get() == Progress::Finished {
            return;
        }
        if self.node.children().any(|node| node.is_text() && node.text().is_some_and(|text| !text.trim().is_empty())) {
            self.warn("has text between its elements, which is ignored");
        }
        for child in self.peek() {
            match (child.progress().get(), child.namespace()) {
                (Progress::Unread, Some(namespace)) if !(self.document.owns_namespace)(namespace) => {
                    child.warn(format_args!("is ignored: it is from an unknown extension, {namespace}"));
                }
                (Progress::Unread, _) => child.warn(format_args!("is ignored: it is not known inside {}", self.name())),
                _ => child.report_unread(known_attributes),
            }
        }
    }

    fn progress(self) -> &'a Cell<Progress> {
        &self.document.progress[self.node.id().get_usize()]
    }

    fn mark(self, progress: Progress) {
        self.progress().update(|before| before.max(progress));
    }
}
