//! What `sacct` is asked, and what its reply means.

use std::time::Duration;

use super::{clusters, states};
use crate::{Phase, Sighting, attempt_of};

/// The controller's clock may be behind this machine's.
const MARGIN: Duration = Duration::from_secs(600);

/// `age` is the time since the first job's submission. A window that is counted from now needs no time zone.
pub(super) fn options(numbers: &[&str], accounts: &[String], age: Duration) -> Vec<String> {
    let format = "--format=JobName,JobIDRaw,State,Start,End,Elapsed,NodeList";
    let mut options = ["--noheader", "--parsable2", "--allocations", format].map(String::from).to_vec();
    options.push(format!("--starttime=now-{}", (age + MARGIN).as_secs()));
    options.push(format!("--user={}", accounts.join(",")));
    options.push(format!("--jobs={}", numbers.join(",")));
    options
}

/// Accounting lags, and may show a job as running long after its end, so only final rows count.
pub(super) fn read(listing: &str, cluster: Option<&str>) -> Vec<Sighting> {
    let sighting = |line: &str| {
        let [name, number, state, start, end, used, nodes] = line.split('|').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (started_at, ended_at) = (states::instant(start), states::instant(end));
        Some(Sighting {
            attempt: attempt_of(name)?,
            job: clusters::joined(number, cluster),
            phase: Phase::Ended(states::end(state)?),
            started_at,
            ended_at,
            nodes: (!matches!(nodes, "" | "None assigned")).then(|| nodes.into()),
            ran: states::ran(started_at, ended_at, used),
        })
    };
    listing.lines().filter_map(sighting).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::End;

    #[test]
    fn only_an_allocations_final_row_counts() {
        let listing = "TAG|7|TIMEOUT|100|200|00:01:00|n[1-2]\nbatch|7.batch|CANCELLED|100|201|00:01:41|n1\n\
                       TAG|8|CANCELLED by 123|None|200|00:00:00|None assigned\nTAG|9|RUNNING|100|Unknown|00:00:09|n1\n";
        let found = read(&listing.replace("TAG", "coop-00000000-0000-0000-0000-000000000001"), None);
        let [late, cancelled] = &found[..] else { panic!("{found:?}") };
        assert_eq!((&late.phase, late.ran), (&Phase::Ended(End::TimeLimit), Some(Duration::from_secs(60))));
        assert_eq!(cancelled.phase, Phase::Ended(End::Cancelled));
        assert_eq!((cancelled.started_at, &cancelled.nodes, cancelled.ran), (None, &None, None));
    }
}
