//! Slurm's accounting, as `sacct --parsable` and `--parsable2` print it.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use gridcoop_jobspec::slurm_time;
use jiff::civil::DateTime;

use super::{Line, Reason, Row, Trace, Words};
use crate::scenario::duration;

const EXPORT: &str = "sacct --allusers --allocations --duplicates --parsable2 --noconvert --starttime DATE \
                      --format JobID,User,JobName,Partition,QOS,Submit,Eligible,Start,End,Elapsed,NCPUS,AllocTRES,Timelimit";
/// How far down a header may stand, below a title or a shell's prompt.
const PREAMBLE: usize = 20;

const ID: &[&str] = &["JobID", "JobIDRaw"];
const CORES: &[&str] = &["NCPUS", "AllocCPUS", "AllocTRES", "ReqCPUS"];

pub(super) struct Header {
    /// 0 if the scenario gave it.
    line: u32,
    delimiter: char,
    width: usize,
    /// By name in lower case.
    columns: HashMap<String, usize>,
}

impl Header {
    /// `None` if the file is no export.
    pub(super) fn find<'a>(lines: impl Iterator<Item = Line<'a>>, given: Option<&str>) -> Result<Option<Self>, String> {
        let top: Vec<_> = lines.filter(|(_, text)| !text.trim_start().starts_with([';', '#'])).take(PREAMBLE).collect();
        let headers = |(line, text): &Line<'a>| ['|', '\t', ';', ','].map(|it| Self::new(*line, text, it));
        // A pasted command line also lists columns, and comes before the header.
        let found = top.iter().filter(|(_, text)| !text.contains("sacct ")).flat_map(headers);
        let found = found.filter(|header| header.width > 1).find(|header| header.has(ID) || header.has(&["Submit"]));
        let given = given.map(|columns| Self::new(0, &columns.replace(',', "|"), '|'));
        match found.or(given) {
            Some(header) => header.complete().map(Some),
            None if top.iter().any(|(_, text)| text.matches('|').count() > 2) => Err(format!(
                "it looks like an sacct export with no header; name its columns in the [[trace]] table, as in \
                 columns = \"JobID,User,Submit,…\", or export it again with: {EXPORT}"
            )),
            None if top.iter().any(|(_, text)| text.trim_start().starts_with("JobID")) => {
                Err(format!("sacct cuts fields short unless it is given --parsable2; export it again with: {EXPORT}"))
            }
            None => Ok(None),
        }
    }

    fn new(line: u32, text: &str, delimiter: char) -> Self {
        let names = split(text, delimiter);
        // In --format, a width may follow a name.
        let key = |name: &str| name.split('%').next().unwrap_or_default().trim().to_ascii_lowercase();
        let columns = names.iter().enumerate().map(|(at, name)| (key(name), at)).collect();
        Self { line, delimiter, width: names.iter().rposition(|name| !name.is_empty()).map_or(0, |at| at + 1), columns }
    }

    fn column(&self, name: &str) -> Option<usize> {
        self.columns.get(&name.to_ascii_lowercase()).copied()
    }

    fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.column(name).is_some())
    }

    fn complete(self) -> Result<Self, String> {
        let timed = self.has(&["Elapsed", "ElapsedRaw"]) || (self.has(&["Start"]) && self.has(&["End"]));
        let needs = [
            ("JobID", self.has(ID)),
            ("Submit", self.has(&["Submit"])),
            ("Elapsed", timed),
            ("NCPUS", self.has(CORES)),
        ];
        match needs.iter().filter(|(_, has)| !has).map(|(name, _)| *name).collect::<Vec<_>>().join(" or ") {
            missing if missing.is_empty() => Ok(self),
            missing => Err(format!("it has no {missing} column; export it again with: {EXPORT}")),
        }
    }

    pub(super) fn read<'a>(&self, lines: impl Iterator<Item = Line<'a>>, trace: &mut Trace) {
        trace.dated = true;
        let mut seen = HashSet::new();
        for (line, text) in lines.filter(|(line, text)| *line != self.line && !text.trim_start().starts_with('#')) {
            let read = self.record(text).ok_or(Reason::BadFields);
            // Exports that were joined repeat the header, and the jobs that span two of them.
            if read.as_ref().is_ok_and(|record| record.get(&["Submit"]).eq_ignore_ascii_case("submit")) {
                continue;
            }
            let read = read.and_then(|record| {
                let row = record.row(line, &mut trace.words)?;
                let key =
                    (trace.words.of(record.get(&["Cluster"])), record.get(ID).to_owned(), row.submit, row.runtime);
                seen.insert(key).then_some(row).ok_or(Reason::Repeated)
            });
            trace.note(line, read);
        }
    }

    fn record<'a>(&'a self, text: &'a str) -> Option<Record<'a>> {
        let mut fields = split(text, self.delimiter);
        while fields.len() > self.width && fields.last().is_some_and(|last| last.is_empty()) {
            fields.pop();
        }
        let surplus = fields.len().checked_sub(self.width)?;
        if surplus > 0 {
            // sacct does not escape a delimiter in a job's name.
            let name = self.column("JobName")?;
            let whole = fields.drain(name..=name + surplus).collect::<Vec<_>>().join("|");
            fields.insert(name, whole.into());
        }
        Some(Record { header: self, fields })
    }
}

/// sacct never quotes, but a spreadsheet that saves the export with another delimiter does.
fn split(text: &str, delimiter: char) -> Vec<Cow<'_, str>> {
    if delimiter == '|' || !text.contains('"') {
        return text.split(delimiter).map(|field| field.trim().trim_matches('"').into()).collect();
    }
    let reader = csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter as u8).from_reader(text.as_bytes());
    let record = reader.into_records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|field| field.trim().to_owned().into()).collect()
}

struct Record<'a> {
    header: &'a Header,
    fields: Vec<Cow<'a, str>>,
}

impl Record<'_> {
    /// The first of these columns that is there and not empty.
    fn get(&self, names: &[&str]) -> &str {
        let fields = names.iter().filter_map(|name| self.fields.get(self.header.column(name)?));
        fields.map(|field| &**field).find(|field| !field.is_empty()).unwrap_or_default()
    }

    fn row(&self, line: u32, words: &mut Words) -> Result<Row, Reason> {
        if self.get(ID).contains('.') {
            return Err(Reason::Step);
        }
        let submit = instant(self.get(&["Submit"]))?.ok_or(Reason::BadTime)?;
        // A job that waits for another, or is held, does not wait for room.
        let submit = instant(self.get(&["Eligible"]))?.map_or(submit, |eligible| eligible.max(submit));
        let (start, end) = (instant(self.get(&["Start"]))?, instant(self.get(&["End"]))?);
        let state = self.get(&["State"]).to_ascii_uppercase();
        if (self.header.has(&["End"]) && end.is_none()) || ["PENDING", "RUNNING", "SUSPENDED"].contains(&&*state) {
            return Err(Reason::Unfinished);
        }
        // Start and End are local times, so their difference is wrong across a change of the clocks.
        let runtime = match (self.get(&["ElapsedRaw"]), self.get(&["Elapsed"])) {
            ("", "") => start.zip(end).map_or(Some(Duration::ZERO), |(start, end)| end.checked_sub(start)),
            ("", elapsed) => slurm_time(elapsed).filter(|_| elapsed.contains(':')),
            (seconds, _) => seconds.parse().ok().and_then(duration),
        };
        let trackable = |name: &str| {
            let mut amounts = self.get(&["AllocTRES"]).split(',').filter_map(|amount| amount.split_once('='));
            amounts.find(|(kind, _)| kind.eq_ignore_ascii_case(name)).map(|(_, amount)| amount)
        };
        let allocated = Some(self.get(&["NCPUS", "AllocCPUS"])).filter(|cores| !cores.is_empty());
        Ok(Row {
            line,
            submit,
            runtime: runtime.ok_or(Reason::BadTime)?,
            requested: limit(self.get(&["Timelimit", "TimelimitRaw"]))?,
            cores: count(allocated.or_else(|| trackable("cpu")).unwrap_or_else(|| self.get(&["ReqCPUS"])))?,
            gpus: count(trackable("gres/gpu").unwrap_or_default())?,
            waited: start.and_then(|start| start.checked_sub(submit)),
            user: words.of(self.get(&["User", "UID"])),
            name: words.of(self.get(&["JobName"])),
            queues: ["Partition", "QOS"].map(|column| words.of(self.get(&[column]))),
        })
    }
}

fn is_one_of(text: &str, words: &[&str]) -> bool {
    text.is_empty() || words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Since 1970. A time with no offset counts as UTC, since only differences matter.
fn instant(text: &str) -> Result<Option<Duration>, Reason> {
    if is_one_of(text, &["Unknown", "None"]) {
        return Ok(None);
    }
    let civil = || {
        let slashed = || DateTime::strptime("%Y/%m/%d %H:%M:%S", text).ok();
        jiff::tz::Offset::UTC.to_timestamp(text.parse().ok().or_else(slashed)?).ok()
    };
    // A spreadsheet's day numbers are far too small to be seconds since 1970.
    let seconds = text.parse().ok().filter(|seconds| *seconds > 100_000_000);
    let seconds = seconds.or_else(|| text.parse().ok().or_else(civil).map(jiff::Timestamp::as_second));
    seconds.and_then(|seconds| seconds.try_into().ok()).map(|it| Some(Duration::from_secs(it))).ok_or(Reason::BadTime)
}

/// A bare number is minutes.
fn limit(text: &str) -> Result<Option<Duration>, Reason> {
    if is_one_of(text, &["UNLIMITED", "Partition_Limit", "INVALID"]) {
        return Ok(None);
    }
    slurm_time(text).map(Some).ok_or(Reason::BadTime)
}

/// Without `--noconvert`, sacct writes 1536 as `1.50K`.
fn count(text: &str) -> Result<u32, Reason> {
    let (number, unit) = text.strip_suffix(['K', 'k']).map_or((text, 1.0), |number| (number, 1024.0));
    match number.parse::<f64>() {
        _ if text.is_empty() => Ok(0),
        Ok(number) if number >= 0.0 && (unit > 1.0 || number.fract() == 0.0) => Ok((number * unit).round() as u32),
        _ => Err(Reason::BadNumber),
    }
}
