//! What `sbatch` is asked, and what its reply means.

use gridcoop_model::Bytes;

use crate::commands::Reply;
use crate::{Refusal, Request};

pub(super) fn options(request: &Request, partition: Option<&str>) -> Vec<String> {
    let (nodes, cores) = (request.resources.node_count(), request.resources.footprint().cores.0);
    let node = request.resources.per_node();
    let mut options = ["--parsable", "--no-requeue", "--output=/dev/null"].map(String::from).to_vec();
    options.push(format!("--job-name={}", request.tag()));
    options.push(format!("--time={}", request.time.as_secs().div_ceil(60).max(1)));
    options.push(format!("--nodes={nodes}"));
    if nodes == 1 {
        options.extend(["--ntasks=1".into(), format!("--cpus-per-task={cores}")]);
    } else {
        options.push(format!("--ntasks={cores}"));
        options.extend((cores % nodes == 0).then(|| format!("--ntasks-per-node={}", node.cores.0)));
    }
    options.extend((node.memory.0 > 0).then(|| format!("--mem={}M", node.memory.0.div_ceil(Bytes::MIB))));
    options.extend((node.gpus > 0).then(|| format!("--gres=gpu:{}", node.gpus)));
    options.extend((!request.features.is_empty()).then(|| format!("--constraint={}", request.features.join("&"))));
    options.extend(partition.map(|name| format!("--partition={name}")));
    options
}

const NOT_NOW: [&str; 3] = ["MaxSubmit", "GrpSubmit", "Resource temporarily unavailable"];
const UNANSWERED: [&str; 4] = ["timed out", "Unable to contact", "Zero Bytes", "Unexpected missing socket"];
const NEVER: [&str; 9] = [
    "PerJob",
    "PerNode",
    "Requested node configuration is not available",
    "Requested time limit is invalid",
    "Node count specification invalid",
    "More processors requested than permitted",
    "Memory specification can not be satisfied",
    "Invalid generic resource",
    "Invalid feature specification",
];

pub(super) fn read(reply: &Reply) -> Result<String, Refusal> {
    let words = reply.words();
    if reply.code == Some(0) {
        // A site's wrapper may print a banner around the number.
        let numbers = reply.stdout.lines().filter_map(|line| line.trim().split(';').next());
        let mut numbers = numbers.filter(|number| number.parse::<u32>().is_ok());
        return match (numbers.next(), numbers.next()) {
            (Some(number), None) => Ok(number.into()),
            _ => Err(Refusal::Unanswered(format!("sbatch gave no job number: {words}"))),
        };
    }
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| reply.stderr.contains(phrase));
    Err(if reply.code.is_none() || says(&UNANSWERED) {
        Refusal::Unanswered(words)
    } else if says(&NOT_NOW) {
        Refusal::NotNow(words)
    } else if says(&NEVER) {
        Refusal::Never(words)
    } else {
        Refusal::Failed(words)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gridcoop_model::{Cores, Resources};

    use super::*;

    #[test]
    fn memory_and_time_are_rounded_up() {
        let request = Request {
            attempt: "00000000-0000-0000-0000-000000000001".parse().unwrap(),
            resources: Resources { cores: Some(Cores(4)), memory: Some(Bytes(1)), ..Default::default() },
            time: Duration::from_secs(61),
            features: Vec::new(),
            terms: Default::default(),
            run_as: None,
            command: Vec::new(),
            log: "log".into(),
        };
        let options = options(&request, None).join(" ");
        assert!(options.ends_with("--time=2 --nodes=1 --ntasks=1 --cpus-per-task=4 --mem=1M"), "{options}");
    }

    #[test]
    fn a_reply_is_judged_by_its_status_and_a_whole_line() {
        let reply = |code, stdout: &str, stderr: &str| {
            read(&Reply { code: Some(code), stdout: stdout.into(), stderr: stderr.into() })
        };
        assert_eq!(reply(0, "You have 30 hours left\n17\n", "sbatch: error: no matter"), Ok("17".into()));
        assert!(matches!(reply(0, "2026\n17\n", ""), Err(Refusal::Unanswered(_))));
        assert!(matches!(reply(1, "", "failed: Socket timed out on send/recv operation"), Err(Refusal::Unanswered(_))));
        assert!(matches!(reply(1, "", "sbatch: error: QOSMaxSubmitJobPerUserLimit"), Err(Refusal::NotNow(_))));
        assert!(matches!(reply(1, "", "sbatch: error: QOSMaxCpuPerJobLimit"), Err(Refusal::Never(_))));
        assert_eq!(reply(1, "", "Invalid\naccount"), Err(Refusal::Failed("Invalid account".into())));
    }
}
