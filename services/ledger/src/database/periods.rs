//! Periods, and what is owed for them. A period is a range of entries, so nothing can arrive in a closed one.

use std::collections::{BTreeMap, BTreeSet};

use gridcoop_model::{Micros, Name, Timestamp};
use gridcoop_service_kit::database::{Time, parsed};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{PgExecutor, Result, Row, query, query_scalar};

use super::Database;
use super::writer::Writer;

/// A range of entries, by number.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entries {
    pub after: i64,
    pub through: i64,
}

pub(crate) struct ClosedPeriod {
    pub name: Name,
    pub entries: Entries,
    pub from: Option<Timestamp>,
    pub until: Timestamp,
    /// The members at its closing.
    pub institutions: BTreeSet<Name>,
    pub settled: bool,
}

async fn periods(db: impl PgExecutor<'_>) -> Result<Vec<ClosedPeriod>> {
    let sql = "
        SELECT name, last_entry, until, to_jsonb(institutions) AS institutions,
            lag(last_entry, 1, 0::bigint) OVER (ORDER BY number) AS after, lag(until) OVER (ORDER BY number) AS start,
            name IN (SELECT document::jsonb ->> 'period' FROM entries WHERE kind = 'pool_share') AS settled
        FROM periods ORDER BY number";
    let read = |row: PgRow| {
        Ok(ClosedPeriod {
            name: parsed(&row, "name")?,
            entries: Entries { after: row.try_get("after")?, through: row.try_get("last_entry")? },
            from: row.try_get::<Option<_>, _>("start")?.map(Timestamp),
            until: Timestamp(row.try_get("until")?),
            institutions: row.try_get::<Json<_>, _>("institutions")?.0,
            settled: row.try_get("settled")?,
        })
    };
    query(sql).try_map(read).fetch_all(db).await
}

/// The last entry posted before `time`, or 0.
async fn last_before(db: impl PgExecutor<'_>, time: Timestamp) -> Result<i64> {
    let sql = "SELECT number FROM entries WHERE posted_at < $1 ORDER BY posted_at DESC, number DESC LIMIT 1";
    Ok(query_scalar(sql).bind(Time(time)).fetch_optional(db).await?.unwrap_or(0))
}

fn balance(row: PgRow) -> Result<(Name, Micros)> {
    Ok((parsed(&row, "account")?, Micros(row.try_get("balance")?)))
}

impl Writer<'_> {
    pub(crate) async fn periods(&mut self) -> Result<Vec<ClosedPeriod>> {
        periods(&mut *self.transaction).await
    }

    pub(crate) async fn last_before(&mut self, time: Timestamp) -> Result<i64> {
        last_before(&mut *self.transaction, time).await
    }
}

impl Database {
    /// Oldest first.
    pub(crate) async fn periods(&self) -> Result<Vec<ClosedPeriod>> {
        periods(&self.pool).await
    }

    pub(crate) async fn last_before(&self, time: Timestamp) -> Result<i64> {
        last_before(&self.pool, time).await
    }

    pub(crate) async fn last_entry(&self) -> Result<i64> {
        query_scalar("SELECT coalesce(max(number), 0) FROM entries").fetch_one(&self.pool).await
    }

    /// One account's balance, or every account's.
    pub(crate) async fn balances(&self, account: Option<&Name>) -> Result<BTreeMap<Name, Micros>> {
        let sql = "SELECT account, sum(amount_micros)::bigint AS balance FROM postings
                   WHERE $1::text IS NULL OR account = $1 GROUP BY account";
        let select = query(sql).persistent(false).bind(account.map(Name::as_str));
        Ok(select.try_map(balance).fetch_all(&self.pool).await?.into_iter().collect())
    }

    /// What these entries leave owing, without those that settle other periods.
    pub(crate) async fn dues(&self, entries: Entries) -> Result<BTreeMap<Name, Micros>> {
        let sql = "SELECT account, sum(amount_micros)::bigint AS balance FROM postings
                   WHERE entry > $1 AND entry <= $2
                       AND entry NOT IN (SELECT number FROM entries WHERE kind IN ('pool_share', 'payment'))
                   GROUP BY account";
        let select = query(sql).persistent(false).bind(entries.after).bind(entries.through);
        Ok(select.try_map(balance).fetch_all(&self.pool).await?.into_iter().collect())
    }
}
