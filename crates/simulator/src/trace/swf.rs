//! The Standard Workload Format of the Parallel Workloads Archive.

use super::{Line, Reason, Row, Trace, Words};
use crate::scenario::duration;

const FIELDS: usize = 18;

pub(super) fn read<'a>(lines: impl Iterator<Item = Line<'a>>, trace: &mut Trace) {
    let mut fields = Vec::new();
    for (line, text) in lines {
        fields.clear();
        fields.extend(text.split([';', '#']).next().unwrap_or_default().split_whitespace());
        if !fields.is_empty() {
            let read = row(line, &fields, &mut trace.words);
            trace.note(line, read);
        }
    }
}

fn row(line: u32, fields: &[&str], words: &mut Words) -> Result<Row, Reason> {
    // Some converters add fields of their own, but twice as many is two rows run together.
    if !(FIELDS..2 * FIELDS).contains(&fields.len()) {
        return Err(Reason::BadFields);
    }
    // The format numbers its fields from 1, and writes -1 for what is not known.
    let field = |number: usize| fields[number - 1];
    let number = |at| field(at).parse().ok().filter(|it: &f64| it.is_finite()).ok_or(Reason::BadNumber);
    let cores = if number(5)? > 0.0 { number(5)? } else { number(8)? };
    Ok(Row {
        line,
        submit: duration(number(2)?).ok_or(Reason::BadTime)?,
        runtime: duration(number(4)?).unwrap_or_default(),
        requested: duration(number(9)?),
        cores: cores.ceil() as u32,
        gpus: 0,
        waited: number(3).ok().and_then(duration),
        user: words.of(field(12)),
        name: words.of(field(14)),
        queues: [words.of(field(if field(15) == "-1" { 16 } else { 15 })); 2],
    })
}
