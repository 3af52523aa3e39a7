//! Amounts, hours and dates as the books show them, and CSV that a spreadsheet cannot misread.

use std::io;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use gridcoop_model::{Day, Name, Timestamp};
use gridcoop_proto::{v1, wire_time};

use crate::Refused;
use crate::cli::output::write_to;

#[derive(clap::Args)]
pub(crate) struct Dates {
    /// Only this period: a closed one's name, or "open"
    #[arg(long, value_name = "NAME")]
    period: Option<Name>,
    /// Only what was posted on or after this day in UTC, such as 2027-01-01
    #[arg(long, value_name = "DATE")]
    from: Option<Day>,
    /// Only what was posted on or before this day in UTC
    #[arg(long, value_name = "DATE")]
    to: Option<Day>,
}

impl Dates {
    pub(super) fn stretch(self) -> Option<v1::Stretch> {
        let [from, until] = [self.from.map(Day::start), self.to.map(Day::end)].map(|time| time.map(wire_time));
        Some(v1::Stretch { period: super::text(self.period), from, until })
    }
}

/// With all six decimals and no currency sign.
pub(super) fn decimal(micros: i64) -> String {
    let (sign, size) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    format!("{sign}{}.{:06}", size / 1_000_000, size % 1_000_000)
}

/// Padded to six decimals, so that a column's points line up.
pub(super) fn dollars(micros: i64) -> String {
    let text = decimal(micros);
    text.strip_prefix('-').map_or_else(|| format!("${text}"), |size| format!("-${size}"))
}

pub(super) fn standing(micros: i64) -> &'static str {
    match micros {
        ..0 => "owes",
        0 => "even",
        1.. => "is owed",
    }
}

pub(super) fn hours(core_seconds: f64) -> String {
    format!("{:.4}", core_seconds / 3600.0)
}

/// To the second, in UTC. Empty for `None`.
pub(super) fn utc(time: Option<Timestamp>) -> String {
    crate::cli::words::json_time(time).map(|text| format!("{text:.19}").replace('T', " ")).unwrap_or_default()
}

/// Clap cannot tell a subcommand's option that it conflicts with a global one.
pub(super) fn one_format(json: bool, other: bool) -> Result<()> {
    ensure!(!(json && other), Refused("choose one format; --json cannot go with another".into()));
    Ok(())
}

/// Text that a spreadsheet would run as a formula, or read as a number, gets an apostrophe first.
pub(super) fn inert(text: &str) -> String {
    let is_number = text.trim().parse::<f64>().is_ok() && text.contains(|c: char| c.is_ascii_digit());
    if is_number || text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

/// Text is quoted, so that it stays one cell also where semicolons part the cells.
pub(super) fn say_csv<R>(rows: impl IntoIterator<Item = R>) -> Result<ControlFlow<()>>
where
    R: IntoIterator<Item: AsRef<[u8]>>,
{
    let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| writer.write_record(row))?;
    write_to(io::stdout(), &writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_look_like_numbers_stay_text() {
        assert_eq!(["007", "5E10", "r01", "nan"].map(inert), ["'007", "'5E10", "r01", "nan"]);
    }
}
