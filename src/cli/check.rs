//! What a job would run, shown without contacting anybody.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use gridcoop_model::JobSpec;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::job::{Job, Source};
use super::options::JobOptions;
use super::output::{say, tell};
use super::table::Table;
use super::words;

const MEMBERS_SHOWN: usize = 1000;

pub(super) fn check(options: JobOptions, json: bool) -> Result<()> {
    let mut job = Job::new(options)?;
    let (_, missing) = job.find_inputs()?;
    job.warnings.extend(missing);
    if json {
        return print_json(&job);
    }
    job.warnings.iter().for_each(|warning| tell(format_args!("warning: {warning}")));
    say(summary(&job))?;
    let Some(array) = &job.spec.array else { return Ok(()) };
    let mut table = Table::new(&[">MEMBER", "OUTPUTS"]);
    for index in array.indices().take(MEMBERS_SHOWN) {
        let JobSpec { outputs, stdout, stderr, .. } = job.spec.member(index)?;
        let paths = outputs.into_iter().map(|output| output.path).chain(stdout).chain(stderr);
        table.row([index.to_string(), paths.map(|path| path.to_string()).collect::<Vec<_>>().join(" ")]);
    }
    say(format_args!("\n{}", table.render()))?;
    match (array.count() as usize).saturating_sub(MEMBERS_SHOWN) {
        0 => Ok(()),
        more => say(format_args!("… and {more} more")),
    }
}

fn summary(Job { spec, sources, queue, .. }: &Job) -> String {
    let mut table = Table::of_fields();
    table.field("Name", [spec.title()]);
    table.field("Command", [words::command(spec)]);
    table.field("Starts in", &spec.directory);
    table.field("Environment", spec.environment.iter().map(|(key, value)| format!("{key}={value}")));
    table.field("Queue", [queue]);
    table.field("Resources", [words::resources(&spec.resources)]);
    table.field("Only on", &spec.bes);
    table.field("Private", spec.private.then_some("yes"));
    table.field("Reruns", spec.no_rerun.then_some("no"));
    table.field(
        "Array",
        spec.array.as_ref().map(|array| format!("{array} ({})", words::count(array.count(), "member"))),
    );
    table.field(
        "Inputs",
        sources.iter().map(|source| match place(source) {
            path if path == source.uri => path.into(),
            path => format!("{path} from {}", source.uri),
        }),
    );
    table.field("Stdin", &spec.stdin);
    table.field("Stdout", &spec.stdout);
    table.field("Stderr", &spec.stderr);
    table.field(
        "Outputs",
        spec.outputs.iter().map(|output| match &output.target {
            Some(target) => format!("{} to {target}", output.path),
            None => output.path.to_string(),
        }),
    );
    table.render()
}

fn place(source: &Source) -> &str {
    source.path.as_ref().map_or(".", |path| path.as_str())
}

#[derive(Serialize)]
struct Report<'a> {
    count: u32,
    #[serde(serialize_with = "members")]
    jobs: &'a Job,
    warnings: &'a [String],
}

/// Straight to stdout, because a thousand members may each list thousands of files.
fn print_json(job: &Job) -> Result<()> {
    let report = Report { count: job.spec.member_count(), jobs: job, warnings: &job.warnings };
    let mut out = BufWriter::new(io::stdout().lock());
    let written = serde_json::to_writer_pretty(&mut out, &report).map_err(io::Error::from);
    match written.and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn members<S: Serializer>(job: &Job, serializer: S) -> Result<S::Ok, S::Error> {
    let Job { spec, sources, .. } = job;
    match &spec.array {
        Some(array) => serializer.collect_seq(
            array.indices().take(MEMBERS_SHOWN).map(|index| member(&spec.member(index).unwrap_or_default(), sources)),
        ),
        None => serializer.collect_seq([member(spec, sources)]),
    }
}

fn member(spec: &JobSpec, sources: &[Source]) -> Value {
    let resources = &spec.resources;
    json!({
        "name": spec.name,
        "executable": spec.executable,
        "arguments": spec.arguments,
        "environment": spec.environment,
        "directory": spec.directory,
        "stdin": spec.stdin,
        "stdout": spec.stdout,
        "stderr": spec.stderr,
        "cores": resources.cores,
        "nodes": resources.nodes,
        "memory_bytes": resources.memory,
        "time_seconds": resources.time.map(|time| time.as_secs()),
        "gpus": resources.gpus,
        "features": resources.features,
        "inputs": sources.iter().map(|source| json!({"path": place(source), "uri": source.uri})).collect::<Value>(),
        "outputs": spec.outputs.iter().map(|output| json!({"path": output.path, "uri": output.target})).collect::<Value>(),
        "after": [],
    })
}
