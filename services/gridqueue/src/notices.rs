//! Hears of every committed round, this process's own too, and wakes whoever cares.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use gridcoop_model::JobId;
use gridcoop_service_kit::retry::Backoff;
use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::watch;

use crate::db::round::{CHANNEL, Notice};
use crate::engine::{Engine, Event};

/// The callers that watch jobs.
#[derive(Clone, Default)]
pub(crate) struct Watchers(Arc<Mutex<HashMap<JobId, watch::Sender<()>>>>);

pub(crate) struct Watch {
    watchers: Watchers,
    job: JobId,
    pub changes: watch::Receiver<()>,
}

impl Watchers {
    pub(crate) fn watch(&self, job: JobId) -> Watch {
        let changes = self.0.lock().expect("no holder panics").entry(job).or_default().subscribe();
        Watch { watchers: self.clone(), job, changes }
    }

    fn wake(&self, notice: Option<&Notice>) {
        let senders = self.0.lock().expect("no holder panics");
        match notice.and_then(|notice| notice.jobs.as_ref()) {
            Some(jobs) => jobs.iter().filter_map(|job| senders.get(job)).for_each(|sender| sender.send_replace(())),
            None => senders.values().for_each(|sender| sender.send_replace(())),
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut senders = self.watchers.0.lock().expect("no holder panics");
        // Let go under the lock, so that of two last watchers one sees that it is the last.
        self.changes = watch::channel(()).1;
        if senders.get(&self.job).is_some_and(watch::Sender::is_closed) {
            senders.remove(&self.job);
        }
    }
}

pub(crate) async fn listen(db: PgPool, engine: Engine, watchers: Watchers) {
    let mut backoff = Backoff::default();
    loop {
        let ended: sqlx::Result<()> = async {
            let mut listener = PgListener::connect_with(&db).await?;
            listener.eager_reconnect(false);
            listener.listen(CHANNEL).await?;
            backoff.reset();
            // Anything may have changed while nobody listened.
            let mut notice = None;
            loop {
                watchers.wake(notice.as_ref());
                engine.tell(Event::Committed(notice)).await;
                let Some(notification) = listener.try_recv().await? else { return Ok(()) };
                notice = serde_json::from_str(notification.payload()).ok();
            }
        }
        .await;
        tracing::warn!(?ended, "lost the database's notices");
        backoff.pause().await;
    }
}
