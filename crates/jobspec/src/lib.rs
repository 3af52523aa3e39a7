//! Reads users' job files into the model: bytes in, a [`Draft`] or a [`Refusal`] out.
//!
//! This crate does no I/O. It does not know where a file came from, whether its inputs exist or which BESes there are.

mod draft;
mod jsdl;
mod local_path;
#[cfg(test)]
mod tests;
mod time_limit;
mod xml;

pub use draft::{Draft, Note, Origin, Refusal, Source};
pub use local_path::local_path;
pub use time_limit::parse_time_limit;

/// The largest job file that [`read`] takes.
pub const MAX_FILE_BYTES: usize = 16 << 20;

/// Reads a JSDL file. The job that it returns passes `JobSpec::validate`.
pub fn read(bytes: &[u8]) -> Result<Draft, Refusal> {
    if bytes.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Refusal::of_file(format!("a job file may have at most {limit} MiB; stage data as input files")));
    }
    match xml::decode(bytes)? {
        Some(text) => jsdl::read(&xml::Document::parse(&text, jsdl::owns_namespace)?),
        None if bytes.trim_ascii().is_empty() => Err(Refusal::of_file("the file is empty")),
        None => Err(Refusal::of_file(
            "this is not a JSDL file, as it does not start with XML; \
             submit a script or program as a command: `coop submit -- ./script`",
        )),
    }
}
