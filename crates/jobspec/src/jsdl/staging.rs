//! DataStaging: files to send with the job, and files to bring back.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use gridcoop_model::{Creation, Input, JobPath, Output, Preparation, limits};

use super::credentials;
use super::folder::WorkingFolder;
use crate::xml::Element;
use crate::{Address, Draft, Refusal, Source};

/// The URI in a Source or Target, without its password.
struct End<'a> {
    element: Element<'a>,
    uri: String,
    local: Option<PathBuf>,
}

impl End<'_> {
    /// The same for each spelling of a local file.
    fn place(&self) -> (Option<PathBuf>, String) {
        match &self.local {
            Some(path) => (Some(path.components().filter(|part| *part != Component::CurDir).collect()), String::new()),
            None => (None, self.uri.clone()),
        }
    }
}

struct Staged<'a> {
    draft: &'a mut Draft,
    /// What fills each place in the job's folder, and the line that says so.
    filled: BTreeMap<JobPath, ((Option<PathBuf>, String), u32)>,
    /// What is written to each target, and the line that says so.
    written: BTreeMap<(Option<PathBuf>, String), (JobPath, u32)>,
}

pub(super) fn read<'a>(
    stagings: impl Iterator<Item = Element<'a>>,
    folder: &WorkingFolder,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    let mut staged = Staged { draft, filled: BTreeMap::new(), written: BTreeMap::new() };
    for staging in stagings {
        staged.add(staging, folder)?;
        if staged.filled.len().max(staged.draft.spec.outputs.len()) > limits::FILES {
            let limit = limits::FILES;
            return Err(
                staging.refuse(format!("passes the limit of {limit} inputs or outputs; pack them in an archive"))
            );
        }
    }
    Ok(())
}

impl Draft {
    pub(super) fn stages(&self, path: &JobPath) -> bool {
        let remote = self.spec.inputs.iter().filter_map(Input::path);
        self.sources.iter().map(|source| &source.path).chain(remote).any(|staged| path.is_within(staged))
    }

    /// Whether an archive may hold it.
    pub(super) fn may_have(&self, path: &JobPath) -> bool {
        self.stages(path) || self.spec.preparations.iter().any(|it| matches!(it, Preparation::Unpack(_)))
    }
}

impl Staged<'_> {
    fn add(&mut self, staging: Element, folder: &WorkingFolder) -> Result<(), Refusal> {
        if let Some(data) = staging.peek().find(|child| child.name() == "InlineData") {
            return Err(data.refuse("is not supported; put the data in a file, and name that as the Source"));
        }
        let (source, target) = (staging.child("Source")?, staging.child("Target")?);
        if source.is_none() && target.is_none() {
            staging.ignore("it has neither a Source nor a Target");
            return Ok(());
        }
        let (path, creation) = (folder.file(staging)?, creation(staging)?);
        let (archive, always) = (staging.flag("HandleAsArchive", true)?, staging.flag("AlwaysStageOut", true)?);
        if let Some(element) = staging.flag("DeleteOnTermination", false)? {
            element.ignore("a job's files are not kept at the site for later jobs");
        }
        if let Some(source) = source {
            let from = self.end(staging, source)?.ok_or_else(|| source.refuse("has no URI; add one"))?;
            self.add_source(path.clone(), from, archive.is_some())?;
        }
        let Some(target) = target else { return Ok(()) };
        if let Some(element) = archive {
            return Err(element.refuse("cannot pack a Target; stage the folder itself, or pack it in the job"));
        }
        let output = Output { creation, always: always.is_some(), ..Output::new(path, None) };
        match self.end(staging, target)? {
            Some(to) => self.add_target(output, to)?,
            None => self.draft.spec.outputs.push(output),
        }
        Ok(())
    }

    fn end<'a>(&mut self, staging: Element, end: Element<'a>) -> Result<Option<End<'a>>, Refusal> {
        let written = if end.peek().next().is_some() { end.filled("URI")? } else { Some((end, end.text()?)) };
        let Some((element, uri)) = written.filter(|(_, uri)| !uri.is_empty()) else { return Ok(None) };
        match Address::parse(&uri).map_err(|cause| element.blame(cause))? {
            Address::Local(path) => Ok(Some(End { element, uri, local: Some(path) })),
            Address::Remote { uri, credential } => {
                for credential in credential.into_iter().chain(credentials::given(staging, &uri)?) {
                    credentials::add(&mut self.draft.credentials, credential, staging)?;
                }
                Ok(Some(End { element, uri, local: None }))
            }
        }
    }

    fn add_source(&mut self, path: JobPath, from: End, unpack: bool) -> Result<(), Refusal> {
        let (place, End { element, uri, local }) = (from.place(), from);
        match self.filled.insert(path.clone(), (place.clone(), element.line())) {
            None => {}
            Some((earlier, _)) if earlier == place => return Ok(()),
            Some((_, line)) => {
                let path = path.as_str();
                return Err(
                    element.refuse(format!("would replace the {path:?} that line {line} stages; change one FileName"))
                );
            }
        }
        self.draft.spec.preparations.extend(unpack.then(|| Preparation::Unpack(path.clone())));
        let line = Some(element.line());
        match local {
            Some(local) => self.draft.sources.push(Source { path, uri, local, line, optional: false }),
            None if uri.starts_with("mailto:") => return Err(element.refuse("cannot fetch a file from a mail address")),
            None => self.draft.spec.inputs.push(Input::Remote { path, uri, checksum: None }),
        }
        Ok(())
    }

    fn add_target(&mut self, output: Output, to: End) -> Result<(), Refusal> {
        let takes_several = output.creation == Creation::Append || to.uri.starts_with("mailto:");
        match self.written.insert(to.place(), (output.path.clone(), to.element.line())) {
            Some((earlier, _)) if earlier == output.path => {}
            Some((_, line)) if !takes_several => {
                let cause = format!("{:?} is also the target on line {line}; give each file its own", to.uri);
                return Err(to.element.refuse(cause));
            }
            _ => self.draft.spec.outputs.push(Output { target: Some(to.uri), ..output }),
        }
        Ok(())
    }
}

/// It matters only for a Target, because a job's folder starts empty.
fn creation(staging: Element) -> Result<Creation, Refusal> {
    let Some((element, flag)) = staging.filled("CreationFlag")? else { return Ok(Creation::Overwrite) };
    match flag.to_ascii_lowercase().as_str() {
        "overwrite" => Ok(Creation::Overwrite),
        "append" => Ok(Creation::Append),
        "dontoverwrite" => Ok(Creation::DontOverwrite),
        _ => Err(element.refuse(format!("{flag:?} is not one of overwrite, dontOverwrite and append"))),
    }
}
