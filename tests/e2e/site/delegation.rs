//! Several clusters offered as one BES.

use crate::harness::{Coop, Slurm, assert_has, bill, column, hold_until, local_bes, rows};

#[test]
fn a_campus_offers_two_clusters_and_a_workstation_as_one_bes() {
    let Some(old) = Slurm::up("old", 2) else { return };
    let Some(new) = Slurm::up("new", 4) else { return };
    let delegates = [
        old.bes("north"),
        new.bes("north"),
        local_bes("desk", "north", 1) + "features = ['matlab']\nsoftware = { abacus = { env = { WHERE = 'desk' } } }\n",
    ];
    let coop = Coop::up(&format!(
        "[[bes]]\nname = 'campus'\ninstitution = 'north'\nbackend = 'delegate'\n{}",
        delegates.concat().replace("[[bes]]", "[[bes.delegate]]")
    ));
    let listed = rows(&coop, &["bes", "list"]);
    assert!(listed.len() == 1 && listed[0]["capacity"]["cores"] == 7, "{listed:#?}");
    assert_has(&coop.run(&["submit", "--cores", "5", "--", "true"]).fails(2), "has 4 on a node");

    let script = format!("echo ${{SLURM_CLUSTER_NAME:-desk}}; {}", hold_until(&coop, "go"));
    let jobs = [["--cores", "2"], ["--cores", "2"], ["--feature", "matlab"], ["--cores", "2"]].map(|need| {
        let job = coop.submit(&[&need[..], &["--", "sh", "-c", &script]].concat());
        coop.await_state(&job, "running");
        job
    });
    coop.kill("bes-campus");
    coop.write("go", "");
    assert_eq!(jobs.map(|job| coop.stdout(&["logs", "-f", &job])), ["old\n", "new\n", "desk\n", "new\n"]);
    assert_eq!(Vec::from_iter(column(&bill(&coop, 4), "bes")), ["campus"]);
    assert_eq!(Vec::from_iter(column(&rows(&coop, &["bes", "audit"]), "cluster")), ["desk", "new", "old"]);
    assert_eq!(coop.stdout(&["run", "--software", "abacus", "--", "printenv", "WHERE"]), "desk\n");
    assert_has(&coop.run(&["run", "--cores", "2", "--feature", "matlab", "--", "true"]).fails(1), "campus refused it");
}
