//! From a submit description's commands to a job.

use gridcoop_model::{Changes, Input, JobPath, Output, limits, remote_scheme};

use super::files::{Job, Situation, inside, job_path};
use super::macros::{Leave, Scope};
use super::text::{self, At, join, last_part};
use super::{requests, words};
use crate::{Address, Refusal};

/// They change nothing about what the job does.
const HARMLESS: [&str; 7] =
    ["log", "log_xml", "when_to_transfer_output", "stream_output", "stream_error", "copy_to_spool", "batch_name"];

pub(super) fn job(scope: &Scope, situation: &Situation) -> Result<Job, Refusal> {
    let mut job = Job::default();
    job.spec.resources = requests::resources(scope)?;
    let initial = scope.get("initial_dir", Leave::Nothing)?.map(|(folder, _)| folder).unwrap_or_default();
    let folder = join(&situation.folder, &initial);
    job.settle(&folder, scope);

    let keeps_paths = scope.flag("preserve_relative_paths")? == Some(true);
    let declares_inputs = inputs(&mut job, scope, &folder, keeps_paths, situation)?;
    let declares_outputs = outputs(&mut job, scope, keeps_paths)?;
    let transfers =
        scope.get("should_transfer_files", Leave::Nothing)?.is_some_and(|it| it.0.eq_ignore_ascii_case("yes"));
    let shares = !declares_inputs && !transfers;
    if shares {
        job.inherit_home(situation);
    }
    job.spec.changes = match (declares_outputs, shares) {
        (true, _) => Changes::None,
        (false, true) => Changes::All,
        (false, false) => Changes::TopLevel,
    };
    command(&mut job, scope, situation)?;
    for (command, is_image) in [("input", false), ("container_image", true)] {
        let Some((file, at)) = scope.get(command, Leave::Nothing)?.filter(|it| it.0 != "/dev/null") else { continue };
        let path = fetch(&mut job, &file, &folder, true, situation, at)?;
        *(if is_image { &mut job.spec.image } else { &mut job.spec.stdin }) = Some(path);
    }
    job.spec.stdout = stream(&mut job, scope, "output")?;
    job.spec.stderr = stream(&mut job, scope, "error")?;
    if let Some((retries, at)) = scope.get("max_retries", Leave::Nothing)? {
        job.spec.recovery.retries = at.number("max_retries", &retries)?;
    }
    for it in scope.unasked() {
        let is_off = ["never", "false"].contains(&&*it.value.to_ascii_lowercase())
            && ["notification", "getenv"].contains(&&*it.key);
        if it.key == "getenv" && !is_off {
            scope
                .reader
                .warn(it.at.note("getenv is ignored, as your variables do not travel; set them with environment"));
        } else if !is_off && !HARMLESS.contains(&&*it.key) {
            scope.reader.warn(it.at.note(format!("{} is ignored", it.key)));
        }
    }
    Ok(job)
}

fn command(job: &mut Job, scope: &Scope, situation: &Situation) -> Result<(), Refusal> {
    if let Some((line, _)) = scope.get("shell", Leave::Paths)? {
        (job.spec.executable, job.spec.arguments) = ("/bin/sh".into(), vec!["-c".into(), line]);
    } else {
        let missing = || scope.at.refuse("the job has no executable; add executable = PROGRAM to its description");
        let (program, at) = scope.get("executable", Leave::Nothing)?.ok_or_else(missing)?;
        let stays = scope.flag("transfer_executable")? == Some(false);
        job.spec.executable = if stays { program } else { job.send_program(&program, situation, at)? };
        if let Some((text, at)) = scope.get("arguments", Leave::Paths)? {
            job.spec.arguments = words::arguments(&text).map_err(|cause| at.refuse(format!("arguments: {cause}")))?;
        }
    }
    // A member fills in a variable's value, but not its name.
    for leave in [Leave::Paths, Leave::Nothing] {
        let Some((text, at)) = scope.get("environment", leave)? else { break };
        let pairs = words::environment(&text).map_err(|cause| at.refuse(format!("environment: {cause}")))?;
        job.spec.environment = pairs.into_iter().collect();
        if job.spec.environment.keys().all(|name| text::is_name(name)) {
            break;
        }
    }
    Ok(())
}

fn list<'a>(text: &'a str, separator: char, at: &At) -> Result<Vec<&'a str>, Refusal> {
    let items: Vec<_> = text.trim_matches('"').split(separator).map(str::trim).filter(|it| !it.is_empty()).collect();
    match items.len() > limits::FILES {
        true => Err(at.refuse(format!("a job may list at most {} files; pack them in an archive", limits::FILES))),
        false => Ok(items),
    }
}

fn place(file: &str, keeps_path: bool, at: &At) -> Result<JobPath, Refusal> {
    if keeps_path { inside(file, at) } else { job_path(last_part(file), at) }
}

fn inputs(
    job: &mut Job,
    scope: &Scope,
    folder: &str,
    keeps_paths: bool,
    situation: &Situation,
) -> Result<bool, Refusal> {
    let Some((files, at)) = scope.get("transfer_input_files", Leave::Nothing)? else { return Ok(false) };
    for file in list(&files, ',', at)? {
        scope.reader.spend(200 + 4 * job.sources.len(), at)?;
        if file.ends_with('/') && !keeps_paths {
            return Err(at.refuse(
                "a folder's contents cannot be spread over the job's folder; drop the final slash, or list its files",
            ));
        }
        fetch(job, file, folder, keeps_paths, situation, at)?;
    }
    Ok(true)
}

fn fetch(
    job: &mut Job,
    file: &str,
    folder: &str,
    keeps_path: bool,
    situation: &Situation,
    at: &At,
) -> Result<JobPath, Refusal> {
    let local = match address(file, at)? {
        Address::Local(local) => local.to_string_lossy().into_owned(),
        Address::Remote { uri, credential } => {
            let path = place(uri.split('?').next().unwrap_or_default(), false, at)?;
            job.spec.inputs.push(Input::Remote { path: path.clone(), uri, checksum: None });
            job.credentials.extend(credential);
            return Ok(path);
        }
    };
    let path = place(&local, keeps_path, at)?;
    job.send(path.clone(), folder, &local, situation, at).map(|()| path)
}

fn address(text: &str, at: &At) -> Result<Address, Refusal> {
    match text.contains("://")
        || remote_scheme(text).is_some_and(|scheme| ["coop", "rns", "mailto"].contains(&&*scheme))
    {
        true => Address::parse(text).map_err(|error| at.refuse(error)),
        false => Ok(Address::Local(text.into())),
    }
}

fn outputs(job: &mut Job, scope: &Scope, keeps_paths: bool) -> Result<bool, Refusal> {
    let declared = scope.given("transfer_output_files", Leave::Names)?;
    if let Some((files, at)) = &declared {
        for file in list(files, ',', at)? {
            // HTCondor brings a file back without its folders, and with a final slash only what a folder holds.
            let target = if file.ends_with('/') { "." } else { last_part(file) };
            let target = (!keeps_paths && file.contains('/')).then(|| target.to_owned());
            job.spec.outputs.push(Output::new(job_path(file, at)?, target));
        }
    }
    if let Some((remaps, at)) = scope.get("transfer_output_remaps", Leave::Names)? {
        for remap in list(&remaps, ';', at)? {
            scope.reader.spend(200 + 4 * job.spec.outputs.len(), at)?;
            let (name, target) =
                remap.split_once('=').ok_or_else(|| at.refuse("write each remap as NAME = NEW_NAME"))?;
            let path = job_path(name.trim(), at)?;
            let target = Some(match address(target.trim(), at)? {
                Address::Local(local) => local.to_string_lossy().into_owned(),
                Address::Remote { uri, credential } => {
                    job.credentials.extend(credential);
                    uri
                }
            });
            match job.spec.outputs.iter_mut().find(|it| it.path == path || it.target.as_deref() == Some(path.as_str()))
            {
                Some(output) => output.target = target,
                // It comes first, as the first output that holds a file says where that lands.
                None => job.spec.outputs.insert(0, Output { optional: true, ..Output::new(path, target) }),
            }
        }
    }
    Ok(declared.is_some())
}

fn stream(job: &mut Job, scope: &Scope, command: &str) -> Result<Option<JobPath>, Refusal> {
    let Some((file, at)) = scope.get(command, Leave::Paths)?.filter(|it| it.0 != "/dev/null") else { return Ok(None) };
    if let Ok(path) = job_path(&file, at) {
        return Ok(Some(path));
    }
    let file = scope.get(command, Leave::Names)?.map_or(file, |it| it.0);
    let output = Output { optional: true, ..Output::new(inside(&file, at)?, Some(file)) };
    let path = output.path.clone();
    if !job.spec.outputs.contains(&output) {
        job.spec.outputs.push(output);
    }
    Ok(Some(path))
}
