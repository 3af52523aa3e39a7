//! A cluster's history: the jobs in it, and every row that is not one.

mod sacct;
mod skipped;
mod swf;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Read;
use std::time::Duration;

use gridcoop_model::limits;

pub use self::skipped::{Lines, TraceSummary};
pub(crate) use self::skipped::{Reason, Skipped};
use crate::MAX_TRACE_BYTES;
use crate::scenario::{LATEST, QueueName};

/// A job that ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Row {
    pub line: u32,
    pub submit: Duration,
    pub runtime: Duration,
    pub requested: Option<Duration>,
    pub cores: u32,
    pub gpus: u32,
    /// What it waited at the real cluster.
    pub waited: Option<Duration>,
    pub user: Word,
    pub name: Word,
    /// Its queue and partition, or partition and QoS.
    pub queues: [Word; 2],
}

/// Stands for a text of one trace.
pub(crate) type Word = u32;

#[derive(Debug, Default)]
pub(crate) struct Words(HashMap<String, Word>);

impl Words {
    fn of(&mut self, text: &str) -> Word {
        let next = self.0.len() as Word;
        self.0.get(text).copied().unwrap_or_else(|| *self.0.entry(text.into()).or_insert(next))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Trace {
    pub rows: Vec<Row>,
    pub skipped: Skipped,
    pub words: Words,
    /// Whether submissions count from 1970, and not from the trace's start.
    pub dated: bool,
}

/// A line's number, from 1, and its text.
type Line<'a> = (u32, &'a str);

impl Trace {
    /// Tells the format from the contents. `columns` stands in for an export's missing header.
    pub(crate) fn read(bytes: &[u8], columns: Option<&str>) -> Result<Self, String> {
        let unpacked = bytes.starts_with(&[0x1f, 0x8b]).then(|| unpack(bytes)).transpose()?;
        let (text, ..) = encoding_rs::UTF_8.decode(unpacked.as_deref().unwrap_or(bytes));
        if text.bytes().take(1024).any(|byte| byte == 0) {
            return Err("it is not text; give an SWF file or an sacct export, plain or packed with gzip".into());
        }
        let ending = if text.trim_end().contains('\n') { '\n' } else { '\r' };
        let has_content = |(_, line): &Line| line.contains(|c: char| !c.is_whitespace() && !"|,;\"".contains(c));
        let lines = (1..).zip(text.split(ending)).filter(has_content);

        let mut trace = Self::default();
        match sacct::Header::find(lines.clone(), columns)? {
            Some(header) => header.read(lines, &mut trace),
            None => swf::read(lines, &mut trace),
        }
        Ok(trace)
    }

    /// A name that no job has is refused, since it is most likely mistyped.
    pub(crate) fn queues_named(&self, names: &[QueueName]) -> Result<HashSet<Word>, String> {
        let used: HashSet<_> = self.rows.iter().flat_map(|row| row.queues).collect();
        let known = self.words.0.iter().filter(|(text, word)| used.contains(word) && !["", "-1"].contains(&&***text));
        let known: BTreeSet<_> = known.map(|(text, word)| (text.to_lowercase(), *word)).collect();
        if let Some(QueueName(name)) = names.iter().find(|name| known.iter().all(|(text, _)| *text != name.0)) {
            let known: Vec<_> = known.iter().take(40).map(|(text, _)| text).collect();
            return Err(format!("high_queues names {name:?}, where no job ran; the trace's queues are {known:?}"));
        }
        Ok(known.into_iter().filter(|(text, _)| names.iter().any(|name| name.0 == *text)).map(|it| it.1).collect())
    }

    fn note(&mut self, line: u32, read: Result<Row, Reason>) {
        match read {
            Ok(row) if row.runtime.is_zero() => self.skipped.note(Reason::NoRunTime, line),
            Ok(row) if row.cores == 0 => self.skipped.note(Reason::NoCores, line),
            Ok(row) if row.runtime > limits::TIME || row.submit > LATEST => self.skipped.note(Reason::BadTime, line),
            Ok(row) => {
                let requested = row.requested.filter(|time| !time.is_zero()).map(|time| time.min(limits::TIME));
                self.rows.push(Row { requested, ..row });
            }
            Err(reason) => self.skipped.note(reason, line),
        }
    }
}

fn unpack(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let mut text = Vec::new();
    let read = flate2::read::MultiGzDecoder::new(bytes).take(MAX_TRACE_BYTES + 1).read_to_end(&mut text);
    match read.map_err(|cause| format!("it is a damaged gzip file ({cause}); copy it again"))? as u64 {
        ..=MAX_TRACE_BYTES => Ok(text),
        _ => Err("it unpacks to more than 1 GiB; export a shorter period".into()),
    }
}
