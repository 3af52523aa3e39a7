//! What only a real Grid Engine can show: here through a co-operative, and in `backend` through the trait alone.

mod backend;
mod cluster;

use nix::sys::signal::Signal;

use self::cluster::Cluster;
use crate::harness::{Coop, assert_has, bill, column, eventually, hold_until, is_alive};

#[test]
fn grid_engine_conforms() {
    let Some(hill) = Cluster::up(1, 8) else { return };
    crate::conformance::conforms(
        &hill.bes(),
        Some(&|script| {
            std::fs::write(hill.path("own.sh"), script).unwrap();
            hill.run(&format!("qsub -N own -pe smp 8 -S /bin/sh -o /dev/null -j y {}", hill.path("own.sh").display()));
            eventually("the site's own job runs", || hill.run("qstat -s r").contains(" own "));
        }),
    );
}

#[test]
fn threads_memory_gpus_features_and_hosts_are_granted_in_the_sites_own_terms() {
    let Some(hill) = Cluster::up(2, 4) else { return };
    hill.configure(
        "c",
        &["h_vmem h_vmem MEMORY <= YES YES 0 0", "ngpus ng INT <= YES YES 0 0", "ib ib BOOL == YES NO 0 0"],
    );
    hill.run("qconf -mattr exechost complex_values h_vmem=8G,ngpus=2,ib=true n2");
    let coop = Coop::up(&format!("{}features = ['ib']", hill.bes()));
    let run = |options: &str, script: &str| {
        coop.stdout(&[&["run"], &options.split(' ').collect::<Vec<_>>()[..], &["--", "sh", "-c", script]].concat())
    };
    // Alone, because a round robin leaves out a host that is full.
    assert_eq!(run("--cores 2 --nodes 2", "cut -d' ' -f1,2 $PE_HOSTFILE | sort"), "n1 1\nn2 1\n");
    std::thread::scope(|cases| {
        cases.spawn(|| assert_eq!(run("--cores 3", "echo $NSLOTS $NHOSTS $PE"), "3 1 smp\n"));
        cases.spawn(|| assert_eq!(run("--feature ib", "uname -n"), "n2\n"));
        // In KiB: the job's 1 GiB and the extra one, however many slots share them.
        cases.spawn(|| assert_eq!(run("--cores 2 --memory 1G", "ulimit -v"), "2097152\n"));
        cases.spawn(|| assert_has(&run("--cores 4 --gpus 1", "qstat -F ngpus -q batch@n2"), "hc:ngpus=1\n"));
    });
}

#[test]
fn a_job_past_a_size_limit_fails_with_grid_engines_words() {
    let Some(hill) = Cluster::up(1, 4) else { return };
    hill.run("qconf -mattr pe slots 2 smp");
    let coop = Coop::up(&hill.bes());
    let job = coop.submit(&["--cores", "3", "--", "true"]);
    coop.await_state(&job, "failed");
    assert_has(&coop.stdout(&["status", &job]), "no suitable queues");
}

#[test]
fn a_job_that_the_site_deletes_runs_again_and_the_site_pays() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    let coop = Coop::up(&hill.bes());
    let job = coop.submit(&["--", "sh", "-c", &format!("echo up; {}", hold_until(&coop, "go"))]);
    eventually("the job has begun", || coop.stdout(&["logs", &job]) == "up\n");
    hill.run("qdel coop-*");
    eventually("it has a second attempt", || coop.status(&job)["attempts"] == 2);
    coop.write("go", "");
    coop.await_state(&job, "succeeded");
    let usage = bill(&coop, 2);
    assert_eq!(Vec::from_iter(column(&usage, "ruling")), ["accepted", "site_fault"]);
    assert!(usage.iter().all(|row| row["core_seconds"].as_f64().unwrap() < 3600.0), "{usage:#?}");
}

#[test]
fn a_job_outlives_a_suspension_and_the_qmaster() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    hill.run("qconf -mattr queue notify 00:00:01 batch");
    let coop = Coop::up(&format!("{}spool_delay = '0s'", hill.bes()));
    let script = format!("echo $PPID; {}", hold_until(&coop, "go"));
    let job = coop.submit(&["--", "sh", "-c", &script]);
    eventually("the job has begun", || coop.stdout(&["logs", &job]).ends_with('\n'));
    let runner = format!("/proc/{}/status", coop.stdout(&["logs", &job]).trim());
    let is_stopped = || std::fs::read_to_string(&runner).unwrap().contains("State:\tT");
    hill.run("qmod -sj coop-*");
    eventually("it is suspended", is_stopped);
    hill.run("qmod -usj coop-*");
    eventually("it goes on", || !is_stopped());

    hill.signal("qmaster/qmaster", Signal::SIGKILL);
    eventually("two polls have failed", || coop.log("bes-hill").matches("a poll failed").count() >= 2);
    assert_eq!(coop.status(&job)["state"], "running");
    hill.start_qmaster();
    coop.write("go", "");
    assert_eq!(coop.await_state(&job, "succeeded")["attempts"], 1);
}

#[test]
fn a_cancelled_job_ends_though_grid_engine_kills_only_its_runner_and_at_once() {
    let Some(hill) = Cluster::up(1, 2) else { return };
    hill.configure("conf", &["execd_params ENABLE_ADDGRP_KILL=false"]);
    hill.run("qconf -mattr queue notify 00:00:00 batch");
    let coop = Coop::up(&format!("{}spool_delay = '0s'", hill.bes()));
    let job = coop.submit(&["--", "sh", "-c", "trap '' TERM; (setsid sleep 600 & echo $!); sleep 600"]);
    eventually("the job has begun", || coop.stdout(&["logs", &job]).ends_with('\n'));
    let escaped: i32 = coop.stdout(&["logs", &job]).trim().parse().unwrap();
    coop.stdout(&["cancel", &job]);
    coop.await_state(&job, "cancelled");
    eventually("its processes have ended", || !is_alive(escaped));
}
