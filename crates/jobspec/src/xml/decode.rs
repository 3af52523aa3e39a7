//! From an XML file's bytes to its text.

use encoding_rs::{Encoding, UTF_8};
use xmlparser::{Token, Tokenizer};

use super::line_at;
use crate::Refusal;

/// The file's text, with every line ending in `\n`. `None` if it is not XML.
pub(crate) fn decode(bytes: &[u8]) -> Result<Option<String>, Refusal> {
    // A byte order mark overrides the declaration.
    let (text, encoding, damaged) = declared_encoding(bytes)?.decode(bytes);
    if !text.trim_start().starts_with('<') {
        return Ok(None);
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let suspects = if damaged { &['\0', char::REPLACEMENT_CHARACTER][..] } else { &['\0'] };
    match text.find(suspects) {
        Some(offset) => Err(Refusal::at(
            line_at(&text, offset),
            format!("this line is not {} text; save the file as UTF-8, or declare its encoding", encoding.name()),
        )),
        None => Ok(Some(text)),
    }
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, Refusal> {
    let start = bytes.trim_ascii_start().utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let Some(Ok(Token::Declaration { encoding: Some(label), .. })) = Tokenizer::from(start).next() else {
        return Ok(UTF_8);
    };
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding).ok_or_else(|| {
        Refusal::at(
            1,
            format!("the encoding {:?} is unknown; save the file as UTF-8, and declare that", label.as_str()),
        )
    })
}
