//! The attempts that the BES holds, and its open links. Every change is told to the right link as it is made.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use gridcoop_batch::Survey;
use gridcoop_model::{AttemptId, AttemptState, BesOffer, BesSnapshot, Footprint, Name, Timestamp};
use gridcoop_proto::v1::from_bes::Message;
use gridcoop_proto::{LINK_PROTOCOL, v1, wire_time};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::admission::Load;
use crate::{BesConfig, capacity};

/// What a gridqueue may say to an attempt's task.
#[derive(Clone, Default)]
pub(crate) struct Signals {
    pub stop: CancellationToken,
    pub acknowledged: CancellationToken,
}

struct Held {
    queue: Name,
    /// `None` for one that was not admitted or has been reported.
    footprint: Option<Footprint>,
    progress: v1::Progress,
    report: Option<v1::Report>,
    signals: Signals,
}

pub(crate) struct Roster {
    config: BesConfig,
    survey: Survey,
    snapshot: BesSnapshot,
    held: HashMap<AttemptId, Held>,
    loads: BTreeMap<Name, Load>,
    links: BTreeMap<Name, UnboundedSender<v1::FromBes>>,
}

impl Roster {
    pub(crate) fn new(config: BesConfig, survey: Survey) -> Self {
        let snapshot = capacity::snapshot(&survey, Footprint::default(), Duration::ZERO);
        Self { config, survey, snapshot, held: HashMap::new(), loads: BTreeMap::new(), links: BTreeMap::new() }
    }

    pub(crate) fn survey(&self) -> &Survey {
        &self.survey
    }

    pub(crate) fn offer(&self, queue: &Name) -> BesOffer {
        capacity::offer(&self.config, &self.survey, queue)
    }

    pub(crate) fn holds(&self, attempt: AttemptId) -> bool {
        self.held.contains_key(&attempt)
    }

    /// Over all queues, and on one.
    pub(crate) fn loads(&self, queue: &Name) -> (Load, Load) {
        (self.load(), self.loads.get(queue).copied().unwrap_or_default())
    }

    pub(crate) fn load(&self) -> Load {
        let add =
            |sum: Load, load: &Load| Load { jobs: sum.jobs + load.jobs, footprint: sum.footprint.plus(load.footprint) };
        self.loads.values().fold(Load::default(), add)
    }

    pub(crate) fn footprint(&self, attempt: AttemptId) -> Option<Footprint> {
        self.held.get(&attempt)?.footprint
    }

    /// The batch system's numbers for the attempts that have not been reported.
    pub(crate) fn batch_jobs(&self) -> Vec<String> {
        self.held
            .values()
            .filter(|held| held.report.is_none())
            .filter_map(|held| held.progress.batch_job.clone())
            .collect()
    }

    pub(crate) fn signals(&self, attempt: AttemptId) -> Option<&Signals> {
        self.held.get(&attempt).map(|held| &held.signals)
    }

    pub(crate) fn add(&mut self, attempt: AttemptId, queue: &Name, footprint: Option<Footprint>) -> Signals {
        let load = self.loads.entry(queue.clone()).or_default();
        *load = footprint.map_or(*load, |footprint| load.plus(footprint));
        let state = v1::AttemptState::Staging.into();
        let progress = v1::Progress { attempt: attempt.to_string(), state, ..Default::default() };
        let signals = Signals::default();
        self.held.insert(
            attempt,
            Held { queue: queue.clone(), footprint, progress, report: None, signals: signals.clone() },
        );
        signals
    }

    pub(crate) fn advance(
        &mut self,
        attempt: AttemptId,
        state: AttemptState,
        job: Option<&str>,
        started_at: Option<Timestamp>,
    ) {
        let Some(held) = self.held.get_mut(&attempt) else { return };
        held.progress.set_state(state.into());
        held.progress.batch_job = job.map(String::from);
        held.progress.started_at = started_at.map(wire_time);
        let (queue, message) = (held.queue.clone(), Message::Progress(held.progress.clone()));
        self.send(&queue, message);
    }

    /// Its room is free before the gridqueue hears, so the next assignment fits.
    pub(crate) fn report(&mut self, attempt: AttemptId, report: v1::Report) {
        let Some(held) = self.held.get_mut(&attempt) else { return };
        if let Some((footprint, load)) = held.footprint.take().zip(self.loads.get_mut(&held.queue)) {
            *load = load.minus(footprint);
        }
        held.progress.set_state(v1::AttemptState::Ended);
        held.report = Some(report.clone());
        let queue = held.queue.clone();
        self.send(&queue, Message::Report(report));
    }

    pub(crate) fn forget(&mut self, attempt: AttemptId) {
        self.held.remove(&attempt);
    }

    pub(crate) fn set_survey(&mut self, survey: Survey, snapshot: BesSnapshot) {
        let before = std::mem::replace(&mut self.survey, survey);
        for queue in self.links.keys() {
            let offer = self.offer(queue);
            if offer != capacity::offer(&self.config, &before, queue) {
                self.send(queue, Message::Offer((&offer).into()));
            }
            if snapshot != self.snapshot {
                self.send(queue, Message::Snapshot((&snapshot).into()));
            }
        }
        self.snapshot = snapshot;
    }

    /// Says hello, with all that is held for this queue, and repeats the reports that are not acknowledged.
    pub(crate) fn open_link(&mut self, queue: &Name, queues: &[Name], link: UnboundedSender<v1::FromBes>) {
        self.links.insert(queue.clone(), link);
        let held = self.held.values().filter(|held| held.queue == *queue && !held.signals.acknowledged.is_cancelled());
        let hello = v1::Hello {
            protocol: LINK_PROTOCOL,
            queue: queue.to_string(),
            offer: Some((&self.offer(queue)).into()),
            snapshot: Some((&self.snapshot).into()),
            held: held.clone().map(|held| held.progress.clone()).collect(),
            queues: queues.iter().map(Name::to_string).collect(),
        };
        self.send(queue, Message::Hello(hello));
        held.filter_map(|held| held.report.clone()).for_each(|report| self.send(queue, Message::Report(report)));
    }

    pub(crate) fn close_link(&mut self, queue: &Name) {
        self.links.remove(queue);
    }

    /// What does not arrive is made up for by the next hello.
    fn send(&self, queue: &Name, message: Message) {
        if let Some(link) = self.links.get(queue) {
            link.send(v1::FromBes { message: Some(message) }).ok();
        }
    }
}
