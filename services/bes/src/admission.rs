//! The site's last word on an assignment. The gridqueue should have checked the same, and is not relied on.

use gridcoop_model::{Assignment, BesOffer, Cores, Footprint, JobSpec, Owner, Resources};

use crate::BesConfig;

/// What attempts that have not ended hold.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub jobs: u32,
    pub footprint: Footprint,
}

impl Load {
    pub(crate) fn of(footprint: Footprint) -> Self {
        Self { jobs: 1, footprint }
    }

    pub(crate) fn plus(self, other: Self) -> Self {
        Self { jobs: self.jobs + other.jobs, footprint: self.footprint.plus(other.footprint) }
    }

    pub(crate) fn minus(self, other: Self) -> Self {
        Self { jobs: self.jobs - other.jobs, footprint: self.footprint.minus(other.footprint) }
    }

    fn is_within(self, jobs: Option<u32>, cores: Option<Cores>) -> bool {
        jobs.is_none_or(|max| self.jobs <= max) && cores.is_none_or(|max| self.footprint.cores <= max)
    }
}

/// Why the assignment is not one that this BES may act on, if it is not.
pub(crate) fn flaw(config: &BesConfig, assignment: &Assignment, spec: &JobSpec) -> Option<&'static str> {
    let asked = &spec.resources;
    if assignment.bes != config.name || assignment.provider != config.institution {
        Some("it was assigned to another BES")
    } else if assignment.cores != asked.footprint().cores
        || assignment.time_limit_seconds < asked.time_limit().as_secs()
    {
        Some("its assignment would pay for less than it asks")
    } else {
        (spec.private && assignment.owner.institution != config.institution)
            .then_some("it is private to another institution")
    }
}

/// Why a job could never run under an offer, if it could not.
pub(crate) fn misfit(offer: &BesOffer, owner: &Owner, asked: &Resources) -> Option<String> {
    let fitting: u32 =
        offer.nodes.iter().filter(|kind| asked.per_node().fits_in(kind.size)).map(|kind| kind.count).sum();
    if !offer.admits(owner) {
        Some(format!("the site does not admit {}", owner.user))
    } else if offer.max_time.is_some_and(|max| asked.time_limit() > max) {
        Some("its time limit is past the site's".into())
    } else if offer.max_nodes.map_or(fitting, |max| max.min(fitting)) < asked.node_count() {
        Some("the site has too few nodes of its size".into())
    } else if !has_room(offer, asked.footprint(), Default::default()) {
        Some("it is larger than the site's caps".into())
    } else {
        asked
            .features
            .difference(&offer.features)
            .next()
            .map(|feature| format!("the site lacks the feature {feature} there"))
    }
}

/// The loads are over all queues, and on the offer's own.
pub(crate) fn has_room(offer: &BesOffer, need: Footprint, (all, on_link): (Load, Load)) -> bool {
    let (all, on_link) = (all.plus(Load::of(need)), on_link.plus(Load::of(need)));
    all.is_within(offer.max_jobs, offer.max_cores)
        && all.footprint.fits_in(offer.capacity())
        && on_link.is_within(offer.link_max_jobs, offer.link_max_cores)
}

#[cfg(test)]
mod tests {
    use gridcoop_model::{AttemptId, Digest, Factor, JobId, Name, NodeKind, People, Prices, Timestamp};

    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    fn offer() -> BesOffer {
        BesOffer {
            nodes: vec![NodeKind { count: 2, size: Footprint { cores: Cores(4), ..Default::default() } }],
            link_max_jobs: Some(1),
            max_nodes: Some(1),
            allowed: Some(People { institutions: [name("south")].into(), ..Default::default() }),
            denied: People { users: [name("ben")].into(), ..Default::default() },
            ..Default::default()
        }
    }

    fn is_taken(change: impl FnOnce(&mut Assignment, &mut JobSpec)) -> bool {
        let config: BesConfig = toml::from_str("name = 'hill'\ninstitution = 'north'\nbackend = 'local'").unwrap();
        let mut spec = JobSpec::default();
        spec.resources.cores = Some(Cores(2));
        let mut assignment = Assignment {
            attempt: AttemptId(uuid::Uuid::nil()),
            job: JobId(1).into(),
            spec: Digest([0; 32]),
            owner: Owner { user: name("ada"), institution: name("south") },
            groups: Vec::new(),
            queue: name("low"),
            preemptible: true,
            bes: name("hill"),
            provider: name("north"),
            cores: Cores(2),
            rate: Prices::default().rate(&spec.resources, Factor::ONE),
            time_limit_seconds: 3600,
            grace_seconds: 10,
            assigned_at: Timestamp(0),
        };
        change(&mut assignment, &mut spec);
        flaw(&config, &assignment, &spec).is_none() && misfit(&offer(), &assignment.owner, &spec.resources).is_none()
    }

    #[test]
    fn the_site_has_the_last_word() {
        assert!(is_taken(|_, _| ()));
        assert!(!is_taken(|assignment, _| assignment.bes = name("lake")));
        assert!(!is_taken(|assignment, _| assignment.owner.user = name("ben")));
        assert!(!is_taken(|assignment, _| assignment.owner.institution = name("west")));
        assert!(!is_taken(|_, spec| spec.resources.cores = Some(Cores(3))));
        assert!(!is_taken(|_, spec| spec.resources.gpus = Some(1)));
        assert!(!is_taken(|_, spec| spec.resources.nodes = Some(2)));
        assert!(!is_taken(|_, spec| spec.private = true));
    }

    #[test]
    fn a_links_cap_counts_only_its_own_jobs() {
        let (need, one) = (Footprint::default(), Load::of(Footprint::default()));
        assert!(has_room(&offer(), need, (one, Load::default())));
        assert!(!has_room(&offer(), need, (one, one)));
    }
}
