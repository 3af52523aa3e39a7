//! What `qstat -f` and `qdel` say of jobs.

use super::listing::{self, Record};
use super::{Dialect, values};
use crate::commands::Reply;
use crate::{End, Error, Phase, Sighting, attempt_of};

const HEADING: &str = "Job Id:";
/// The scheduler's comment, and the server's on a job that it has held for good.
const FOR_EVER: [&str; 2] = ["Can Never Run", "too many failed attempts to run"];
/// Complaints about one job that has ended.
const OVER: [&str; 4] =
    ["Unknown Job Id", "Job has finished", "nonexistent job id", "invalid state for job - COMPLETE"];
/// The substate of a job that was deleted.
const TERMINATED: &str = "91";
/// PBS adds 256 to a signal's number, and a shell 128.
const BY_SIGTERM: [i32; 2] = [271, 143];

/// Whether an older `qstat` refused the options, or answered with a table.
pub(super) fn is_misunderstood(reply: &Reply) -> bool {
    let has = |start| reply.stdout.lines().any(|line| line.starts_with(start));
    reply.stderr.contains("usage:") || (!has(HEADING) && (has("Job ID ") || has("Job id ")))
}

/// A whole listing, or an error: a job that is left out would be taken for one that has ended.
pub(super) fn live(reply: Reply, dialect: Dialect, accounts: &[String]) -> Result<Vec<Sighting>, Error> {
    if reply.code != Some(0) || reply.stderr.lines().any(|line| line.starts_with("qstat:")) {
        return Err(Error(reply.words()));
    }
    if is_misunderstood(&reply) {
        return Err(Error("\"qstat -f\" gave a table; put PBS's own qstat first on the PATH in \"env\"".into()));
    }
    listing::read(&reply.stdout, HEADING, |job| sighting(&job, dialect, accounts))
}

/// The status is not looked at, because one forgotten job among many makes it a failure.
pub(super) fn finished(reply: &Reply, accounts: &[String]) -> Vec<Sighting> {
    let ended = |job| sighting(&job, Dialect::Pro, accounts).filter(|seen| matches!(seen.phase, Phase::Ended(_)));
    listing::read(&reply.stdout, HEADING, ended).unwrap_or_default()
}

pub(super) fn deleted(reply: Reply) -> Result<(), Error> {
    let complaints = Vec::from_iter(reply.stderr.lines().filter(|line| line.starts_with("qdel:")));
    let is_over = |line: &&str| OVER.iter().any(|words| line.contains(words));
    if reply.code.is_some() && !complaints.is_empty() && complaints.iter().all(is_over) {
        return Ok(());
    }
    reply.succeeded().map(drop)
}

fn sighting(job: &Record, dialect: Dialect, accounts: &[String]) -> Option<Sighting> {
    let attempt = attempt_of(job.get("Job_Name")?)?;
    let owner = job.get("Job_Owner")?.split('@').next()?;
    accounts.iter().find(|account| *account == owner)?;
    let phase = phase(job, dialect);
    let time = |keys: &[&str]| keys.iter().find_map(|key| values::time(job.get(key)?));
    let (waits, has_ended) = (matches!(phase, Phase::Queued | Phase::Stuck(_)), matches!(phase, Phase::Ended(_)));
    Some(Sighting {
        attempt,
        job: job.name.clone(),
        started_at: time(if waits { &["estimated.start_time"] } else { &["stime", "start_time"] }),
        ended_at: match phase {
            Phase::Ended(_) => time(&["obittime", "comp_time", "mtime"]),
            Phase::Completing => time(&["obittime", "comp_time"]),
            _ => None,
        },
        nodes: job.get("exec_host").map(hosts),
        // While a job runs, this lags by minutes.
        ran: job
            .get("resources_used.walltime")
            .filter(|_| has_ended && dialect == Dialect::Pro)
            .and_then(values::period),
        phase,
    })
}

fn phase(job: &Record, dialect: Dialect) -> Phase {
    let comment = job.get("comment").unwrap_or_default();
    match (job.get("job_state").unwrap_or_default(), dialect) {
        ("F", Dialect::Pro) | ("C", Dialect::Torque) => Phase::Ended(end(job, dialect)),
        ("E", _) => Phase::Completing,
        ("Q" | "H", _) if FOR_EVER.iter().any(|words| comment.contains(words)) => Phase::Stuck(comment.into()),
        ("Q" | "H" | "W" | "T", _) => Phase::Queued,
        (state, _) if state == "R" || job.get("exec_host").is_some() => Phase::Running,
        _ => Phase::Queued,
    }
}

/// The runner exits with 0 or 1, so a negative status or a signal is PBS's doing.
fn end(job: &Record, dialect: Dialect) -> End {
    let status = job.get("Exit_status").or(job.get("exit_status")).and_then(|status| status.parse::<i32>().ok());
    let fault = |what: String| End::Fault(job.get("comment").map_or(what.clone(), |said| format!("{what}: {said}")));
    match (status, dialect) {
        (Some(-29), Dialect::Pro) | (Some(-11), Dialect::Torque) => End::TimeLimit,
        (Some(-27 | -26), Dialect::Pro) | (Some(-10), Dialect::Torque) => End::MemoryLimit,
        (Some(status @ ..0), _) => fault(format!("PBS ended it with status {status}")),
        (_, Dialect::Pro) if job.get("substate") == Some(TERMINATED) => End::Cancelled,
        (Some(status), _) if BY_SIGTERM.contains(&status) => End::Cancelled,
        (Some(_), _) => End::Exited,
        (None, _) if job.get("exec_host").is_some() => fault("PBS ended it with no status".into()),
        (None, _) => End::Cancelled,
    }
}

/// `a/0+a/1+b/0*8` gives `a,b`.
fn hosts(slots: &str) -> String {
    let mut hosts = Vec::from_iter(slots.split('+').filter_map(|slot| slot.split('/').next()));
    hosts.dedup();
    hosts.join(",")
}
