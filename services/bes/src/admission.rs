//! The site's last word on an assignment. The gridqueue should have checked the same, and is not relied on.

use gridcoop_model::{Assignment, BesOffer, Cores, Footprint, JobSpec, Outcome};

use crate::BesConfig;

/// What attempts that have not ended hold.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Load {
    pub jobs: u32,
    pub footprint: Footprint,
}

impl Load {
    pub(crate) fn plus(self, footprint: Footprint) -> Self {
        Self { jobs: self.jobs + 1, footprint: self.footprint.plus(footprint) }
    }

    pub(crate) fn minus(self, footprint: Footprint) -> Self {
        Self { jobs: self.jobs - 1, footprint: self.footprint.minus(footprint) }
    }

    fn is_within(self, jobs: Option<u32>, cores: Option<Cores>) -> bool {
        jobs.is_none_or(|max| self.jobs <= max) && cores.is_none_or(|max| self.footprint.cores <= max)
    }
}

/// `Refused` for a job that this BES will never run, and `Withdrawn` for one that it has no room for now.
pub(crate) fn check(
    config: &BesConfig,
    offer: &BesOffer,
    assignment: &Assignment,
    spec: &JobSpec,
    (all, on_link): (Load, Load),
) -> Result<(), (Outcome, String)> {
    let (need, owner) = (spec.resources.footprint(), &assignment.owner);
    let time = spec.resources.time_limit();
    let fitting: u32 =
        offer.nodes.iter().filter(|kind| spec.resources.per_node().fits_in(kind.size)).map(|kind| kind.count).sum();
    let never = if assignment.bes != config.name || assignment.provider != config.institution {
        "it was assigned to another BES".into()
    } else if assignment.cores != need.cores || assignment.time_limit_seconds < time.as_secs() {
        "its assignment would pay for less than it asks".into()
    } else if !offer.admits(&owner.user) {
        format!("the site does not admit {}", owner.user)
    } else if spec.private && owner.institution != config.institution {
        "it is private to another institution".into()
    } else if offer.max_time.is_some_and(|max| time > max) {
        "its time limit is past the site's".into()
    } else if fitting < spec.resources.node_count() {
        "the site has too few nodes of its size".into()
    } else if all.plus(need).is_within(offer.max_jobs, offer.max_cores)
        && all.plus(need).footprint.fits_in(offer.capacity())
        && on_link.plus(need).is_within(offer.link_max_jobs, offer.link_max_cores)
    {
        return Ok(());
    } else {
        return Err((Outcome::Withdrawn, "the site's caps leave no room for it now".into()));
    };
    Err((Outcome::Refused, never))
}

#[cfg(test)]
mod tests {
    use gridcoop_model::{AttemptId, Digest, Factor, JobId, NodeKind, Owner, Prices, Timestamp};

    use super::*;

    fn outcome(change: impl FnOnce(&mut Assignment, &mut JobSpec, &mut Load)) -> Option<Outcome> {
        let name = |text: &str| text.parse().unwrap();
        let config: BesConfig = toml::from_str("name = 'hill'\ninstitution = 'north'\nbackend = 'local'").unwrap();
        let offer = BesOffer {
            nodes: vec![NodeKind { count: 1, size: Footprint { cores: Cores(4), ..Default::default() } }],
            link_max_jobs: Some(1),
            users: Some([name("ada")].into()),
            ..Default::default()
        };
        let (mut spec, mut load) = (JobSpec::default(), Load::default());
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
            cores: Cores(1),
            rate: Prices::default().rate(&spec.resources, Factor::ONE),
            time_limit_seconds: 3600,
            grace_seconds: 10,
            assigned_at: Timestamp(0),
        };
        change(&mut assignment, &mut spec, &mut load);
        check(&config, &offer, &assignment, &spec, (load, load)).err().map(|(outcome, _)| outcome)
    }

    #[test]
    fn the_site_has_the_last_word() {
        let refused = Some(Outcome::Refused);
        assert_eq!(outcome(|_, _, _| ()), None);
        assert_eq!(outcome(|assignment, _, _| assignment.bes = "lake".parse().unwrap()), refused);
        assert_eq!(outcome(|assignment, _, _| assignment.owner.user = "ben".parse().unwrap()), refused);
        assert_eq!(outcome(|_, spec, _| spec.resources.cores = Some(Cores(2))), refused);
        assert_eq!(outcome(|_, spec, _| spec.resources.gpus = Some(1)), refused);
        assert_eq!(outcome(|_, spec, _| spec.private = true), refused);
        assert_eq!(outcome(|_, _, load| load.jobs = 1), Some(Outcome::Withdrawn));
    }
}
