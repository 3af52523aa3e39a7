//! The local files and folders that one job is sent with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gridcoop_model::{Input, JobPath, StoredFile, limits};

use crate::found::too_many;
use crate::{Found, InputError, LocalFile};

/// What will be in a job's folder, found and checked but not yet read.
#[derive(Default)]
pub struct Inputs {
    /// With their numbers among those found.
    files: BTreeMap<JobPath, usize>,
    empty_folders: BTreeSet<JobPath>,
    /// Every folder that the others imply.
    folders: BTreeSet<JobPath>,
}

impl Inputs {
    /// Adds a file, or a folder with all that it holds, at `path` or else at the top. Links are followed.
    pub fn add(&mut self, found: &mut Found, local: &Path, path: Option<&JobPath>) -> Result<(), InputError> {
        for (inner, number) in found.under(local)?.iter() {
            if path.is_none() && number.is_none() && inner.as_os_str().is_empty() {
                continue;
            }
            let place = place(path, inner)
                .map_err(|cause| InputError::Unusable(format!("the input {:?}: {cause}", local.join(inner))))?;
            match number {
                Some(number) => self.add_file(place, *number)?,
                None => {
                    self.add_folders(place.as_ref())?;
                    self.empty_folders.insert(place);
                }
            }
            if self.files.len() + self.empty_folders.len() > limits::FILES {
                return Err(too_many(local));
            }
        }
        Ok(())
    }

    pub fn has_file(&self, path: &JobPath) -> bool {
        self.files.contains_key(path)
    }

    /// `hashed` comes from the `Found` that filled this. `programs` may be run, whatever their modes are here.
    pub fn list(self, hashed: &[LocalFile], programs: &[JobPath]) -> Vec<Input> {
        let stored = self.files.into_iter().map(|(path, number)| {
            let LocalFile { digest, size, executable, .. } = hashed[number];
            Input::Stored(StoredFile { executable: executable || programs.contains(&path), path, digest, size })
        });
        stored.chain(self.empty_folders.into_iter().map(Input::Folder)).collect()
    }

    fn add_file(&mut self, place: JobPath, number: usize) -> Result<(), InputError> {
        if self.folders.contains(&place) || self.files.get(&place).is_some_and(|earlier| *earlier != number) {
            return Err(collision(&place));
        }
        self.add_folders(Path::new(place.as_str()).parent().expect("a job's path is not empty"))?;
        self.files.insert(place, number);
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
        let (mut inputs, mut found) = (Inputs::default(), Found::default());
        inputs.add(&mut found, folder.path(), Some(&at("data"))).unwrap();
        inputs.add(&mut found, &a, Some(&at("data/a"))).unwrap();
        for (place, taken) in [("data/a", "data/a"), ("data", "data"), ("data/a/x/y", "data/a")] {
            let message = inputs.add(&mut found, &b, Some(&at(place))).unwrap_err().to_string();
            assert!(message.contains(&format!("both be {taken:?}")), "{message}");
        }
    }

    #[test]
    fn a_link_that_loops_or_dangles_is_named() {
        for (target, cause) in [(".", "is a link to a folder that holds it"), ("gone", "does not exist")] {
            let folder = tempfile::tempdir().unwrap();
            symlink(target, folder.path().join("link")).unwrap();
            let message = Inputs::default().add(&mut Found::default(), folder.path(), None).unwrap_err().to_string();
            assert!(message.contains(&format!("link\" {cause}")), "{message}");
        }
    }

    #[test]
    fn the_walk_stops_at_the_limit_of_files() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (mut inputs, mut found) = (Inputs::default(), Found::default());
        (0..limits::FILES)
            .for_each(|number| inputs.add(&mut found, file.path(), Some(&at(&number.to_string()))).unwrap());
        assert!(
            inputs.add(&mut found, file.path(), Some(&at("more"))).unwrap_err().to_string().contains("limit of 10000")
        );
    }

    #[test]
    fn a_folder_is_sent_without_the_private_one_inside_it() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("home")).unwrap();
        ["home/token", "data"].iter().for_each(|path| fs::write(folder.path().join(path), "x").unwrap());
        let mut inputs = Inputs::default();
        inputs.add(&mut Found::leaving_out(&folder.path().join("home")), folder.path(), None).unwrap();
        assert_eq!(inputs.files.into_keys().collect::<Vec<_>>(), [at("data")]);
    }

    #[test]
    fn a_file_that_several_jobs_name_is_one_file() {
        let [other, shared] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let (mut found, mut first, mut second) = (Found::default(), Inputs::default(), Inputs::default());
        first.add(&mut found, other.path(), Some(&at("other"))).unwrap();
        first.add(&mut found, shared.path(), Some(&at("a"))).unwrap();
        second.add(&mut found, shared.path(), Some(&at("b"))).unwrap();
        assert_eq!([first.files[&at("a")], second.files[&at("b")]], [1, 1]);
    }
}
