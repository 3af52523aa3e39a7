//! DataStaging: files to send with the job, and files to bring back.

use std::collections::BTreeMap;
use std::path::{Component, PathBuf};

use gridcoop_model::{JobPath, Output, limits};

use super::folder::{NO_FILE_SYSTEMS, WorkingFolder};
use crate::xml::Element;
use crate::{Draft, Refusal, Source, local_path};

/// The URI in a Source or Target.
struct Address<'a> {
    element: Element<'a>,
    uri: String,
    local: PathBuf,
}

#[derive(Default)]
struct Staged {
    sources: Vec<Source>,
    outputs: Vec<Output>,
    /// What fills each place in the job's folder, and the line that says so.
    filled: BTreeMap<JobPath, (PathBuf, u32)>,
    /// What is written to each target, and the line that says so.
    written: BTreeMap<PathBuf, (JobPath, u32)>,
}

pub(super) fn read(description: Element, folder: &WorkingFolder, draft: &mut Draft) -> Result<(), Refusal> {
    let mut staged = Staged::default();
    for staging in description.children("DataStaging") {
        staged.add(staging, folder)?;
        if staged.sources.len().max(staged.outputs.len()) > limits::FILES {
            let limit = limits::FILES;
            return Err(
                staging.refuse(format!("passes the limit of {limit} inputs or outputs; pack them in an archive"))
            );
        }
    }
    (draft.sources, draft.spec.outputs) = (staged.sources, staged.outputs);
    Ok(())
}

impl Staged {
    fn add(&mut self, staging: Element, folder: &WorkingFolder) -> Result<(), Refusal> {
        let (source, target) = (staging.child("Source")?, staging.child("Target")?);
        if source.is_none() && target.is_none() {
            staging.ignore("it has neither a Source nor a Target");
            return Ok(());
        }
        let from =
            source.map(|source| address(source)?.ok_or_else(|| source.refuse("has no URI; add one"))).transpose()?;
        let to = target.map(address).transpose()?;
        check_options(staging, matches!(to, Some(Some(_))))?;
        let Some((file, name)) = staging.filled("FileName")? else {
            return Err(staging.refuse("has no FileName; name the file's place in the job's folder"));
        };
        let path = folder.resolve(file, &name)?;
        if let Some(from) = from {
            self.add_source(path.clone(), from)?;
        }
        match to {
            Some(Some(to)) => self.add_target(path, to)?,
            Some(None) => self.outputs.push(Output::new(path, None)),
            None => {}
        }
        Ok(())
    }

    fn add_source(&mut self, path: JobPath, Address { element, uri, local }: Address) -> Result<(), Refusal> {
        match self.filled.insert(path.clone(), (local.clone(), element.line())) {
            None => self.sources.push(Source { path, uri, local, line: Some(element.line()), optional: false }),
            Some((earlier, _)) if earlier == local => {}
            Some((_, line)) => {
                return Err(element.refuse(format!(
                    "would replace the {:?} that line {line} stages; change one FileName",
                    path.as_str()
                )));
            }
        }
        Ok(())
    }

    fn add_target(&mut self, path: JobPath, Address { element, uri, local }: Address) -> Result<(), Refusal> {
        let place = local.components().filter(|part| *part != Component::CurDir).collect();
        match self.written.insert(place, (path.clone(), element.line())) {
            None => self.outputs.push(Output::new(path, Some(uri))),
            Some((earlier, _)) if earlier == path => {}
            Some((_, line)) => {
                return Err(
                    element.refuse(format!("{uri:?} is also the target on line {line}; give each file its own"))
                );
            }
        }
        Ok(())
    }
}

fn address(end: Element) -> Result<Option<Address>, Refusal> {
    let written = if end.peek().next().is_some() { end.filled("URI")? } else { Some((end, end.text()?)) };
    let Some((element, uri)) = written.filter(|(_, uri)| !uri.is_empty()) else { return Ok(None) };
    let local = local_path(&uri).map_err(|cause| element.blame(cause))?;
    Ok(Some(Address { element, uri, local }))
}

fn check_options(staging: Element, has_target: bool) -> Result<(), Refusal> {
    if let Some((element, _)) = staging.filled("FilesystemName")? {
        return Err(element.blame(NO_FILE_SYSTEMS));
    }
    if let Some((element, flag)) = staging.filled("CreationFlag")? {
        match flag.to_ascii_lowercase().as_str() {
            "overwrite" => {}
            // A job's folder starts empty, so on the way in all flags do the same.
            "append" | "dontoverwrite" if !has_target => {}
            "append" | "dontoverwrite" => {
                return Err(element.refuse(format!("{flag:?} is not supported for a Target; use overwrite")));
            }
            _ => return Err(element.refuse(format!("{flag:?} is not one of overwrite, dontOverwrite and append"))),
        }
    }
    if let Some(element) = staging.flag("HandleAsArchive", true)? {
        return Err(element.refuse("is not supported; stage the archive as a file, and pack or unpack it in the job"));
    }
    if let Some(element) = staging.flag("DeleteOnTermination", false)? {
        element.ignore("a job's files are not kept at the site for later jobs");
    }
    if let Some(element) = staging.flag("AlwaysStageOut", true)? {
        element.ignore("all outputs are brought back on the same terms");
    }
    Ok(())
}
