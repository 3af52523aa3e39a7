//! Small values and states on the wire.

use std::str::FromStr;
use std::time::Duration;

use gridcoop_model::{AttemptState, Counts, Invalid, JobId, JobRef, JobState, Timestamp};

use crate::v1;

/// A message field that proto3 lets a sender leave out, but that the contract needs.
pub fn required<W, M: TryFrom<W, Error = Invalid>>(field: Option<W>, name: &str) -> Result<M, Invalid> {
    field.ok_or_else(|| Invalid(format!("the message has no {name}")))?.try_into()
}

pub fn optional<M: FromStr<Err = Invalid>>(text: Option<String>) -> Result<Option<M>, Invalid> {
    text.map(|text| text.parse()).transpose()
}

pub fn time(wire: prost_types::Timestamp) -> Timestamp {
    Timestamp(Timestamp::from_seconds(wire.seconds).0.saturating_add(i64::from(wire.nanos) / 1000))
}

pub fn wire_time(time: Timestamp) -> prost_types::Timestamp {
    prost_types::Timestamp { seconds: time.seconds(), nanos: time.0.rem_euclid(1_000_000) as i32 * 1000 }
}

/// Zero if it is negative.
pub fn duration(wire: prost_types::Duration) -> Duration {
    wire.try_into().unwrap_or_default()
}

pub fn wire_duration(length: Duration) -> prost_types::Duration {
    length.try_into().unwrap_or(prost_types::Duration { seconds: i64::MAX, nanos: 0 })
}

impl From<JobRef> for v1::JobRef {
    fn from(id: JobRef) -> Self {
        Self { job: id.job.0, member: id.member }
    }
}

impl From<v1::JobRef> for JobRef {
    fn from(id: v1::JobRef) -> Self {
        Self { job: JobId(id.job), member: id.member }
    }
}

macro_rules! same_variants {
    ($name:ident: $($variant:ident),*) => {
        impl From<$name> for v1::$name {
            fn from(state: $name) -> Self {
                match state { $($name::$variant => Self::$variant,)* }
            }
        }

        impl TryFrom<v1::$name> for $name {
            type Error = Invalid;

            fn try_from(state: v1::$name) -> Result<Self, Invalid> {
                match state {
                    $(v1::$name::$variant => Ok(Self::$variant),)*
                    v1::$name::Unspecified => Err(Invalid("the message has a state that this version does not know".into())),
                }
            }
        }
    };
}

same_variants!(JobState: Waiting, Held, Staging, Queued, Running, Succeeded, Failed, Cancelled);
same_variants!(AttemptState: Staging, Queued, Running, Delivering, Ended);

impl v1::JobStatus {
    pub fn set_counts(&mut self, counts: &Counts) {
        let count = |(state, members)| v1::job_status::Count { state: v1::JobState::from(state).into(), members };
        self.counts = counts.iter().map(count).collect();
    }

    pub fn read_counts(&self) -> Result<Counts, Invalid> {
        self.counts.iter().map(|count| Ok((count.state().try_into()?, count.members))).collect()
    }
}
