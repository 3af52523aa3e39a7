//! A node's job, and how files reach it as they would in DAGMan's one folder.

use gridcoop_model::{Input, JobPath, JobSpec, Late, Recovery, Script};

use super::macros::Scope;
use super::settings::Conduct;
use super::text::{At, join, last_part};
use crate::{Credential, Refusal, Source};

/// Where a node stands in its workflow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Situation {
    pub folder: std::rc::Rc<str>,
    /// Other nodes run before it.
    pub follows: bool,
    pub conduct: Conduct,
}

#[derive(Default)]
pub(super) struct Job {
    pub spec: JobSpec,
    pub sources: Vec<Source>,
    pub credentials: Vec<Credential>,
}

pub(super) fn job_path(text: &str, at: &At) -> Result<JobPath, Refusal> {
    text.replace(&Late::Job.placeholder(), Late::Job.shown()).parse().map_err(|error| at.refuse(error))
}

/// Where a file lies in the job's folder: as written if that is inside, and otherwise under its own name.
pub(super) fn inside(text: &str, at: &At) -> Result<JobPath, Refusal> {
    job_path(text, at).or_else(|_| job_path(last_part(text), at))
}

impl Job {
    pub(super) fn settle(&mut self, folder: &str, scope: &Scope) {
        self.spec.home = folder.parse().ok();
        if self.spec.home.is_none() && !folder.is_empty() {
            let message =
                format!("{folder} is outside the workflow's folder, so results that belong there go to its top");
            scope.reader.warn(scope.at.note(message));
        }
    }

    /// `file` is as seen from `folder`, and that from the workflow's.
    pub(super) fn send(
        &mut self,
        path: JobPath,
        folder: &str,
        file: &str,
        situation: &Situation,
        at: &At,
    ) -> Result<(), Refusal> {
        let local = join(folder, file);
        if Late::ALL.iter().any(|late| local.contains(&late.placeholder())) {
            return Err(at.refuse(
                "an input's name cannot depend on $(Cluster) or $(RETRY), as it is sent before they are known",
            ));
        }
        if let Some(earlier) = self.sources.iter().find(|source| path.is_within(&source.path)) {
            let same =
                join(&earlier.local.to_string_lossy(), &format!(".{}", &path.as_str()[earlier.path.as_str().len()..]));
            return match same == local {
                true => Ok(()),
                false => Err(at.refuse(format!(
                    "{} and {file} would both be {path} in the job's folder; rename one",
                    earlier.uri
                ))),
            };
        }
        let is_outside = !folder.is_empty() && folder.parse::<JobPath>().is_err();
        let from = if is_outside { file } else { &local }.parse::<JobPath>().ok().filter(|_| situation.follows);
        // A PRE script may make the file, so its absence is no failure. Such a node inherits all its home.
        let prepared = situation.conduct.pre.is_some();
        let is_at_home = from.as_ref().map(JobPath::as_str)
            == Some(&join(self.spec.home.as_ref().map_or("", JobPath::as_str), path.as_str()));
        let optional = from.is_some() || prepared;
        if from.is_some() && !(prepared && is_at_home) {
            self.spec.inputs.push(Input::Inherited { path: Some(path.clone()), from });
        }
        let line = at.file.is_none().then_some(at.line);
        self.sources.push(Source { path, uri: file.into(), local: local.into(), line, optional });
        Ok(())
    }

    /// Gives the word that runs it. One with an absolute path must be on the BES.
    pub(super) fn send_program(&mut self, file: &str, situation: &Situation, at: &At) -> Result<String, Refusal> {
        if file.starts_with('/') {
            return Ok(file.into());
        }
        let path = inside(file, at)?;
        let word = format!("./{path}");
        let unprepared = Situation { conduct: Conduct::default(), ..situation.clone() };
        self.send(path, &situation.folder, file, &unprepared, at).map(|()| word)
    }

    pub(super) fn inherit_home(&mut self, situation: &Situation) {
        let all = Input::Inherited { path: None, from: self.spec.home.clone() };
        if situation.follows && !self.spec.inputs.contains(&all) {
            self.spec.inputs.insert(0, all);
        }
    }

    pub(super) fn add_conduct(&mut self, situation: &Situation, scope: &Scope) -> Result<(), Refusal> {
        let Conduct { pre, post, skip_on, retries, unless_exit, abort_on } = &situation.conduct;
        let own = self.spec.recovery;
        self.spec.recovery =
            Recovery { retries: own.retries.max(*retries), unless_exit: *unless_exit, abort_on: *abort_on };
        if let Some(line) = pre {
            self.spec.pre = Some(Script { skip_on: *skip_on, ..self.script(line, None, situation, scope)? });
        }
        if let Some(line) = post {
            self.spec.post = Some(self.script(line, Some(&Late::Return.placeholder()), situation, scope)?);
        }
        if pre.is_some() || post.is_some() {
            self.inherit_home(situation);
        }
        Ok(())
    }

    /// DAGMan splits the line at spaces, knows no quotes, and replaces only whole words.
    pub(super) fn script(
        &mut self,
        line: &str,
        status: Option<&str>,
        situation: &Situation,
        scope: &Scope,
    ) -> Result<Script, Refusal> {
        let mut words = line.split_ascii_whitespace();
        let executable = self.send_program(words.next().unwrap_or_default(), situation, scope.at)?;
        let argument = |word: &str| {
            Ok(match (&*word.to_ascii_uppercase(), status) {
                ("$JOB" | "$NODE", _) => scope.placeholder(0),
                ("$RETRY", _) => Late::Retry.placeholder(),
                ("$MAX_RETRIES", _) => situation.conduct.retries.to_string(),
                ("$DAG_STATUS", _) => Late::DagStatus.placeholder(),
                ("$FAILED_COUNT", _) => Late::FailedCount.placeholder(),
                ("$DAGID", _) | ("$CLUSTERID", Some(_)) => Late::Job.placeholder(),
                ("$JOBID", Some(_)) => Late::Job.placeholder() + ".0",
                ("$RETURN", Some(status)) => status.into(),
                ("$PRE_SCRIPT_RETURN", Some(_)) => if situation.conduct.pre.is_some() { "0" } else { "-1" }.into(),
                ("$RETURN" | "$JOBID" | "$PRE_SCRIPT_RETURN", None) => {
                    return Err(scope
                        .at
                        .refuse(format!("this node's PRE script cannot have {word}, as the job has not run")));
                }
                _ => {
                    if word.starts_with('$') {
                        scope.reader.warn(scope.at.note(format!("{word} is passed to the script as it is written")));
                    }
                    word.into()
                }
            })
        };
        Ok(Script { executable, arguments: words.map(argument).collect::<Result<_, _>>()?, skip_on: None })
    }
}
