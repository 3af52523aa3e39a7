//! The backend by itself: what it makes of a real Slurm's answers.

use std::fs;
use std::time::Duration;

use gridcoop_batch::{BatchSystem, Commands, End, Phase, Request, Terms};
use gridcoop_model::{Cores, Timestamp};
use tokio::runtime::Runtime;

use crate::harness::{Coop, Run, Slurm, assert_has, eventually, eventually_some};

fn backend(cluster: &Slurm) -> (gridcoop_batch::Slurm, Runtime) {
    let variables = [("SLURM_CONF".into(), cluster.conf().display().to_string())].into();
    (gridcoop_batch::Slurm::new(Commands::new(&variables, Vec::new())), Runtime::new().unwrap())
}

#[test]
fn a_survey_has_the_partitions_limits_and_leaves_out_reserved_nodes() {
    let Some(hill) = Slurm::up_with("hill", 4, &[("NODES", "3")]) else { return };
    let (slurm, runtime) = backend(&hill);
    hill.run("scontrol", &["update", "PartitionName=batch", "MaxNodes=2", "MaxCPUsPerNode=3"]).ok();
    hill.run("scontrol", &["create", "reservation", "Start=now", "Duration=60", "Users=root", "Nodes=n3"]).ok();
    let survey = || runtime.block_on(slurm.survey(&Terms::default())).unwrap();
    eventually("the reservation has begun", || survey().idle.unwrap().cores == Cores(6));
    let survey = survey();
    assert_eq!((survey.max_nodes, survey.nodes[0].count, survey.nodes[0].size.cores), (Some(2), 3, Cores(3)));
    assert_eq!(runtime.block_on(slurm.partitions()).unwrap(), ["batch", "short"]);
}

#[test]
fn the_estimate_on_a_full_cluster_is_the_end_of_the_job_in_the_way() {
    let Some(hill) = Slurm::up("hill", 1) else { return };
    let (slurm, runtime) = backend(&hill);
    let terms = Terms { partition: Some("short".into()), ..Terms::default() };
    let estimate = || runtime.block_on(slurm.estimate_start(&terms));
    let when_idle = estimate().unwrap();
    hill.occupy();
    assert!(estimate().unwrap().since(when_idle) >= Duration::from_secs(29 * 60));
    assert_eq!(hill.pending(), 0);
    hill.run("scontrol", &["update", "PartitionName=short", "State=DOWN"]).ok();
    assert_eq!(estimate(), None);
}

#[test]
fn a_suspended_job_is_running_and_that_time_is_left_out_at_its_end() {
    let Some(hill) = Slurm::up("hill", 1) else { return };
    let (slurm, runtime) = backend(&hill);
    let request = Request {
        attempt: "00000000-0000-0000-0000-000000000001".parse().unwrap(),
        terms: Terms { account: Some("physics".into()), arguments: vec!["--job-name=own".into()], ..Terms::default() },
        run_as: None,
        resources: Default::default(),
        time: Duration::from_secs(600),
        features: Vec::new(),
        command: vec!["sleep".into(), "600".into()],
        log: "/dev/null".into(),
    };
    let job = runtime.block_on(slurm.submit(&request)).unwrap();
    let jobs = [job.clone(), "999".into()];
    let seen = || runtime.block_on(slurm.poll(&jobs)).unwrap().remove(0);
    eventually("it runs", || seen().phase == Phase::Running);
    assert_eq!((seen().job, hill.run("squeue", &["-h", "-o%a"]).ok()), (job.clone(), "physics\n".into()));

    hill.run("scontrol", &["suspend", &job]).ok();
    let suspended = jiff::Timestamp::now().as_second();
    eventually("Slurm's clock has moved on", || {
        assert_eq!(seen().phase, Phase::Running);
        jiff::Timestamp::now().as_second() >= suspended + 2
    });
    hill.run("scontrol", &["resume", &job]).ok();
    runtime.block_on(slurm.cancel(None, &jobs)).unwrap();
    let last =
        eventually_some("it has ended", || Some(seen()).filter(|seen| seen.phase == Phase::Ended(End::Cancelled)));
    assert!(last.ran.unwrap() + Duration::from_secs(2) <= last.ended_at.unwrap().since(last.started_at.unwrap()));
    // It has ended, and this cluster keeps no accounts.
    runtime.block_on(slurm.cancel(None, &jobs)).unwrap();
    assert_eq!(runtime.block_on(slurm.look_up(&jobs, Timestamp(0))), []);
}

#[test]
fn the_login_nodes_limits_and_variables_do_not_reach_a_job() {
    let Some(hill) = Slurm::up("hill", 1) else { return };
    let coop = Coop::stopped();
    let config = coop.cwd.join("coop.toml");
    fs::write(&config, hill.bes("north")).unwrap();
    let mut login = std::process::Command::new("sh");
    login.args(["-c", "ulimit -S -t 4321 && exec \"$@\"", "sh"]).arg(crate::harness::binary());
    login.args(["up", "--detach", "--port", "0", "--dir"]).arg(&coop.dir).arg("--config").arg(config);
    Run::of(login.env("COOP_HOME", &coop.home).env("SBATCH_ARRAY_INX", "1-2"), "").ok();

    let output = coop.stdout(&["run", "--", "sh", "-c", "ulimit -t; echo member=$SLURM_ARRAY_TASK_ID"]);
    assert!(!output.contains("4321"), "{output}");
    assert_has(&output, "member=\n");
}
