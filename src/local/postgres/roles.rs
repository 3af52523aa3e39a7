//! The database, and a role for each service that owns its schema and nothing else.

use anyhow::Result;
use gridcoop_service_kit::config::{GATEWAY, GRIDQUEUE_PREFIX};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

pub(super) const DATABASE: &str = "gridcoop";
pub(super) const SUPERUSER: &str = "postgres";

/// Also the name of its schema. The gridqueues share one, and the gateway has none.
pub(super) fn role_of(service: &str) -> Option<&str> {
    if service.starts_with(GRIDQUEUE_PREFIX) { Some("gridqueue") } else { (service != GATEWAY).then_some(service) }
}

pub(super) async fn create_database(mut connection: PgConnection) -> Result<()> {
    let exists = sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)").bind(DATABASE);
    if !exists.fetch_one(&mut connection).await? {
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {DATABASE}"))).execute(&mut connection).await?;
    }
    Ok(connection.close().await?)
}

/// Takes each role's name and password. It may be repeated.
pub(super) async fn create_roles(
    mut connection: PgConnection,
    roles: impl IntoIterator<Item = (&str, String)>,
) -> Result<()> {
    let mut transaction = connection.begin().await?;
    sqlx::raw_sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC").execute(&mut *transaction).await?;
    for (role, password) in roles {
        // These statements take no parameters, so Postgres is asked to quote them.
        let script: String = sqlx::query_scalar(
            "SELECT format('%s ROLE %2$I LOGIN PASSWORD %3$L; CREATE SCHEMA IF NOT EXISTS %2$I AUTHORIZATION %2$I',
                           CASE WHEN to_regrole($1) IS NULL THEN 'CREATE' ELSE 'ALTER' END, $1, $2)",
        )
        .bind(role)
        .bind(password)
        .fetch_one(&mut *transaction)
        .await?;
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    Ok(connection.close().await?)
}
