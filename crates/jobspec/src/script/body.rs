//! What a script's commands take for granted about the cluster that they were written on.

use std::collections::BTreeSet;

use gridcoop_model::{JobSpec, provides};

use crate::Note;

/// Every Linux machine has these.
const EVERYWHERE: [&str; 10] = ["bin", "sbin", "usr", "lib", "lib64", "etc", "dev", "proc", "sys", "tmp"];
/// Of each kind. More would bury the other warnings.
const MAX_WARNINGS: usize = 10;

pub(super) fn warnings(text: &str, spec: &JobSpec) -> Vec<Note> {
    let (mut notes, mut paths, mut modules) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    // A job in place runs at home, on the machines that it was written for.
    for (line, text) in (1..).zip(text.lines()).filter(|_| spec.in_place.is_none()) {
        let command = text.split(" #").next().unwrap_or_default().trim();
        if command.starts_with('#') {
            continue;
        }
        for path in command.split(|c: char| c.is_whitespace() || "=<>;|&(".contains(c)).filter_map(foreign_path) {
            if paths.len() < MAX_WARNINGS && paths.insert(path) {
                let advice = "send it with --input and use a relative path, or run with --in-place";
                notes.push(Note::at(line, format!("the absolute path {path} may not exist at another site; {advice}")));
            }
        }
        for module in command.split([';', '&', '|']).flat_map(loaded) {
            let is_asked = spec.resources.software.iter().any(|asked| provides(&module.to_lowercase(), asked));
            if !is_asked && modules.len() < MAX_WARNINGS && modules.insert(module) {
                let advice = format!("ask for it with \"#COOP --software {}\"", module.to_lowercase());
                notes.push(Note::at(line, format!("the module {module} may not exist at another site; {advice}")));
            }
        }
    }
    notes
}

fn foreign_path(word: &str) -> Option<&str> {
    let path = word.trim_matches(['"', '\'', ')', ',']);
    let is_foreign = match path.strip_prefix('/') {
        // A pattern for sed or awk also starts with a slash.
        Some(rest) => {
            let top = rest.split('/').next().unwrap_or_default();
            let is_name =
                top.starts_with(char::is_alphabetic) && top.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
            is_name && !EVERYWHERE.contains(&top)
        }
        None => ["~/", "$HOME/", "${HOME}/"].iter().any(|home| path.starts_with(home)),
    };
    is_foreign.then_some(path)
}

fn loaded(command: &str) -> Vec<&str> {
    let words: Vec<&str> = command.split_whitespace().filter(|word| !word.starts_with('-')).collect();
    let names = match words.as_slice() {
        ["module" | "ml", "load" | "add", names @ ..] => names,
        ["ml", "purge" | "list" | "unload" | "avail" | "reset", ..] => &[],
        ["ml", names @ ..] => names,
        _ => &[],
    };
    names.iter().copied().take_while(|name| !name.contains('>')).collect()
}
