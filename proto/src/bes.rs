//! A BES's offer and snapshot on the wire.

use std::collections::BTreeSet;

use gridcoop_model::{BesOffer, BesSnapshot, Bytes, Cores, Footprint, Invalid, Name, NodeKind};

use crate::{duration, v1, wire_duration};

impl From<Footprint> for v1::Footprint {
    fn from(footprint: Footprint) -> Self {
        Self { cores: footprint.cores.0, memory_bytes: footprint.memory.0, gpus: footprint.gpus }
    }
}

impl From<v1::Footprint> for Footprint {
    fn from(footprint: v1::Footprint) -> Self {
        Self { cores: Cores(footprint.cores), memory: Bytes(footprint.memory_bytes), gpus: footprint.gpus }
    }
}

impl From<&BesOffer> for v1::BesOffer {
    fn from(offer: &BesOffer) -> Self {
        let texts = |names: &BTreeSet<Name>| names.iter().map(ToString::to_string).collect();
        let kind = |kind: &NodeKind| v1::bes_offer::NodeKind { count: kind.count, size: Some(kind.size.into()) };
        Self {
            backend: offer.backend.clone(),
            order: offer.order,
            nodes: offer.nodes.iter().map(kind).collect(),
            features: texts(&offer.features),
            max_time: offer.max_time.map(wire_duration),
            max_cores: offer.max_cores.map(|cores| cores.0),
            max_jobs: offer.max_jobs,
            link_max_cores: offer.link_max_cores.map(|cores| cores.0),
            link_max_jobs: offer.link_max_jobs,
            max_queued: offer.max_queued,
            users: offer.users.as_ref().map(|users| v1::bes_offer::Users { names: texts(users) }),
        }
    }
}

impl TryFrom<v1::BesOffer> for BesOffer {
    type Error = Invalid;

    fn try_from(offer: v1::BesOffer) -> Result<Self, Invalid> {
        let names = |texts: Vec<String>| texts.iter().map(|text| text.parse()).collect::<Result<_, Invalid>>();
        let kind =
            |kind: v1::bes_offer::NodeKind| NodeKind { count: kind.count, size: kind.size.unwrap_or_default().into() };
        Ok(Self {
            backend: offer.backend.parse::<Name>()?.to_string(),
            order: offer.order,
            nodes: offer.nodes.into_iter().map(kind).collect(),
            features: names(offer.features)?,
            max_time: offer.max_time.map(duration),
            max_cores: offer.max_cores.map(Cores),
            max_jobs: offer.max_jobs,
            link_max_cores: offer.link_max_cores.map(Cores),
            link_max_jobs: offer.link_max_jobs,
            max_queued: offer.max_queued,
            users: offer.users.map(|users| names(users.names)).transpose()?,
        })
    }
}

impl From<&BesSnapshot> for v1::BesSnapshot {
    fn from(snapshot: &BesSnapshot) -> Self {
        Self {
            usable: Some(snapshot.usable.into()),
            expected_wait: Some(wire_duration(snapshot.expected_wait)),
            closed: snapshot.closed.clone(),
        }
    }
}

impl From<v1::BesSnapshot> for BesSnapshot {
    fn from(snapshot: v1::BesSnapshot) -> Self {
        Self {
            usable: snapshot.usable.unwrap_or_default().into(),
            expected_wait: snapshot.expected_wait.map(duration).unwrap_or_default(),
            closed: snapshot.closed,
        }
    }
}
