//! Running in a folder that a BES shares, where nothing is sent or brought back.

use std::path::Path;

use gridcoop_model::{Changes, Input};

use super::files::here;
use super::{Job, Source};
use crate::Refused;

impl Job {
    pub(super) fn run_in_place(&mut self, folder: &Path) -> Result<(), Refused> {
        let text = |path: &Path| {
            let refusal = || Refused(format!("{path:?} is not UTF-8, so no job can run in place there; rename it"));
            path.to_str().map(String::from).ok_or_else(refusal)
        };
        let here = here()?;
        for source in std::mem::take(&mut self.sources[0]) {
            let local = here.join(self.start_of(&source)).join(&source.local);
            if self.script.as_ref().is_some_and(|script| script.is(&source)) {
                self.name_the_script(&source, text(&local.canonicalize().unwrap_or(local))?);
            } else if source.path.is_some() && source.path == self.spec.image {
                let inner = local.strip_prefix(folder).ok().and_then(|inner| inner.to_str()?.parse().ok());
                let refusal = || Refused(format!("the image {local:?} is outside {folder:?}; link to it from there"));
                self.spec.image = Some(inner.ok_or_else(refusal)?);
            } else if local != source.path.as_ref().map_or_else(|| folder.into(), |path| folder.join(path)) {
                let origin = self.origin(&source);
                return Err(Refused(format!(
                    "{origin}: a job that runs in place is sent nothing; have it open {local:?} where that is"
                )));
            }
        }
        let spec = &mut self.spec;
        spec.inputs.retain(|input| !matches!(input, Input::Inherited { .. }));
        spec.outputs.retain(|output| output.target.is_some());
        (spec.changes, spec.in_place) = (Changes::None, Some(text(folder)?));
        Ok(())
    }

    /// It is the program, or its interpreter's argument.
    fn name_the_script(&mut self, source: &Source, absolute: String) {
        let mut words = [&mut self.spec.executable].into_iter().chain(&mut self.spec.arguments);
        if let Some(word) = words.find(|word| word.trim_start_matches("../").parse().ok() == source.path) {
            *word = absolute;
        }
    }
}
