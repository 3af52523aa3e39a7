//! The ledger schema. Postings and usage are filled from each entry's document, so they say what the chain says.

use std::collections::HashMap;
use std::collections::hash_map::Entry::{Occupied, Vacant};

use gridcoop_model::{AttemptId, Digest, JobId, Micros, Name};
use gridcoop_proto::v1::Evidence;
use gridcoop_service_kit::database::{self, parsed};
use gridcoop_service_kit::{Process, now};
use sqlx::types::Json;
use sqlx::{PgConnection, PgPool, Result, Row, query, query_as};

use crate::chain::{Entry, Head, Subject};
use crate::charge::Charge;
use crate::evidence::{Claim, fingerprint};

const MIGRATIONS: &[&str] = &[include_str!("../../../migrations/ledger/0001_books.sql")];

pub(crate) struct Database(PgPool);

impl Database {
    pub(crate) async fn open(process: &Process) -> anyhow::Result<Self> {
        database::open(process, "ledger", MIGRATIONS).await.map(Self)
    }

    /// Posts each attempt that is new, and keeps what is refused. Gives the refused claims' places and reasons.
    pub(crate) async fn post(&self, claims: &[Claim]) -> Result<Vec<(usize, String)>> {
        let mut transaction = self.0.begin().await?;
        let mut head = lock_head(&mut transaction).await?;
        let mut posted = posted(&mut transaction, claims).await?;
        let (posted_at, mut entries, mut refusals) = (now(), Vec::new(), Vec::new());
        for (index, claim) in claims.iter().enumerate() {
            let evidence = fingerprint(&claim.evidence);
            match claim.charge.as_ref().map(|usage| (usage, posted.entry(usage.attempt))) {
                Ok((usage, Vacant(place))) => {
                    place.insert(evidence);
                    let entry = head.append(Subject::Usage { usage, evidence }, usage.postings(), posted_at);
                    entries.push((entry, &claim.evidence));
                }
                Ok((_, Occupied(known))) if *known.get() == evidence => {}
                Ok((usage, Occupied(_))) => {
                    refusals.push((index, format!("attempt {} is already posted on other evidence", usage.attempt)));
                }
                Err(reason) => refusals.push((index, reason.clone())),
            }
        }
        if !entries.is_empty() {
            add_entries(&mut transaction, &entries).await?;
        }
        if !refusals.is_empty() {
            add_refusals(&mut transaction, claims, &refusals).await?;
        }
        transaction.commit().await?;
        Ok(refusals)
    }

    /// Charges with their entries' numbers, from after entry `after`. `None` matches every user, or job.
    pub(crate) async fn usage(
        &self,
        user: Option<&Name>,
        job: Option<JobId>,
        after: i64,
        limit: u16,
    ) -> Result<Vec<(i64, Charge)>> {
        let sql = "SELECT entry, to_jsonb(usage) || jsonb_build_object('user', user_name) FROM usage
                   WHERE entry > $3 AND ($1::text IS NULL OR user_name = $1) AND ($2::bigint IS NULL OR job = $2)
                   ORDER BY entry LIMIT $4";
        // Planned for each call, because the best index depends on which filters are given.
        let select = query_as(sql).persistent(false).bind(user.map(Name::as_str)).bind(job.map(|job| job.0 as i64));
        let rows: Vec<(i64, Json<Charge>)> = select.bind(after).bind(i64::from(limit)).fetch_all(&self.0).await?;
        Ok(rows.into_iter().map(|(entry, charge)| (entry, charge.0)).collect())
    }

    /// One account's balance, or every account's.
    pub(crate) async fn balances(&self, account: Option<&Name>) -> Result<Vec<(Name, Micros)>> {
        let sql = "SELECT account, sum(amount_micros)::bigint AS balance FROM postings
                   WHERE $1::text IS NULL OR account = $1 GROUP BY account ORDER BY account";
        query(sql)
            .persistent(false)
            .bind(account.map(Name::as_str))
            .try_map(|row| Ok((parsed(&row, "account")?, Micros(row.try_get("balance")?))))
            .fetch_all(&self.0)
            .await
    }
}

/// Writers take turns until they commit, so the chain never forks and entries become visible in order.
async fn lock_head(transaction: &mut PgConnection) -> Result<Head> {
    query("SELECT pg_advisory_xact_lock('entries'::regclass::int, 0)").execute(&mut *transaction).await?;
    let sql = "SELECT number, hash FROM entries ORDER BY number DESC LIMIT 1";
    let last = query_as(sql).fetch_optional(transaction).await?;
    Ok(last.map(|(number, hash)| Head { number, hash: Some(Digest(hash)) }).unwrap_or_default())
}

/// The fingerprints of the evidence on which these claims' attempts are already posted.
async fn posted(transaction: &mut PgConnection, claims: &[Claim]) -> Result<HashMap<AttemptId, Digest>> {
    let attempts: Vec<_> = claims.iter().flat_map(|claim| &claim.charge).map(|charge| charge.attempt.0).collect();
    let sql = "SELECT attempt, document::jsonb ->> 'evidence' AS evidence FROM usage JOIN entries ON number = entry
               WHERE attempt = ANY ($1)";
    let rows = query(sql).bind(attempts).fetch_all(transaction).await?;
    rows.iter().map(|row| Ok((AttemptId(row.try_get("attempt")?), parsed(row, "evidence")?))).collect()
}

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

async fn add_entries(transaction: &mut PgConnection, entries: &[(Entry, &Evidence)]) -> Result<()> {
    let sql = "
        WITH batch AS (
            SELECT *, document::jsonb AS says
            FROM unnest($1::bigint[], $2::text[], $3::bytea[], $4::bytea[], $5::text[], $6::text[], $7::text[])
                AS given (number, document, previous_hash, hash, assignment, usage_record, verdict)
        ), add_entries AS (
            INSERT INTO entries (number, kind, posted_at, document, previous_hash, hash)
            SELECT number, says ->> 'kind',
                'epoch'::timestamptz + (says -> 'posted_at')::bigint * interval '1 microsecond',
                document, previous_hash, hash
            FROM batch
        ), add_postings AS (
            INSERT INTO postings (entry, line, account, amount_micros)
            SELECT number, line, posting ->> 'account', (posting -> 'amount_micros')::bigint
            FROM batch, jsonb_array_elements(says -> 'postings') WITH ORDINALITY AS lines (posting, line)
        ), add_usage AS (
            INSERT INTO usage
            SELECT charge.* FROM batch, jsonb_populate_record(NULL::usage,
                says -> 'usage' || jsonb_build_object('entry', number, 'user_name', says -> 'usage' -> 'user')
            ) AS charge
        )
        INSERT INTO evidence (entry, assignment, usage_record, verdict)
        SELECT number, assignment, usage_record, verdict FROM batch";
    query(sql)
        .bind(column(entries, |(entry, _)| entry.number))
        .bind(column(entries, |(entry, _)| entry.document.as_str()))
        .bind(column(entries, |(entry, _)| entry.previous_hash.map(|hash| hash.0)))
        .bind(column(entries, |(entry, _)| entry.hash.0))
        .bind(column(entries, |(_, evidence)| evidence.assignment.as_str()))
        .bind(column(entries, |(_, evidence)| evidence.usage_record.as_str()))
        .bind(column(entries, |(_, evidence)| evidence.verdict.as_str()))
        .execute(transaction)
        .await
        .map(drop)
}

async fn add_refusals(transaction: &mut PgConnection, claims: &[Claim], refusals: &[(usize, String)]) -> Result<()> {
    let refused = column(refusals, |(index, _)| &claims[*index].evidence);
    let sql = "INSERT INTO refusals (hash, reason, assignment, usage_record, verdict)
               SELECT * FROM unnest($1::bytea[], $2::text[], $3::bytea[], $4::bytea[], $5::bytea[])
               ON CONFLICT DO NOTHING";
    query(sql)
        .bind(column(&refused, |evidence| fingerprint(evidence).0))
        .bind(column(refusals, |(_, reason)| reason.as_str()))
        .bind(column(&refused, |evidence| evidence.assignment.as_bytes()))
        .bind(column(&refused, |evidence| evidence.usage_record.as_bytes()))
        .bind(column(&refused, |evidence| evidence.verdict.as_bytes()))
        .execute(transaction)
        .await
        .map(drop)
}
