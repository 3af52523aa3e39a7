//! Reports over a million records. See docs/performance.md.

#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../tests/e2e/harness/mod.rs"]
mod harness;

use std::fs;
use std::time::Instant;

use gridcoop_runner::processes::size_in;
use sqlx::{Connection, PgConnection};

use crate::harness::{Coop, local_bes};

/// The rows that reports read, as posting leaves them. Documents and receipts are filler of their real size.
const FILL: &str = "
    SET search_path = ledger;
    SET session_replication_role = replica;
    INSERT INTO usage (entry, attempt, job, user_name, project, grant_code, payer, provider, bes, queue, cores,
        billed_microseconds, amount_micros, penalty_micros, ruling, late, started_at, ended_at)
    SELECT n, gen_random_uuid(), n, 'user' || n % 500, 'project' || n % 50, 'G-' || n % 50, 'north', 'south',
        'bes' || n % 7, (ARRAY['high', 'regular', 'low'])[n % 3 + 1], 1, n % 1000 * 3000000, n % 1000 * 20, 0,
        'accepted', false, 0, n % 1000 * 3000000
    FROM generate_series(1::bigint, 1000000) AS n;
    INSERT INTO entries
    SELECT entry, 'usage', now(), document, previous, sha256(coalesce(previous, '') || sha256(document::bytea))
    FROM usage, repeat('x', 600) AS document, nullif(int8send(entry), int8send(1)) AS previous;
    INSERT INTO postings
    SELECT entry, line, account, sign * amount_micros
    FROM usage, (VALUES (1, 'north', -1), (2, 'south', 1)) AS side (line, account, sign);
    INSERT INTO receipts
    SELECT entry, account, entry, sum(amount_micros) OVER (PARTITION BY account ORDER BY entry), repeat('x', 450)
    FROM postings;
    ANALYZE";

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let coop = Coop::up(&(local_bes("hill", "north", 1) + &local_bes("lake", "south", 1)));
    sqlx::raw_sql(FILL).execute(&mut PgConnection::connect(&coop.database_url).await.unwrap()).await.unwrap();
    coop.stdout(&["ledger", "close", "first"]);
    let stated = coop.json(&["ledger", "statement", "--period", "first"]);
    let attempts = stated["lines"].as_array().unwrap().iter().map(|line| line["attempts"].as_u64().unwrap());
    assert_eq!(attempts.sum::<u64>(), 1_000_000);
    for report in ["statement --csv", "statement --html", "usage --by project", "settle"] {
        let command = format!("ledger {report} --period first");
        let mut seconds = [(); 3].map(|()| {
            let start = Instant::now();
            coop.stdout(&command.split(' ').collect::<Vec<_>>());
            start.elapsed().as_secs_f64()
        });
        seconds.sort_by(f64::total_cmp);
        println!("coop {command}: {:.1} s ({:.1} to {:.1})", seconds[1], seconds[0], seconds[2]);
    }
    let status = fs::read_to_string(format!("/proc/{}/status", coop.pid("ledger"))).unwrap();
    println!("The ledger peaks at {}", size_in(&status, "VmHWM").unwrap());
}
