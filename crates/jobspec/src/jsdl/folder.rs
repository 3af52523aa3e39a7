//! JSDL's paths start at the working directory, and the model's at the job's folder.

use gridcoop_model::JobPath;

use crate::Refusal;
use crate::xml::Element;

pub(super) const NO_FILE_SYSTEMS: &str = "named file systems are not supported; use paths relative to the job's folder";

/// Where the program starts: the job's folder, or one inside it.
pub(super) struct WorkingFolder(Option<JobPath>);

impl WorkingFolder {
    pub(super) fn of(program: Element) -> Result<Self, Refusal> {
        let top = Self(None);
        match program.filled("WorkingDirectory")? {
            Some((element, text)) if text.trim_end_matches('/') != "." => Ok(Self(Some(top.resolve(element, &text)?))),
            _ => Ok(top),
        }
    }

    pub(super) fn path(&self) -> Option<&JobPath> {
        self.0.as_ref()
    }

    /// The place in the job's folder that `element` means by `text`.
    pub(super) fn resolve(&self, element: Element, text: &str) -> Result<JobPath, Refusal> {
        let leaves = || element.refuse(format!("{text:?} leaves the job's folder; use a relative path inside it"));
        if text.starts_with('/') {
            return Err(leaves());
        }
        let mut parts: Vec<&str> = self.0.iter().flat_map(|folder| folder.as_str().split('/')).collect();
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(leaves)?),
                name => parts.push(name),
            }
        }
        if parts.is_empty() {
            return Err(element.refuse(format!("{text:?} is the job's folder itself; name something inside it")));
        }
        parts.join("/").parse().map_err(|cause| element.blame(cause))
    }
}
