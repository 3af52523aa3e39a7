//! Scripts with `#SBATCH` lines in every spelling, and a few with mistakes.

use fastrand::Rng;

/// An option's spellings, and values for it.
type Choice = (&'static [&'static str], &'static [&'static str]);

const ANY: &[Choice] = &[
    (&["-J", "--job-name", "--job"], &["plain", "\"two words\"", "'a#b'", "cut#off", "a\\ b", "it\\'s", "x\"y z\""]),
    (&["-t", "--time"], &["5", "90", "1:30", "10:00", "2:03:04", "1-2", "1-2:03", "0-1:02:03", "00:00:01", "30:00:00"]),
    (&["-c", "--cpus-per-task", "--cpus-per-t"], &["1", "2", "3"]),
    (&["-a", "--array", "--arr"], &["1-5", "0-9:3", "1,4,7-9", "1-20%4", "2-12:5%2"]),
    (&["-o", "--output", "--out"], &["out.txt", "logs/run.log", "'my log'", "100%%.log"]),
    (&["--gres"], &["gpu", "gpu:1", "gpu:2"]),
    (&["--no-requeue", "--no-r", "--requeue"], &[]),
    (&["-p", "--partition"], &["batch"]),
    (&["--mail-type"], &["END,FAIL"]),
];
const NODES: Choice = (&["-N", "--nodes"], &["1", "2", "3", "2-3"]);
const TASKS: Choice = (&["-n", "--ntasks"], &["1", "2", "6"]);
const TASKS_PER_NODE: Choice = (&["--ntasks-per-node", "--ntasks-per-n", "--tasks-per-node"], &["2", "3"]);
const MEMORY: Choice = (&["--mem"], &["100", "64M", "1G", "1g", "200MB", "2048K", "1500K"]);
const MEMORY_PER_CORE: Choice = (&["--mem-per-cpu", "--mem-per-c"], &["10", "16M", "20m"]);
const MISTAKES: &[&str] = &[
    "--tim=5",
    "--frobnicate",
    "--time=soon",
    "--mem=1.5G",
    "--mem=4X",
    "-J 'open",
    "-J two words",
    "--ntasks=x",
    "--ntasks=0",
    "--array=5-1",
    "--hold=yes",
    "--time = 5",
    "--mem=10 --mem-per-cpu=10",
];
const NO_DIRECTIVES: &[&str] =
    &["", "  ", "# a remark", "##SBATCH -J hidden", "# SBATCH -J hidden", "  #SBATCH -J indented", "#sbatch -J small"];

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}

fn option(rng: &mut Rng, (names, values): Choice) -> String {
    let name = pick(rng, names);
    if values.is_empty() {
        return name.into();
    }
    let attached = if name.starts_with("--") { "=" } else { "" };
    format!("{name}{}{}", pick(rng, &[attached, " ", " \t"]), pick(rng, values))
}

pub(super) fn script(rng: &mut Rng) -> String {
    let shape: &[Choice] = pick(rng, &[&[NODES, TASKS][..], &[NODES, TASKS_PER_NODE], &[TASKS]]);
    let choices = [ANY, shape, shape, &[pick(rng, &[MEMORY, MEMORY_PER_CORE]); 2]].concat();
    let mut lines = vec!["#!/bin/sh".to_owned()];
    for _ in 0..rng.usize(1..10) {
        let options: Vec<String> = (0..rng.usize(1..3))
            .map(|_| {
                let choice = pick(rng, &choices);
                option(rng, choice)
            })
            .collect();
        lines.push(format!("#SBATCH {}{}", options.join(" "), pick(rng, &["", "", " ", " # it's -J not"])));
        if rng.u8(..4) == 0 {
            lines.push(pick(rng, NO_DIRECTIVES).into());
        }
    }
    if rng.u8(..6) == 0 {
        lines.push(format!("#SBATCH {}", pick(rng, MISTAKES)));
    }
    lines.join("\n") + "\ntrue\n#SBATCH -J late\n"
}
