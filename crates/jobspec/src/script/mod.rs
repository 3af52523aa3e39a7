//! Not written yet.

use crate::{Draft, Refusal};

pub(crate) fn read(_name: &str, _bytes: &[u8]) -> Result<Draft, Refusal> {
    Err(Refusal::of_file(
        "this is not a JSDL file, as it does not start with XML; submit a script or program as a command: `coop submit -- ./script`",
    ))
}
