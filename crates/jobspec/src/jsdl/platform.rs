//! What the Resources section asks of a machine, other than amounts.

use gridcoop_model::{Name, limits};

use crate::xml::Element;
use crate::{Draft, Refusal};

pub(super) const UNMATCHED: &str =
    "jobs cannot be matched to BESes by it; remove it, or choose hardware with --feature or --bes";

/// Requirements that a BES does not report on.
const UNSUPPORTED: &[(&str, &str)] = &[
    ("CandidateHosts", "jobs are placed on BESes, not on named hosts; remove it, and choose a BES with --bes"),
    ("IndividualCPUSpeed", UNMATCHED),
    ("IndividualNetworkBandwidth", UNMATCHED),
    ("IndividualDiskSpace", UNMATCHED),
    ("TotalDiskSpace", UNMATCHED),
    ("GPUMemoryPerNode", UNMATCHED),
];

/// In how many ways one property can be taken from each `or`.
pub(super) fn choices(section: Element) -> usize {
    section.children("or").map(|or| or.children("property").count().max(1)).fold(1, usize::saturating_mul)
}

/// `choice` is one of those ways.
pub(super) fn read(section: Element, mut choice: usize, draft: &mut Draft) -> Result<(), Refusal> {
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
    for or in section.children("or") {
        let properties: Vec<Element> = or.children("property").collect();
        if properties.is_empty() {
            return Err(or.refuse("has no property; add one"));
        }
        add_feature(properties[choice % properties.len()], draft)?;
        choice /= properties.len();
    }
    if let Some(architecture) = section.child("GPUArchitecture")? {
        let element = architecture.child("GPUArchitectureName")?.unwrap_or(architecture);
        require(element, &format!("gpu-{}", element.text()?.to_ascii_lowercase()), draft)?;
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
    let feature: String = if matches!(value.as_str(), "" | "true") { name.into() } else { format!("{name}-{value}") };
    require(property, &feature, draft)
}

fn require(property: Element, feature: &str, draft: &mut Draft) -> Result<(), Refusal> {
    let features = &mut draft.spec.resources.features;
    features.insert(feature.parse::<Name>().map_err(|cause| property.blame(cause))?);
    if features.len() > limits::FEATURES {
        return Err(property.refuse(format!("passes the limit of {} features", limits::FEATURES)));
    }
    draft.origins.entry("features").or_insert_with(|| property.origin());
    Ok(())
}
