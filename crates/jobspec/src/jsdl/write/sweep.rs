//! Writes a sweep, or an array as one.

use gridcoop_model::{
    Array, Axis, Input, Invalid, JobPath, JobSpec, Level, Loop, Preparation, Series, Sweep, placeholder,
};

use super::xml::{Writer, escape};
use super::{JSDL, POSIX, SPMD};
use crate::jsdl::folder::seen_from;

/// The same members, with a placeholder for their index.
pub(super) fn from_array(spec: &mut JobSpec, array: &Array) -> Result<(), Invalid> {
    let levels = array.spans().iter().map(|span| {
        let series = Series::Loop(Loop::new(span.first.into(), span.last.into(), span.step.into(), &[], None)?);
        Level::new(vec![Axis { placeholders: vec![0], series }], Vec::new())
    });
    spec.sweep = Some(Sweep::new(vec!["N".into()], levels.collect::<Result<_, _>>()?)?);
    spec.environment.entry("COOP_TASK_ID".into()).or_insert_with(|| placeholder(0));
    let named = [&mut spec.directory, &mut spec.stdin, &mut spec.stdout, &mut spec.stderr];
    let (mut paths, mut uris): (Vec<&mut JobPath>, Vec<&mut String>) = (named.into_iter().flatten().collect(), vec![]);
    for input in &mut spec.inputs {
        if let Input::Remote { path, uri, .. } = input {
            paths.push(path);
            uris.push(uri);
        }
    }
    for output in &mut spec.outputs {
        paths.push(&mut output.path);
        uris.extend(&mut output.target);
    }
    let indexed = |text: &str| text.replace("{task}", &placeholder(0));
    uris.into_iter().for_each(|uri| *uri = indexed(uri));
    paths.into_iter().try_for_each(|path| indexed(path.as_str()).parse().map(|changed| *path = changed))
}

pub(super) fn levels(out: &mut Writer, spec: &JobSpec, sweep: &Sweep, list: &[Level]) {
    for level in list {
        out.element("sweep:Sweep", "", |out| {
            for axis in level.axes() {
                out.element("sweep:Assignment", "", |out| {
                    axis.placeholders.iter().for_each(|number| parameters(out, spec, sweep, *number as usize));
                    function(out, &axis.series);
                });
            }
            levels(out, spec, sweep, level.nested());
        });
    }
}

/// The files and tokens that a placeholder fills.
fn tokens(spec: &JobSpec, number: usize) -> impl Iterator<Item = (&JobPath, &String)> {
    let fills = spec.preparations.iter().filter_map(|preparation| match preparation {
        Preparation::Fill { path, tokens } => Some(tokens.iter().map(move |token| (path, token))),
        Preparation::Unpack(_) => None,
    });
    fills.flatten().filter(move |(_, token)| token.1 == placeholder(number)).map(|(path, token)| (path, &token.0))
}

fn parameters(out: &mut Writer, spec: &JobSpec, sweep: &Sweep, number: usize) {
    for selector in out.matches[number].clone() {
        out.element("sweep:DocumentNode", "", |out| {
            for (prefix, namespace) in [("jsdl", JSDL), ("posix", POSIX), ("spmd", SPMD)] {
                if selector.contains(&format!("/{prefix}:")) {
                    out.empty("sweep:NamespaceBinding", &format!(" ns=\"{namespace}\" prefix=\"{prefix}\""));
                }
            }
            out.leaf("sweep:Match", "", &selector);
        });
    }
    for (path, token) in tokens(spec, number) {
        out.element("file:FileSweep", "", |out| {
            let name = seen_from(spec.directory.as_ref(), path.as_str());
            out.element("file:TemplateFile", "", |out| out.leaf("jsdl:FileName", "", &name));
            let (token, default) = (escape(token), escape(&sweep.defaults()[number]));
            out.empty("file:FileToken", &format!(" value=\"{token}\" assignDefault=\"{default}\""));
        });
    }
}

fn function(out: &mut Writer, series: &Series) {
    match series {
        Series::Values(values) => {
            out.element("func:Values", "", |out| values.iter().for_each(|value| out.leaf("func:Value", "", value)));
        }
        Series::Loop(numbers) => {
            let name = if numbers.exponent().is_some() { "func:LoopDouble" } else { "func:LoopInteger" };
            let [start, end, step] = numbers.bounds().map(|units| numbers.text(units));
            out.element(name, &format!(" start=\"{start}\" end=\"{end}\" step=\"{step}\""), |out| {
                numbers.exceptions().for_each(|units| out.leaf("func:Exception", "", &numbers.text(units)));
            });
        }
    }
}
