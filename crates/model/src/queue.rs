//! A quality of service is configuration, so a further one needs no code.

use serde::{Deserialize, Serialize};

use crate::text::word_enum;
use crate::{Factor, Name};

word_enum! {
    /// How a queue chooses among the BESes that could run a job.
    #[derive(Default)]
    Policy, "a policy" {
        #[default]
        Balanced = "balanced",
        Cheapest = "cheapest",
        Setsa = "setsa",
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Queue {
    pub name: Name,
    /// Queues are served from the lowest rank up.
    pub rank: u32,
    pub price_factor: Factor,
    #[serde(default)]
    pub policy: Policy,
    /// Whether a site owes nothing when it loses one of this queue's jobs.
    #[serde(default)]
    pub preemptible: bool,
}

impl Queue {
    /// Where a job goes unless it names a queue.
    pub const DEFAULT: &str = "regular";

    pub fn standard() -> Vec<Self> {
        let queue = |name: &str, rank, thousandths, preemptible| Self {
            name: name.parse().expect("a name"),
            rank,
            price_factor: Factor::thousandths(thousandths),
            policy: Policy::Balanced,
            preemptible,
        };
        vec![queue("high", 10, 2000, false), queue(Self::DEFAULT, 20, 1000, false), queue("low", 30, 500, true)]
    }
}
