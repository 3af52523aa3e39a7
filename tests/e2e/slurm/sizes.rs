//! Jobs of several nodes, jobs with GPUs, and jobs that Slurm will not take.

use std::process::Command;

use super::assert_each_is_charged_once;
use crate::harness::{Coop, Run, Slurm, assert_has, bill, eventually, local_bes, repository, skip};

fn sorted(output: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = output.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn an_mpi_job_runs_its_ranks_on_two_nodes() {
    if Command::new("mpicc").arg("--showme:version").output().is_err() {
        return skip("Open MPI is not installed; on Debian: apt-get install openmpi-bin libopenmpi-dev").unwrap_or(());
    }
    let Some(hill) = Slurm::up_with("hill", 2, &[("NODES", "2")]) else { return };
    let coop = Coop::up(&hill.bes("north"));
    let source = repository("tests/e2e/slurm/ranks.c");
    Run::of(Command::new("mpicc").arg(source).arg("-o").arg(coop.cwd.join("ranks")), "").ok();

    // Both nodes are this machine, so the ranks keep to loopback and share neither memory nor a core's binding.
    let mpirun = "mpirun --allow-run-as-root --bind-to none --mca pml ob1 --mca btl tcp,self \
                  --mca btl_tcp_if_include lo --mca oob_tcp_if_include lo ./ranks";
    let run = format!("run --nodes 2 --cores 4 --time 2m --input ranks -- {mpirun}");
    let output = coop.stdout(&Vec::from_iter(run.split(' ')));
    assert_eq!(sorted(&output), ["0 n1 6", "1 n1 6", "2 n2 6", "3 n2 6"]);
}

#[test]
fn gpus_and_features_are_on_every_node_of_a_job_and_gpus_cost_five_times_as_much() {
    let Some(hill) = Slurm::up_with("hill", 2, &[("NODES", "3"), ("GPUS", "2")]) else { return };
    for (node, features) in [("n1", "old"), ("n2", "old,fast"), ("n3", "new,fast")] {
        let features = [format!("AvailableFeatures={features}"), format!("ActiveFeatures={features}")];
        hill.run("scontrol", &["update", &format!("NodeName={node}"), &features[0], &features[1]]).ok();
    }
    let coop = Coop::up(&format!("{}features = ['fast']\narguments = ['--constraint=old|new']", hill.bes("north")));
    let size = ["run", "--nodes", "2", "--gpus", "2", "--feature", "fast"];
    let show = ["--", "srun", "sh", "-c", "echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES; sleep 1"];
    assert_eq!(sorted(&coop.stdout(&[&size[..], &show].concat())), ["n2 0", "n3 0"]);

    let usage = bill(&coop, 1).remove(0);
    let price = (5.0 * 24_000.0 * usage["core_seconds"].as_f64().unwrap() / 3600.0).round() as i64;
    assert!(price > 0 && usage["amount_micros"] == price, "{usage:#}");
}

#[test]
fn a_job_that_sbatch_refuses_for_its_size_fails_with_slurms_words_or_goes_elsewhere() {
    let Some(hill) = Slurm::up_with("hill", 2, &[("EXTRA", "EnforcePartLimits=ALL\nMaxMemPerNode=100")]) else {
        return;
    };
    let coop = Coop::up(&(hill.bes("north") + &local_bes("lake", "south", 1)));
    let bound = coop.submit(&["--bes", "hill", "--memory", "200M", "--", "true"]);
    coop.await_state(&bound, "failed");
    assert_has(&coop.stdout(&["status", &bound]), "Memory required by task is not available");

    let free = coop.submit(&["--memory", "200M", "--", "true"]);
    assert_eq!(coop.await_state(&free, "succeeded")["bes"], "lake");
    assert_has(&coop.stdout(&["history", &free]), "Memory required by task is not available");
    assert_each_is_charged_once(&coop, &[free]);
}

#[test]
fn a_job_with_too_few_nodes_for_the_partition_does_not_wait_for_ever() {
    let Some(hill) = Slurm::up_with("hill", 1, &[("NODES", "2")]) else { return };
    hill.run("scontrol", &["update", "PartitionName=batch", "MinNodes=2"]).ok();
    let coop = Coop::up(&hill.bes("north"));
    let job = coop.submit(&["--", "true"]);
    coop.await_state(&job, "failed");
    assert_has(&coop.stdout(&["status", &job]), "(a job in batch has at least 2 nodes)");
    eventually("it has left Slurm's queue", || hill.pending() == 0);
}
