//! What the demo does, and what it checks.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::terminal::{ADMIN, Terminal};
use crate::local::{Deadline, PATIENCE};

/// As many as the campuses have cores.
const MEMBERS: usize = 12;
const QUEUES: [&str; 3] = ["high", "regular", "low"];
/// The command, the job file, the array and one job for each queue.
const ATTEMPTS: usize = 2 + MEMBERS + QUEUES.len();

/// Gives the books.
pub(super) async fn run(terminal: &Terminal, url: &str) -> Result<Value> {
    tokio::try_join!(
        terminal.add_user(url, "ada", "north"),
        terminal.add_user(url, "ben", "south"),
        terminal.add_user(url, "cleo", "west"),
    )?;
    terminal.say("Each campus offers its cluster through a BES. Ada is at north, Ben at south and Cleo at west.")?;
    terminal.show("ada", "bes list").await?;

    command(terminal).await?;
    job_file(terminal).await?;
    array(terminal).await?;
    qualities(terminal).await?;
    bill(terminal).await
}

async fn submit(terminal: &Terminal, user: &str, options: &str) -> Result<String> {
    Ok(terminal.show(user, &format!("submit {options}")).await?.trim().to_owned())
}

async fn command(terminal: &Terminal) -> Result<()> {
    terminal.say("Any command is a job.")?;
    let output = terminal.show("ada", "run -- echo Hello from the co-operative").await?;
    ensure!(output == "Hello from the co-operative\n", "the command printed {output:?}");
    Ok(())
}

async fn job_file(terminal: &Terminal) -> Result<()> {
    terminal.say("A JSDL file sends its inputs along, and brings its output back.")?;
    terminal.show("ben", "run word-count/word-count.jsdl").await?;
    let counts = terminal.show_file("ben", "word-count/counts.txt")?;
    ensure!(counts.trim_start().starts_with("5 cores\n"), "the words were counted as {counts:?}");
    Ok(())
}

async fn array(terminal: &Terminal) -> Result<()> {
    terminal.say("West has two cores, so Cleo's array spills over to the other campuses.")?;
    let options =
        format!("--name primes --array 1-{MEMBERS} --time 1m --input primes/primes.sh -- sh primes/primes.sh");
    let job = submit(terminal, "cleo", &options).await?;
    terminal.show("cleo", &format!("wait {job}")).await?;
    terminal.show("cleo", &format!("status {job}")).await?;
    let output = terminal.show("cleo", &format!("logs {job}.1")).await?;
    ensure!(output == "168 primes from 1 to 1000\n", "the first member printed {output:?}");

    terminal.say("Every job can say why it went where it did.")?;
    terminal.show("cleo", &format!("why {job}.3")).await.map(drop)
}

async fn qualities(terminal: &Terminal) -> Result<()> {
    terminal.say("The same job at each quality of service. Only south has InfiniBand.")?;
    let mut jobs = Vec::new();
    for queue in QUEUES {
        jobs.push(
            submit(terminal, "ada", &format!("--queue {queue} --cores 2 --feature infiniband -- sleep 2")).await?,
        );
    }
    terminal.show("ada", &format!("wait {}", jobs.join(" "))).await?;
    terminal.show("ada", "status").await.map(drop)
}

async fn bill(terminal: &Terminal) -> Result<Value> {
    // The ledger hears of a job just after its owner does.
    let deadline = Deadline::after(PATIENCE);
    let usage = loop {
        let usage = terminal.data(ADMIN, "ledger usage").await?;
        if usage.len() >= ATTEMPTS || !deadline.pause().await {
            break usage;
        }
    };
    terminal.say("The bill, at 2.4 cents a core-hour. High costs double and low half; InfiniBand doubles it again.")?;
    terminal.show(ADMIN, "ledger usage").await?;
    terminal.say("Only work done away from home is owed, and the books sum to zero.")?;
    terminal.show(ADMIN, "ledger balance").await?;

    let balance = terminal.data(ADMIN, "ledger balance").await?;
    let amounts: Vec<i64> = balance.iter().filter_map(|account| account["amount_micros"].as_i64()).collect();
    let hosts: BTreeSet<_> = usage.iter().filter(|row| row["user"] == "cleo").map(|row| row["bes"].as_str()).collect();
    ensure!(usage.len() == ATTEMPTS, "the ledger holds {} attempts, not {ATTEMPTS}", usage.len());
    ensure!(hosts.len() > 1, "the array did not spill over to another campus");
    ensure!(amounts.iter().any(|amount| *amount != 0), "nobody owes anything");
    ensure!(amounts.iter().sum::<i64>() == 0, "the books do not sum to zero");
    Ok(json!({ "usage": usage, "balance": balance }))
}
