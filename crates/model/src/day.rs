//! Dates. The books keep to UTC, so that all members agree on where a day ends.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Timestamp;
use crate::text::{Invalid, invalid};

const SECONDS: u64 = 24 * 3600;

/// A day in UTC, written `2027-01-31`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Day(Timestamp);

impl Day {
    pub fn start(self) -> Timestamp {
        self.0
    }

    /// The next day's start.
    pub fn end(self) -> Timestamp {
        self.0 + Duration::from_secs(SECONDS)
    }
}

impl FromStr for Day {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        humantime::parse_rfc3339(&format!("{}T00:00:00Z", text.trim()))
            .ok()
            .filter(|_| text.trim().len() == "2027-01-31".len())
            .map(|start| Self(start.into()))
            .ok_or_else(|| invalid!("{text:?} is not a date; write it like 2027-01-31"))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = SystemTime::UNIX_EPOCH + self.0.since(Timestamp(0));
        write!(f, "{:.10}", humantime::format_rfc3339(start).to_string())
    }
}

impl Serialize for Day {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// TOML has dates with and without quotes.
impl<'de> Deserialize<'de> for Day {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            toml::Value::Datetime(date) => date.to_string(),
            other => other.to_string(),
        };
        text.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_runs_from_midnight_to_midnight_in_utc() {
        let day: Day = "1970-01-02".parse().unwrap();
        assert_eq!([day.start(), day.end()].map(Timestamp::seconds), [86_400, 172_800]);
        assert_eq!(day.to_string(), "1970-01-02");
        for text in ["2027-02-30", "01/02/2027", "2027-1-2", "2027-01-31T12:00:00Z", ""] {
            assert!(text.parse::<Day>().is_err(), "{text:?}");
        }
    }
}
