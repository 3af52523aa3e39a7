//! Writing a job's result files: whole, verified, and only where they belong.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, future, stream};
use gridcoop_model::{Bytes, Invalid, JobRef, JobSpec, StoredFile};
use gridcoop_service_kit::hashing::Hasher;
use tokio::io::AsyncWriteExt;

use crate::destination::{Declared, Destination, Layout};
use crate::home::unless_absent;
use crate::{Client, Error, Items, JobStatus, Progress};

const AT_ONCE: usize = 8;

/// A file that has been written.
#[derive(Debug)]
pub struct Fetched {
    pub id: JobRef,
    pub path: PathBuf,
    pub size: Bytes,
}

impl Client {
    /// Writes the results of a job, or of those members of an array that have ended, into `folder`.
    ///
    /// Without a folder, the caller's own job's files go to their targets, and all others to the current folder.
    pub fn fetch<'a>(
        &'a self,
        status: &JobStatus,
        spec: &'a JobSpec,
        folder: Option<&'a Path>,
        progress: &'a dyn Progress,
    ) -> Items<'a, Fetched> {
        let layout = Layout {
            folder: folder.unwrap_or(Path::new("")),
            honour_targets: folder.is_none() && status.user == *self.user(),
            whole_array: status.array,
        };
        let members = match status.array {
            true if spec.outputs.is_empty() && spec.stdout.is_none() && spec.stderr.is_none() => {
                stream::empty().boxed()
            }
            true => self.members(status.id.job),
            false => stream::iter([Ok(status.clone())]).boxed(),
        };
        let files = members.and_then(move |member| {
            future::ready(Declared::new(spec, member.id, layout).map_err(Error::Answer).map(|declared| {
                let mut files = Vec::new();
                for file in &member.files {
                    for destination in declared.destinations(&file.path) {
                        progress.expect(file.size.0);
                        files.push(Ok::<_, Error>((member.id, file.clone(), destination)));
                    }
                }
                stream::iter(files)
            }))
        });
        let write = move |(id, file, destination): (_, StoredFile, _)| async move {
            Ok(Fetched { id, path: self.write(&file, &destination, progress).await?, size: file.size })
        };
        files.try_flatten().map_ok(write).try_buffered(AT_ONCE).boxed()
    }

    async fn write(
        &self,
        file: &StoredFile,
        destination: &Destination,
        progress: &dyn Progress,
    ) -> Result<PathBuf, Error> {
        let path = destination.root.join(&destination.inner);
        let failed = |cause| {
            Error::Local(format!("cannot write {path:?}: {cause}; choose another folder with \"coop fetch ID DIR\""))
        };
        let folder = prepare(destination).map_err(failed)?;
        let mode = Permissions::from_mode(if file.executable { 0o777 } else { 0o666 });
        let (partial, name) = tempfile::Builder::new()
            .prefix(".coop-")
            .permissions(mode)
            .tempfile_in(folder)
            .map_err(failed)?
            .into_parts();
        let (mut partial, mut hasher) = (tokio::fs::File::from_std(partial), Hasher::default());
        let mut chunks = self.download(file, 0);
        while let Some(data) = chunks.try_next().await? {
            hasher.update(&data);
            partial.write_all(&data).await.map_err(failed)?;
            progress.advance(data.len() as u64);
        }
        partial.flush().await.map_err(failed)?;
        if hasher.finish() != file.digest {
            return Err(Error::Answer(Invalid(format!(
                "the data for {path:?} does not match its hash, and was not kept; tell the co-operative's staff"
            ))));
        }
        name.persist(&path).map_err(|error| failed(error.error))?;
        Ok(path)
    }
}

/// Makes the folders on the way and gives the last. No link is followed, and nothing but a plain file is replaced.
fn prepare(Destination { root, inner }: &Destination) -> io::Result<PathBuf> {
    let kind = |path: &Path| unless_absent(fs::symlink_metadata(path).map(|metadata| metadata.file_type()));
    let mut folder = Path::new(".").join(root);
    fs::create_dir_all(&folder)?;
    let file = folder.join(inner);
    for name in inner.parent().into_iter().flatten() {
        folder.push(name);
        match kind(&folder)? {
            None => fs::create_dir_all(&folder)?,
            Some(kind) if kind.is_dir() => {}
            Some(_) => return Err(io::Error::other(format!("{name:?} is a link or a file, not a folder"))),
        }
    }
    match kind(&file)? {
        Some(kind) if !kind.is_file() => Err(io::Error::other("a folder, link or device has that name")),
        _ => Ok(folder),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn no_link_leads_a_result_out_of_its_folder() {
        let [root, outside] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        symlink(outside.path(), root.path().join("link")).unwrap();
        let prepare = |inner: &str| prepare(&Destination { root: root.path().into(), inner: inner.into() });
        assert!(prepare("link/deeper/file").unwrap_err().to_string().contains("\"link\" is a link"));
        assert!(prepare("link").is_err());
        assert_eq!(outside.path().read_dir().unwrap().count(), 0);
        assert_eq!(prepare("a/b/file").unwrap(), root.path().join("a/b"));
        assert!(root.path().join("a/b").is_dir());
    }
}
