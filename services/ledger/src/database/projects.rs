//! Projects and treasurers: who may charge what, and who may read what.

use gridcoop_model::Name;
use gridcoop_proto::v1::list_treasurers_response::Treasurer;
use gridcoop_proto::v1::{Allowance, Project};
use gridcoop_service_kit::changes::Watch;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Result, Row, query, query_as, query_scalar};

use super::{ALLOWANCES_CHANNEL, Database, Sight, column};

/// What is `None` stays as it is.
pub(crate) struct ProjectChange {
    pub pi: Option<Name>,
    pub grant_code: Option<Option<String>>,
    pub budget_micros: Option<Option<i64>>,
    pub add: Vec<Name>,
    pub remove: Vec<Name>,
}

/// Tells the gridqueues, at the commit, that the allowance may have changed.
pub(super) async fn touch(transaction: &mut PgConnection, project: &Name) -> Result<()> {
    let sql = "WITH touched AS (UPDATE projects SET version = version + 1 WHERE name = $1) SELECT pg_notify($2, '')";
    query(sql).bind(project.as_str()).bind(ALLOWANCES_CHANNEL).execute(transaction).await.map(drop)
}

async fn change(transaction: &mut PgConnection, name: &Name, change: &ProjectChange) -> Result<()> {
    let sql = "
        WITH added AS (INSERT INTO project_members SELECT $1, unnest($7::text[]) ON CONFLICT DO NOTHING),
            removed AS (DELETE FROM project_members WHERE project = $1 AND user_name = ANY ($8))
        UPDATE projects SET pi = coalesce($2, pi), grant_code = CASE WHEN $3 THEN $4 ELSE grant_code END,
            budget_micros = CASE WHEN $5 THEN $6 ELSE budget_micros END
        WHERE name = $1";
    query(sql)
        .bind(name.as_str())
        .bind(change.pi.as_ref().map(Name::as_str))
        .bind(change.grant_code.is_some())
        .bind(change.grant_code.clone().flatten())
        .bind(change.budget_micros.is_some())
        .bind(change.budget_micros.flatten())
        .bind(column(&change.add, Name::as_str))
        .bind(column(&change.remove, Name::as_str))
        .execute(&mut *transaction)
        .await?;
    touch(transaction, name).await
}

impl Database {
    /// False if the name is taken. `terms` name the PI.
    pub(crate) async fn add_project(&self, name: &Name, institution: &Name, terms: &ProjectChange) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        let sql = "INSERT INTO projects (name, institution, pi) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        let insert =
            query(sql).bind(name.as_str()).bind(institution.as_str()).bind(terms.pi.as_ref().map(Name::as_str));
        if insert.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        change(&mut transaction, name, terms).await?;
        transaction.commit().await.map(|()| true)
    }

    pub(crate) async fn change_project(&self, name: &Name, terms: &ProjectChange) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        change(&mut transaction, name, terms).await?;
        transaction.commit().await
    }

    /// One project or all, of those in sight.
    pub(crate) async fn projects(&self, name: Option<&Name>, sight: Option<&Sight>) -> Result<Vec<Project>> {
        let sql = "
            SELECT *, ARRAY(SELECT user_name FROM project_members WHERE project = name ORDER BY 1) AS members,
                ((SELECT coalesce(sum(amount_micros - penalty_micros), 0) FROM usage WHERE project = name)
                    + (SELECT coalesce(sum(amount_micros), 0) FROM adjustments WHERE project = name))::bigint AS spent
            FROM projects
            WHERE ($1::text IS NULL OR name = $1) AND ($2::text IS NULL OR pi = $2 OR institution = $3
                OR name IN (SELECT project FROM project_members WHERE user_name = $2))
            ORDER BY name";
        let read = |row: PgRow| {
            Ok(Project {
                name: row.try_get("name")?,
                institution: row.try_get("institution")?,
                pi: row.try_get("pi")?,
                members: row.try_get("members")?,
                grant_code: row.try_get("grant_code")?,
                budget_micros: row.try_get("budget_micros")?,
                spent_micros: row.try_get("spent")?,
            })
        };
        query(sql)
            .bind(name.map(Name::as_str))
            .bind(sight.map(|sight| sight.user.as_str()))
            .bind(sight.and_then(|sight| sight.treasurer_of.as_ref()).map(Name::as_str))
            .try_map(read)
            .fetch_all(&self.pool)
            .await
    }

    /// `None` if there is no such project.
    pub(crate) async fn may_charge(&self, project: &Name, user: &Name, institution: &Name) -> Result<Option<bool>> {
        let sql = "SELECT institution = $3
                       AND (pi = $2 OR EXISTS (SELECT FROM project_members WHERE project = name AND user_name = $2))
                   FROM projects WHERE name = $1";
        let select = query_scalar(sql).bind(project.as_str()).bind(user.as_str()).bind(institution.as_str());
        select.fetch_optional(&self.pool).await
    }

    /// One project's, or every project's.
    pub(crate) async fn allowances(&self, project: Option<&Name>) -> Result<Vec<Allowance>> {
        let sql = "
            SELECT name, version,
                (budget_micros - (SELECT coalesce(sum(amount_micros), 0) FROM adjustments WHERE project = name))::bigint
            FROM projects WHERE $1::text IS NULL OR name = $1 ORDER BY name";
        let rows: Vec<(_, i64, _)> = query_as(sql).bind(project.map(Name::as_str)).fetch_all(&self.pool).await?;
        let allowance =
            |(project, version, amount_micros)| Allowance { project, amount_micros, version: version as u64 };
        Ok(rows.into_iter().map(allowance).collect())
    }

    pub(crate) fn watch_allowances(&self) -> Watch {
        self.allowances.watch(String::new())
    }

    /// `None` takes the role away.
    pub(crate) async fn set_treasurer(&self, user: &Name, institution: Option<&str>) -> Result<()> {
        let sql = "WITH removed AS (DELETE FROM treasurers WHERE user_name = $1 AND $2::text IS NULL)
                   INSERT INTO treasurers SELECT $1, $2 WHERE $2 IS NOT NULL
                   ON CONFLICT (user_name) DO UPDATE SET institution = $2";
        query(sql).bind(user.as_str()).bind(institution).execute(&self.pool).await.map(drop)
    }

    /// One institution's, or all.
    pub(crate) async fn treasurers(&self, institution: Option<&Name>) -> Result<Vec<Treasurer>> {
        let sql =
            "SELECT user_name, institution FROM treasurers WHERE $1::text IS NULL OR institution = $1 ORDER BY 2, 1";
        let rows = query_as(sql).bind(institution.map(Name::as_str)).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().map(|(user, institution)| Treasurer { user, institution }).collect())
    }
}
