//! SPMDApplication: so many processes of one program, which `mpiexec` starts.

use gridcoop_model::Cores;

use super::folder::{WorkingFolder, seen_from};
use super::range::{Range, Unit};
use super::resources::Request;
use crate::xml::Element;
use crate::{Draft, Refusal};

pub(super) struct Processes<'a> {
    program: Element<'a>,
    count: Option<Range<'a>>,
    per_host: Option<u64>,
    threads: Option<u64>,
    /// The nodes that they fill, if the file says enough to tell.
    pub(super) nodes: Option<Request<'a>>,
}

impl<'a> Processes<'a> {
    pub(super) fn of(program: Element<'a>, resources: Option<Element<'a>>) -> Result<Option<Self>, Refusal> {
        if !program.is("SPMDApplication") {
            return Ok(None);
        }
        check_variation(program)?;
        let positive = |name| match Range::find(Some(program), name, Unit::Count)? {
            Some(range) if range.wanted == 0 => Err(range.element.refuse("must be at least 1")),
            range => Ok(range),
        };
        let resource = |name| Range::find(resources, name, Unit::Count);
        let (count, per_host) = (positive("NumberOfProcesses")?, positive("ProcessesPerHost")?);
        let each = resource("IndividualCPUCount")?;
        let mut threads = positive("ThreadsPerProcess")?.map(|threads| threads.wanted);
        if let Some(element) = program.child("ThreadsPerProcess")?
            && let Some(actual) = element.attribute("actualIndividualCPUCount")
            && element.boolean(&actual)?
        {
            threads = threads.or(each.as_ref().map(|each| each.wanted.max(1)));
        }
        let is_sized = resource("TotalCPUCount")?.or(resource("TotalResourceCount")?).is_some();
        let room = match (&per_host, each) {
            (Some(per_host), _) => Some((per_host.wanted, per_host.element)),
            (None, Some(each)) if !is_sized => Some(((each.wanted / threads.unwrap_or(1)).max(1), each.element)),
            _ => None,
        };
        let nodes = count.as_ref().zip(room);
        let nodes = nodes.map(|(count, (room, element))| Request { amount: count.wanted.div_ceil(room), element });
        Ok(Some(Self { program, count, per_host: per_host.map(|range| range.wanted), threads, nodes }))
    }

    /// `draft` already has its program, and what Resources asks for.
    pub(super) fn launch(self, folder: &WorkingFolder, draft: &mut Draft) -> Result<(), Refusal> {
        let element = self.count.as_ref().map_or(self.program, |count| count.element);
        let (resources, threads) = (&draft.spec.resources, self.threads.unwrap_or(1));
        let (cores, nodes) = (resources.cores.map(|cores| u64::from(cores.0)), u64::from(resources.node_count()));
        let count = (self.count.map(|count| count.wanted))
            .or(self.per_host.map(|each| each.saturating_mul(nodes)))
            .unwrap_or_else(|| cores.map_or(nodes, |cores| (cores / threads).max(1)));
        let needed = Request { amount: count.saturating_mul(threads), element }.count()?;
        if let Some(cores) = cores.filter(|cores| *cores < needed.into()) {
            return Err(
                element.refuse(format!("needs {needed} cores, but Resources asks for {cores}; make them agree"))
            );
        }
        let program = match draft.spec.executable.as_str() {
            path if path.starts_with('/') => path.into(),
            name if !name.contains('/') && !folder.resolve(element, name).is_ok_and(|it| draft.stages(&it)) => {
                name.into()
            }
            path => format!("./{}", seen_from(folder.path(), path)),
        };
        let spec = &mut draft.spec;
        spec.resources.cores.get_or_insert(Cores(needed));
        spec.resources.tasks = Some(count as u32);
        spec.executable = "mpiexec".into();
        spec.arguments.splice(..0, ["-n".into(), count.to_string(), program]);
        if let Some(threads) = self.threads {
            spec.environment.entry("OMP_NUM_THREADS".into()).or_insert_with(|| threads.to_string());
        }
        draft.origins.entry("cores").or_insert_with(|| element.origin());
        Ok(())
    }
}

fn check_variation(program: Element) -> Result<(), Refusal> {
    let Some((element, uri)) = program.filled("SPMDVariation")? else { return Ok(()) };
    match uri.rsplit('/').next().unwrap_or_default().to_ascii_uppercase().as_str() {
        "MPI" => {}
        "PVM" | "POE" => return Err(element.refuse(format!("asks for {uri:?}, but only MPI programs can be started"))),
        _ => element.warn(format!("{uri:?} is taken as MPI, and the site's own mpiexec starts the program")),
    }
    Ok(())
}
