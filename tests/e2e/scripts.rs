//! Batch scripts are read as the real batch system reads them.

mod directives;
mod grid_engine;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use gridcoop_jobspec::parse_time_limit;
use gridcoop_model::{Array, Bytes, JobSpec};

use crate::harness::Slurm;

/// What both say about a job.
#[derive(Debug, PartialEq)]
struct Reading {
    name: String,
    nodes: u32,
    cores: u32,
    tasks: u32,
    memory: Option<Bytes>,
    gpus: u32,
    time: Duration,
    indices: Vec<u32>,
    max_live: Option<u32>,
    no_rerun: bool,
    stdout: Option<String>,
}

fn ours(spec: &JobSpec) -> Reading {
    let (resources, array) = (&spec.resources, spec.array.as_ref());
    Reading {
        name: spec.title().into(),
        nodes: resources.node_count(),
        cores: resources.footprint().cores.0,
        tasks: resources.tasks.unwrap_or(1),
        memory: resources.memory,
        gpus: resources.footprint().gpus,
        time: resources.time_limit(),
        indices: array.iter().flat_map(|array| array.indices()).collect(),
        max_live: array.and_then(Array::max_live),
        no_rerun: spec.no_rerun,
        stdout: spec.stdout.as_ref().map(ToString::to_string),
    }
}

/// From `scontrol show job`. The cluster's default time is ours too, and its default memory and file count as unsaid.
fn slurms(shown: &str, asks_for_memory: bool) -> Reading {
    let pairs = shown.split_whitespace().filter_map(|word| word.split_once('='));
    let fields: BTreeMap<&str, &str> = pairs.collect();
    let to_line_end = |key: &str| shown.split_once(key).unwrap().1.lines().next().unwrap().to_owned();
    let totals = fields.get("ReqTRES").or(fields.get("TRES")).unwrap();
    let totals: BTreeMap<&str, &str> = totals.split(',').filter_map(|pair| pair.split_once('=')).collect();
    let array = fields.get("ArrayTaskId").map(|indices| indices.parse::<Array>().unwrap());
    let number = |key: &str| fields[key].parse::<u32>().unwrap();
    let (nodes, tasks) = (totals["node"].parse().unwrap(), number("NumTasks"));
    let gpus_per_node = fields.get("TresPerNode").map_or(0, |it| it.rsplit(':').next().unwrap().parse().unwrap_or(1));
    let stdout = to_line_end("StdOut=").replace(&format!("{}/", fields["WorkDir"]), "").replace("%%", "%");
    Reading {
        name: to_line_end("JobName="),
        nodes,
        // Until a range of nodes has been settled, Slurm's total is that of one node.
        cores: if fields["NumNodes"] == "2-3" { tasks * number("CPUs/Task") } else { totals["cpu"].parse().unwrap() },
        tasks,
        memory: asks_for_memory.then(|| totals["mem"].parse().unwrap()),
        gpus: nodes * gpus_per_node,
        time: parse_time_limit(fields["TimeLimit"]).unwrap(),
        indices: array.iter().flat_map(|array| array.indices()).collect(),
        max_live: array.as_ref().and_then(Array::max_live),
        no_rerun: fields["Requeue"] == "0",
        stdout: Some(stdout).filter(|file| !file.starts_with("slurm-")),
    }
}

#[test]
fn generated_directives_are_read_or_refused_as_slurm_does() {
    let variables = [("NODES", "3"), ("GPUS", "2")];
    let Some(slurm) = Slurm::up_with("hill", 32, &variables) else { return };
    let (file, mut accepted, mut differences) = (slurm.conf().with_file_name("job.sh"), 0, Vec::new());
    for seed in 0..200 {
        let script = directives::script(&mut Rng::with_seed(seed));
        std::fs::write(&file, &script).unwrap();
        let submitted = slurm.run("sbatch", &["--hold", "--parsable", "job.sh"]);
        match (gridcoop_jobspec::read("job.sh", script.as_bytes(), &|_| unreachable!()), submitted.code) {
            (Ok(draft), 0) => {
                let shown = slurm.run("scontrol", &["show", "job", submitted.stdout.trim()]).ok();
                let (ours, theirs) = (ours(&draft.spec), slurms(&shown, draft.spec.resources.memory.is_some()));
                accepted += 1;
                if ours != theirs {
                    differences.push(format!("seed {seed}\n{script}ours:    {ours:?}\nSlurm's: {theirs:?}"));
                }
            }
            (Err(_), 1..) => {}
            (ours, _) => differences.push(format!("seed {seed}\n{script}{:?}\n{}", ours.err(), submitted.stderr)),
        }
    }
    assert!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n\n"));
    assert!((120..200).contains(&accepted), "{accepted} scripts were accepted");
}

#[test]
fn a_script_gets_its_parents_fresh_output_and_each_member_a_file_of_its_own() {
    let coop = crate::harness::Coop::up(&crate::harness::local_bes("hill", "north", 2));
    coop.write("mesh", "old\n");
    coop.write("solve.sh", "#!/bin/sh\n#SBATCH -o out_%a\ncat mesh\n");
    let parent = coop.submit(&["--output", "mesh", "--", "sh", "-c", "echo new >mesh"]);
    crate::harness::assert_has(&coop.run(&["run", "--after", &parent, "solve.sh"]).fails(2), "--input");
    coop.stdout(&["run", "--after", &parent, "--array", "1-2", "--input", "mesh", "solve.sh"]);
    assert_eq!([coop.read("out_1"), coop.read("out_2")], ["new\n"; 2]);
}
