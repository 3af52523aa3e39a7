//! Wakes the calls that wait on the database, whichever replica changed it.

use std::sync::Arc;

use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::broadcast;

use crate::retry::Backoff;

/// A notification's payload, or `None` when some may have been missed.
type Change = Option<Arc<str>>;

/// The notifications on one Postgres channel.
#[derive(Clone)]
pub struct Changes(broadcast::Sender<Change>);

impl Changes {
    /// Keeps one of the pool's connections from now on.
    pub fn listen(pool: PgPool, channel: &'static str) -> Self {
        let changes = Self(broadcast::Sender::new(1024));
        let relayed = changes.clone();
        tokio::spawn(async move {
            let mut backoff = Backoff::default();
            while !pool.is_closed() {
                if let Err(error) = relayed.relay(&pool, channel, &mut backoff).await {
                    tracing::warn!(%error, channel, "cannot listen to the database");
                }
                backoff.pause().await;
            }
        });
        changes
    }

    async fn relay(&self, pool: &PgPool, channel: &str, backoff: &mut Backoff) -> sqlx::Result<()> {
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen(channel).await?;
        backoff.reset();
        // Sending fails only when nobody waits.
        let _ = self.0.send(None);
        while let Some(notification) = listener.try_recv().await? {
            let _ = self.0.send(Some(notification.payload().into()));
        }
        Ok(())
    }

    /// Watches for this payload. Start to watch before reading, so that no change falls in between.
    pub fn watch(&self, payload: String) -> Watch {
        Watch { changes: self.0.subscribe(), payload }
    }
}

pub struct Watch {
    changes: broadcast::Receiver<Change>,
    payload: String,
}

impl Watch {
    /// Returns when what is watched may have changed.
    pub async fn changed(&mut self) {
        while self.changes.recv().await.is_ok_and(|change| change.is_some_and(|payload| *payload != self.payload)) {}
    }
}
