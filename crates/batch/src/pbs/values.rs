//! PBS's ways to write sizes, periods and times.

use std::time::Duration;

use gridcoop_model::{Bytes, Timestamp};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// `[[hours:]minutes:]seconds`.
pub(super) fn period(text: &str) -> Option<Duration> {
    let add = |sum: u64, part: &str| sum.checked_mul(60)?.checked_add(part.parse().ok()?);
    text.splitn(3, ':').try_fold(0, add).map(Duration::from_secs)
}

/// Rounded up, and never zero, which Torque reads as no limit.
pub(super) fn walltime(time: Duration) -> String {
    let seconds = time.as_millis().div_ceil(1000).max(1);
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

/// Bytes, or words of eight, after a binary prefix.
pub(super) fn size(text: &str) -> Option<Bytes> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let (prefix, width) = unit.strip_suffix('w').map_or((unit.trim_end_matches('b'), 1), |prefix| (prefix, 8));
    let power = ["", "k", "m", "g", "t", "p"].iter().position(|known| *known == prefix)?;
    number.parse::<u64>().ok()?.checked_mul(width << (10 * power)).map(Bytes)
}

/// Seconds since 1970, or a date in UTC such as `Sat Dec  5 17:10:21 2026`.
pub(super) fn time(text: &str) -> Option<Timestamp> {
    let date = || TimeZone::UTC.to_timestamp(DateTime::strptime("%a %b %e %H:%M:%S %Y", text).ok()?).ok();
    let seconds = text.parse::<u32>().ok().map(i64::from).or_else(|| Some(date()?.as_second()))?;
    (seconds > 0).then(|| Timestamp::from_seconds(seconds))
}
