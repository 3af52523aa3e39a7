//! A submit description as written: assignments, and the statements that queue jobs.

use std::borrow::Cow;

use super::text::{self, At, word};
use crate::Refusal;

pub(super) struct Description {
    pub assignments: Vec<Assignment>,
    pub queues: Vec<Queue>,
    /// Whether it may ask for its node's parents, which take time to list.
    pub names_parents: bool,
}

pub(super) struct Assignment {
    pub key: String,
    pub value: String,
    pub at: At,
}

pub(super) struct Queue {
    /// How many of the assignments come before it.
    pub after: usize,
    /// For each item, before macros are expanded.
    pub count: String,
    pub names: Vec<String>,
    pub items: Items,
    pub at: At,
}

pub(super) enum Items {
    Rows(Vec<String>),
    File(String),
}

/// What follows the word `queue`.
pub(super) fn queue_statement(line: &str) -> Option<&str> {
    let (first, rest) = word(line);
    (first.eq_ignore_ascii_case("queue") && !rest.starts_with('=')).then_some(rest)
}

impl Description {
    /// One that is written inside a DAG needs no `queue`.
    pub(super) fn parse<'a>(
        mut lines: impl Iterator<Item = (u32, Cow<'a, str>)>,
        start: &At,
        inline: bool,
    ) -> Result<Self, Refusal> {
        let (mut assignments, mut queues) = (Vec::new(), Vec::new());
        while let Some((number, line)) = lines.next() {
            let at = start.on(number);
            at.check_text(&line)?;
            if let Some(rest) = queue_statement(&line) {
                queues.push(Queue::parse(rest, &mut lines, assignments.len(), at)?);
            } else if let Some((name, value)) = line.split_once('=').filter(|(name, _)| text::is_name(name.trim())) {
                assignments.push(Assignment { key: text::key(name.trim()), value: value.trim().into(), at });
            } else {
                return Err(match &*word(&line).0.trim_end_matches(':').to_ascii_lowercase() {
                    first @ ("if" | "include" | "use") => at.refuse(format!(
                        "\"{first}\" is not supported in a submit description; write the commands out"
                    )),
                    _ => at.refuse("this line is neither NAME = VALUE nor a queue statement"),
                });
            }
        }
        if queues.is_empty() && inline {
            queues.push(Queue::parse("", &mut lines, assignments.len(), start.clone())?);
        }
        if queues.is_empty() {
            return Err(start.refuse("the submit description queues no job; end it with a line that says queue"));
        }
        let names_parents = assignments.iter().any(|it| it.value.to_ascii_lowercase().contains("dagparentnodenames"));
        Ok(Self { assignments, queues, names_parents })
    }
}

impl Queue {
    fn parse<'a>(
        mut text: &str,
        lines: &mut impl Iterator<Item = (u32, Cow<'a, str>)>,
        after: usize,
        at: At,
    ) -> Result<Self, Refusal> {
        let (mut count, mut names) = ("1".to_owned(), Vec::new());
        if text.starts_with(|c: char| c.is_ascii_digit() || "$-".contains(c)) {
            (count, text) = (word(text).0.into(), word(text).1);
        }
        if text.is_empty() {
            return Ok(Self { after, count, names, items: Items::Rows(vec![String::new()]), at });
        }
        let by_line = loop {
            let (first, rest) = text.split_at(text.find([' ', '\t', ',', '(']).unwrap_or(text.len()));
            text = rest.trim_start_matches([' ', '\t', ',']);
            match &*first.to_ascii_lowercase() {
                "in" => break false,
                "from" => break true,
                "matching" => {
                    return Err(
                        at.refuse("\"queue matching\" is not supported; list the files, and use \"queue from FILE\"")
                    );
                }
                name if text::is_name(name) => names.push(name.to_owned()),
                _ => return Err(at.refuse("write queue, queue N, queue NAME in (A, B) or queue NAMES from FILE")),
            }
        };
        if text.starts_with('[') || text.ends_with('|') {
            return Err(at.refuse("queue cannot take a slice or run a command; list the items"));
        }
        let mut list = text.strip_prefix('(').unwrap_or(text).to_owned();
        while text.starts_with('(') && !list.ends_with(')') {
            list.push('\n');
            list += &lines.next().ok_or_else(|| at.refuse("this list is never closed with )"))?.1;
        }
        list.truncate(list.len() - usize::from(text.starts_with('(')));
        let rows =
            list.split(|c| c == '\n' || !by_line && ", \t".contains(c)).map(str::trim).filter(|row| !row.is_empty());
        let items = if by_line && !text.starts_with('(') {
            Items::File(list)
        } else {
            Items::Rows(rows.map(String::from).collect())
        };
        if names.is_empty() {
            names.push("item".into());
        }
        Ok(Self { after, count, names, items, at })
    }

    /// A row's value for each name. The last takes all that is left.
    pub(super) fn fields<'a>(&'a self, mut row: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.names.iter().enumerate().map(move |(position, name)| {
            let end = row.find([',', ' ', '\t']).filter(|_| position + 1 < self.names.len());
            let (field, rest) = row.split_at(end.unwrap_or(row.len()));
            row = rest.trim_start().strip_prefix(',').unwrap_or(rest).trim_start();
            (name.as_str(), field)
        })
    }
}
