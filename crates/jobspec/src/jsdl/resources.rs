//! Amounts: nodes, cores, memory, GPUs and time. JSDL gives them for each node or in total; the model wants totals.

use std::time::Duration;

use gridcoop_model::{Bytes, Cores};

use super::range::{Range, Unit};
use crate::xml::Element;
use crate::{Draft, Refusal};

/// An amount, and the element that asks for it.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub(super) amount: u64,
    pub(super) element: Element<'a>,
}

impl<'a> Request<'a> {
    fn of(range: &Range<'a>) -> Self {
        Self { amount: range.wanted, element: range.element }
    }

    fn times(self, nodes: u64) -> Self {
        Self { amount: self.amount.saturating_mul(nodes), ..self }
    }

    pub(super) fn count(self) -> Result<u32, Refusal> {
        self.amount.try_into().map_err(|_| self.element.refuse("asks for more than any cluster has"))
    }
}

/// One resource's `Individual…` and `Total…` elements.
struct Demand<'a> {
    each: Option<Range<'a>>,
    total: Option<Range<'a>>,
}

impl<'a> Demand<'a> {
    fn find(section: Option<Element<'a>>, resource: &str, unit: Unit) -> Result<Self, Refusal> {
        Ok(Self {
            each: Range::find(section, &format!("Individual{resource}"), unit)?,
            total: Range::find(section, &format!("Total{resource}"), unit)?,
        })
    }

    /// Whether `total`, spread evenly over `nodes`, gives each node something and satisfies both elements.
    fn allows(&self, total: u64, nodes: u64) -> bool {
        total >= nodes
            && self.total.as_ref().is_none_or(|range| range.allows(total))
            && self.each.as_ref().is_none_or(|each| each.allows(total / nodes) && each.allows(total.div_ceil(nodes)))
    }

    /// Numbers of nodes over which the total might be spread.
    fn implied_nodes(&self) -> Option<[u64; 2]> {
        let (total, each) = (self.total.as_ref()?.wanted, self.each.as_ref().map_or(1, |each| each.wanted.max(1)));
        Some([total.div_ceil(each), total / each])
    }

    fn on(&self, nodes: u64) -> Result<Option<Request<'a>>, Refusal> {
        let each = self.each.as_ref().map(|each| Request::of(each).times(nodes));
        match (each, self.total.as_ref().map(Request::of)) {
            (Some(each), Some(total)) => match [total, each].into_iter().find(|it| self.allows(it.amount, nodes)) {
                None => Err(total.element.refuse(format!(
                    "asks for {}, but {} (line {}) on {nodes} node(s) comes to {}; make them agree, or keep one",
                    total.amount,
                    each.element.name(),
                    each.element.line(),
                    each.amount,
                ))),
                agreed => Ok(agreed),
            },
            (each, total) => Ok(each.or(total)),
        }
    }
}

/// `filled` is the number of nodes that an SPMD program's processes take.
pub(super) fn read<'a>(
    section: Option<Element<'a>>,
    program: Element<'a>,
    filled: Option<Request<'a>>,
    draft: &mut Draft,
) -> Result<(), Refusal> {
    let cores = Demand::find(section, "CPUCount", Unit::Count)?;
    let memory = Demand::find(section, "PhysicalMemory", Unit::Bytes)?;
    let asked = Range::find(section, "TotalResourceCount", Unit::Count)?;
    if let (Some(filled), Some(asked)) = (filled, &asked)
        && !asked.allows(filled.amount)
    {
        return Err(filled.element.refuse(format!(
            "spreads the processes over {} node(s), which TotalResourceCount (line {}) does not allow; make them agree",
            filled.amount,
            asked.element.line()
        )));
    }
    let nodes = filled.or_else(|| node_request(asked, [&cores, &memory]));
    if let Some(nodes) = nodes {
        draft.spec.resources.nodes = Some(nodes.count()?);
        accept(draft, "nodes", nodes)?;
    }
    let nodes = draft.spec.resources.node_count().into();
    if let Some(cores) = cores.on(nodes)? {
        draft.spec.resources.cores = Some(Cores(cores.count()?));
        accept(draft, "cores", cores)?;
    }
    if let Some(memory) = memory_request(memory.on(nodes)?, section, program, nodes)? {
        draft.spec.resources.memory = Some(Bytes(memory.amount));
        accept(draft, "memory", memory)?;
    }
    if let Some(each) = Range::find(section, "GPUCountPerNode", Unit::Count)?.filter(|each| each.wanted > 0) {
        let gpus = Request::of(&each).times(nodes);
        draft.spec.resources.gpus = Some(gpus.count()?);
        accept(draft, "gpus", gpus)?;
    }
    if let Some(time) = time_request(section, program)? {
        draft.spec.resources.time = Some(Duration::from_secs(time.amount));
        accept(draft, "time", time)?;
    }
    Ok(())
}

/// Validates after each resource, so that a fault is laid at the element that brought it.
fn accept(draft: &mut Draft, key: &'static str, request: Request) -> Result<(), Refusal> {
    draft.origins.insert(key, request.element.origin());
    draft.spec.resources.validate().map_err(|cause| request.element.blame(cause))
}

/// The number of nodes asked for (or one), unless only another that the file allows gives the totals that it wants.
fn node_request<'a>(asked: Option<Range<'a>>, demands: [&Demand<'a>; 2]) -> Option<Request<'a>> {
    let gives_totals = |nodes: u64| {
        nodes > 0
            && asked.as_ref().is_none_or(|asked| asked.allows(nodes))
            && demands.iter().all(|demand| demand.total.as_ref().is_none_or(|total| demand.allows(total.wanted, nodes)))
    };
    let first = asked.as_ref().map(Request::of);
    if first.is_some_and(|first| first.amount == 0) || gives_totals(first.map_or(1, |first| first.amount)) {
        return first;
    }
    let implied = demands.iter().find_map(|demand| {
        let amount = demand.implied_nodes()?.into_iter().find(|nodes| gives_totals(*nodes))?;
        Some(Request { amount, element: asked.as_ref().or(demand.each.as_ref())?.element })
    });
    implied.or(first)
}

/// The job is stopped at the memory that it asks for, so it asks for the most that any element mentions.
fn memory_request<'a>(
    physical: Option<Request<'a>>,
    section: Option<Element<'a>>,
    program: Element<'a>,
    nodes: u64,
) -> Result<Option<Request<'a>>, Refusal> {
    let limit = Range::find(Some(program), "MemoryLimit", Unit::Bytes)?.map(|limit| Request::of(&limit).times(nodes));
    let real = limit.into_iter().chain(physical).max_by_key(|request| request.amount);
    if let (Some(limit), Some(real)) = (limit, real)
        && limit.amount < real.amount
    {
        limit.element.ignore(&format!("{} asks for more", real.element.name()));
    }
    let virtual_memory = Demand::find(section, "VirtualMemory", Unit::Bytes)?.on(nodes)?;
    let request = or_stand_in(real, virtual_memory, "physical memory");
    match request {
        Some(huge) if huge.amount >= 1 << 62 => return Err(huge.element.refuse("asks for more than any cluster has")),
        Some(tiny) if tiny.amount < Bytes::MIB => {
            tiny.element.warn(format!("asks for only {} bytes; JSDL does not count in megabytes", tiny.amount));
        }
        _ => {}
    }
    Ok(request)
}

fn time_request<'a>(section: Option<Element<'a>>, program: Element<'a>) -> Result<Option<Request<'a>>, Refusal> {
    let limit = Range::find(Some(program), "WallTimeLimit", Unit::Seconds)?;
    let wallclock = Range::find(section, "WallclockTime", Unit::Seconds)?;
    if let (Some(limit), Some(wallclock)) = (&limit, &wallclock)
        && !wallclock.allows(limit.wanted)
    {
        return Err(limit.element.refuse(format!(
            "is {} seconds, which WallclockTime (line {}) does not allow; make them agree, or keep one",
            limit.wanted,
            wallclock.element.line()
        )));
    }
    let processor_times = [
        Range::find(section, "IndividualCPUTime", Unit::Seconds)?,
        Range::find(section, "TotalCPUTime", Unit::Seconds)?,
        Range::find(Some(program), "CPUTimeLimit", Unit::Seconds)?,
    ];
    let wall = limit.or(wallclock).as_ref().map(Request::of);
    Ok(or_stand_in(wall, processor_times.iter().flatten().map(Request::of), "wall-clock time"))
}

/// Sites meter neither processor time nor virtual memory, but either is a better guide than the default.
fn or_stand_in<'a>(
    mut chosen: Option<Request<'a>>,
    stand_ins: impl IntoIterator<Item = Request<'a>>,
    what: &str,
) -> Option<Request<'a>> {
    for stand_in in stand_ins {
        match chosen {
            Some(Request { element, .. }) => {
                stand_in.element.ignore(&format!("only {what} is limited, and {} sets that", element.name()));
            }
            None => {
                stand_in.element.warn(format!("is taken as the job's {what}, which the file does not give"));
                chosen = Some(stand_in);
            }
        }
    }
    chosen
}
