//! `srun` on one node, for a Slurm script that has no Slurm within reach.

mod options;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitCode, Stdio};

pub(crate) const WORD: &str = "--srun";
/// Runs under `mpiexec`, once for each rank.
const AS_RANK: &str = r#"export SLURM_PROCID="${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-0}}"
export SLURM_LOCALID="$SLURM_PROCID"; exec "$@""#;

type Options = BTreeMap<String, String>;

pub(crate) fn main(words: &[OsString]) -> ExitCode {
    ExitCode::from(run(words).unwrap_or_else(|error| {
        eprintln!("srun: error: {error}");
        1
    }))
}

fn run(words: &[OsString]) -> Result<u8, String> {
    let (options, command) = options::read(words)?;
    if options.contains_key("version") {
        // MPI launchers ask, and read the number.
        println!("slurm 23.11.0 (Gridcoop's stand-in)");
        return Ok(0);
    }
    let program = command.first().ok_or("no command was given")?;
    if options.contains_key("multi-prog") {
        return Err("--multi-prog needs a real Slurm; choose a BES that has one".into());
    }
    let number = |names: &[&str], variable| {
        let text = names.iter().find_map(|name| options.get(*name).cloned()).or_else(|| env::var(variable).ok());
        let text = text.unwrap_or("1".into());
        let number = text.split('-').next().and_then(|least| least.parse::<u32>().ok()).filter(|number| *number > 0);
        number.ok_or_else(|| format!("{text:?} is no number for --{}", names[0]))
    };
    let tasks = number(&["ntasks", "ntasks-per-node", "tasks-per-node"], "SLURM_NTASKS")?;
    let cores = number(&["cores"], "SLURM_CPUS_ON_NODE")?;
    if tasks > 1 && number(&["nodes"], "SLURM_NNODES")? > 1 {
        return Err("without Slurm, srun starts tasks on one node only; use mpiexec, or a BES that has Slurm".into());
    }
    if tasks > cores {
        return Err(format!("{tasks} tasks need more than the job's {cores} cores on this node; ask for more"));
    }
    let each = number(&["cpus-per-task"], "SLURM_CPUS_PER_TASK")?;
    let is_mpi = tasks > 1 && options.get("mpi").is_none_or(|kind| kind != "none") && is_linked_with_mpi(program);
    let launcher = ["mpiexec", "-n", &tasks.to_string(), "/bin/sh", "-c", AS_RANK, "sh"].map(OsString::from);
    let command = if is_mpi { [&launcher, command].concat() } else { command.to_vec() };

    let mut ranks = Vec::new();
    for rank in 0..if is_mpi { 1 } else { tasks } {
        let mut task = Command::new(&command[0]);
        task.args(&command[1..]).env("SLURM_CPUS_PER_TASK", each.to_string());
        let counts = ["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS", "SLURM_TASKS_PER_NODE"];
        task.envs(counts.map(|name| (name, tasks.to_string())));
        task.envs(["SLURM_PROCID", "SLURM_LOCALID"].map(|name| (name, rank.to_string())));
        match start(task, &options, rank) {
            Ok(child) => ranks.push(child),
            Err(error) => {
                ranks.iter_mut().for_each(|child| _ = child.kill());
                return Err(format!("cannot start {:?}: {error}", command[0]));
            }
        }
    }
    Ok(wait(ranks))
}

/// Such a program needs a launcher that tells its ranks of each other, or each would compute alone.
fn is_linked_with_mpi(program: &OsStr) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut files = env::split_paths(&path).chain([PathBuf::new()]).map(|folder| folder.join(program));
    let mut head = Vec::new();
    let file = files.find(|file| file.is_file()).and_then(|file| File::open(file).ok());
    file.is_some_and(|file| file.take(4 << 20).read_to_end(&mut head).is_ok())
        && head.starts_with(b"\x7fELF")
        && head.windows(7).any(|bytes| bytes == b"\0libmpi")
}

fn start(mut task: Command, options: &Options, rank: u32) -> io::Result<Child> {
    let exported = options.get("export").into_iter().flat_map(|list| list.split(','));
    task.envs(exported.filter_map(|item| item.split_once('=')));
    options.get("chdir").into_iter().for_each(|folder| _ = task.current_dir(folder));
    let name = |option, rank| options.get(option).map(|it| file_name(it, rank, |name| env::var(name).ok()));
    match name("input", rank).as_deref() {
        None | Some("all" | "0") if rank == 0 => {}
        None | Some("all" | "0" | "/dev/null") => _ = task.stdin(Stdio::null()),
        Some(file) => _ = task.stdin(File::open(file)?),
    }
    let stream = |option| -> io::Result<Stdio> {
        let Some(file) = name(option, rank) else {
            return Ok(if options.contains_key("label") { Stdio::piped() } else { Stdio::inherit() });
        };
        let is_first = rank == 0 || name(option, 0).as_ref() != Some(&file);
        if is_first && options.get("open-mode").is_none_or(|mode| mode != "append") {
            File::create(&file)?;
        }
        Ok(File::options().create(true).append(true).open(file)?.into())
    };
    task.stdout(stream("output")?).stderr(stream(if options.contains_key("error") { "error" } else { "output" })?);
    task.spawn()
}

/// Fills in a pattern such as `out-%j-%2t`.
fn file_name(pattern: &str, rank: u32, variable: impl Fn(&str) -> Option<String>) -> String {
    let (mut name, mut rest) = (String::new(), if pattern == "none" { "/dev/null" } else { pattern });
    while let Some((before, after)) = rest.split_once('%') {
        let mut letters = after.trim_start_matches(|c: char| c.is_ascii_digit()).chars();
        let width = after[..after.len() - letters.as_str().len()].parse().unwrap_or(0).min(10);
        let value = match letters.next() {
            Some('t') => Some(rank.to_string()),
            Some('n' | 's') => Some("0".into()),
            Some('j' | 'J') => variable("SLURM_JOB_ID"),
            Some('A') => variable("SLURM_ARRAY_JOB_ID").or_else(|| variable("SLURM_JOB_ID")),
            Some('a') => variable("SLURM_ARRAY_TASK_ID"),
            Some('x') => variable("SLURM_JOB_NAME"),
            Some('N') => variable("SLURMD_NODENAME"),
            Some('u') => variable("USER"),
            other => other.map(String::from),
        };
        name += &format!("{before}{:0>width$}", value.unwrap_or_default());
        rest = letters.as_str();
    }
    name + rest
}

/// Labels what is piped, and gives the highest exit status.
fn wait(mut ranks: Vec<Child>) -> u8 {
    fn label(rank: usize, from: impl Read, mut to: impl Write) {
        for line in BufReader::new(from).split(b'\n').map_while(Result::ok) {
            to.write_all(&[format!("{rank}: ").as_bytes(), &line, b"\n"].concat()).ok();
        }
    }
    std::thread::scope(|scope| {
        for (rank, child) in ranks.iter_mut().enumerate() {
            child.stdout.take().into_iter().for_each(|from| _ = scope.spawn(move || label(rank, from, io::stdout())));
            child.stderr.take().into_iter().for_each(|from| _ = scope.spawn(move || label(rank, from, io::stderr())));
        }
    });
    let code = |child: &mut Child| child.wait().ok().and_then(|end| end.code().or(end.signal().map(|it| 128 + it)));
    ranks.iter_mut().map(|child| code(child).unwrap_or(1) as u8).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_each_ranks_file() {
        assert_eq!(file_name("o-%j-%3t.%%", 7, |_| Some("42".into())), "o-42-007.%");
    }
}
