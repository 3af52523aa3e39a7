//! Limits on a document's shape, checked before a tree is built for it.

use xmlparser::{ElementEnd, Token, Tokenizer};

use super::{line_at, malformed};
use crate::Refusal;

const MAX_DEPTH: usize = 100;
/// The tree's builder compares each attribute with all others on its element.
const MAX_ATTRIBUTES: usize = 100;
/// The tree's builder copies all declarations in scope for each element that adds one.
const MAX_NAMESPACES: usize = 100;
/// A namespace is written once, but compared wherever it is used.
const MAX_NAMESPACE_BYTES: usize = 1024;

/// Refuses at the first limit that is passed. `xml` starts on the file's line `first_line`.
pub(super) fn check(xml: &str, first_line: u32) -> Result<(), Refusal> {
    // For each open element, the namespace declarations in scope.
    let mut open: Vec<usize> = Vec::new();
    let (mut attributes, mut namespaces) = (0, 0);
    for token in Tokenizer::from(xml) {
        let token = token.map_err(|error| malformed(first_line + error.pos().row - 1, &error.to_string()))?;
        let refuse = |cause: String| Err(Refusal::at(first_line + line_at(xml, token.span().start()) - 1, cause));
        match token {
            Token::DtdStart { .. } | Token::EmptyDtd { .. } => {
                return refuse(
                    "a job file may not have a DTD; remove the <!DOCTYPE> and write out its entities".into(),
                );
            }
            Token::ElementStart { local, .. } if open.len() == MAX_DEPTH => {
                return refuse(format!("{local} is nested deeper than the limit of {MAX_DEPTH} elements"));
            }
            Token::ElementStart { .. } => (attributes, namespaces) = (0, open.last().copied().unwrap_or(0)),
            Token::Attribute { prefix, local, value, .. } => {
                let declares = prefix == "xmlns" || local == "xmlns";
                attributes += 1;
                namespaces += usize::from(declares);
                if declares && value.len() > MAX_NAMESPACE_BYTES {
                    return refuse(format!("a namespace's name may have at most {MAX_NAMESPACE_BYTES} bytes"));
                }
                if attributes > MAX_ATTRIBUTES {
                    return refuse(format!("an element may have at most {MAX_ATTRIBUTES} attributes"));
                }
                if namespaces > MAX_NAMESPACES {
                    return refuse(format!("at most {MAX_NAMESPACES} namespace declarations may be in scope"));
                }
            }
            Token::ElementEnd { end: ElementEnd::Open, .. } => open.push(namespaces),
            Token::ElementEnd { end: ElementEnd::Close(..), .. } => drop(open.pop()),
            _ => {}
        }
    }
    Ok(())
}
