//! The Application section: the program, its arguments, its environment and its streams.

use std::collections::BTreeMap;

use gridcoop_model::{JobPath, limits};

use super::folder::{NO_FILE_SYSTEMS, WorkingFolder};
use crate::xml::Element;
use crate::{Draft, Refusal, Source};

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

/// The element that describes the program.
pub(super) fn find(description: Element) -> Result<Element, Refusal> {
    let Some(section) = description.child("Application")? else {
        return Err(description.refuse("names no program to run; add an Application with a POSIXApplication"));
    };
    let is_other_type = |child: &Element| child.name().ends_with("Application") && !child.is("POSIXApplication");
    if let Some(other) = section.peek().find(is_other_type) {
        return Err(other.refuse("is not supported; describe the program with JSDL's POSIXApplication"));
    }
    section.skip(&["Description", "ApplicationVersion"]);
    let name = section.filled("ApplicationName")?;
    let program = section.child("POSIXApplication")?;
    if let Some(element) =
        program.iter().flat_map(|program| program.peek()).find(|e| e.attribute("filesystemName").is_some())
    {
        return Err(element.refuse(format!("has a filesystemName, and {NO_FILE_SYSTEMS}")));
    }
    match (program, name) {
        (Some(program), _) if program.filled("Executable")?.is_some() => Ok(program),
        (_, Some((element, name))) => Err(element.refuse(format!(
            "{name:?} comes with no Executable, and programs cannot be looked up by name; give one in a POSIXApplication"
        ))),
        (program, None) => Err(program.unwrap_or(section).refuse("names no program to run; give an Executable in a POSIXApplication")),
    }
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
    let Draft { spec, sources, .. } = draft;
    spec.executable = executable(program.required("Executable")?, folder, sources)?;
    spec.arguments = program.children("Argument").map(word).collect::<Result<_, _>>()?;
    spec.environment = environment(program)?;
    spec.stdin = stream(program, "Input", folder)?;
    spec.stdout = stream(program, "Output", folder)?;
    spec.stderr = stream(program, "Error", folder)?;
    if let Some(path) = &spec.stdin {
        let input = program.required("Input")?;
        if [&spec.stdout, &spec.stderr].contains(&&spec.stdin) {
            return Err(input.refuse(format!(
                "{:?} would be emptied by Output or Error; give them different names",
                path.as_str()
            )));
        }
        if !is_staged(path, sources) {
            input.warn(format!("reads {:?}, which no DataStaging supplies; add one, or pass --input", path.as_str()));
        }
    }
    Ok(())
}

fn is_staged(path: &JobPath, sources: &[Source]) -> bool {
    sources.iter().any(|source| path.is_within(&source.path))
}

fn executable(element: Element, folder: &WorkingFolder, sources: &[Source]) -> Result<String, Refusal> {
    let text = element.text()?;
    if text.contains(char::is_whitespace) {
        element.warn(format!(
            "{text:?} is taken as one file's name, not as a command line; put each argument in an Argument"
        ));
    }
    if text.starts_with('/') {
        return Ok(text);
    }
    let path = folder.resolve(element, &text)?;
    // A bare name that is not staged is left for the node's PATH.
    let in_subfolder = folder.path().is_some() && (text.contains('/') || is_staged(&path, sources));
    Ok(if in_subfolder { format!("./{path}") } else { text })
}

/// An argument or a variable's value. The schema keeps their spaces, but padding with a line break in it is layout.
fn word(element: Element) -> Result<String, Refusal> {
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

fn environment(program: Element) -> Result<BTreeMap<String, String>, Refusal> {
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
        let value = word(element)?;
        if variables.insert(name.to_owned(), value.clone()).is_some_and(|earlier| earlier != value) {
            return Err(element.refuse(format!("gives {name:?} a second value; keep one")));
        }
    }
    Ok(variables)
}

fn stream(program: Element, name: &str, folder: &WorkingFolder) -> Result<Option<JobPath>, Refusal> {
    let file = program.filled(name)?.filter(|(_, text)| text != "/dev/null");
    file.map(|(element, text)| folder.resolve(element, &text)).transpose()
}
