//! How a caller sees a transfer move.

/// A transfer says how many bytes it has to move, which may come in parts, and then how many it has moved.
pub trait Progress: Sync {
    fn expect(&self, bytes: u64);

    fn advance(&self, bytes: u64);
}
