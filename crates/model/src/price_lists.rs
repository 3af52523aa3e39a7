//! The price lists over time, as configuration gives them: one `[prices]` table, or several `[[prices]]`.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::text::{Invalid, invalid};
use crate::{Factor, Prices, Timestamp};

/// In order of date. The first has none.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct PriceLists(Vec<Prices>);

impl PriceLists {
    /// The list in force. An attempt keeps the prices of the instant at which it was assigned.
    pub fn at(&self, time: Timestamp) -> &Prices {
        let has_started = |list: &&Prices| list.from.is_none_or(|from| from.start() <= time);
        self.0.iter().rfind(has_started).expect("the first list has no date")
    }

    /// The default prices hold until the first date, unless a list has none.
    fn new(mut lists: Vec<Prices>) -> Result<Self, Invalid> {
        lists.sort_by_key(|list| list.from);
        if let Some(pair) = lists.windows(2).find(|pair| pair[0].from == pair[1].from) {
            let start = pair[0].from.map_or("have no \"from\"".into(), |day| format!("start on {day}"));
            return Err(invalid!("two price lists {start}; give each its own date, like from = 2027-01-01"));
        }
        if lists.iter().any(|list| list.compensation.max(list.penalty) > Factor::ONE) {
            return Err(invalid!("compensation and penalty are shares of a price, from 0 to 1; write 10 % as 0.1"));
        }
        if lists.first().is_none_or(|first| first.from.is_some()) {
            lists.insert(0, Prices::default());
        }
        Ok(Self(lists))
    }
}

impl Default for PriceLists {
    fn default() -> Self {
        Self(vec![Prices::default()])
    }
}

/// Not an untagged enum, whose errors would name neither the key nor its line.
struct OneOrMany;

impl<'de> Visitor<'de> for OneOrMany {
    type Value = PriceLists;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a [prices] table, or [[prices]] tables")
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<PriceLists, A::Error> {
        PriceLists::new(vec![Prices::deserialize(MapAccessDeserializer::new(table))?]).map_err(Error::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, tables: A) -> Result<PriceLists, A::Error> {
        PriceLists::new(Vec::deserialize(SeqAccessDeserializer::new(tables))?).map_err(Error::custom)
    }
}

impl<'de> Deserialize<'de> for PriceLists {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct File {
        prices: PriceLists,
    }

    fn bases(text: &str) -> [u32; 4] {
        let file: File = toml::from_str(text).unwrap();
        assert_eq!(toml::from_str::<File>(&toml::to_string(&file).unwrap()).unwrap(), file);
        [0, 86_399, 86_400, 172_800].map(|seconds| file.prices.at(Timestamp::from_seconds(seconds)).core_hour_micros)
    }

    #[test]
    fn a_list_holds_from_its_midnight_until_the_next_lists() {
        let dated = "[[prices]]\nfrom = '1970-01-03'\ncore_hour_micros = 3\n\
                     [[prices]]\nfrom = 1970-01-02\ncore_hour_micros = 2\n";
        assert_eq!(bases(dated), [24_000, 24_000, 2, 3]);
        assert_eq!(bases(&format!("{dated}[[prices]]\ncore_hour_micros = 1")), [1, 1, 2, 3]);
        assert_eq!(bases("[prices]\ncore_hour_micros = 7"), [7; 4]);
    }

    #[test]
    fn lists_that_are_unclear_are_refused() {
        for (text, why) in [
            ("[[prices]]\n[[prices]]", "have no \"from\""),
            ("[[prices]]\nfrom = 2027-01-01\n[[prices]]\nfrom = '2027-01-01'", "start on 2027-01-01"),
            ("[prices]\nfrom = 2027-01-01T08:00:00", "is not a date"),
            ("[prices]\npenalty = 10", "from 0 to 1"),
            ("[[prices]]\nform = 2027-01-01", "unknown field `form`"),
        ] {
            let error = toml::from_str::<File>(text).unwrap_err();
            assert!(error.message().contains(why), "{text}: {error}");
        }
    }
}
