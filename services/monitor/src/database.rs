//! The monitor schema.

use gridcoop_model::{Bandwidth, Name};
use gridcoop_service_kit::Process;
use gridcoop_service_kit::changes::{Changes, Watch};
use gridcoop_service_kit::database::{self, parsed};
use sqlx::{PgPool, Result, Row, query};

const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/monitor/0001_bandwidths.sql")];
const CHANNEL: &str = "monitor_bandwidths";

#[derive(Clone)]
pub(crate) struct Database {
    pool: PgPool,
    changes: Changes,
}

impl Database {
    pub(crate) async fn open(process: &Process) -> anyhow::Result<Self> {
        let pool = database::open(process, "monitor", MIGRATIONS).await?;
        Ok(Self { changes: Changes::listen(pool.clone(), CHANNEL), pool })
    }

    pub(crate) async fn declare(&self, bes: &Name, bandwidth: Bandwidth) -> Result<()> {
        let sql = "WITH changed AS (
                       INSERT INTO declared_bandwidths AS known (bes, bits_per_second) VALUES ($1, $2)
                       ON CONFLICT (bes) DO UPDATE SET bits_per_second = $2 WHERE known.bits_per_second <> $2
                       RETURNING bes)
                   SELECT pg_notify($3, '') FROM changed";
        let bits_per_second = i64::try_from(bandwidth.0).unwrap_or(i64::MAX);
        query(sql).bind(bes.as_str()).bind(bits_per_second).bind(CHANNEL).execute(&self.pool).await.map(drop)
    }

    pub(crate) async fn declared(&self) -> Result<Vec<(Name, Bandwidth)>> {
        query("SELECT bes, bits_per_second FROM declared_bandwidths ORDER BY bes")
            .try_map(|row| Ok((parsed(&row, "bes")?, Bandwidth(row.try_get::<i64, _>("bits_per_second")? as u64))))
            .fetch_all(&self.pool)
            .await
    }

    pub(crate) fn watch(&self) -> Watch {
        self.changes.watch(String::new())
    }
}
