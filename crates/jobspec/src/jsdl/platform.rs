//! What the Resources section asks of a machine, other than amounts.

use gridcoop_model::{Name, limits};

use super::folder::NO_FILE_SYSTEMS;
use crate::xml::Element;
use crate::{Draft, Refusal};

const UNMATCHED: &str = "jobs cannot be matched to BESes by it; remove it, or choose hardware with --feature or --bes";

/// Requirements that a BES does not report on.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("CandidateHosts", "jobs are placed on BESes, not on named hosts; remove it, and choose a BES with --bes"),
    ("FileSystem", NO_FILE_SYSTEMS),
    ("IndividualCPUSpeed", UNMATCHED),
    ("IndividualNetworkBandwidth", UNMATCHED),
    ("IndividualDiskSpace", UNMATCHED),
    ("TotalDiskSpace", UNMATCHED),
    ("GPUArchitecture", UNMATCHED),
    ("GPUMemoryPerNode", UNMATCHED),
];

pub(super) fn read(section: Element, draft: &mut Draft) -> Result<(), Refusal> {
    if let Some(system) = section.child("OperatingSystem")? {
        check_system(system)?;
    }
    if let Some(architecture) = section.child("CPUArchitecture")? {
        check_architecture(architecture.required("CPUArchitectureName")?)?;
    }
    if let Some(element) = section.flag("ExclusiveExecution", true)? {
        return Err(element.refuse("is not supported; remove it, and ask for all of a node's cores"));
    }
    for (name, cause) in UNSUPPORTED {
        if let Some(element) = section.children(name).next() {
            return Err(element.blame(cause));
        }
    }
    for property in section.children("property") {
        add_feature(property, draft)?;
    }
    for choice in section.children("or") {
        if choice.peek().nth(1).is_some() {
            return Err(choice.blame("a choice between properties is not supported; keep one"));
        }
        add_feature(choice.required("property")?, draft)?;
    }
    Ok(())
}

fn check_system(system: Element) -> Result<(), Refusal> {
    system.skip(&["Description"]);
    if let Some(kind) = system.child("OperatingSystemType")? {
        let element = kind.required("OperatingSystemName")?;
        let name = element.text()?;
        if !name.eq_ignore_ascii_case("linux") {
            return Err(element.refuse(format!("asks for {name:?}, but jobs run only on Linux")));
        }
    }
    match system.filled("OperatingSystemVersion")? {
        Some((element, _)) => Err(element.blame(UNMATCHED)),
        None => Ok(()),
    }
}

fn check_architecture(element: Element) -> Result<(), Refusal> {
    // Job editors write x86 unasked, and nearly every cluster is one.
    if !["x86", "x86_32", "x86_64"].contains(&element.text()?.to_ascii_lowercase().as_str()) {
        return Err(element.blame(UNMATCHED));
    }
    element.ignore("every BES is taken to run x86 programs");
    Ok(())
}

fn add_feature(property: Element, draft: &mut Draft) -> Result<(), Refusal> {
    let lower = |attribute| property.attribute(attribute).unwrap_or_default().to_ascii_lowercase();
    let (name, value) = (lower("name"), lower("value"));
    if name.starts_with("supports:") || value == "false" {
        property.ignore("it requires nothing of a BES");
        return Ok(());
    }
    let name = name.strip_prefix("requires:").unwrap_or(&name);
    let feature = if matches!(value.as_str(), "" | "true") { name.into() } else { format!("{name}-{value}") };
    let features = &mut draft.spec.resources.features;
    features.insert(feature.parse::<Name>().map_err(|cause| property.blame(cause))?);
    if features.len() > limits::FEATURES {
        return Err(property.refuse(format!("passes the limit of {} features", limits::FEATURES)));
    }
    draft.origins.entry("features").or_insert_with(|| property.origin());
    Ok(())
}
