//! The domain's words: jobs, resources, money, states and their legal transitions.
//!
//! This crate does no I/O, reads no clock and knows nothing of gRPC or SQL.

mod array;
mod bes;
mod evidence;
mod ids;
mod job;
mod money;
mod path;
mod queue;
mod state;
mod text;
mod time;
mod units;

pub use array::{Array, Span};
pub use bes::{BesOffer, BesSnapshot, NodeKind, People};
pub use evidence::{Assignment, Ruling, UsageRecord, Verdict};
pub use ids::{AttemptId, Digest, JobId, JobRef, MemberId, Name};
pub use job::{Input, JobSpec, Output, Owner, Resources, StoredFile, limits};
pub use money::{Factor, Micros, Prices, Rate};
pub use path::JobPath;
pub use queue::{Policy, Queue};
pub use state::{AttemptState, Counts, JobState, Outcome};
pub use text::Invalid;
pub use time::{Period, Timestamp};
pub use units::{Bandwidth, Bytes, Cores, Footprint};
