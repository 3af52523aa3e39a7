//! `#PBS` lines, as PBS Professional and Torque read them.

mod resources;

use std::collections::BTreeMap;

use super::lines::Directive;
use super::request::{NO_START_TIME, NOT_INTERACTIVE, Request, USE_AFTER};
use super::words::{Comments, Setting, Words};
use crate::Refusal;

const FLAGS: &str = "fhIVXxzn";
const WITH_VALUE: &str = "aAbcCdDeFjJklLmMNopPqrRStTuvwW";

pub(super) fn read(directives: &[Directive], request: &mut Request) -> Result<(), Refusal> {
    let (mut last, mut resources) = (BTreeMap::new(), BTreeMap::new());
    for (letter, setting) in settings(directives)? {
        match letter {
            'l' => {
                let parts = setting.value.split(',').filter(|pair| !pair.is_empty()).map(|pair| setting.part(pair));
                resources.extend(parts.map(|part| (part.name.to_ascii_lowercase(), part)));
            }
            'v' => request.export(&setting),
            'W' => attributes(&setting, request)?,
            _ => drop(last.insert(letter, setting)),
        }
    }
    resources::read(resources, request)?;
    let [output, error, join] = ['o', 'e', 'j'].map(|letter| last.remove(&letter));
    last.iter().try_for_each(|(letter, setting)| apply(*letter, setting, request))?;

    let (stdout, stderr) = (request.qsub_stream(output.as_ref(), 'o')?, request.qsub_stream(error.as_ref(), 'e')?);
    (request.draft.spec.stdout, request.draft.spec.stderr) = match &join {
        Some(join) if join.value == "oe" => (stdout.clone(), stdout),
        Some(join) if join.value == "eo" => (stderr.clone(), stderr),
        Some(join) if join.value != "n" => return Err(join.refuse("write oe, eo or n")),
        _ => (stdout, stderr),
    };
    Ok(())
}

fn settings(directives: &[Directive]) -> Result<Vec<(char, Setting)>, Refusal> {
    let (mut words, mut settings) = (Words::of(directives, Comments::BetweenWords)?, Vec::new());
    while let Some((written, _)) = words.option()? {
        let mut letters = written.name[1..].chars();
        while let Some(letter) = letters.next() {
            let mut setting = Setting { line: written.line, name: format!("-{letter}"), value: String::new() };
            if WITH_VALUE.contains(letter) {
                let rest: String = letters.by_ref().collect();
                setting.value = words.value(&setting, Some(rest).filter(|rest| !rest.is_empty()))?;
            } else if !FLAGS.contains(letter) {
                return Err(written.refuse("qsub has no such option; check its spelling, or remove it"));
            }
            settings.push((letter, setting));
        }
    }
    Ok(settings)
}

fn apply(letter: char, setting: &Setting, request: &mut Request) -> Result<(), Refusal> {
    let spec = &mut request.draft.spec;
    match letter {
        'N' => request.set_name(setting),
        'J' | 't' => spec.array = Some(setting.parse()?),
        'h' => spec.held = true,
        'r' if ["y", "n"].contains(&setting.value.as_str()) => spec.no_rerun = setting.value == "n",
        'r' => return Err(setting.refuse("write y or n")),
        'S' => request.shell = setting.value.split(['@', ',']).next().map(String::from),
        'd' | 'w' => request.set_directory(setting),
        'V' => request.keep_environment(setting),
        'a' => return Err(setting.refuse(NO_START_TIME)),
        'I' => return Err(setting.refuse(NOT_INTERACTIVE)),
        'F' => return Err(setting.refuse("give the arguments after the script's name on the command line")),
        'L' => return Err(setting.refuse("it cannot be honoured; ask with -l nodes=N:ppn=N")),
        'z' | 'f' => {}
        _ => request.ignore(setting),
    }
    Ok(())
}

fn attributes(setting: &Setting, request: &mut Request) -> Result<(), Refusal> {
    for part in setting.value.split(',').map(|pair| setting.part(pair)) {
        match part.name.as_str() {
            "depend" => return Err(part.refuse(USE_AFTER)),
            "stagein" | "stageout" => return Err(part.refuse("use \"#COOP --input\" and \"#COOP --output\" instead")),
            _ => request.ignore(&part),
        }
    }
    Ok(())
}
