//! Nodes that are JSDL files or batch scripts.

use std::path::{Path, PathBuf};

use gridcoop_model::{Changes, Invalid, JobSpec};

use super::files::{Job, Situation};
use super::macros::{Scope, Value};
use super::reader::Reader;
use super::text::{self, join, last_part};
use crate::{Draft, Note, Refusal};

pub(super) struct Foreign {
    path: String,
    pub draft: Draft,
}

impl Foreign {
    pub(super) fn read(path: &str, bytes: &[u8], reader: &Reader) -> Result<Self, Refusal> {
        let file = Some(PathBuf::from(path));
        let closed = |_: &Path| Err("a node's own file cannot name further job files".into());
        let draft = crate::read(last_part(path), bytes, &closed)
            .map_err(|refusal| Refusal { file: file.clone(), ..refusal })?;
        if draft.spec.workflow.is_some() || draft.spec.in_place.is_some() || !draft.spec.after.is_empty() {
            let message = "a node cannot be a workflow, run in place or wait for other jobs; use SPLICE and PARENT";
            return Err(Refusal { file, ..Refusal::of_file(message) });
        }
        if draft.spec.changes == Changes::All {
            let message = "a node cannot take --folder; name its files with #COOP --input";
            return Err(Refusal { file, ..Refusal::of_file(message) });
        }
        draft.warnings.iter().for_each(|note| reader.warn(Note { file: file.clone(), ..note.clone() }));
        if !draft.alternatives.is_empty() {
            reader.warn(Note { file, ..Note::at(1, "a node runs only the first of its alternatives") });
        }
        Ok(Self { path: path.into(), draft })
    }

    fn spec(&self, position: u32) -> Result<JobSpec, Invalid> {
        let spec = &self.draft.spec;
        spec.array
            .as_ref()
            .and_then(|array| array.index_at(position))
            .map_or_else(|| Ok(spec.clone()), |index| spec.member(index))
    }

    /// The node's `VARS` become environment variables, as such a file has no macros.
    pub(super) fn job(
        &self,
        position: u32,
        values: &[Value],
        situation: &Situation,
        scope: &Scope,
    ) -> Result<Job, Refusal> {
        let spec = self.spec(position).map_err(|error| scope.at.refuse(format!("{}: {error}", self.path)))?;
        let mut job = Job { spec, sources: Vec::new(), credentials: self.draft.credentials.clone() };
        job.settle(&situation.folder, scope);
        let is_itself = |local: &Path| local == Path::new(last_part(&self.path));
        if job.spec.inputs.is_empty() && self.draft.sources.iter().all(|source| is_itself(&source.local)) {
            job.inherit_home(situation);
            job.spec.changes = Changes::All;
        }
        for source in &self.draft.sources {
            scope.reader.spend(200 + 4 * job.sources.len(), scope.at)?;
            job.send(
                source.path.clone(),
                &join(&self.path, ".."),
                &source.local.to_string_lossy(),
                situation,
                scope.at,
            )?;
        }
        for (position, value) in
            values.iter().enumerate().skip(1).filter(|(_, it)| !text::key(it.name).starts_with('+'))
        {
            let text = if value.needs().is_some() {
                scope.placeholder(position)
            } else {
                scope.expand(&format!("$({})", value.name), scope.at)?
            };
            job.spec.environment.insert(value.name.into(), text);
        }
        Ok(job)
    }
}
