//! Not written yet.

use crate::{Draft, Open, Refusal};

pub(crate) fn recognises(_name: &str, _bytes: &[u8]) -> bool {
    false
}

pub(crate) fn read(_name: &str, _bytes: &[u8], _open: Open) -> Result<Draft, Refusal> {
    Err(Refusal::of_file("not written yet"))
}
