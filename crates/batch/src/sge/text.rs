//! The forms in which Grid Engine prints records, amounts, times and XML.

use std::collections::BTreeMap;
use std::time::Duration;

use gridcoop_model::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use roxmltree::{Document, Node};

use crate::Error;

/// The `key value` lines of one object.
#[derive(Debug, Default)]
pub(super) struct Record(BTreeMap<String, String>);

impl Record {
    /// Empty if it is missing or `NONE`.
    pub(super) fn get(&self, key: &str) -> &str {
        self.0.get(key).map(String::as_str).filter(|value| !value.eq_ignore_ascii_case("none")).unwrap_or("")
    }

    pub(super) fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.get(key).split([' ', ',']).filter(|item| !item.is_empty())
    }

    /// From a list of `name=value`. A resource map's value is followed by its ids, in brackets.
    pub(super) fn setting(&self, key: &str, name: &str) -> Option<&str> {
        self.list(key).find_map(|item| item.strip_prefix(name)?.strip_prefix('=')?.split('(').next())
    }
}

/// Each record begins at a line with the key `first`.
pub(super) fn records(listing: &str, first: &str) -> Vec<Record> {
    let mut records = Vec::new();
    for line in listing.replace("\\\n", " ").lines() {
        let mut words = line.split_whitespace();
        let Some(key) = words.next() else { continue };
        if key == first {
            records.push(Record::default());
        }
        if let Some(Record(fields)) = records.last_mut() {
            fields.insert(key.into(), words.collect::<Vec<_>>().join(" "));
        }
    }
    records
}

/// A number, whose suffix counts in thousands if it is a small letter and in 1024s if it is a capital.
pub(super) fn amount(text: &str) -> Option<f64> {
    let suffix = text.chars().last()?;
    let (digits, factor) = match "kmgt".find(suffix.to_ascii_lowercase()) {
        Some(power) => {
            let base: f64 = if suffix.is_lowercase() { 1000.0 } else { 1024.0 };
            (&text[..text.len() - 1], base.powi(power as i32 + 1))
        }
        None => (text, 1.0),
    };
    digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(|number| number * factor)
}

/// Seconds, or `[days:]hours:minutes:seconds` in which a zero may be left out. `None` is no limit.
pub(super) fn limit(text: &str) -> Result<Option<Duration>, Error> {
    if text.eq_ignore_ascii_case("infinity") {
        return Ok(None);
    }
    let number = |part: &str| if part.is_empty() { Some(0) } else { part.parse::<u32>().ok().map(u64::from) };
    let seconds = match text.split(':').map(number).collect::<Option<Vec<_>>>().as_deref() {
        Some(&[seconds]) if !text.is_empty() => seconds,
        Some(&[hours, minutes, seconds]) => (hours * 60 + minutes) * 60 + seconds,
        Some(&[days, hours, minutes, seconds]) => ((days * 24 + hours) * 60 + minutes) * 60 + seconds,
        _ => return Err(Error(format!("cannot read Grid Engine's time limit {text:?}"))),
    };
    Ok(Some(Duration::from_secs(seconds)))
}

/// A time printed in UTC: by `qstat` or Open Cluster Scheduler's `qacct`, by Sun's `qacct`, or by Univa's.
pub(super) fn time(text: &str) -> Option<Timestamp> {
    let formats = ["%a %b %d %H:%M:%S %Y", "%m/%d/%Y %H:%M:%S%.f"];
    let civil =
        text.parse().ok().or_else(|| formats.iter().find_map(|format| DateTime::strptime(format, text).ok()))?;
    Some(Timestamp(TimeZone::UTC.to_timestamp(civil).ok()?.as_microsecond())).filter(|time| time.0 > 0)
}

/// Gives `read` the root of `qstat`'s XML. A failure can come as well-formed XML with another root.
pub(super) fn job_info<T>(listing: &str, read: impl FnOnce(Node) -> T) -> Result<T, Error> {
    // A site's wrapper may print a banner, and the names of the account's other jobs may hold any byte.
    let xml = &listing[listing.find("<?xml").unwrap_or(0)..];
    let xml = xml.rfind('>').map_or(xml, |end| &xml[..=end]).replace(|c: char| c.is_control(), " ");
    let document = Document::parse(&xml).map_err(|error| Error(format!("cannot read qstat's XML: {error}")))?;
    let root = document.root_element();
    if !root.has_tag_name("job_info") {
        let words = root.descendants().filter(Node::is_text).filter_map(|node| node.text());
        let words: Vec<&str> = words.flat_map(str::split_whitespace).collect();
        return Err(Error(format!("qstat gave no list of jobs: {}", words.join(" "))));
    }
    Ok(read(root))
}

/// Empty if it is missing.
pub(super) fn field<'a>(node: Node<'a, '_>, name: &str) -> &'a str {
    node.children().find(|child| child.has_tag_name(name)).and_then(|child| child.text()).unwrap_or("").trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_limit_is_seconds_and_an_unknown_form_is_an_error() {
        let seconds = |text| limit(text).unwrap().map(|limit| limit.as_secs());
        let limits = ["90", "1::1", "00:10:00", "2:00:00:00", "INFINITY"].map(seconds);
        assert_eq!(limits, [Some(90), Some(3601), Some(600), Some(172_800), None]);
        assert!(["10:00", "1-12", ""].iter().all(|text| limit(text).is_err()));
    }

    #[test]
    fn the_case_of_a_suffix_decides_its_base() {
        let amounts = ["2k", "1.5K", "3.000000", "infinity"].map(amount);
        assert_eq!(amounts, [Some(2000.0), Some(1536.0), Some(3.0), None]);
    }

    #[test]
    fn each_lineages_times_are_read() {
        let times =
            ["1970-01-02T00:00:01", "Fri Jan 2 00:00:01 1970", "01/02/1970 00:00:01.250", "1970-01-02 00:00:01.000007"];
        assert_eq!(times.map(|text| time(text).unwrap().0 - 86_401_000_000), [0, 0, 250_000, 7]);
        assert_eq!(["-/-", "Thu Jan 1 00:00:00 1970"].map(time), [None, None]);
    }

    #[test]
    fn a_wrapped_list_is_read_whole() {
        let hosts =
            records("hello\nhostname n1\ncomplex_values gpu=2(a b), \\\n    slots=8\nhostname n2\n", "hostname");
        assert_eq!(["gpu", "slots"].map(|name| hosts[0].setting("complex_values", name)), [Some("2"), Some("8")]);
        assert_eq!(hosts[1].setting("complex_values", "gpu"), None);
    }
}
