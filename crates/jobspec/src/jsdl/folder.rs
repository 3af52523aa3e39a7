//! JSDL's paths start at the working directory or at a named file system, and the model's at the job's folder.

use std::collections::BTreeMap;

use gridcoop_model::{JobPath, limits};

use crate::Refusal;
use crate::xml::Element;

/// Where the program starts, which is the job's folder or one inside it, and where its file systems are.
pub(super) struct WorkingFolder {
    path: Option<JobPath>,
    /// An absolute one is on the node. The others start at the job's folder.
    mounts: BTreeMap<String, String>,
}

impl WorkingFolder {
    pub(super) fn of(program: Element, resources: Option<Element>) -> Result<Self, Refusal> {
        let mut folder = Self { path: None, mounts: BTreeMap::new() };
        for system in resources.iter().flat_map(|section| section.children("FileSystem")) {
            let name = system.attribute("name").ok_or_else(|| system.refuse("has no name; add one"))?;
            let point = mount_point(system, &name)?;
            if folder.mounts.insert(name, point).is_some() || folder.mounts.len() > limits::FEATURES {
                return Err(system.refuse(format!("needs a name of its own, and may be one of {}", limits::FEATURES)));
            }
        }
        if let Some(element) = program.child("WorkingDirectory")? {
            folder.path = folder.locate(element, element.attribute("filesystemName"), &element.text()?)?;
        }
        Ok(folder)
    }

    pub(super) fn path(&self) -> Option<&JobPath> {
        self.path.as_ref()
    }

    /// The place in the job's folder that `element` means by `text`.
    pub(super) fn resolve(&self, element: Element, text: &str) -> Result<JobPath, Refusal> {
        self.resolve_on(element, element.attribute("filesystemName"), text)
    }

    /// The place that a DataStaging or a TemplateFile names.
    pub(super) fn file(&self, parent: Element) -> Result<JobPath, Refusal> {
        let Some((element, name)) = parent.filled("FileName")? else {
            return Err(parent.refuse("has no FileName; name the file's place in the job's folder"));
        };
        self.resolve_on(element, parent.filled("FilesystemName")?.map(|(_, system)| system), &name)
    }

    /// An argument or variable, which is a path as the program sees it if it names a file system.
    pub(super) fn word(&self, element: Element, text: String) -> Result<String, Refusal> {
        let Some(system) = element.attribute("filesystemName") else { return Ok(text) };
        if let Some(path) = self.on_node(element, text.trim())? {
            return Ok(path);
        }
        let place = self.locate(element, Some(system), text.trim())?;
        Ok(seen_from(self.path(), place.as_ref().map_or("", JobPath::as_str)))
    }

    /// The absolute path, if `element` names a file system of the node's own.
    pub(super) fn on_node(&self, element: Element, text: &str) -> Result<Option<String>, Refusal> {
        let Some(system) = element.attribute("filesystemName") else { return Ok(None) };
        let point = Some(self.mount(element, &system)?).filter(|point| point.starts_with('/'));
        Ok(point.map(|point| join(point, text)))
    }

    fn mount(&self, element: Element, system: &str) -> Result<&str, Refusal> {
        match (self.mounts.get(system), system) {
            (Some(point), _) => Ok(point),
            (None, "ROOT") => Ok("/"),
            (None, "HOME" | "SCRATCH" | "TMP") => Ok("."),
            _ => Err(element.refuse(format!("is on the file system {system:?}; declare that in Resources"))),
        }
    }

    fn resolve_on(&self, element: Element, system: Option<String>, text: &str) -> Result<JobPath, Refusal> {
        self.locate(element, system, text)?
            .ok_or_else(|| element.refuse(format!("{text:?} is the job's folder itself; name something inside it")))
    }

    fn locate(&self, element: Element, system: Option<String>, text: &str) -> Result<Option<JobPath>, Refusal> {
        let (text, start) = match system {
            Some(system) => (join(self.mount(element, &system)?, text), None),
            None => (text.into(), self.path()),
        };
        let leaves = || element.refuse(format!("{text:?} leaves the job's folder; use a relative path inside it"));
        if text.starts_with('/') {
            return Err(leaves());
        }
        let mut parts: Vec<&str> = start.iter().flat_map(|folder| folder.as_str().split('/')).collect();
        for part in text.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop().ok_or_else(leaves)?),
                name => parts.push(name),
            }
        }
        (!parts.is_empty()).then(|| parts.join("/").parse().map_err(|cause| element.blame(cause))).transpose()
    }
}

fn join(point: &str, text: &str) -> String {
    match text.trim_start_matches('/') {
        "" => point.into(),
        text => format!("{}/{text}", point.trim_end_matches('/')),
    }
}

fn mount_point(system: Element, name: &str) -> Result<String, Refusal> {
    system.skip(&["Description", "FileSystemType"]);
    if let Some((element, _)) = system.filled("MountSource")? {
        return Err(element.refuse("cannot be mounted for a job; stage the files that it needs with DataStaging"));
    }
    if let Some(element) = system.child("DiskSpace")? {
        return Err(element.blame(super::platform::UNMATCHED));
    }
    Ok(match system.filled("MountPoint")? {
        Some((element, point)) => {
            if point.starts_with('/') && point != "/" {
                element.warn(format!("{point:?} is not mounted for the job; the node is taken to have it"));
            }
            point
        }
        None if name == "ROOT" => "/".into(),
        None => {
            system.warn(format!("{name:?} is taken to be the job's folder, which starts empty and is not kept"));
            ".".into()
        }
    })
}

/// A path from the job's folder, as it is written by a program that starts in `directory`.
pub(super) fn seen_from(directory: Option<&JobPath>, path: &str) -> String {
    let from: Vec<&str> = directory.iter().flat_map(|folder| folder.as_str().split('/')).collect();
    let to: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let shared = from.iter().zip(&to).take_while(|(from, to)| from == to).count();
    let parts = [&vec![".."; from.len() - shared], &to[shared..]].concat();
    if parts.is_empty() { ".".into() } else { parts.join("/") }
}
