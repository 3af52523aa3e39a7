//! Finds and hashes what a job has left.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use gridcoop_model::{JobPath, StoredFile, limits};
use gridcoop_proto::v1;
use gridcoop_service_kit::hashing::hash_reader;

use crate::Folder;

/// Files and folders looked at, for one job.
const MAX_ENTRIES: usize = 10 * limits::FILES;

#[derive(Clone)]
pub(crate) struct Found {
    pub folder: Folder,
    pub path: PathBuf,
    pub stored: StoredFile,
}

#[derive(Default)]
pub struct Outputs {
    logs: [Option<Found>; 2],
    files: BTreeMap<JobPath, Found>,
    /// Why the job's declared outputs are not all here.
    pub lacking: Option<String>,
    /// The first thing inside an output folder that cannot be brought back.
    pub left_out: Option<String>,
}

impl Outputs {
    /// Blocks. `logs` lie in `attempt`, and `declared` in `job`. An error is the site's.
    pub fn gather(attempt: &Folder, logs: [PathBuf; 2], job: &Folder, declared: &[JobPath]) -> io::Result<Self> {
        let mut outputs = Self::default();
        let shared = logs[0] == logs[1];
        for ((log, path), name) in
            outputs.logs.iter_mut().zip(logs).zip(["stdout", "stderr"]).take(2 - usize::from(shared))
        {
            let found = the_jobs(find(attempt, &path, name.parse().expect("a path")))?;
            *log = found.ok().filter(|found| found.stored.size.0 > 0);
        }
        let mut budget = MAX_ENTRIES;
        for path in declared {
            let added = match find(job, path.as_ref(), path.clone()) {
                Err(error) if error.kind() == ErrorKind::IsADirectory => outputs.add_folder(job, path, &mut budget),
                found => found.and_then(|found| outputs.add(found)),
            };
            if let Err(error) = the_jobs(added)? {
                outputs.lacking.get_or_insert_with(|| match error.kind() {
                    ErrorKind::NotFound => format!("it did not write its output {:?}", path.as_str()),
                    _ => format!("its output {:?} cannot be brought back: {error}", path.as_str()),
                });
            }
        }
        Ok(outputs)
    }

    fn add(&mut self, found: Found) -> io::Result<()> {
        if self.files.len() >= limits::FILES && !self.files.contains_key(&found.stored.path) {
            return Err(too_many());
        }
        self.files.insert(found.stored.path.clone(), found);
        Ok(())
    }

    fn add_folder(&mut self, job: &Folder, top: &JobPath, budget: &mut usize) -> io::Result<()> {
        let mut folders = vec![PathBuf::from(top.as_str())];
        while let Some(folder) = folders.pop() {
            for entry in job.list(&folder, *budget + 1)? {
                *budget = budget.checked_sub(1).ok_or_else(too_many)?;
                let (path, is_folder) = (folder.join(entry.0), entry.1);
                let named = path.to_str().and_then(|text| text.parse().ok());
                let found = match named {
                    Some(_) if is_folder => {
                        folders.push(path);
                        continue;
                    }
                    Some(name) => the_jobs(find(job, &path, name))?,
                    None => Err(io::Error::other("its path is too long, or is not UTF-8")),
                };
                match found {
                    Ok(found) => self.add(found)?,
                    Err(error) => _ = self.left_out.get_or_insert_with(|| format!("{path:?} was left out: {error}")),
                }
            }
        }
        Ok(())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Found> {
        self.logs.iter().flatten().chain(self.files.values())
    }

    pub fn results(&self) -> v1::Results {
        let [stdout, stderr] = self.logs.each_ref().map(|log| log.as_ref().map(|found| (&found.stored).into()));
        v1::Results { stdout, stderr, files: self.files.values().map(|found| (&found.stored).into()).collect() }
    }
}

fn too_many() -> io::Error {
    io::Error::other(format!("a job may leave at most {} files; pack them in an archive", limits::FILES))
}

/// Lets through, as the inner error, only what the job could have caused.
pub fn the_jobs<T>(outcome: io::Result<T>) -> io::Result<io::Result<T>> {
    use nix::libc::{EIO, EMFILE, ENFILE, ENOMEM, ESTALE};
    match outcome {
        Err(error) if matches!(error.raw_os_error(), Some(EIO | EMFILE | ENFILE | ENOMEM | ESTALE)) => Err(error),
        other => Ok(other),
    }
}

fn find(folder: &Folder, path: &Path, name: JobPath) -> io::Result<Found> {
    let file = folder.open(path)?;
    let executable = file.metadata()?.permissions().mode() & 0o100 != 0;
    let (digest, size) = hash_reader(file)?;
    Ok(Found { folder: folder.clone(), path: path.into(), stored: StoredFile { path: name, digest, size, executable } })
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn gather(declared: &[&str]) -> (Vec<String>, Outputs) {
        let scratch = tempfile::tempdir().unwrap();
        let job = scratch.path().join("job");
        fs::create_dir_all(job.join("out/deep")).unwrap();
        fs::write(scratch.path().join("secret"), "key").unwrap();
        fs::write(job.join("out/deep/a"), "a").unwrap();
        symlink("deep/a", job.join("out/inside")).unwrap();
        symlink("../../secret", job.join("out/relative")).unwrap();
        symlink(scratch.path(), job.join("absolute")).unwrap();
        nix::unistd::mkfifo(&job.join("fifo"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let attempt = Folder::new(scratch.path().into(), None);
        let declared: Vec<JobPath> = declared.iter().map(|path| path.parse().unwrap()).collect();
        let outputs = Outputs::gather(&attempt, ["o".into(), "e".into()], &attempt.within("job"), &declared).unwrap();
        (outputs.results().files.into_iter().map(|file| file.path).collect(), outputs)
    }

    #[test]
    fn a_folder_comes_back_without_its_links_to_the_outside() {
        let (paths, outputs) = gather(&["out"]);
        assert_eq!(paths, ["out/deep/a", "out/inside"]);
        assert!(outputs.lacking.is_none() && outputs.left_out.unwrap().contains("out/relative"));
    }

    #[test]
    fn an_output_that_is_missing_outside_or_no_plain_file_is_named() {
        for path in ["none", "out/relative", "absolute", "absolute/secret", "fifo"] {
            let (paths, outputs) = gather(&[path]);
            assert!(paths.is_empty() && outputs.lacking.unwrap().contains(path), "{path}");
        }
    }
}
