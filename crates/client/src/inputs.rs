//! The local files and folders that a job is sent with.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gridcoop_model::{Bytes, Input, JobPath, StoredFile, limits};
use gridcoop_service_kit::hashing::Hasher;
use tokio::io::AsyncReadExt;
use walkdir::WalkDir;

use crate::{Error, Progress};

const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("the input {0:?} does not exist; check the path")]
    Missing(PathBuf),
    #[error("{0}")]
    Unusable(String),
}

/// What will be in a job's folder, found and checked but not yet read.
#[derive(Default)]
pub struct Inputs {
    files: BTreeMap<JobPath, (PathBuf, Metadata)>,
    empty_folders: BTreeSet<JobPath>,
    /// Every folder that the others imply.
    folders: BTreeSet<JobPath>,
}

/// An input file that has been hashed.
pub struct LocalFile {
    pub(crate) local: PathBuf,
    pub(crate) stored: StoredFile,
}

impl Inputs {
    /// Adds a file, or a folder with all that it holds, at `path` or else at the top. Links are followed.
    pub fn add(&mut self, local: &Path, path: Option<&JobPath>) -> Result<(), InputError> {
        for entry in WalkDir::new(local).follow_links(true) {
            let entry = entry.map_err(|error| walk_error(&error, local))?;
            let found = entry.path();
            let unreadable =
                |cause: io::Error| InputError::Unusable(format!("the input {found:?} cannot be read: {cause}"));
            let metadata = found.metadata().map_err(unreadable)?;
            let inner = found.strip_prefix(local).expect("a walk stays under its root");
            if path.is_none() && entry.depth() == 0 && metadata.is_dir() {
                continue;
            }
            let place =
                place(path, inner).map_err(|cause| InputError::Unusable(format!("the input {found:?}: {cause}")))?;
            if metadata.is_file() {
                std::fs::File::open(found).map_err(unreadable)?;
                self.add_file(place, found, metadata)?;
            } else if !metadata.is_dir() {
                return Err(InputError::Unusable(format!(
                    "the input {found:?} is neither a file nor a folder; save its data in a file first"
                )));
            } else if found.read_dir().map_err(unreadable)?.next().is_none() {
                self.add_folders(place.as_ref())?;
                self.empty_folders.insert(place);
            }
            if self.files.len() + self.empty_folders.len() > limits::FILES {
                return Err(InputError::Unusable(format!(
                    "{local:?} takes the job past the limit of {} input files; pack them in an archive",
                    limits::FILES
                )));
            }
        }
        Ok(())
    }

    pub fn has_file(&self, path: &JobPath) -> bool {
        self.files.contains_key(path)
    }

    /// Reads every file. `program` may be run in the job's folder, whatever its mode is here.
    pub async fn hash(
        self,
        program: Option<&JobPath>,
        progress: &dyn Progress,
    ) -> Result<(Vec<Input>, Vec<LocalFile>), Error> {
        progress.expect(self.files.values().map(|(_, metadata)| metadata.len()).sum());
        let mut files = Vec::new();
        for (path, (local, metadata)) in self.files {
            let (mut chunks, mut size) = (Chunks::open(&local, u64::MAX).await?, 0);
            while let Some(data) = chunks.next().await? {
                size += data.len() as u64;
                progress.advance(data.len() as u64);
            }
            let executable = metadata.mode() & 0o111 != 0 || program == Some(&path);
            let stored = StoredFile { path, digest: chunks.hasher.finish(), size: Bytes(size), executable };
            files.push(LocalFile { local, stored });
        }
        let stored = files.iter().map(|file| Input::Stored(file.stored.clone()));
        Ok((stored.chain(self.empty_folders.into_iter().map(Input::Folder)).collect(), files))
    }

    fn add_file(&mut self, place: JobPath, local: &Path, metadata: Metadata) -> Result<(), InputError> {
        let is_another =
            |(_, earlier): &(_, Metadata)| (earlier.dev(), earlier.ino()) != (metadata.dev(), metadata.ino());
        if self.folders.contains(&place) || self.files.get(&place).is_some_and(is_another) {
            return Err(collision(&place));
        }
        self.add_folders(Path::new(place.as_str()).parent().expect("a job's path is not empty"))?;
        self.files.insert(place, (local.into(), metadata));
        Ok(())
    }

    fn add_folders(&mut self, innermost: &Path) -> Result<(), InputError> {
        for folder in innermost.ancestors().filter_map(|folder| folder.to_str()?.parse::<JobPath>().ok()) {
            if self.files.contains_key(&folder) {
                return Err(collision(&folder));
            }
            if !self.folders.insert(folder) {
                break;
            }
        }
        Ok(())
    }
}

fn place(top: Option<&JobPath>, inner: &Path) -> Result<JobPath, String> {
    let inner = inner.to_str().ok_or("its name is not UTF-8; rename it")?;
    format!("{}/{inner}", top.map_or(".", JobPath::as_str)).parse().map_err(|cause| format!("{cause}"))
}

fn collision(place: &JobPath) -> InputError {
    InputError::Unusable(format!("two inputs would both be {:?} in the job's folder; rename one", place.as_str()))
}

fn walk_error(error: &walkdir::Error, root: &Path) -> InputError {
    let path = error.path().unwrap_or(root);
    match error.io_error() {
        Some(cause) if cause.kind() == io::ErrorKind::NotFound => InputError::Missing(path.into()),
        Some(cause) => InputError::Unusable(format!("the input {path:?} cannot be read: {cause}")),
        None => {
            InputError::Unusable(format!("the input {path:?} is a link to a folder that holds it; remove the link"))
        }
    }
}

/// A file's data in pieces, hashed on the way.
pub(crate) struct Chunks<'a> {
    path: &'a Path,
    file: tokio::io::Take<tokio::fs::File>,
    pub hasher: Hasher,
}

impl<'a> Chunks<'a> {
    pub(crate) async fn open(path: &'a Path, limit: u64) -> Result<Self, Error> {
        let file = tokio::fs::File::open(path).await.map_err(Error::file("read", path))?;
        Ok(Self { path, file: file.take(limit), hasher: Hasher::default() })
    }

    pub(crate) async fn next(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let mut data = Vec::with_capacity(self.file.limit().min(CHUNK_BYTES) as usize);
        self.file.read_buf(&mut data).await.map_err(Error::file("read", self.path))?;
        self.hasher.update(&data);
        Ok(Some(data).filter(|data| !data.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    fn at(path: &str) -> JobPath {
        path.parse().unwrap()
    }

    #[test]
    fn one_file_may_be_named_twice_but_two_may_not_share_a_place() {
        let folder = tempfile::tempdir().unwrap();
        let [a, b] = ["a", "b"].map(|name| folder.path().join(name));
        [&a, &b].iter().for_each(|path| fs::write(path, "x").unwrap());
        let mut inputs = Inputs::default();
        inputs.add(folder.path(), Some(&at("data"))).unwrap();
        inputs.add(&a, Some(&at("data/a"))).unwrap();
        for (place, taken) in [("data/a", "data/a"), ("data", "data"), ("data/a/x/y", "data/a")] {
            let message = inputs.add(&b, Some(&at(place))).unwrap_err().to_string();
            assert!(message.contains(&format!("both be {taken:?}")), "{message}");
        }
    }

    #[test]
    fn a_link_that_loops_or_dangles_is_named() {
        for (target, cause) in [(".", "is a link to a folder that holds it"), ("gone", "does not exist")] {
            let folder = tempfile::tempdir().unwrap();
            symlink(target, folder.path().join("link")).unwrap();
            let message = Inputs::default().add(folder.path(), None).unwrap_err().to_string();
            assert!(message.contains(&format!("link\" {cause}")), "{message}");
        }
    }

    #[test]
    fn the_walk_stops_at_the_limit_of_files() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut inputs = Inputs::default();
        (0..limits::FILES).for_each(|number| inputs.add(file.path(), Some(&at(&number.to_string()))).unwrap());
        assert!(inputs.add(file.path(), Some(&at("more"))).unwrap_err().to_string().contains("limit of 10000"));
    }
}
