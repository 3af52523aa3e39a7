//! The hours of the week in which a machine takes jobs, such as a desktop's nights and weekends.

use std::time::Duration;

use gridcoop_model::Timestamp;
use jiff::ToSpan;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

const DAY: usize = 24 * 60;
const WEEK: usize = 7 * DAY;
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub struct Hours {
    written: Vec<String>,
    /// By the minute, from Monday's midnight.
    open: Vec<bool>,
}

impl From<Hours> for Vec<String> {
    fn from(hours: Hours) -> Self {
        hours.written
    }
}

impl TryFrom<Vec<String>> for Hours {
    type Error = String;

    fn try_from(written: Vec<String>) -> Result<Self, String> {
        let mut open = vec![false; WEEK];
        for text in &written {
            let minutes = minutes(text).ok_or_else(|| {
                format!("{text:?} is not a span of hours; write it like \"Mon-Fri 19:00-07:00\", \"Sat,Sun\" or \"22:00-06:00\"")
            })?;
            minutes.into_iter().for_each(|minute| open[minute % WEEK] = true);
        }
        if written.is_empty() {
            Err("hours is empty, so no job could ever run".into())
        } else {
            Ok(Self { written, open })
        }
    }
}

/// A span that ends before it starts runs into the next day.
fn minutes(text: &str) -> Option<Vec<usize>> {
    let text = text.to_lowercase().replace('–', "-").replace(char::is_whitespace, "");
    let (days, clock) = text.split_at(text.find(|c: char| c.is_ascii_digit()).unwrap_or(text.len()));
    let minute = |text: &str| {
        let (hour, minute) = text.split_once(':').unwrap_or((text, "0"));
        let (hour, minute) = (usize::from(hour.parse::<u8>().ok()?), usize::from(minute.parse::<u8>().ok()?));
        Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= DAY)
    };
    let (from, to) = match clock.split_once('-') {
        Some((from, to)) => Some((minute(from)?, minute(to)?)).filter(|(from, to)| from != to && *from < DAY)?,
        None => (clock.is_empty() && !days.is_empty()).then_some((0, DAY))?,
    };
    let day = |name: &str| DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(name));
    let mut all = Vec::new();
    for range in if days.is_empty() { "mon-sun" } else { days }.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        for day in first..=if last < first { last + 7 } else { last } {
            all.extend(day * DAY + from..day * DAY + if to < from { to + DAY } else { to });
        }
    }
    Some(all)
}

impl Hours {
    /// `None` if it never closes.
    fn minutes_open_from(&self, minute: usize) -> Option<usize> {
        (0..WEEK).find(|later| !self.open[(minute + later) % WEEK])
    }

    /// The longest that it stays open, which no job may outlast.
    pub(crate) fn longest(&self) -> Option<Duration> {
        let openings = (0..WEEK).filter(|minute| self.open[*minute] && !self.open[(minute + WEEK - 1) % WEEK]);
        openings
            .filter_map(|minute| self.minutes_open_from(minute))
            .max()
            .map(|minutes| Duration::from_secs(60 * minutes as u64))
    }

    /// When it next closes: not after `now` if it is closed, and `None` if it never does.
    pub(crate) fn closes_at(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let local = jiff::Timestamp::from_microsecond(now.0).ok()?.to_zoned_datetime(zone.clone()).datetime();
        let of_day = local.hour() as usize * 60 + local.minute() as usize;
        let left = self.minutes_open_from(local.weekday().to_monday_zero_offset() as usize * DAY + of_day)?;
        if left == 0 {
            return Some(now);
        }
        // On the wall clock, which may change in between.
        let end = local.date().to_datetime(Time::midnight()).checked_add(((of_day + left) as i64).minutes()).ok()?;
        Some(Timestamp(end.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_microsecond()))
    }
}

impl std::fmt::Display for Hours {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.written.join("; "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hours(spans: &[&str]) -> Result<Hours, String> {
        spans.iter().map(|span| span.to_string()).collect::<Vec<_>>().try_into()
    }

    fn at(text: &str) -> Timestamp {
        Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_microsecond())
    }

    #[test]
    fn nights_and_the_weekend_join_up_across_a_change_of_the_clocks() {
        let desktop = hours(&["Mon-Fri 19:00-07:00", "Sat,Sun"]).unwrap();
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let closes = |now| desktop.closes_at(at(now), &zone);
        assert_eq!(closes("2026-03-25T12:00:30+01:00"), Some(at("2026-03-25T12:00:30+01:00")));
        assert_eq!(closes("2026-03-25T23:10:30+01:00"), Some(at("2026-03-26T07:00:00+01:00")));
        assert_eq!(closes("2026-03-27T19:00:00+01:00"), Some(at("2026-03-30T00:00:00+02:00")));
        assert_eq!(desktop.longest(), Some(Duration::from_secs(53 * 3600)));
        assert_eq!(hours(&["00:00-24:00"]).unwrap().longest(), None);
    }

    #[test]
    fn spellings_agree_and_nonsense_is_named() {
        assert_eq!(
            hours(&[" friday – MON 7 - 9:30 "]).unwrap().open,
            hours(&["Fri,Sat,Sun,Mon 07:00-09:30"]).unwrap().open
        );
        for text in ["", "nights", "Mon 9", "Mon 9-9", "Mon 9-25", "Mo 9-10", "9:60-10", "7pm-7am"] {
            assert!(hours(&[text]).unwrap_err().contains(&format!("{text:?}")));
        }
    }
}
