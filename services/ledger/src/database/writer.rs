//! The one way into the books.

use std::collections::{BTreeSet, HashMap};

use gridcoop_model::{Digest, Name, Timestamp};
use gridcoop_proto::v1::Evidence;
use gridcoop_service_kit::database::Time;
use gridcoop_service_kit::keys::{SigningKey, key_id, signer_id};
use gridcoop_service_kit::now;
use gridcoop_service_kit::tokens::Statement;
use sqlx::{PgConnection, Postgres, Result, Transaction, query, query_as};

use super::entries::standing;
use super::{Database, column};
use crate::chain::{Entry, Head, Receipt, Standing};
use crate::entry::Subject;

/// Writers take turns until they commit, so the chain never forks and entries become visible in order.
pub(crate) struct Writer<'a> {
    pub(super) transaction: Transaction<'static, Postgres>,
    key: &'a SigningKey,
    head: Head,
    /// Read under the lock.
    pub now: Timestamp,
    standings: HashMap<Name, Standing>,
    entries: Vec<(Entry, Option<&'a Evidence>)>,
    receipts: Vec<(i64, Receipt)>,
    signers: BTreeSet<(Name, Digest)>,
}

impl Database {
    pub(crate) async fn write<'a>(&self, key: &'a SigningKey) -> Result<Writer<'a>> {
        let mut transaction = self.pool.begin().await?;
        query("SELECT pg_advisory_xact_lock('entries'::regclass::int, 0)").execute(&mut *transaction).await?;
        let sql = "SELECT number, posted_at, hash FROM entries ORDER BY number DESC LIMIT 1";
        let last = query_as(sql).fetch_optional(&mut *transaction).await?;
        let head = last.map(|(number, Time(posted_at), hash)| Head { number, posted_at, hash: Some(Digest(hash)) });
        let head = head.unwrap_or_default();
        let (standings, entries, receipts, signers) = Default::default();
        Ok(Writer { transaction, key, now: now().max(head.posted_at), head, standings, entries, receipts, signers })
    }
}

impl<'a> Writer<'a> {
    /// Gives the entry's number.
    pub(crate) async fn append(&mut self, subject: Subject, evidence: Option<&'a Evidence>) -> Result<i64> {
        let entry = self.head.append(subject, self.now);
        let witnesses = evidence.into_iter().flat_map(|it| [&it.assignment, &it.usage_record, &it.verdict]);
        let keys: Vec<_> = witnesses.filter_map(|jwt| signer_id(jwt)).chain([key_id(self.key.public_key())]).collect();
        for account in entry.document.subject.parties() {
            if !self.standings.contains_key(&account) {
                let (_, stands) = standing(&mut *self.transaction, &account, i64::MAX).await?;
                self.standings.insert(account.clone(), stands);
            }
            let receipt = self.standings.entry(account.clone()).or_default().advance(&account, &entry);
            self.receipts.push((self.head.number, receipt));
            self.signers.extend(keys.iter().map(|key| (account.clone(), *key)));
        }
        self.entries.push((entry, evidence));
        Ok(self.head.number)
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        if !self.entries.is_empty() {
            add_entries(&mut self.transaction, &self.entries).await?;
            let sql = "
                WITH add_signers AS (
                    INSERT INTO signers SELECT * FROM unnest($6::text[], $7::bytea[]) ON CONFLICT DO NOTHING
                )
                INSERT INTO receipts (entry, account, position, balance_micros, jwt)
                SELECT * FROM unnest($1::bigint[], $2::text[], $3::bigint[], $4::bigint[], $5::text[])";
            let (receipts, signers) = (&self.receipts, Vec::from_iter(self.signers));
            query(sql)
                .bind(column(receipts, |(entry, _)| *entry))
                .bind(column(receipts, |(_, receipt)| receipt.account.as_str()))
                .bind(column(receipts, |(_, receipt)| receipt.standing.position))
                .bind(column(receipts, |(_, receipt)| receipt.standing.balance_micros.0))
                .bind(column(receipts, |(_, receipt)| receipt.sign(self.key)))
                .bind(column(&signers, |(account, _)| account.as_str()))
                .bind(column(&signers, |(_, key)| key.0))
                .execute(&mut *self.transaction)
                .await?;
        }
        self.transaction.commit().await
    }
}

async fn add_entries(transaction: &mut PgConnection, entries: &[(Entry, Option<&Evidence>)]) -> Result<()> {
    let sql = "
        WITH batch AS (
            SELECT *, document::jsonb AS says
            FROM unnest($1::bigint[], $2::timestamptz[], $3::text[], $4::bytea[], $5::bytea[],
                    $6::text[], $7::text[], $8::text[])
                AS given (number, posted_at, document, previous_hash, hash, assignment, usage_record, verdict)
        ), add_entries AS (
            INSERT INTO entries (number, kind, posted_at, document, previous_hash, hash)
            SELECT number, says ->> 'kind', posted_at, document, previous_hash, hash FROM batch
        ), add_postings AS (
            INSERT INTO postings (entry, line, account, amount_micros)
            SELECT number, line, posting ->> 'account', (posting -> 'amount_micros')::bigint
            FROM batch, jsonb_array_elements(says -> 'postings') WITH ORDINALITY AS lines (posting, line)
        ), add_usage AS (
            INSERT INTO usage
            SELECT charge.* FROM batch, jsonb_populate_record(NULL::usage, says -> 'usage' || jsonb_build_object(
                'entry', number,
                'user_name', says -> 'usage' -> 'user',
                'grant_code', (SELECT grant_code FROM projects WHERE name = says -> 'usage' ->> 'project')
            )) AS charge
            WHERE says ->> 'kind' = 'usage'
        ), add_adjustments AS (
            INSERT INTO adjustments (entry, key, project, grant_code, amount_micros)
            SELECT number, says ->> 'key', says ->> 'project', grant_code, (says -> 'amount_micros')::bigint
            FROM batch LEFT JOIN projects ON name = says ->> 'project' WHERE says ->> 'kind' = 'adjustment'
        )
        INSERT INTO evidence (entry, assignment, usage_record, verdict)
        SELECT number, assignment, usage_record, verdict FROM batch WHERE assignment IS NOT NULL";
    query(sql)
        .bind(column(entries, |(entry, _)| entry.document.number))
        .bind(column(entries, |(entry, _)| Time(entry.document.posted_at)))
        .bind(column(entries, |(entry, _)| entry.text.as_str()))
        .bind(column(entries, |(entry, _)| entry.previous_hash.map(|hash| hash.0)))
        .bind(column(entries, |(entry, _)| entry.hash.0))
        .bind(column(entries, |(_, evidence)| evidence.map(|it| it.assignment.as_str())))
        .bind(column(entries, |(_, evidence)| evidence.map(|it| it.usage_record.as_str())))
        .bind(column(entries, |(_, evidence)| evidence.map(|it| it.verdict.as_str())))
        .execute(transaction)
        .await
        .map(drop)
}
