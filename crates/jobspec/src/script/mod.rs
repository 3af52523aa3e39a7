//! Batch scripts: Slurm's, PBS's and Grid Engine's directives, and `#COOP` lines, which override them.

mod body;
mod coop;
mod lines;
mod pbs;
mod request;
mod sge;
mod slurm;
mod streams;
#[cfg(test)]
mod tests;
mod words;

use gridcoop_model::{Dialect, JobPath};

use self::lines::Header;
use self::request::Request;
use crate::{Draft, Refusal, Source};

pub(crate) fn read(name: &str, bytes: &[u8]) -> Result<Draft, Refusal> {
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err(Refusal::of_file("this file is in UTF-16, which no shell reads; save it as UTF-8"));
    }
    let text = encoding_rs::UTF_8.decode_with_bom_removal(bytes).0;
    let header = Header::of(&text)?;
    let path: JobPath = name.parse().map_err(Refusal::of_file)?;
    let mut request = Request::new(name);
    match header.dialect {
        Some(Dialect::Slurm) => slurm::read(&header.directives, &mut request)?,
        Some(Dialect::Pbs) => pbs::read(&header.directives, &mut request)?,
        Some(Dialect::Sge) => sge::read(&header.directives, &mut request)?,
        None => {}
    }
    let script = Source { path, uri: name.into(), local: name.into(), line: None, optional: false };
    request.draft.sources.insert(0, script);
    coop::read(&header.coop, &mut request)?;

    let interpreter = header.interpreter(request.shell.as_deref());
    let mut draft = request.finish()?;
    let spec = &mut draft.spec;
    spec.dialect = header.dialect;
    if let Some((program, options)) = interpreter.split_first() {
        let top = spec.directory.as_ref().map_or("./".into(), |start| "../".repeat(start.as_str().split('/').count()));
        spec.executable.clone_from(program);
        spec.arguments = options.iter().cloned().chain([top + name]).collect();
        spec.name.get_or_insert_with(|| name.into());
    } else {
        spec.executable = format!("./{name}");
    }
    spec.validate().map_err(Refusal::of_file)?;
    draft.warnings.extend(header.warnings);
    draft.warnings.extend(body::warnings(&text, &draft.spec));
    draft.warnings.sort_by_key(|note| note.line);
    Ok(draft)
}
