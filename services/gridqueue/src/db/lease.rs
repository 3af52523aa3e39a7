//! One process at a time decides for a queue.

use std::collections::BTreeSet;
use std::time::Duration;

use gridcoop_model::Name;
use sqlx::PgConnection;

use super::columns::Columns;

pub(crate) const RENEW_EVERY: Duration = Duration::from_secs(2);
const LASTS: Duration = Duration::from_secs(7);

#[derive(Debug, Clone)]
pub(crate) struct Lease {
    pub queue: Name,
    pub epoch: i64,
}

/// Takes the lease for this connection, if it has expired or its holder's connection has closed.
pub(crate) async fn acquire(db: &mut PgConnection, queue: &Name) -> sqlx::Result<Option<Lease>> {
    let epoch = sqlx::query_scalar(
        "INSERT INTO leases (queue, epoch, backend, expires_at) VALUES ($1, 1, pg_backend_pid(), now() + $2)
         ON CONFLICT (queue) DO UPDATE SET (epoch, backend, expires_at) = (leases.epoch + 1, excluded.backend, excluded.expires_at)
         WHERE leases.expires_at < now() OR NOT EXISTS (SELECT FROM pg_stat_get_activity(leases.backend))
         RETURNING epoch",
    );
    Ok(epoch
        .bind(queue.as_str())
        .bind(LASTS)
        .fetch_optional(db)
        .await?
        .map(|epoch| Lease { queue: queue.clone(), epoch }))
}

/// Gives the queues whose leases are held, or `None` if this one has passed to another process.
pub(crate) async fn renew(db: &mut PgConnection, lease: &Lease) -> sqlx::Result<Option<BTreeSet<Name>>> {
    let query = sqlx::query(
        "UPDATE leases SET expires_at = now() + $3 WHERE queue = $1 AND epoch = $2
         RETURNING ARRAY(SELECT queue FROM leases WHERE queue = $1 OR expires_at >= now()) AS serving",
    );
    query
        .bind(lease.queue.as_str())
        .bind(lease.epoch)
        .bind(LASTS)
        .fetch_optional(db)
        .await?
        .map(|row| row.names("serving"))
        .transpose()
}
