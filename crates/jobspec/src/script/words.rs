//! Directives as words, and words as options. No shell reads them, so nothing is expanded.

use std::fmt::Display;
use std::str::FromStr;

use super::lines::Directive;
use crate::{Origin, Refusal};

/// Where a `#` starts a comment.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Comments {
    Anywhere,
    BetweenWords,
}

/// An option and its value, which is empty if it has none.
#[derive(Clone)]
pub(super) struct Setting {
    pub line: u32,
    /// With its dashes, and in full.
    pub name: String,
    pub value: String,
}

impl Setting {
    pub(super) fn refuse(&self, cause: impl Display) -> Refusal {
        Refusal::at(self.line, format!("{}: {cause}", self.name))
    }

    pub(super) fn origin(&self) -> Origin {
        Origin { line: self.line, element: self.name.clone() }
    }

    /// The same option, with a part of its value.
    pub(super) fn with(&self, value: &str) -> Self {
        Self { line: self.line, name: self.name.clone(), value: value.into() }
    }

    /// A `KEY=VALUE` in its value, as a setting of its own.
    pub(super) fn part(&self, pair: &str) -> Self {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        Self { line: self.line, name: name.trim().into(), value: value.trim().into() }
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(&self) -> Result<T, Refusal> {
        self.value.parse().map_err(|cause| self.refuse(cause))
    }

    pub(super) fn number(&self) -> Result<u32, Refusal> {
        self.value.parse().map_err(|_| self.refuse(format!("{:?} is not a whole number", self.value)))
    }

    pub(super) fn count(&self) -> Result<u32, Refusal> {
        Some(self.number()?).filter(|count| *count > 0).ok_or_else(|| self.refuse("it must be at least 1"))
    }

    /// A number of bytes, given what each unit is worth.
    pub(super) fn size(&self, worth: impl Fn(&str) -> Option<u64>, example: &str) -> Result<u64, Refusal> {
        let unit = self.value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = self.value[..self.value.len() - unit.len()].parse::<f64>().ok();
        let bytes = number.zip(worth(unit)).map(|(number, worth)| (number * worth as f64).ceil());
        let bytes = bytes.filter(|bytes| *bytes < 2f64.powi(62)).map(|bytes| bytes as u64);
        bytes.ok_or_else(|| self.refuse(format!("{:?} is not a size; write it like {example}", self.value)))
    }
}

/// The words of all the directives, as one command line.
pub(super) struct Words(std::iter::Peekable<std::vec::IntoIter<(u32, String)>>);

impl Words {
    pub(super) fn of(directives: &[Directive], comments: Comments) -> Result<Self, Refusal> {
        const MAX_BYTES: usize = 256 << 10;
        let (mut words, mut bytes) = (Vec::new(), 0);
        for &(line, text) in directives {
            bytes += text.len();
            if bytes > MAX_BYTES {
                return Err(Refusal::at(line, "a script's directives may have at most 256 KiB in all"));
            }
            let split = split(text, comments).ok_or_else(|| Refusal::at(line, "a quotation mark is not closed"))?;
            words.extend(split.into_iter().map(|word| (line, word)));
        }
        Ok(Self(words.into_iter().peekable()))
    }

    /// The next word, which must start with a dash. A long option is parted from its `=VALUE`.
    pub(super) fn option(&mut self) -> Result<Option<(Setting, Option<String>)>, Refusal> {
        let Some((line, word)) = self.0.next() else { return Ok(None) };
        if !word.starts_with('-') || word.trim_start_matches('-').is_empty() {
            let advice = match word.to_ascii_lowercase().as_str() {
                "hetjob" | "packjob" => "a job has one shape here; submit each part as a job",
                _ => "quote a value that has spaces, and start a comment with #",
            };
            return Err(Refusal::at(line, format!("{word:?} is not an option; {advice}")));
        }
        let pair = word.split_once('=').filter(|_| word.starts_with("--"));
        let (name, value) = pair.map_or((word.as_str(), None), |(name, value)| (name, Some(value.into())));
        Ok(Some((Setting { line, name: name.into(), value: String::new() }, value)))
    }

    /// The value that was attached to the option, or else the next word on its line.
    pub(super) fn value(&mut self, option: &Setting, attached: Option<String>) -> Result<String, Refusal> {
        let next = || self.0.next_if(|(line, _)| *line == option.line).map(|(_, word)| word);
        attached.or_else(next).ok_or_else(|| option.refuse("it needs a value"))
    }

    /// Passes over the values of an option that is not known.
    pub(super) fn skip_values(&mut self) {
        while self.0.next_if(|(_, word)| !word.starts_with('-')).is_some() {}
    }
}

fn split(text: &str, comments: Comments) -> Option<Vec<String>> {
    let (mut words, mut word, mut quote, mut chars) = (Vec::new(), None::<String>, None, text.chars());
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\\', _) => word.get_or_insert_default().extend(chars.next()),
            (_, Some(open)) if c == open => quote = None,
            ('"' | '\'', None) => (quote, word) = (Some(c), word.or(Some(String::new()))),
            ('#', None) if word.is_none() || comments == Comments::Anywhere => break,
            (_, None) if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
