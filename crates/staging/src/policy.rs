//! What a site lets staging do.

use gridcoop_model::Bytes;

/// The `[bes.staging]` table.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// For one attempt: what it fetches, and again what its inputs grow to when they are prepared.
    pub max_input: Bytes,
    /// For one attempt: its outputs and logs together.
    pub max_output: Bytes,
}

impl Default for Policy {
    fn default() -> Self {
        Self { max_input: Bytes(1 << 40), max_output: Bytes(1 << 40) }
    }
}

impl Policy {
    /// Those that can be staged here, as `SCHEME:`.
    pub fn protocols(&self) -> Vec<String> {
        Vec::new()
    }
}
