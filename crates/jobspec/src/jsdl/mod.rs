//! JSDL 1.0. Each section has a module that takes what it understands and refuses what it cannot honour.
//! Whatever none of them took becomes a warning.

mod application;
mod folder;
mod platform;
mod range;
mod resources;
mod staging;

use gridcoop_model::JobSpec;

use crate::xml::{Document, Element};
use crate::{Draft, Refusal};

const ATTRIBUTES: &[&str] = &["id", "name", "value", "exclusiveBound", "epsilon"];

/// JSDL's own namespaces, in all their editions, and Genesis II's.
pub(crate) fn owns_namespace(namespace: &str) -> bool {
    let address = namespace.strip_prefix("http://").or_else(|| namespace.strip_prefix("https://")).unwrap_or_default();
    ["schemas.ggf.org/jsdl/", "schemas.ogf.org/jsdl/", "vcgr.cs.virginia.edu/"]
        .iter()
        .any(|own| address.starts_with(own))
}

/// The job as schema-valid JSDL, and what of it JSDL cannot say.
pub fn write(_spec: &JobSpec, _sources: &[crate::Source]) -> Result<(String, Vec<String>), gridcoop_model::Invalid> {
    Err(gridcoop_model::Invalid("not written yet".into()))
}

pub(crate) fn read(document: &Document) -> Result<Draft, Refusal> {
    let mut draft = job(description(document.root())?)?;
    draft.warnings = document.warnings(ATTRIBUTES);
    Ok(draft)
}

/// The one job that the document describes.
fn description(root: Element) -> Result<Element, Refusal> {
    if !root.is("JobDefinition") {
        return Err(match root.namespace() {
            Some(namespace) if root.name() == "JobDefinition" => root.refuse(format!(
                "is in the namespace {namespace:?}; JSDL's is \"http://schemas.ggf.org/jsdl/2005/11/jsdl\""
            )),
            _ => {
                root.refuse("cannot be a job file's outermost element; give each JSDL JobDefinition a file of its own")
            }
        });
    }
    if let Some(sweep) = root.peek_deep().find(|element| element.is("Sweep")) {
        return Err(sweep.refuse("asks for a parameter sweep, which is not supported; remove it and use --array"));
    }
    if let Some(second) = root.children("JobDescription").nth(1) {
        return Err(second.refuse("appears more than once, and alternatives are not supported; keep one"));
    }
    if let Some(common) = root.children("Common").find(|common| common.peek().next().is_some()) {
        return Err(common.refuse("is not supported; move its sections into the JobDescription"));
    }
    root.required("JobDescription")
}

fn job(description: Element) -> Result<Draft, Refusal> {
    let mut draft = Draft::default();
    if let Some(identification) = description.child("JobIdentification")? {
        identify(identification, &mut draft.spec)?;
    }
    let program = application::find(description)?;
    let folder = folder::WorkingFolder::of(program)?;
    draft.spec.directory = folder.path().cloned();
    staging::read(description, &folder, &mut draft)?;
    application::read(program, &folder, &mut draft)?;
    let section = description.child("Resources")?;
    if let Some(section) = section {
        platform::read(section, &mut draft)?;
    }
    resources::read(section, program, &mut draft)?;
    draft.spec.validate().map_err(|cause| program.blame(cause))?;
    Ok(draft)
}

fn identify(section: Element, spec: &mut JobSpec) -> Result<(), Refusal> {
    const MAX_BYTES: usize = gridcoop_model::limits::NAME_BYTES;
    section.skip(&["Description", "JobAnnotation"]);
    for project in section.children("JobProject") {
        if !project.text()?.is_empty() {
            project.ignore("a job is charged to its owner's institution");
        }
    }
    if let Some((element, text)) = section.filled("JobName")? {
        // A long name may have been wrapped.
        let name = text.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        if name.len() > MAX_BYTES {
            return Err(element.refuse(format!("is longer than the limit of {MAX_BYTES} bytes")));
        }
        spec.name = Some(name);
    }
    Ok(())
}
