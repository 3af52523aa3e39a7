//! The few things that are ever done in an attempt's folder, whichever account does them. None can lead out of it.

use std::ffi::OsString;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, MetadataExt, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use gridcoop_model::Timestamp;
use nix::libc::{EISDIR, O_NONBLOCK};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub root: PathBuf,
    /// The part of `root` that `path` must stay in, if not all.
    pub inner: Option<String>,
    pub path: OsString,
    pub action: Action,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Action {
    MakeRoot,
    /// Fails if it exists.
    MakeFolder,
    MakeFolders,
    Create {
        executable: bool,
    },
    Open,
    ChangedAt,
    List {
        most: usize,
    },
    Remove,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Answer {
    #[serde(skip)]
    pub file: Option<File>,
    /// Each name, and whether it is itself a folder rather than a link to one.
    pub entries: Vec<(OsString, bool)>,
    pub time: Timestamp,
}

impl Operation {
    pub(crate) fn perform(&self) -> io::Result<Answer> {
        self.confined().map_err(|error| match (error.kind(), error.raw_os_error()) {
            (ErrorKind::PermissionDenied, None) => io::Error::other("it is a link that leads out of the job's folder"),
            _ => error,
        })
    }

    fn confined(&self) -> io::Result<Answer> {
        let (path, mut answer) = (Path::new(&self.path), Answer::default());
        let dir = || {
            let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
            self.inner.as_ref().map_or_else(|| root.try_clone(), |name| root.open_dir(name))
        };
        match self.action {
            Action::MakeRoot => DirBuilder::new().mode(0o700).create(&self.root)?,
            Action::MakeFolder => dir()?.create_dir(path)?,
            Action::MakeFolders => dir()?.create_dir_all(path)?,
            Action::Create { executable } => answer.file = Some(create(&dir()?, path, executable)?),
            Action::Open => answer.file = Some(open(&dir()?, path)?),
            Action::ChangedAt => {
                let about = dir()?.symlink_metadata(path)?;
                answer.time = Timestamp(about.ctime() * 1_000_000 + about.ctime_nsec() / 1000);
            }
            Action::List { most } => answer.entries = list(&dir()?, path)?.take(most).collect::<Result<_, _>>()?,
            Action::Remove => remove(&dir()?, path)?,
        }
        Ok(answer)
    }
}

fn create(dir: &Dir, path: &Path, executable: bool) -> io::Result<File> {
    path.parent().map(|parent| dir.create_dir_all(parent)).transpose()?;
    let mode = if executable { 0o755 } else { 0o644 };
    Ok(dir.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std())
}

/// Does not wait on a FIFO.
fn open(dir: &Dir, path: &Path) -> io::Result<File> {
    let file = dir.open_with(path, OpenOptions::new().read(true).custom_flags(O_NONBLOCK))?.into_std();
    match file.metadata()?.file_type() {
        kind if kind.is_file() => Ok(file),
        kind if kind.is_dir() => Err(io::Error::from_raw_os_error(EISDIR)),
        _ => Err(io::Error::other("it is not a plain file")),
    }
}

fn list(dir: &Dir, path: &Path) -> io::Result<impl Iterator<Item = io::Result<(OsString, bool)>> + use<>> {
    Ok(dir.read_dir(path)?.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?.is_dir())))))
}

fn remove(dir: &Dir, path: &Path) -> io::Result<()> {
    let remove = || if dir.symlink_metadata(path)?.is_dir() { dir.remove_dir_all(path) } else { dir.remove_file(path) };
    match remove() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        // The job has made a folder read-only.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                dir.set_permissions(&folder, Permissions::from_mode(0o700))?;
                let inside = list(dir, &folder)?.flatten().filter(|(_, is_folder)| *is_folder);
                folders.extend(inside.map(|(name, _)| folder.join(name)));
            }
            remove()
        }
        other => other,
    }
}
