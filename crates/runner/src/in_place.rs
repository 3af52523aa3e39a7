//! A job whose folder is its owner's own.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::spool::{self, InPlace, Order};

const COPY_EVERY: Duration = Duration::from_millis(200);

/// Why the job may not run there, if it may not. Only the job's own account can tell where the links lead.
pub(crate) fn flaw(InPlace { folder, shared }: &InPlace) -> Option<String> {
    let remedy = "send the folder along with --folder";
    match folder.canonicalize() {
        Err(error) => Some(format!("cannot run in place in {folder:?}: {error}; {remedy}")),
        Ok(real) if shared.iter().flat_map(|shared| shared.canonicalize()).any(|it| real.starts_with(it)) => None,
        Ok(_) => Some(format!("{folder:?} leads out of the folders that the site shares; {remedy}")),
    }
}

/// Copies the named streams to the default logs as they grow, and to their end when it is dropped.
///
/// The program writes to the files itself, so it learns of a full disk, and never waits for the copy.
pub(crate) struct Tee(Option<(Sender<()>, JoinHandle<()>)>);

impl Tee {
    pub(crate) fn start(folder: &Path, order: &Order) -> Self {
        let Some(InPlace { folder: job, .. }) = &order.in_place else { return Self(None) };
        let named = [order.stdout.as_ref(), order.stderr.as_ref().filter(|_| order.stderr != order.stdout)];
        let open = |(name, log): (_, PathBuf)| {
            let source = Some(job.join::<&gridcoop_model::JobPath>(name?)).filter(|path| path.is_file())?;
            File::open(source).ok().zip(File::options().append(true).open(folder.join(log)).ok())
        };
        let mut pairs: Vec<_> = named.into_iter().zip(spool::streams(None, None)).filter_map(open).collect();
        let (stop, stopped) = mpsc::channel();
        let copier = std::thread::spawn(move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = stopped.recv_timeout(COPY_EVERY) == Err(RecvTimeoutError::Timeout);
                pairs.iter_mut().for_each(|(source, log)| _ = io::copy(source, log));
            }
        });
        Self(Some((stop, copier)))
    }
}

impl Drop for Tee {
    fn drop(&mut self) {
        if let Some((stop, copier)) = self.0.take() {
            drop(stop);
            copier.join().ok();
        }
    }
}
