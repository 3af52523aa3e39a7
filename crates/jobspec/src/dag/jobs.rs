//! What each node runs. A job is made once, and shared by the nodes for which it would come out the same.

use std::collections::HashMap;
use std::rc::Rc;

use gridcoop_model::{Changes, JobSpec, Node, limits};

use super::description::{Description, Items};
use super::files::{Job, Situation};
use super::graph::{Body, too_many};
use super::macros::{Leave, Scope, Usage, Value};
use super::program;
use super::reader::Reader;
use super::text::{self, At, join};
use crate::{Credential, Refusal, Source};

/// All that a job depends on, but for the texts of its node's values.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    /// A parsed file's address, and a queue statement or member of it.
    origin: (usize, usize),
    situation: Situation,
    values: Vec<(String, bool, Option<Leave>)>,
}

/// The jobs of one shape whose making read the same values.
struct Family {
    read: Vec<usize>,
    /// By those values' texts: the job, and the values for its placeholders.
    jobs: HashMap<Vec<String>, (u32, Vec<usize>)>,
}

#[derive(Default)]
pub(super) struct Jobs {
    pub specs: Vec<JobSpec>,
    pub sources: Vec<Vec<Source>>,
    pub credentials: Vec<Credential>,
    families: HashMap<Shape, Vec<Family>>,
}

/// A node of a DAG file, in one of the places where that file is used.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub values: &'a [Value<'a>],
    pub situation: &'a Situation,
    pub at: &'a At,
    pub reader: &'a Reader<'a>,
}

/// For each queue statement, its rows and the number of jobs for each.
pub(super) struct Plan(Vec<(Vec<String>, usize)>);

impl Plan {
    pub(super) fn of(body: &Body, request: Request) -> Result<Self, Refusal> {
        let description = match body {
            Body::Submit(description) => description,
            Body::Foreign(foreign) => {
                return Ok(Self(vec![(vec![String::new()], foreign.draft.spec.member_count() as usize)]));
            }
            _ => return Ok(Self(vec![(vec![String::new()], 1)])),
        };
        let mut plan = Self(Vec::new());
        for queue in &description.queues {
            let expand = |text: &str| match text.contains('$') {
                true => {
                    Scope::new(&description.assignments[..queue.after], request.values, request.at, request.reader)?
                        .expand(text, &queue.at)
                }
                false => Ok(text.to_owned()),
            };
            let rows = match &queue.items {
                Items::Rows(rows) => rows.clone(),
                Items::File(file) => {
                    let bytes = request.reader.bytes(&join(&request.situation.folder, &expand(file)?), &queue.at)?;
                    let text = text::decode(&bytes);
                    queue.at.check_text(&text)?;
                    text.lines().map(str::trim).filter(|row| !row.is_empty()).map(String::from).collect()
                }
            };
            request.reader.spend(rows.iter().map(|row| row.len() + 24).sum(), &queue.at)?;
            let count = queue.at.number::<u32>("queue", &expand(&queue.count)?)? as usize;
            if rows.len() * count > limits::NODES {
                return Err(too_many(&queue.at));
            }
            plan.0.push((rows, count));
        }
        match plan.count() {
            0 => Err(description.queues[0].at.refuse("this queues no job")),
            _ => Ok(plan),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.iter().map(|(rows, count)| rows.len() * count).sum()
    }
}

impl Jobs {
    /// They have no names yet.
    pub(super) fn nodes(&mut self, body: &Body, plan: &Plan, request: Request) -> Result<Vec<Node>, Refusal> {
        match body {
            Body::Submit(description) => self.queued(description, plan, request),
            Body::Foreign(foreign) => (0..plan.count())
                .map(|member| {
                    self.shared((Rc::as_ptr(foreign).addr(), member), request, || {
                        let scope = Scope::new(&[], request.values, request.at, request.reader)?;
                        finish(foreign.job(member as u32, request.values, request.situation, &scope)?, scope, request)
                    })
                })
                .collect(),
            _ => {
                let node = self.shared((0, 0), request, || {
                    let (mut job, scope) =
                        (Job::default(), Scope::new(&[], request.values, request.at, request.reader)?);
                    job.settle(&request.situation.folder, &scope);
                    (job.spec.executable, job.spec.changes) = ("true".into(), Changes::All);
                    finish(job, scope, request)
                });
                Ok(vec![node?])
            }
        }
    }

    /// A script that is a node of its own, because it belongs to several jobs.
    pub(super) fn script(&mut self, line: &Rc<str>, status: Option<&str>, request: Request) -> Result<Node, Refusal> {
        self.shared((line.as_ptr().addr(), status.map_or(0, str::len)), request, || {
            let (mut job, scope) = (Job::default(), Scope::new(&[], request.values, request.at, request.reader)?);
            job.settle(&request.situation.folder, &scope);
            job.inherit_home(request.situation);
            let script = job.script(line, status, request.situation, &scope)?;
            (job.spec.executable, job.spec.arguments, job.spec.changes) =
                (script.executable, script.arguments, Changes::All);
            finish(job, scope, request)
        })
    }

    fn queued(&mut self, description: &Rc<Description>, plan: &Plan, request: Request) -> Result<Vec<Node>, Refusal> {
        let mut nodes = Vec::new();
        for (queue, (rows, count)) in description.queues.iter().zip(&plan.0) {
            for (index, row, step) in
                rows.iter().enumerate().flat_map(|(index, row)| (0..*count).map(move |step| (index, row, step)))
            {
                let mut values = request.values.to_vec();
                let numbers = [("process", nodes.len()), ("itemindex", index), ("step", step)];
                values.extend(numbers.map(|(name, number)| Value {
                    name,
                    text: number.to_string().into(),
                    appended: false,
                }));
                values.extend(queue.fields(row).map(|(name, text)| Value { name, text: text.into(), appended: true }));
                let request = Request { values: &values, ..request };
                nodes.push(self.shared((Rc::as_ptr(description).addr(), queue.after), request, || {
                    let scope =
                        Scope::new(&description.assignments[..queue.after], &values, request.at, request.reader)?;
                    finish(program::job(&scope, request.situation)?, scope, request)
                })?);
            }
        }
        Ok(nodes)
    }

    fn shared(
        &mut self,
        origin: (usize, usize),
        request: Request,
        make: impl FnOnce() -> Result<(Job, Usage), Refusal>,
    ) -> Result<Node, Refusal> {
        request
            .reader
            .spend(request.values.iter().map(|value| 8 + value.name.len() + value.text.len()).sum(), request.at)?;
        let values = request.values.iter().map(|value| (value.name.into(), value.appended, value.needs())).collect();
        let families = self.families.entry(Shape { origin, situation: request.situation.clone(), values }).or_default();
        let texts =
            |positions: &[usize]| positions.iter().map(|at| request.values[*at].text.to_string()).collect::<Vec<_>>();
        if let Some((job, left)) = families.iter().find_map(|family| family.jobs.get(&texts(&family.read))) {
            return Ok(Node { job: *job, values: texts(left), ..Node::default() });
        }
        let (job, Usage { left, read }) = make()?;
        let node = Node { job: self.specs.len() as u32, values: texts(&left), ..Node::default() };
        let read = Vec::from_iter(read);
        let (key, made) = (texts(&read), (node.job, left));
        match families.iter_mut().find(|family| family.read == read) {
            Some(family) => drop(family.jobs.insert(key, made)),
            None => families.push(Family { read, jobs: [(key, made)].into() }),
        }
        self.specs.push(job.spec);
        self.sources.push(job.sources);
        for credential in job.credentials {
            if !self.credentials.contains(&credential) {
                self.credentials.push(credential);
            }
        }
        Ok(node)
    }
}

fn finish(mut job: Job, scope: Scope, request: Request) -> Result<(Job, Usage), Refusal> {
    job.add_conduct(request.situation, &scope)?;
    job.spec.validate().map_err(|error| request.at.refuse(error))?;
    let scripts = [&request.situation.conduct.pre, &request.situation.conduct.post].into_iter().flatten();
    let texts = job.spec.arguments.iter().map(String::len).chain(scripts.map(|line| line.len()));
    request.reader.spend(size_of::<JobSpec>() + texts.sum::<usize>(), request.at)?;
    Ok((job, scope.usage.into_inner()))
}
