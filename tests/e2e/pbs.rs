//! PBS: on a stand-in, or on the real server whose commands are in the folder `COOP_TEST_PBS`.

mod backend;
mod cluster;
mod likeness;

use self::cluster::{Cluster, History};
use crate::conformance::conforms;

#[test]
fn pbs_conforms_with_history() {
    let Some(hill) = Cluster::up(History::On) else { return };
    conforms(&hill.bes());
}

#[test]
fn pbs_conforms_without_history() {
    let Some(hill) = Cluster::up(History::Off) else { return };
    conforms(&hill.bes());
}
