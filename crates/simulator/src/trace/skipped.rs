//! The account of a trace's rows: none is left out without being counted and located.

use std::collections::BTreeMap;
use std::fmt;

use gridcoop_model::Name;
use serde::Serialize;

use crate::wording::counted;

const KEPT_LINES: usize = 1000;
const SHOWN_LINES: usize = 5;

/// Why a row is not replayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reason {
    BadFields,
    BadNumber,
    BadTime,
    NoRunTime,
    NoCores,
    Unfinished,
    Step,
    Repeated,
    OutsidePeriod,
    TooLarge,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BadFields => "the wrong number of fields (SWF has 18, and an sacct export as many as its header)",
            Self::BadNumber => "a field that is not a number",
            Self::BadTime => "a time that is missing, out of range, or not written like 2025-09-12T14:06:12 or 1:30:00",
            Self::NoRunTime => "no run time",
            Self::NoCores => "no cores",
            Self::Unfinished => "a job that had not ended",
            Self::Step => "a step of a job",
            Self::Repeated => "a job that an earlier row gave",
            Self::OutsidePeriod => "a submission outside \"from\" and \"length\"",
            Self::TooLarge => "a job too large for every BES",
        })
    }
}

/// Some of a file's rows.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Lines {
    pub count: u64,
    /// The first thousand.
    pub lines: Vec<u32>,
}

impl Lines {
    pub(crate) fn note(&mut self, line: u32) {
        self.count += 1;
        if self.lines.len() < KEPT_LINES {
            self.lines.push(line);
        }
    }

    fn listed(&self) -> String {
        let shown: Vec<_> = self.lines.iter().take(SHOWN_LINES).map(u32::to_string).collect();
        let more = if self.lines.len() > SHOWN_LINES { ", …" } else { "" };
        format!("line{} {}{more}", if self.count == 1 { "" } else { "s" }, shown.join(", "))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Skipped(pub BTreeMap<Reason, Lines>);

impl Skipped {
    pub(crate) fn note(&mut self, reason: Reason, line: u32) {
        self.0.entry(reason).or_default().note(line);
    }

    pub(crate) fn sentences(&self) -> impl Iterator<Item = String> {
        let sentence = |(reason, rows): (&Reason, &Lines)| {
            format!("skipped {} with {reason}: {}", counted(rows.count, "row"), rows.listed())
        };
        self.0.iter().map(sentence)
    }
}

/// What became of a trace's rows.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TraceSummary {
    pub file: String,
    pub institution: Name,
    pub jobs: u64,
    /// At the real cluster, if the trace says.
    pub recorded_mean_wait: Option<f64>,
    pub(crate) skipped: Skipped,
    /// Jobs that only another institution's BES could run.
    pub too_large_for_home: Lines,
    #[serde(skip)]
    pub(crate) has_bes: bool,
    /// The replay's seconds between which the middle nine tenths of its jobs come.
    pub span: [f64; 2],
    /// Another institution has traces, and they cover less than half of its span. Their BESes then look idle.
    pub is_alone: bool,
}

impl TraceSummary {
    pub(crate) fn mark_those_alone(traces: &mut [Self]) {
        let mut spans: BTreeMap<Name, [f64; 2]> = BTreeMap::new();
        for Self { institution, span: [first, last], .. } in &*traces {
            let span = spans.entry(institution.clone()).or_insert([*first, *last]);
            *span = [span[0].min(*first), span[1].max(*last)];
        }
        for trace in traces {
            let [first, last] = trace.span;
            let mut others = spans.iter().filter(|(institution, _)| **institution != trace.institution);
            trace.is_alone = others.any(|(_, other)| last.min(other[1]) - first.max(other[0]) < (last - first) / 2.0);
        }
    }

    /// A sentence for each kind of row that some model leaves out, and one if the trace is alone.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let away = Some(&self.too_large_for_home).filter(|rows| rows.count > 0).map(|rows| {
            let (jobs, home, lines) = (counted(rows.count, "job"), &self.institution, rows.listed());
            match self.has_bes {
                true => format!("baseline and qos leave out {jobs} too large for every BES of {home}: {lines}"),
                false => format!("no [[bes]] belongs to {home}, so baseline and qos leave out its {jobs}"),
            }
        });
        let alone = self.is_alone.then(|| {
            let [first, last] = self.span.map(crate::wording::time);
            format!(
                "most of its jobs come between {first} and {last} into the replay, mostly outside another institution's \
                 history, whose BESes then look idle and overstate the gain; give each [[trace]] a from and the same length"
            )
        });
        self.skipped.sentences().chain(away).chain(alone)
    }
}
