//! One Postgres, with a schema for each service.

use std::time::Duration;

use anyhow::{Context, Result};
use gridcoop_model::Timestamp;
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::types::Oid;
use sqlx::postgres::{
    PgArgumentBuffer, PgConnectOptions, PgHasArrayType, PgPoolOptions, PgRow, PgTypeInfo, PgValueRef,
};
use sqlx::{ConnectOptions, Connection, PgPool, Postgres, Row, SqlSafeStr};
use tonic::Status;

use crate::retry::Backoff;
use crate::{Process, config, files};

/// Waits for the database, and brings `schema` up to date. `migrations` only ever grows: the first is number 1.
pub async fn open(process: &Process, schema: &'static str, migrations: &[&'static str]) -> Result<PgPool> {
    let file = process.secret(config::DATABASE_URL);
    let options: PgConnectOptions =
        files::read_text(&file)?.trim().parse().with_context(|| format!("{} holds no Postgres URL", file.display()))?;
    // A process that freezes inside a transaction must not keep its locks.
    let settings = [("search_path", schema), ("idle_in_transaction_session_timeout", "30s")];
    let options = options.options(settings).application_name(&process.name).disable_statement_logging();

    let mut backoff = Backoff::default();
    let mut connection = loop {
        match options.connect().await {
            Err(error) if is_outage(&error) && !process.shutdown.is_cancelled() => {
                tracing::warn!(%error, "waiting for the database");
                backoff.pause().await;
            }
            other => break other.context("cannot open the database")?,
        }
    };
    let numbered = (1..)
        .zip(migrations)
        .map(|(number, sql)| Migration::new(number, schema.into(), MigrationType::Simple, sql.into_sql_str(), false));
    let mut migrator = Migrator::with_migrations(numbered.collect());
    // Creating a schema takes a right on the whole database, even if it is already there.
    if !sqlx::query_scalar("SELECT to_regnamespace($1) IS NOT NULL").bind(schema).fetch_one(&mut connection).await? {
        migrator.create_schema(schema);
    }
    migrator.run(&mut connection).await.with_context(|| format!("cannot migrate the {schema} schema"))?;
    connection.close().await?;

    let pool = PgPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
    Ok(pool.test_before_acquire(false).connect_lazy_with(options))
}

/// Whether trying again may help.
pub fn is_outage(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        // Connection, idle transaction, rollback, resources (such as a full disk) and shutdown.
        sqlx::Error::Database(error) => error
            .code()
            .is_some_and(|code| ["08", "25P03", "40", "53", "57"].iter().any(|class| code.starts_with(class))),
        _ => false,
    }
}

/// What a caller is told of a failed query. The details stay in the log.
pub fn status(error: sqlx::Error) -> Status {
    tracing::error!(%error, "a query failed");
    if is_outage(&error) {
        Status::unavailable("the database is not available; try again")
    } else {
        Status::internal("a database query failed; the service's log has the details")
    }
}

/// Reads a text column as the model type that it spells.
pub fn parsed<T: std::str::FromStr<Err = gridcoop_model::Invalid>>(row: &PgRow, column: &str) -> sqlx::Result<T> {
    row.try_get::<&str, _>(column)?.parse().map_err(sqlx::Error::decode)
}

/// A model time in a `timestamptz` column.
#[derive(Debug, Clone, Copy)]
pub struct Time(pub Timestamp);

/// Postgres counts microseconds from the year 2000.
const POSTGRES_EPOCH: i64 = 946_684_800_000_000;

impl sqlx::Type<Postgres> for Time {
    fn type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1184))
    }
}

impl PgHasArrayType for Time {
    fn array_type_info() -> PgTypeInfo {
        PgTypeInfo::with_oid(Oid(1185))
    }
}

impl sqlx::Encode<'_, Postgres> for Time {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        sqlx::Encode::<Postgres>::encode(self.0.0.saturating_sub(POSTGRES_EPOCH), buffer)
    }
}

impl sqlx::Decode<'_, Postgres> for Time {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self(Timestamp(<i64 as sqlx::Decode<Postgres>>::decode(value)?.saturating_add(POSTGRES_EPOCH))))
    }
}
