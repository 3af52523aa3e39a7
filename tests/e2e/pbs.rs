//! PBS: on a stand-in, or on the real server whose commands are in the folder `COOP_TEST_PBS`.

mod backend;
mod cluster;
mod likeness;

use self::cluster::{Cluster, History};
use crate::conformance::conforms;
use crate::harness::eventually;

fn occupy(hill: &Cluster, script: &str) {
    let job = hill.run(&["qsub", "-N", "own", "-l", "select=1:ncpus=8", "-o", "/dev/null", "-j", "oe"], script).ok();
    eventually("the site's own job runs", || hill.run(&["qstat", "-f", job.trim()], "").ok().contains("job_state = R"));
}

#[test]
fn pbs_conforms_with_history() {
    let Some(hill) = Cluster::up(History::On) else { return };
    conforms(&hill.bes(), Some(&|script| occupy(&hill, script)));
}

#[test]
fn pbs_conforms_without_history() {
    let Some(hill) = Cluster::up(History::Off) else { return };
    conforms(&hill.bes(), Some(&|script| occupy(&hill, script)));
}
