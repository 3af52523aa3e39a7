//! The work folder, which the compute nodes share: one folder for each attempt.
//!
//! Clean-up leaves an attempt's claim behind, so a batch job that turns up late cannot start. That goes a day later.

use std::convert::Infallible;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gridcoop_model::{AttemptId, Timestamp};
use gridcoop_runner::spool::{CLAIM, JOB, ORDER, Order, RUNNER_LOG, STATUS, Status};
use gridcoop_staging::{Folder, blocking};

const CLAIMS_KEPT: Duration = Duration::from_secs(24 * 3600);
const TIDY_EVERY: Duration = Duration::from_secs(3600);
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// The claim holds this if the BES made it.
const WITHDRAWN: &str = "withdrawn";

pub(crate) struct Spool {
    root: PathBuf,
}

#[derive(Clone)]
pub(crate) struct Place {
    pub path: PathBuf,
}

/// What the runner has left. The times are the file system's, which a job cannot set back.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Traces {
    pub claimed_at: Option<Timestamp>,
    pub status: Option<(Status, Timestamp)>,
    /// The runner's last words, if it left no status.
    pub complaint: String,
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn changed_at(about: &fs::Metadata) -> Timestamp {
    Timestamp(about.ctime() * 1_000_000 + about.ctime_nsec() / 1000)
}

impl Spool {
    pub(crate) fn open(root: &Path) -> io::Result<Self> {
        create_private(root)?;
        Ok(Self { root: root.into() })
    }

    /// Folders are spread over 256 others, because shared file systems are slow with large ones.
    pub(crate) fn place(&self, attempt: AttemptId) -> Place {
        Place { path: self.root.join(format!("{:02x}/{attempt}", attempt.0.as_bytes()[15])) }
    }

    /// Removes the folders of attempts that are long over.
    pub(crate) async fn tidy(&self, is_held: impl Fn(AttemptId) -> bool) -> Infallible {
        loop {
            for shelf in 0..=u8::MAX {
                let shelf = self.root.join(format!("{shelf:02x}"));
                for attempt in blocking(move || stale(&shelf)).await.unwrap_or_default() {
                    if !is_held(attempt) {
                        self.place(attempt).remove().await.ok();
                    }
                }
            }
            tokio::time::sleep(TIDY_EVERY).await;
        }
    }
}

fn stale(shelf: &Path) -> io::Result<Vec<AttemptId>> {
    let is_old = |entry: &fs::DirEntry| {
        entry
            .metadata()
            .and_then(|about| about.modified())
            .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > CLAIMS_KEPT))
    };
    let old = fs::read_dir(shelf)?.flatten().filter(is_old);
    Ok(old.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

impl Place {
    pub(crate) fn folder(&self) -> Folder {
        Folder::new(self.path.clone())
    }

    pub(crate) fn job(&self) -> Folder {
        self.folder().within(JOB)
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let place = self.clone();
        blocking(move || work(&place)).await
    }

    pub(crate) async fn exists(&self) -> bool {
        tokio::fs::try_exists(&self.path).await.unwrap_or(false)
    }

    /// Makes an empty job folder, and gives true. Leaves all as it is if the attempt may have been submitted.
    pub(crate) async fn prepare(&self) -> io::Result<bool> {
        self.with(|place| {
            if place.path.join(ORDER).try_exists()? || place.path.join(CLAIM).try_exists()? {
                return Ok(false);
            }
            create_private(&place.path)?;
            place.folder().remove(JOB.as_ref())?;
            create_private(&place.path.join(JOB)).map(|()| true)
        })
        .await
    }

    pub(crate) async fn write_order(&self, order: &Order) -> io::Result<()> {
        let bytes = serde_json::to_vec(order)?;
        self.with(move |place| fs::write(place.path.join(ORDER), bytes)).await
    }

    /// Makes sure that the attempt never starts, and gives true. Gives false if it has started.
    pub(crate) async fn withdraw(&self) -> io::Result<bool> {
        self.with(|place| {
            let claim = place.path.join(CLAIM);
            create_private(&place.path)?;
            match fs::create_dir(&claim) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => claim.join(WITHDRAWN).try_exists(),
                made => made.and_then(|()| fs::write(claim.join(WITHDRAWN), "")).map(|()| true),
            }
        })
        .await
    }

    pub(crate) async fn traces(&self) -> Traces {
        let read = |place: &Self, name: &str| {
            let (file, mut bytes) = (place.folder().open(name.as_ref()).ok()?, Vec::new());
            let at = changed_at(&file.metadata().ok()?);
            file.take(SMALL_FILE_BYTES).read_to_end(&mut bytes).ok().map(|_| (bytes, at))
        };
        let look = move |place: &Self| {
            let status = read(place, STATUS).and_then(|(bytes, at)| Some((serde_json::from_slice(&bytes).ok()?, at)));
            let log = status.is_none().then(|| read(place, RUNNER_LOG)).flatten().unwrap_or_default().0;
            let complaint =
                String::from_utf8_lossy(&log).lines().last().unwrap_or_default().chars().take(500).collect();
            let claimed_at = place.path.join(CLAIM).symlink_metadata().ok().as_ref().map(changed_at);
            Ok(Traces { claimed_at, status, complaint })
        };
        self.with(look).await.unwrap_or_default()
    }

    /// Removes all but the claim.
    pub(crate) async fn clean(&self) -> io::Result<()> {
        self.with(|place| {
            let entries = fs::read_dir(&place.path)?.flatten().map(|entry| entry.file_name());
            entries.filter(|name| name != CLAIM).try_for_each(|name| place.folder().remove(name.as_ref()))
        })
        .await
    }

    async fn remove(&self) -> io::Result<()> {
        self.clean().await?;
        tokio::fs::remove_dir_all(&self.path).await
    }
}
