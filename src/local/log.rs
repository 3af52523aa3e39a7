//! A process's log file, and what the process said in it before it stopped.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

const TAIL_BYTES: u64 = 16 * 1024;
const TAIL_LINES: usize = 12;

pub(super) struct Log {
    path: PathBuf,
    /// Where this run's lines begin.
    start: u64,
}

impl Log {
    /// Also gives the file, open for appending.
    pub(super) fn open(path: PathBuf) -> Result<(Self, File)> {
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        let file = file.with_context(|| format!("cannot write {}", path.display()))?;
        Ok((Self { start: file.metadata()?.len(), path }, file))
    }

    /// The process's own error, or else its last lines.
    pub(super) fn last_words(&self) -> String {
        let read = || -> std::io::Result<Vec<u8>> {
            let (mut file, mut bytes) = (File::open(&self.path)?, Vec::new());
            file.seek(SeekFrom::Start(self.start.max(file.metadata()?.len().saturating_sub(TAIL_BYTES))))?;
            file.read_to_end(&mut bytes)?;
            Ok(bytes)
        };
        last_words(&String::from_utf8_lossy(&read().unwrap_or_default()))
    }

    /// The last words, indented to follow a message, and where to find the rest.
    pub(super) fn quote(&self) -> String {
        let words: String = self.last_words().lines().map(|line| format!("\n  {line}")).collect();
        format!("{words}\nIts log is {}", self.path.display())
    }
}

/// Routine lines are JSON, and the error that ends a process is plain text after them.
fn last_words(log: &str) -> String {
    let mut lines: Vec<&str> =
        log.lines().rev().take_while(|line| !line.starts_with('{')).take(4 * TAIL_LINES).collect();
    if lines.is_empty() {
        lines = log.lines().rev().take(TAIL_LINES).collect();
    }
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn an_error_is_shown_without_the_routine_lines_before_it() {
        assert_eq!(
            last_words("{\"message\":\"serving\"}\nno such partition\n  try batch\n"),
            "no such partition\n  try batch"
        );
    }

    #[test]
    fn an_earlier_runs_error_is_not_blamed_on_this_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.log");
        std::fs::write(&path, "the disk is full\n").unwrap();
        let (log, mut file) = Log::open(path).unwrap();
        writeln!(file, "the port is taken").unwrap();
        assert_eq!(log.last_words(), "the port is taken");
    }
}
