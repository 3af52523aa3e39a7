//! Not written yet.

/// The `[bes.staging]` table.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {}

impl Policy {
    /// Those that can be staged here, as `SCHEME:`.
    pub fn protocols(&self) -> Vec<String> {
        Vec::new()
    }
}
