//! What a sweep changes: a stretch of the document's text, or a token in staged files.

use std::ops::Range;

use gridcoop_model::{JobPath, remote_scheme};

use crate::Refusal;
use crate::jsdl::Description;
use crate::jsdl::application::word;
use crate::xml::{Element, Spot, select, split_outside_brackets};

/// Elements whose text reaches the job as text, and so can hold a placeholder.
const TEXTS: [&str; 11] = [
    "JobName",
    "Description",
    "JobAnnotation",
    "Executable",
    "Argument",
    "Environment",
    "Input",
    "Output",
    "Error",
    "WorkingDirectory",
    "FileName",
];

#[derive(PartialEq)]
pub(super) enum Parameter {
    /// `bytes` of `text`, which is all that the spot holds.
    Text {
        spot: Spot,
        text: String,
        bytes: Range<usize>,
        holds_placeholder: bool,
    },
    Token {
        file: JobPath,
        token: String,
    },
}

impl Parameter {
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Text { spot, bytes, .. }, Self::Text { spot: other, bytes: others, .. }) => {
                spot == other && bytes.start < others.end && others.start < bytes.end
            }
            _ => false,
        }
    }
}

/// What a Match selects, and the text that it has now. `None` if that lies in another alternative.
pub(super) fn in_document<'a>(
    selector: Element<'a>,
    root: Element<'a>,
    description: Description<'a>,
) -> Result<Option<(Parameter, String)>, Refusal> {
    let expression = selector.text()?;
    let (path, stretch) = substring(selector, &expression)?;
    let (mut found, attribute) = select(root, path).ok_or_else(|| {
        selector.refuse(format!("{path:?} is not a path that can be followed; write one like //posix:Argument[2]"))
    })?;
    let sweeps: Vec<Element> = root.children("Sweep").collect();
    found.retain(|element| !sweeps.iter().any(|sweep| sweep.holds(*element)));
    if found.is_empty() {
        return Err(selector.refuse(format!("{path:?} selects nothing in the job; check its names and numbers")));
    }
    found.retain(|element| description.parts().any(|part| part.holds(*element)));
    let Some(&element) = found.first() else { return Ok(None) };
    if found.len() > 1 {
        selector.warn(format!("selects {} nodes; only the first, on line {}, is swept", found.len(), element.line()));
    }
    let text = match &attribute {
        Some(name) => element.attribute(name).unwrap_or_default(),
        None if element.peek().next().is_some() => {
            return Err(
                selector.refuse(format!("selects {}, which holds elements; select one with text", element.name()))
            );
        }
        None if element.is("Argument") || element.is("Environment") => word(element)?,
        None => element.written_text().trim().into(),
    };
    let offset = |chars: usize| text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset);
    let bytes = stretch.as_ref().map_or(0..text.len(), |chars| offset(chars.start)..offset(chars.end));
    if let Some(chars) = stretch.filter(|_| bytes.is_empty()) {
        return Err(selector.refuse(format!(
            "starts at character {}, but the {} on line {} has only {}",
            chars.start + 1,
            element.name(),
            element.line(),
            text.chars().count()
        )));
    }
    let is_text = TEXTS.iter().any(|name| element.is(name)) || element.is("URI") && fixes_server(&text[..bytes.start]);
    let (holds_placeholder, default) = (attribute.is_none() && is_text, text[bytes.clone()].into());
    Ok(Some((Parameter::Text { spot: (element.id(), attribute), text, bytes, holds_placeholder }, default)))
}

/// Whether URIs that start so all use one protocol and server, by which a job is matched and given its credentials.
fn fixes_server(start: &str) -> bool {
    let path = start.split_once("://").map_or(start, |(_, rest)| rest);
    !start.is_empty() && (remote_scheme(start).is_none() || path.trim_start_matches('/').contains('/'))
}

/// The path, and the characters that a `substring()` around it takes, counted from 0.
fn substring<'a>(selector: Element, expression: &'a str) -> Result<(&'a str, Option<Range<usize>>), Refusal> {
    let call = expression.strip_prefix("fn:").unwrap_or(expression).strip_prefix("substring");
    let Some(arguments) = call.and_then(|rest| rest.trim_start().strip_prefix('(')?.strip_suffix(')')) else {
        return Ok((expression, None));
    };
    let number = |text: &str| match text.trim().parse::<f64>() {
        Ok(number) if number >= 1.0 => Ok(number.round() as usize),
        _ => Err(selector.refuse(format!("has {:?} where substring() takes a number from 1 up", text.trim()))),
    };
    let (path, start, length) = match split_outside_brackets(arguments, ',')[..] {
        [path, start] => (path, number(start)? - 1, usize::MAX),
        [path, start, length] => (path, number(start)? - 1, number(length)?),
        _ => return Err(selector.refuse("must call substring() with a path, a start and perhaps a length")),
    };
    Ok((path, Some(start..start.saturating_add(length))))
}
