//! Reads `qacct -j`.

use std::collections::{BTreeMap, HashSet};

use gridcoop_model::Timestamp;

use super::text::{Record, limit, records, time};
use crate::{End, Phase, Sighting, attempt_of};

/// A job's start is stamped by its host, whose clock may be behind.
const CLOCKS_DIFFER_BY_SECONDS: i64 = 3600;

/// The argument of `-b`, in UTC.
pub(super) fn window(since: Timestamp) -> String {
    let start = jiff::Timestamp::from_second((since.seconds() - CLOCKS_DIFFER_BY_SECONDS).max(86_400));
    start.unwrap_or_default().strftime("%Y%m%d%H%M.%S").to_string()
}

pub(super) fn read(listing: &str, jobs: &[String]) -> Vec<Sighting> {
    let wanted: HashSet<&str> = jobs.iter().map(String::as_str).collect();
    // The tasks of a parallel job have records too, which come before the job's own.
    let is_job = |record: &&Record| record.get("pe_taskid").is_empty();
    let records = records(listing, "qname");
    let sightings =
        records.iter().filter(|it| wanted.contains(it.get("jobnumber"))).filter(is_job).filter_map(sighting);
    // A job that was started more than once has a record for each time, and the last one counts.
    sightings.map(|seen| (seen.job.clone(), seen)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn sighting(record: &Record) -> Option<Sighting> {
    Some(Sighting {
        attempt: attempt_of(record.get("jobname"))?,
        job: record.get("jobnumber").into(),
        phase: Phase::Ended(end(record)),
        started_at: time(record.get("start_time")),
        ended_at: time(record.get("end_time")),
        nodes: Some(record.get("hostname").into()),
        ran: None,
    })
}

fn end(record: &Record) -> End {
    let failed = record.get("failed");
    let (of_time, of_memory) =
        (failed.contains("_rt") || failed.contains("_cpu"), failed.contains("mem") || failed.contains("rss"));
    match record.list("failed").next() {
        _ if of_time && !(of_memory && ended_early(record)) => End::TimeLimit,
        _ if of_memory && failed.contains("limit") => End::MemoryLimit,
        _ if !record.get("deleted_by").is_empty() => End::Cancelled,
        // 100 is any signal, which the status file tells more about.
        Some("0" | "100") => End::Exited,
        _ => End::Fault(format!("Grid Engine ended it with failure {failed}")),
    }
}

/// Sun's lineage has one code for all limits, so only the time that the job ran tells them apart.
fn ended_early(record: &Record) -> bool {
    let asked = record.setting("category", "h_rt").and_then(|text| limit(text).ok().flatten());
    let ran = time(record.get("start_time")).zip(time(record.get("end_time"))).map(|(start, end)| end.since(start));
    asked.zip(ran).is_some_and(|(asked, ran)| ran.as_secs() + 1 < asked.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(rest: &str) -> String {
        format!(
            "=====\nqname all.q\nhostname n1\njobname coop-00000000-0000-0000-0000-000000000001\njobnumber 7\n\
             qsub_time Tue Dec  1 10:00:00 2026\nstart_time Tue Dec  1 10:00:00 2026\n\
             end_time Tue Dec  1 10:01:00 2026\n{rest}\n"
        )
    }

    fn phases(listing: &str) -> Vec<Phase> {
        read(listing, &["7".into(), "8".into()]).into_iter().map(|seen| seen.phase).collect()
    }

    #[test]
    fn each_ending_is_told_apart() {
        let any_limit = "failed 37  : qmaster enforced h_rt, h_cpu, or h_vmem limit\ncategory -l h_vmem=1G,h_rt=";
        for (rest, end) in [
            ("failed 0\ndeleted_by NONE", End::Exited),
            ("failed 100 : assumedly after job", End::Exited),
            ("failed 100 : assumedly after job\ndeleted_by root@n1", End::Cancelled),
            (&format!("{any_limit}60"), End::TimeLimit),
            (&format!("{any_limit}600"), End::MemoryLimit),
            ("failed 44 : execd enforced h_rt limit", End::TimeLimit),
            ("failed 46 : execd enforced h_vmem limit", End::MemoryLimit),
            ("failed 99 : new", End::Fault("Grid Engine ended it with failure 99 : new".into())),
        ] {
            assert_eq!(phases(&record(rest)), [Phase::Ended(end)], "{rest}");
        }
    }

    #[test]
    fn the_jobs_own_last_record_counts() {
        let others = ["failed 1\npe_taskid 1.n2", "failed 1\njobnumber 9"].map(record);
        assert_eq!(
            phases(&(record("failed 25") + &record("failed 0") + &others.concat())),
            [Phase::Ended(End::Exited)]
        );
        assert_eq!(phases(&others.concat()), []);
    }

    #[test]
    fn the_window_opens_before_the_submission() {
        assert_eq!(window(Timestamp::from_seconds(10 * 86_400 + 5)), "197001102300.05");
    }
}
