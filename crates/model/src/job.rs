//! What a job is: a program, what it needs, and its files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::text::{Invalid, invalid};
use crate::{Array, Bytes, Cores, Digest, Footprint, JobPath, Name};

/// Sizes past which a job is refused.
pub mod limits {
    use std::time::Duration;

    pub const MEMBERS: u32 = 10_000_000;
    /// Input files of one job, and output files of one member.
    pub const FILES: usize = 10_000;
    pub const NAME_BYTES: usize = 256;
    /// Linux refuses a longer argument or variable.
    pub const WORD_BYTES: usize = 128 * 1024 - 1;
    /// The executable, arguments and environment together.
    pub const COMMAND_BYTES: usize = 1024 * 1024;
    pub const FEATURES: usize = 64;
    pub const TIME: Duration = Duration::from_secs(366 * 24 * 3600);
}

/// Whose job it is. The institution pays.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub user: Name,
    pub institution: Name,
}

/// What one member asks for, in total over its nodes. `None` is where the user was silent.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    pub cores: Option<Cores>,
    pub nodes: Option<u32>,
    pub memory: Option<Bytes>,
    pub time: Option<Duration>,
    pub gpus: Option<u32>,
    pub features: BTreeSet<Name>,
}

impl Resources {
    pub const DEFAULT_TIME: Duration = Duration::from_secs(3600);

    pub fn node_count(&self) -> u32 {
        self.nodes.unwrap_or(1).max(1)
    }

    pub fn time_limit(&self) -> Duration {
        self.time.unwrap_or(Self::DEFAULT_TIME)
    }

    pub fn footprint(&self) -> Footprint {
        Footprint {
            cores: self.cores.unwrap_or(Cores(self.node_count())),
            memory: self.memory.unwrap_or_default(),
            gpus: self.gpus.unwrap_or(0),
        }
    }

    /// What the fullest node must hold when the total is spread evenly.
    pub fn per_node(&self) -> Footprint {
        let (total, nodes) = (self.footprint(), self.node_count());
        Footprint {
            cores: Cores(total.cores.0.div_ceil(nodes)),
            memory: Bytes(total.memory.0.div_ceil(nodes.into())),
            gpus: total.gpus.div_ceil(nodes),
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        let cores = self.footprint().cores;
        if cores.0 == 0 || self.nodes == Some(0) {
            return Err(invalid!("a job needs at least one core and one node"));
        }
        if cores.0 < self.node_count() {
            return Err(invalid!("{cores} cannot be spread over {} nodes", self.node_count()));
        }
        if self.memory == Some(Bytes(0)) {
            return Err(invalid!("a job cannot run in no memory; leave memory out to take the site's default"));
        }
        if !(Duration::from_secs(1)..=limits::TIME).contains(&self.time_limit()) {
            return Err(invalid!("the time limit must be between 1 second and 366 days"));
        }
        if self.features.len() > limits::FEATURES {
            return Err(invalid!("a job may ask for at most {} features", limits::FEATURES));
        }
        Ok(())
    }
}

/// A file in a job's folder, whose contents the store keeps by hash.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFile {
    pub path: JobPath,
    pub digest: Digest,
    pub size: Bytes,
    pub executable: bool,
}

/// Something to put in the job's folder before it starts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Input {
    Stored(StoredFile),
    /// An empty folder.
    Folder(JobPath),
}

impl Input {
    pub fn path(&self) -> &JobPath {
        match self {
            Self::Stored(file) => &file.path,
            Self::Folder(path) => path,
        }
    }
}

/// A file or folder to bring back. A member that exits with 0 and leaves it unwritten has failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub path: JobPath,
    /// Where the owner's client puts it, as a URI. Without one it goes to the folder that she fetches into.
    pub target: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobSpec {
    pub name: Option<String>,
    /// Looked up in the job's folder if it holds a slash, else on the node's `PATH` and then in that folder.
    pub executable: String,
    pub arguments: Vec<String>,
    pub environment: BTreeMap<String, String>,
    /// Where the program starts. Every other path is relative to the job's folder.
    pub directory: Option<JobPath>,
    pub stdin: Option<JobPath>,
    /// Streams are always kept as logs. One that names a file is also an output.
    pub stdout: Option<JobPath>,
    pub stderr: Option<JobPath>,
    pub resources: Resources,
    pub inputs: Vec<Input>,
    pub outputs: Vec<Output>,
    pub array: Option<Array>,
    /// The only BES that may run it.
    pub bes: Option<Name>,
    /// Runs only on its owner's institution's machines.
    pub private: bool,
    /// Fails rather than start again after an attempt that may have run.
    pub no_rerun: bool,
}

impl JobSpec {
    /// The name that lists show.
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or_else(|| self.executable.rsplit('/').next().unwrap_or_default())
    }

    pub fn member_count(&self) -> u32 {
        self.array.as_ref().map_or(1, Array::count)
    }

    pub fn stored_inputs(&self) -> impl Iterator<Item = &StoredFile> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Stored(file) => Some(file),
            Input::Folder(_) => None,
        })
    }

    pub fn input_size(&self) -> Bytes {
        Bytes(self.stored_inputs().fold(0, |total, file| total.saturating_add(file.size.0)))
    }

    /// One member of an array as a plain job: it gets `COOP_TASK_ID`, and its index for `{task}` in paths.
    pub fn member(&self, index: u32) -> Self {
        let mut member = Self { array: None, ..self.clone() };
        member.environment.insert("COOP_TASK_ID".into(), index.to_string());
        let streams = [&mut member.stdin, &mut member.stdout, &mut member.stderr].into_iter().flatten();
        for path in streams.chain(member.outputs.iter_mut().map(|output| &mut output.path)) {
            *path = path.for_task(index);
        }
        member
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        if self.name.as_ref().is_some_and(|name| name.len() > limits::NAME_BYTES || name.contains('\0')) {
            return Err(invalid!("a job's name may have at most {} bytes, none of them NUL", limits::NAME_BYTES));
        }
        self.validate_command()?;
        self.validate_files()?;
        self.resources.validate()
    }

    fn validate_command(&self) -> Result<(), Invalid> {
        if self.executable.is_empty() {
            return Err(invalid!("the job names no program to run"));
        }
        if let Some(key) = self.environment.keys().find(|key| key.is_empty() || key.contains('=')) {
            return Err(invalid!("{key:?} cannot name an environment variable"));
        }
        let variables = self.environment.iter().map(|(key, value)| format!("{key}={value}"));
        let mut total = 0;
        for word in self.arguments.iter().chain([&self.executable]).cloned().chain(variables) {
            total += word.len() + 1;
            if word.contains('\0') {
                return Err(invalid!("an argument or variable holds a NUL character, which no program can receive"));
            }
            if word.len() > limits::WORD_BYTES || total > limits::COMMAND_BYTES {
                return Err(invalid!(
                    "an argument or variable may have 128 KiB, and all together 1 MiB; pass the rest as an input file"
                ));
            }
        }
        Ok(())
    }

    fn validate_files(&self) -> Result<(), Invalid> {
        if self.inputs.len().max(self.outputs.len()) > limits::FILES {
            return Err(invalid!(
                "a job may have at most {} inputs and as many outputs; pack them in an archive",
                limits::FILES
            ));
        }
        // Sorted by component, a file comes just before whatever would have to lie inside it.
        let mut inputs: Vec<&Input> = self.inputs.iter().collect();
        inputs.sort_by_key(|input| (AsRef::<Path>::as_ref(input.path()), matches!(input, Input::Folder(_))));
        match inputs
            .windows(2)
            .find(|pair| matches!(pair[0], Input::Stored(_)) && pair[1].path().is_within(pair[0].path()))
        {
            Some(pair) => Err(invalid!("two inputs would both be {:?} in the job's folder", pair[0].path().as_str())),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn job_with(paths: &[&str]) -> JobSpec {
        let file = |path: &&str| StoredFile {
            path: path.parse().unwrap(),
            digest: Digest([0; 32]),
            size: Bytes(1),
            executable: false,
        };
        JobSpec {
            executable: "true".into(),
            inputs: paths.iter().map(file).map(Input::Stored).collect(),
            ..JobSpec::default()
        }
    }

    #[test]
    fn inputs_may_not_collide() {
        assert_eq!(job_with(&["a/b", "a.b", "a/c"]).validate(), Ok(()));
        assert!(job_with(&["a", "b", "a"]).validate().is_err());
        assert!(job_with(&["a", "a.b", "a/b"]).validate().is_err());
    }

    #[test]
    fn a_member_gets_its_index() {
        let output = Output { path: "pose_{task}.txt".parse().unwrap(), target: None };
        let member = JobSpec { array: "1-9".parse().ok(), outputs: vec![output], ..job_with(&[]) }.member(7);
        assert_eq!(member.environment["COOP_TASK_ID"], "7");
        assert_eq!((member.outputs[0].path.as_str(), &member.array), ("pose_7.txt", &None));
    }

    #[test]
    fn a_silent_job_gets_a_core_a_node_and_an_hour() {
        let wide = Resources { nodes: Some(3), ..Resources::default() };
        assert_eq!((wide.footprint().cores, wide.time_limit()), (Cores(3), Duration::from_secs(3600)));
        assert_eq!(Resources { cores: Some(Cores(7)), ..wide }.per_node().cores, Cores(3));
    }
}
