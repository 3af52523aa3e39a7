//! Not written yet.

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Sweep {
    pub rows: Vec<Vec<String>>,
}

impl Sweep {
    pub fn count(&self) -> u32 {
        self.rows.len() as u32
    }

    /// For the placeholders of the member at this position.
    pub fn values(&self, position: u32) -> Vec<String> {
        self.rows[position as usize].clone()
    }
}
