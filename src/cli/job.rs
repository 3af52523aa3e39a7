//! One job out of a file or command and its options, with the place that each part came from.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use gridcoop_client::{InputError, Inputs};
use gridcoop_jobspec::{Draft, MAX_FILE_BYTES};
use gridcoop_model::{Cores, JobPath, JobSpec, Name, Output};

use super::options::JobOptions;
use crate::Refused;

pub(super) struct Job {
    /// It has no inputs until `sources` have been read.
    pub spec: JobSpec,
    pub sources: Vec<Source>,
    pub queue: Name,
    pub key: Option<String>,
    pub file: Option<PathBuf>,
    pub warnings: Vec<String>,
    /// By requirement: `job.jsdl:14: TotalCPUCount`, or `--cores`.
    askers: BTreeMap<&'static str, String>,
}

pub(super) struct Source {
    /// Its place in the job's folder. `None` is that folder itself.
    pub path: Option<JobPath>,
    /// As it was written.
    pub uri: String,
    local: PathBuf,
    /// What messages about it start with.
    origin: String,
}

impl Job {
    pub(super) fn new(mut options: JobOptions) -> Result<Self, Refused> {
        let file = options.file.take();
        let mut words = std::mem::take(&mut options.arguments).into_iter().chain(std::mem::take(&mut options.command));
        let Draft { mut spec, sources, warnings, origins, .. } =
            file.as_deref().map(read).transpose()?.unwrap_or_default();
        if file.is_none() {
            spec.executable = words.next().unwrap_or_default();
        }
        spec.arguments.extend(words);

        let path = file.as_deref().unwrap_or(Path::new(""));
        let source = |source: gridcoop_jobspec::Source| Source {
            path: Some(source.path),
            uri: source.uri,
            local: path.with_file_name("").join(source.local),
            origin: place(path, source.line),
        };
        let asker = |(requirement, origin): (_, gridcoop_jobspec::Origin)| {
            (requirement, format!("{}: {}", place(path, Some(origin.line)), origin.element))
        };
        let mut job = Self {
            spec,
            sources: sources.into_iter().map(source).collect(),
            queue: options.queue.clone(),
            key: options.key.take(),
            warnings: warnings
                .iter()
                .map(|note| format!("{}: {}", place(path, Some(note.line)), note.message))
                .collect(),
            askers: origins.into_iter().map(asker).collect(),
            file,
        };
        job.set_files(&options)?;
        job.set_resources(&options);
        job.set_the_rest(options);
        job.spec.validate().map_err(|cause| job.refuse(cause))?;
        Ok(job)
    }

    fn set_files(&mut self, options: &JobOptions) -> Result<(), Refused> {
        let added = options.input.iter().map(|local| Source::typed(local, "--input")).collect::<Result<Vec<_>, _>>()?;
        self.sources.retain(|source| added.iter().all(|added| added.path != source.path));
        self.sources.extend(added);
        for path in &options.output {
            self.spec.outputs.retain(|output| output.path != *path);
            self.spec.outputs.push(Output::new(path.clone(), None));
        }
        let program = &self.spec.executable;
        if self.file.is_none() && program.contains('/') && !program.starts_with('/') {
            let source = Source::typed(Path::new(program), "the command")?;
            if let Some(path) = source.path.as_ref().filter(|_| program.parse::<JobPath>().is_err()) {
                self.spec.executable = format!("./{path}");
                self.sources.push(source);
            } else if !self.sources.iter().any(|other| other.holds(source.path.as_ref())) {
                self.sources.push(source);
            }
        }
        Ok(())
    }

    fn set_resources(&mut self, options: &JobOptions) {
        let resources = &mut self.spec.resources;
        resources.cores = options.cores.map(Cores).or(resources.cores);
        resources.nodes = options.nodes.or(resources.nodes);
        resources.memory = options.memory.or(resources.memory);
        resources.time = options.time.or(resources.time);
        resources.gpus = options.gpus.or(resources.gpus);
        if !options.feature.is_empty() {
            resources.features = options.feature.iter().cloned().collect();
        }
        let given = [
            ("cores", "--cores", options.cores.is_some()),
            ("nodes", "--nodes", options.nodes.is_some()),
            ("memory", "--memory", options.memory.is_some()),
            ("time", "--time", options.time.is_some()),
            ("gpus", "--gpus", options.gpus.is_some()),
            ("features", "--feature", !options.feature.is_empty()),
        ];
        self.askers.extend(given.into_iter().filter(|given| given.2).map(|(name, option, _)| (name, option.into())));
    }

    fn set_the_rest(&mut self, options: JobOptions) {
        let spec = &mut self.spec;
        spec.name = options.name.or(spec.name.take());
        spec.array = options.array.or(spec.array.take());
        spec.bes = options.bes.or(spec.bes.take());
        spec.environment.extend(options.env);
        spec.private |= options.private;
        spec.no_rerun |= options.no_rerun;
        if let Some(output) = spec.outputs.iter().find(|output| output.path.names_task() && spec.array.is_none()) {
            let path = output.path.as_str();
            self.warnings.push(format!("the output {path:?} is taken as it is written, because there is no --array"));
        }
    }

    /// The program's place in the job's folder, if it may be there.
    pub(super) fn program(&self) -> Option<JobPath> {
        self.spec.executable.parse().ok()
    }

    /// Walks the sources. Those that do not exist come back as messages.
    pub(super) fn find_inputs(&self) -> Result<(Inputs, Vec<String>), Refused> {
        let (mut inputs, mut missing) = (Inputs::default(), Vec::new());
        for Source { path, local, origin, .. } in &self.sources {
            match inputs.add(local, path.as_ref()) {
                Ok(()) => {}
                Err(cause @ InputError::Missing(_)) => missing.push(format!("{origin}: {cause}")),
                Err(cause) => return Err(Refused(format!("{origin}: {cause}"))),
            }
        }
        let program = &self.spec.executable;
        let is_sent = self.file.is_none() && program.contains('/') && !program.starts_with('/');
        if is_sent && missing.is_empty() && !self.program().is_some_and(|path| inputs.has_file(&path)) {
            missing.push(format!("the command {program:?} is not a file; check the path"));
        }
        Ok((inputs, missing))
    }

    pub(super) fn refuse(&self, cause: impl Display) -> Refused {
        Refused(self.file.as_ref().map_or_else(|| cause.to_string(), |file| format!("{}: {cause}", file.display())))
    }

    /// Puts the line or option that set a requirement in front of the co-operative's "asks for …".
    pub(super) fn blame(&self, requirement: &str, message: &str) -> Refused {
        match self.askers.get(requirement).filter(|_| message.starts_with("asks ")) {
            Some(asker) => Refused(format!("{asker} {message}")),
            None => self.refuse(format_args!("the job {message}")),
        }
    }
}

impl Source {
    fn typed(local: &Path, origin: &str) -> Result<Self, Refused> {
        let refuse = |cause: &dyn Display| Refused(format!("{origin}: {local:?} cannot be sent: {cause}"));
        let path: PathBuf = if local.is_relative() && !local.components().any(|part| part == Component::ParentDir) {
            local.components().filter(|part| *part != Component::CurDir).collect()
        } else if let Some(name) = local.file_name() {
            name.into()
        } else {
            let folder = local.canonicalize().map_err(|cause| refuse(&cause))?;
            folder.file_name().ok_or_else(|| refuse(&"it is the whole file system"))?.into()
        };
        let path = match path.to_str().ok_or_else(|| refuse(&"its name is not UTF-8; rename it"))? {
            "" => None,
            text => Some(text.parse().map_err(|cause| refuse(&cause))?),
        };
        Ok(Self { path, uri: local.display().to_string(), local: local.into(), origin: origin.into() })
    }

    fn holds(&self, path: Option<&JobPath>) -> bool {
        self.path.as_ref().is_none_or(|own| path.is_some_and(|path| path.is_within(own)))
    }
}

fn place(file: &Path, line: Option<u32>) -> String {
    line.map_or_else(|| file.display().to_string(), |line| format!("{}:{line}", file.display()))
}

fn read(file: &Path) -> Result<Draft, Refused> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(file).and_then(|open| open.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|cause| match (cause.kind(), file.display()) {
        (io::ErrorKind::NotFound, file) => {
            Refused(format!("{file}: there is no such job file; check the path, or for a command write -- before it"))
        }
        (_, file) => Refused(format!("{file}: cannot be read as a job file: {cause}")),
    })?;
    gridcoop_jobspec::read("", &bytes, &|_| Err(String::new()))
        .map_err(|refusal| Refused(format!("{}: {}", place(file, refusal.line), refusal.message)))
}
