//! DAGMan's files, run from end to end.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::harness::{Coop, Slurm, bill, column, local_bes, repository, skip};

#[test]
fn the_mosaic_is_made_across_two_slurm_clusters() {
    let has_montage = Path::new("/usr/bin/mProjectPP").exists();
    let Some(()) = has_montage.then_some(()).or_else(|| skip("montage is not installed")) else { return };
    let Some(hill) = Slurm::up("hill", 2) else { return };
    let Some(lake) = Slurm::up("lake", 2) else { return };
    let coop = Coop::up(&(hill.bes("north") + &lake.bes("south")));

    let job = coop.submit(&[repository("examples/mosaic/mosaic.dag").to_str().unwrap()]);
    (1..=11).for_each(|node| drop(coop.stdout(&["wait", &format!("{job}.{node}")])));
    coop.stdout(&["fetch", &job, "out"]);
    assert_eq!(Vec::from_iter(column(&bill(&coop, 11), "bes")), ["hill", "lake"]);

    // A FITS file has a header of 80-byte cards, padded to blocks of 2880 bytes, and then its pixels.
    let fits = fs::read(coop.cwd.join("out/mosaic.fits")).unwrap();
    let cards = fits.chunks(80).map(String::from_utf8_lossy).take_while(|card| card.trim_end() != "END");
    let cards: Vec<_> = cards.collect();
    let side = |name| cards.iter().find(|card| card.starts_with(name)).unwrap()[10..30].trim();
    assert_eq!((side("NAXIS1"), side("NAXIS2")), ("322", "322"));
    let pixels = fits[((cards.len() + 1) * 80).next_multiple_of(2880)..].chunks(8).take(322 * 322);
    let pixels = pixels.map(|bytes| f64::from_be_bytes(bytes.try_into().unwrap()));
    let pixels: Vec<_> = pixels.filter(|pixel| !pixel.is_nan()).collect();
    let mean = pixels.iter().sum::<f64>() / pixels.len() as f64;
    assert!((mean - 25.0).abs() < 1.0 && pixels.len() > 100_000, "{mean} over {}", pixels.len());
    assert!(pixels.iter().all(|pixel| (pixel - mean).abs() < 2.0), "the backgrounds are not matched");
    assert!(fs::read(coop.cwd.join("out/mosaic.png")).unwrap().starts_with(b"\x89PNG"));
}

const DAG: &str = r#"
SUBMIT-DESCRIPTION step {
  executable = step
  arguments = $(JOB) $(RETRY) $(DAG_STATUS) $(FAILED_COUNT)
}
JOB low step
JOB high step
JOB flaky step
JOB forgiven step
JOB broken step
JOB child step
FINAL last step
CATEGORY ALL_NODES single
MAXJOBS single 1
PRIORITY high 10
RETRY flaky 2
SCRIPT PRE forgiven step pre $JOB
SCRIPT POST forgiven step post $RETURN
PARENT low high CHILD flaky
PARENT flaky CHILD forgiven
PARENT forgiven CHILD broken
PARENT broken CHILD child
"#;

#[test]
fn a_dag_retries_runs_its_scripts_and_final_node_and_goes_on_after_a_restart() {
    let coop = Coop::up(&local_bes("hill", "north", 4));
    let step = format!(
        r#"#!/bin/sh
here={}
mkdir "$here/running" || echo overlap >>"$here/trace"
trap 'rmdir "$here/running"' EXIT
echo "$*" >>"$here/trace"
echo "$1" >"$1.made"
case $1 in
  flaky) [ "$2" = 1 ] ;;
  forgiven) exit 7 ;;
  broken) [ -e "$here/mended" ] ;;
  child) cat low.made pre.made broken.made >gathered ;;
esac
"#,
        coop.cwd.display()
    );
    fs::set_permissions(coop.write("step", step), fs::Permissions::from_mode(0o755)).unwrap();
    coop.write("steps.dag", DAG);

    let job = coop.submit(&["steps.dag"]);
    coop.await_state(&job, "failed");
    let first = "high 0 0 0\nlow 0 0 0\nflaky 0 0 0\nflaky 1 0 0\npre forgiven\nforgiven 0 0 0\npost 7\n\
        broken 0 0 0\nlast 0 2 1\n";
    assert_eq!(coop.read("trace"), first);

    coop.write("mended", "");
    coop.stdout(&["restart", "--failed", &job]);
    coop.stdout(&["wait", &job]);
    let trace = coop.read("trace");
    let again: Vec<_> = trace[first.len()..].lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(again, ["broken", "child", "last"]);
    coop.stdout(&["fetch", &job, "out"]);
    assert_eq!(coop.read("out/gathered"), "low\npre\nbroken\n");
}
