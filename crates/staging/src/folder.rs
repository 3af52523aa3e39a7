//! A folder that no path or link can lead out of.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt, Permissions, PermissionsExt};
use nix::libc::O_NONBLOCK;

/// It is opened for each operation, so thousands of attempts hold no descriptors. Every method blocks.
#[derive(Debug, Clone)]
pub struct Folder {
    root: PathBuf,
    /// The part of `root` that this folder stands for, if not all.
    inner: Option<&'static str>,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, inner: None }
    }

    pub fn within(&self, name: &'static str) -> Self {
        Self { root: self.root.clone(), inner: Some(name) }
    }

    fn dir(&self) -> io::Result<Dir> {
        let root = Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())?;
        self.inner.map_or_else(|| root.try_clone(), |name| root.open_dir(name))
    }

    pub(crate) fn make_folders(&self, path: &Path) -> io::Result<()> {
        self.dir()?.create_dir_all(path)
    }

    pub(crate) fn create(&self, path: &Path, executable: bool) -> io::Result<File> {
        let dir = self.dir()?;
        path.parent().map(|parent| dir.create_dir_all(parent)).transpose()?;
        let mode = if executable { 0o755 } else { 0o644 };
        Ok(dir.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode))?.into_std())
    }

    /// Opens a plain file, and does not wait on a FIFO.
    pub fn open(&self, path: &Path) -> io::Result<File> {
        let file = self.dir()?.open_with(path, OpenOptions::new().read(true).custom_flags(O_NONBLOCK))?.into_std();
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Ok(file),
            kind if kind.is_dir() => Err(ErrorKind::IsADirectory.into()),
            _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file")),
        }
    }

    /// Each entry's name, and whether it is itself a folder rather than a link to one.
    pub(crate) fn list(&self, path: &Path) -> io::Result<impl Iterator<Item = io::Result<(OsString, bool)>> + use<>> {
        let entries = self.dir()?.read_dir(path)?;
        Ok(entries.map(|entry| entry.and_then(|entry| Ok((entry.file_name(), entry.file_type()?.is_dir())))))
    }

    /// Removes a file or a whole folder, also one that the job has made read-only. It need not exist.
    pub fn remove(&self, name: &Path) -> io::Result<()> {
        let dir = self.dir()?;
        let remove =
            || if dir.symlink_metadata(name)?.is_dir() { dir.remove_dir_all(name) } else { dir.remove_file(name) };
        match remove() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                let mut folders = vec![name.to_owned()];
                while let Some(folder) = folders.pop() {
                    dir.set_permissions(&folder, Permissions::from_mode(0o700))?;
                    let inside = self.list(&folder)?.flatten().filter(|(_, is_folder)| *is_folder);
                    folders.extend(inside.map(|(name, _)| folder.join(name)));
                }
                remove()
            }
            other => other,
        }
    }
}
