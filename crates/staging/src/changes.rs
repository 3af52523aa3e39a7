//! Tells what a job has made or changed from what was staged. The record lies beside the job's folder.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use gridcoop_model::{Changes, Timestamp};

use crate::Folder;
use crate::walk::Walk;

const RECORD: &str = "staged.json";
const MAX_RECORD_BYTES: u64 = 128 << 20;

/// A file's size, and when it was written in microseconds.
type Stamp = (u64, i64);

fn stamp(job: &Folder, path: &Path) -> io::Result<Stamp> {
    let about = job.open(path)?.metadata()?;
    Ok((about.len(), about.mtime().saturating_mul(1_000_000).saturating_add(about.mtime_nsec() / 1000)))
}

pub(crate) fn record(attempt: &Folder, job: &Folder, changes: Changes) -> io::Result<()> {
    if changes == Changes::None {
        return Ok(());
    }
    let files = Walk::new(job).files("".as_ref(), changes == Changes::All)?;
    let stamps: BTreeMap<_, _> = files.iter().map(|path| Ok((path, stamp(job, path)?))).collect::<io::Result<_>>()?;
    let (json, newest) = (serde_json::to_vec(&stamps)?, stamps.values().map(|stamp| Timestamp(stamp.1)).max());
    // The file system's clock must tick before the job starts, or a quick change would go unseen.
    for pause in 0..11 {
        attempt.remove(RECORD.as_ref())?;
        attempt.write(RECORD.as_ref(), false, &mut &json[..])?;
        if Some(attempt.changed_at(RECORD.as_ref())?) > newest {
            break;
        }
        std::thread::sleep(Duration::from_millis(1 << pause));
    }
    Ok(())
}

pub(crate) fn since(attempt: &Folder, job: &Folder, changes: Changes) -> io::Result<Vec<PathBuf>> {
    if changes == Changes::None {
        return Ok(Vec::new());
    }
    let record = BufReader::new(attempt.open(RECORD.as_ref())?.take(MAX_RECORD_BYTES));
    let staged: BTreeMap<PathBuf, Stamp> = serde_json::from_reader(record)?;
    let mut files = Walk::new(job).files("".as_ref(), changes == Changes::All)?;
    files.retain(|path| staged.get(path).is_none_or(|then| stamp(job, path).ok() != Some(*then)));
    Ok(files)
}
