//! The Application section: the program, its arguments, its environment and its streams.

use std::collections::BTreeMap;

use gridcoop_model::{JobPath, limits};

use super::Description;
use super::folder::WorkingFolder;
use crate::xml::Element;
use crate::{Draft, Refusal};

const PROCESS_LIMITS: &[&str] = &[
    "FileSizeLimit",
    "CoreDumpLimit",
    "DataSegmentLimit",
    "LockedMemoryLimit",
    "OpenDescriptorsLimit",
    "PipeSizeLimit",
    "StackSizeLimit",
    "ProcessCountLimit",
    "VirtualMemoryLimit",
    "ThreadCountLimit",
];

const KINDS: [&str; 3] = ["POSIXApplication", "HPCProfileApplication", "SPMDApplication"];

pub(super) struct Program<'a> {
    /// The element that describes it, which is the Application itself if that gives only a name.
    pub(super) element: Element<'a>,
    /// Its entry in a BES's software table, if it has no Executable.
    pub(super) software: Option<String>,
}

pub(super) fn find(description: Description) -> Result<Program, Refusal> {
    let Some(section) = description.section("Application")? else {
        return Err(description.own.refuse("names no program to run; add an Application with a POSIXApplication"));
    };
    let is_unknown =
        |child: &Element| child.name().ends_with("Application") && !KINDS.iter().any(|kind| child.is(kind));
    if let Some(other) = section.peek().find(is_unknown) {
        return Err(other.refuse(format!("is not supported; describe the program with one of {}", KINDS.join(", "))));
    }
    section.skip(&["Description"]);
    let mut programs = KINDS.iter().flat_map(|kind| section.children(kind));
    let element = programs.next().unwrap_or(section);
    if let Some(second) = programs.next() {
        return Err(second.refuse(format!("describes a second program, beside line {}'s; keep one", element.line())));
    }
    let (name, version) = (section.filled("ApplicationName")?, section.filled("ApplicationVersion")?);
    let software = match (element.filled("Executable")?, name) {
        (Some(_), _) => None,
        (None, Some((_, name))) if !element.is("SPMDApplication") => {
            Some(version.map_or(name.clone(), |(_, version)| format!("{name}/{version}")).to_lowercase())
        }
        _ => return Err(element.refuse("names no program to run; give an Executable")),
    };
    Ok(Program { element, software })
}

/// `draft` already has its sources.
pub(super) fn read(program: Element, folder: &WorkingFolder, draft: &mut Draft) -> Result<(), Refusal> {
    for name in ["UserName", "GroupName"] {
        if let Some((element, text)) = program.filled(name)? {
            return Err(element
                .refuse(format!("asks for {text:?}, but each site chooses the account that runs a job; remove it")));
        }
    }
    for limit in PROCESS_LIMITS.iter().flat_map(|name| program.children(name)) {
        limit.ignore("the site's own limit applies");
    }
    if draft.spec.application.is_none() {
        draft.spec.executable = executable(program.required("Executable")?, folder, draft)?;
    }
    let spec = &mut draft.spec;
    spec.arguments = program.children("Argument").map(|it| folder.word(it, word(it)?)).collect::<Result<_, _>>()?;
    spec.environment = environment(program, folder)?;
    spec.stdin = stream(program, "Input", folder)?;
    spec.stdout = stream(program, "Output", folder)?;
    spec.stderr = stream(program, "Error", folder)?;
    let spec = &draft.spec;
    if let Some(path) = &spec.stdin {
        let input = program.required("Input")?;
        if [&spec.stdout, &spec.stderr].contains(&&spec.stdin) {
            return Err(input.refuse(format!(
                "{:?} would be emptied by Output or Error; give them different names",
                path.as_str()
            )));
        }
        if !draft.may_have(path) {
            input.warn(format!("reads {:?}, which no DataStaging supplies; add one, or pass --input", path.as_str()));
        }
    }
    Ok(())
}

fn executable(element: Element, folder: &WorkingFolder, draft: &Draft) -> Result<String, Refusal> {
    let text = element.text()?;
    if text.contains(char::is_whitespace) {
        element.warn(format!(
            "{text:?} is taken as one file's name, not as a command line; put each argument in an Argument"
        ));
    }
    if let Some(path) = folder.on_node(element, &text)? {
        return Ok(path);
    }
    let is_mounted = element.attribute("filesystemName").is_some();
    if text.starts_with('/') && !is_mounted {
        return Ok(text);
    }
    let path = folder.resolve(element, &text)?;
    // A bare name that is not staged is left for the node's PATH.
    let in_subfolder = folder.path().is_some() && (text.contains('/') || draft.stages(&path));
    Ok(if in_subfolder || is_mounted { format!("./{path}") } else { text })
}

/// An argument or a variable's value. The schema keeps their spaces, but padding with a line break in it is layout.
pub(super) fn word(element: Element) -> Result<String, Refusal> {
    let text = element.raw_text()?;
    let bare = text.trim_ascii();
    let word = if bare == text || element.preserves_space() {
        &text
    } else if text.matches('\n').count() > bare.matches('\n').count() {
        bare
    } else {
        element.warn(format!(
            "{text:?} keeps the spaces at its ends; remove them, or confirm them with xml:space=\"preserve\""
        ));
        &text
    };
    if word.len() > limits::WORD_BYTES {
        return Err(element.refuse("is longer than the 128 KiB that Linux allows; pass it as an input file"));
    }
    Ok(word.into())
}

fn environment(program: Element, folder: &WorkingFolder) -> Result<BTreeMap<String, String>, Refusal> {
    let mut variables = BTreeMap::new();
    for element in program.children("Environment") {
        let Some(name) = element.attribute("name").filter(|name| !name.is_empty() && !name.contains('=')) else {
            return Err(
                element.refuse("needs a name with no \"=\" in it, as in <Environment name=\"KEY\">value</Environment>")
            );
        };
        if element.attribute("value").is_some() {
            return Err(element.refuse("takes its value between its tags, not as an attribute"));
        }
        let value = folder.word(element, word(element)?)?;
        if variables.insert(name.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(element.refuse(format!("gives {name:?} a second value; keep one")));
        }
    }
    Ok(variables)
}

fn stream(program: Element, name: &str, folder: &WorkingFolder) -> Result<Option<JobPath>, Refusal> {
    let file = program.filled(name)?.filter(|(_, text)| text != "/dev/null");
    file.map(|(element, text)| folder.resolve(element, &text)).transpose()
}
