//! Holds the queue's lease, and runs the engine for as long as it does.
//!
//! Any failure ends the term: the state in memory and all links are dropped. The next term reads the database again
//! and the BESes say what they hold, so a commit whose outcome is unknown needs no handling of its own.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use gridcoop_service_kit::retry::Backoff;
use gridcoop_service_kit::{Process, config, server};
use sqlx::{PgConnection, PgPool};
use tokio::sync::{mpsc, watch};
use tokio::time::timeout;

use crate::db::lease::{self, Lease, RENEW_EVERY};
use crate::db::outbox::Target;
use crate::engine::{Engine, Event, Term};
use crate::feeds::Feeds;
use crate::outbox;
use crate::state::Rules;

/// A database that takes longer than this over a lease is taken to be gone.
const PATIENCE: Duration = Duration::from_secs(15);

pub(crate) async fn lead(
    process: Process,
    db: PgPool,
    rules: Arc<Rules>,
    engine: Engine,
    mut events: mpsc::Receiver<Event>,
    feeds: Feeds,
) -> Result<()> {
    let (ledger, store) = (process.connect(config::LEDGER)?, process.connect(config::STORE)?);
    let doors = [process.channel(config::GATEWAY)?, process.channel(config::IDENTITY)?];
    let queue = &rules.queue.name;
    let mut backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(1));
    loop {
        let ended: Result<()> = async {
            // A connection of its own, so that the lease is free as soon as this term or process ends.
            let mut holder = db.acquire().await?.detach();
            let Some(lease) = timeout(PATIENCE, lease::acquire(&mut holder, queue)).await?? else { return Ok(()) };
            let serving = lease::renew(&mut holder, &lease).await?.context("the lease has passed on")?;
            tracing::info!(epoch = lease.epoch, "holds the queue's lease");
            let (added, letters) = watch::channel(());
            let (absences, any_absent) = watch::channel(false);
            let term =
                Term::new(process.key.clone(), rules.clone(), lease.clone(), serving, feeds.clone(), added, absences);
            let rounds = db.acquire().await?.detach();
            tokio::select! {
                ended = term.run(rounds, &mut events) => ended,
                ended = keep(&mut holder, &lease, &engine, &doors, any_absent) => ended.map(|never| match never {}),
                never = outbox::deliver(&db, queue, Target::Ledger, ledger.clone(), letters.clone()) => match never {},
                never = outbox::deliver(&db, queue, Target::Store, store.clone(), letters) => match never {},
            }
        }
        .await;
        if let Err(error) = ended {
            tracing::warn!(error = format!("{error:#}"), "does not decide for the queue just now");
        }
        // Dropping an event tells its sender to try again.
        tokio::select! {
            () = backoff.pause() => {}
            () = async { while events.recv().await.is_some() {} } => {}
        }
    }
}

/// Renews the lease, and tells the engine that time has passed.
async fn keep(
    db: &mut PgConnection,
    lease: &Lease,
    engine: &Engine,
    doors: &[tonic::transport::Channel],
    any_absent: watch::Receiver<bool>,
) -> Result<Infallible> {
    loop {
        tokio::time::sleep(RENEW_EVERY).await;
        let serving = timeout(PATIENCE, lease::renew(db, lease)).await??.context("the lease has passed on")?;
        // A BES is not to blame for being away while it could not have got in.
        let counts = *any_absent.borrow();
        let probes = doors.iter().map(|door| server::is_healthy(door.clone(), RENEW_EVERY));
        let reachable = counts && futures::future::join_all(probes).await.into_iter().all(|healthy| healthy);
        engine.tell_if_there_is_room(Event::Tick {
            serving,
            reachable_for: if reachable { RENEW_EVERY } else { Duration::ZERO },
        });
    }
}
