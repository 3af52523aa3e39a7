//! The bill.

use anyhow::Result;
use futures::{TryStreamExt, future};
use gridcoop_client::Client;
use gridcoop_model::{JobId, JobRef, Micros};
use gridcoop_proto::time;
use gridcoop_proto::v1::Usage;
use gridcoop_proto::v1::get_balances_response::Balance;
use serde_json::{Value, json};

use super::output::{say, say_json, say_json_list};
use super::table::Table;
use super::words::json_time;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List what each attempt cost: your own, or for staff everybody's
    ///
    /// A job that ran at its own institution is shown at its price, but creates no debt.
    Usage {
        /// Only this job, or this member of an array
        #[arg(long, value_name = "ID")]
        job: Option<JobRef>,
    },
    /// Show what your institution owes or is owed; for staff, every institution
    Balance,
}

pub(super) async fn run(client: &Client, command: Command, json: bool) -> Result<()> {
    match command {
        Command::Usage { job } => usage(client, job, json).await,
        Command::Balance => balance(client, json).await,
    }
}

async fn usage(client: &Client, only: Option<JobRef>, json: bool) -> Result<()> {
    // A mistyped number must not look like a job that cost nothing.
    if let Some(id) = only
        && client.usage(Some(id.job)).try_next().await?.is_none()
    {
        client.job(id).await?;
    }
    let member = only.and_then(|id| id.member);
    let wanted = |row: &Usage| future::ready(member.is_none() || row.member == member);
    let mut rows = client.usage(only.map(|id| id.job)).try_filter(wanted);
    if json {
        return say_json_list(rows, usage_json).await;
    }
    let mut table =
        Table::new(&["JOB", "USER", "PAYER", "PROVIDER", "BES", "QUEUE", ">CORE-SECONDS", ">AMOUNT", "NOTE"]);
    let (mut core_seconds, mut amount) = (0.0, 0);
    while let Some(row) = rows.try_next().await? {
        core_seconds += row.core_seconds;
        amount += row.amount_micros;
        let id = JobRef { job: JobId(row.job), member: row.member }.to_string();
        let note = match row.ruling.as_str() {
            "accepted" if row.payer == row.provider => "at home".into(),
            "accepted" => String::new(),
            other => other.replace('_', " "),
        };
        let (used, price) = (format!("{:.1}", row.core_seconds), dollars(row.amount_micros));
        table.row([id, row.user, row.payer, row.provider, row.bes, row.queue, used, price, note]);
    }
    table.row(["Total", "", "", "", "", "", &format!("{core_seconds:.1}"), &dollars(amount)].map(String::from));
    say(table.render())
}

fn usage_json(row: &Usage) -> Value {
    json!({
        "job": row.job,
        "member": row.member,
        "attempt": row.attempt,
        "user": row.user,
        "payer": row.payer,
        "provider": row.provider,
        "bes": row.bes,
        "queue": row.queue,
        "cores": row.cores,
        "core_seconds": row.core_seconds,
        "amount_micros": row.amount_micros,
        "ruling": row.ruling,
        "started_at": json_time(row.started_at.map(time)),
        "finished_at": json_time(row.ended_at.map(time)),
    })
}

async fn balance(client: &Client, json: bool) -> Result<()> {
    let balances = client.balances().await?;
    if json {
        let to_json = |Balance { account, amount_micros }| json!({"account": account, "amount_micros": amount_micros});
        return say_json(&balances.into_iter().map(to_json).collect::<Value>());
    }
    let mut table = Table::new(&["ACCOUNT", ">BALANCE", ""]);
    for Balance { account, amount_micros } in balances {
        let standing = match amount_micros {
            ..0 => "owes",
            0 => "even",
            1.. => "is owed",
        };
        table.row([account, dollars(amount_micros), standing.into()]);
    }
    say(table.render())
}

/// Padded to six decimals, so that a column's points line up.
fn dollars(micros: i64) -> String {
    let text = Micros(micros).to_string();
    let (whole, fraction) = text.split_once('.').expect("an amount has cents");
    format!("{whole}.{fraction:0<6}")
}
