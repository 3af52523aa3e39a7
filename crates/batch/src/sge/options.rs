//! The `[bes.sge]` table. `docs/grid-engine.md` describes each key.

use gridcoop_model::{Bytes, Period};
use serde::{Deserialize, Serialize};

/// Overrides of what the BES finds out for itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SgeOptions {
    /// The parallel environment for several cores of one host.
    pub threads_pe: Option<String>,
    /// The parallel environment for several hosts.
    pub nodes_pe: Option<String>,
    /// The complexes through which memory is asked for.
    pub memory: Option<Vec<String>>,
    /// The consumable complex that counts GPUs.
    pub gpu: Option<String>,
    /// Added on each host to a request that limits address space, of which programs map more than they use.
    pub extra_address_space: Bytes,
    pub project: Option<String>,
    /// Whether `qsub` is to refuse a job that no queue could ever run.
    pub verify: bool,
    /// How long a host may stay unreachable before its jobs are given up.
    pub host_lost_after: Period,
}

impl Default for SgeOptions {
    fn default() -> Self {
        Self {
            threads_pe: None,
            nodes_pe: None,
            memory: None,
            gpu: None,
            extra_address_space: Bytes(Bytes::GIB),
            project: None,
            verify: true,
            host_lost_after: Period::seconds(900),
        }
    }
}
