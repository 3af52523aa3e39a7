//! The calls that are made, to commands that note their arguments and give a set reply.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;

const TAG: &str = "coop-00000000-0000-0000-0000-000000000001";

pub(super) fn request() -> Request {
    Request {
        attempt: crate::attempt_of(TAG).unwrap(),
        resources: Default::default(),
        time: Duration::from_secs(60),
        features: Vec::new(),
        terms: Terms::default(),
        run_as: None,
        command: Vec::new(),
        log: "log".into(),
    }
}

struct Site(TempDir);

impl Site {
    /// Each command is a name and a shell script.
    fn with(commands: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, script) in commands {
            symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/src/slurm/noting-command"), folder.path().join(name))
                .unwrap();
            fs::write(folder.path().join(format!("{name}.reply")), script).unwrap();
        }
        Self(folder)
    }

    fn slurm(&self) -> Slurm {
        Slurm::new(Commands::new(&[("PATH".into(), self.0.path().display().to_string())].into(), vec!["ada".into()]))
    }

    fn calls(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.0.path().join(format!("{name}.calls"))).unwrap().lines().map(String::from).collect()
    }
}

fn two_clusters(sbatch: &str) -> Site {
    let row = |cluster| format!("echo '{TAG}|17|{cluster}|batch|1|1|RUNNING|1|9|0:01|n1|None|';");
    Site::with(&[
        ("sbatch", sbatch),
        ("squeue", &(row("hill") + &row("lake"))),
        ("scontrol", "echo 'ClusterName   = hill'"),
        ("scancel", ""),
        ("sacct", &format!("echo '{TAG}|17|COMPLETED|1|2|00:00:01|n1'")),
    ])
}

fn numbers(sightings: Vec<Sighting>) -> Vec<String> {
    sightings.into_iter().map(|seen| seen.job).collect()
}

#[tokio::test]
async fn a_job_keeps_its_cluster_after_a_restart_and_a_poll_stays_one_call() {
    let site = two_clusters("echo '17;lake'");
    let jobs = ["17".into(), site.slurm().submit(&request()).await.unwrap()];
    let slurm = site.slurm();
    for _ in 0..2 {
        assert_eq!(numbers(slurm.poll(&jobs).await.unwrap()), ["17", "17;lake"]);
    }
    assert_eq!((site.calls("squeue").len(), site.calls("scontrol").len()), (2, 1));
    assert!(site.calls("squeue")[0].ends_with("--user=ada --clusters=hill,lake"));

    slurm.cancel(None, &jobs).await.unwrap();
    assert_eq!(site.calls("scancel"), ["--quiet 17", "--quiet --clusters=lake 17"]);
    assert_eq!(numbers(slurm.look_up(&jobs[1..], Timestamp(0)).await), ["17;lake"]);
    assert!(site.calls("sacct")[0].ends_with("--jobs=17 --clusters=lake"));
    assert_eq!(numbers(slurm.poll(&["17;hill".into()]).await.unwrap())[0], "17;hill");
}

#[tokio::test]
async fn a_job_whose_reply_was_lost_is_looked_for_on_the_cluster_that_it_was_sent_to() {
    let site = two_clusters("echo 'Socket timed out' >&2; exit 1");
    let (slurm, terms) = (site.slurm(), Terms { arguments: vec!["-Mlake".into()], ..Terms::default() });
    assert!(matches!(slurm.submit(&Request { terms, ..request() }).await, Err(Refusal::Unanswered(_))));
    assert_eq!(numbers(slurm.poll(&[]).await.unwrap())[1], "17;lake");
}

#[tokio::test]
async fn a_failed_poll_is_no_empty_queue_and_missing_accounting_is_no_result() {
    let site = Site::with(&[("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")]);
    assert_eq!(site.slurm().poll(&[]).await, Err(Error("Unable to contact slurm controller".into())));
    assert_eq!(site.slurm().look_up(&["17".into()], Timestamp(0)).await, []);
}

#[tokio::test]
async fn accounting_is_asked_for_allocations_since_their_submission() {
    let site = two_clusters("");
    let two_days_ago = now().seconds() - 172_800;
    site.slurm().look_up(&["17".into()], Timestamp::from_seconds(two_days_ago)).await;
    let call = site.calls("sacct").remove(0);
    let window: u32 = call.split(' ').find_map(|word| word.strip_prefix("--starttime=now-")).unwrap().parse().unwrap();
    assert!(window >= 172_800 && call.contains("--parsable2 --allocations"), "{call}");
}
