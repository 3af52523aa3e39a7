//! A site whose only way to the co-operative goes dead, while its BES and its Slurm work on.

use super::{LoginNode, PASSWORD, Proxy, invite};
use crate::harness::{Coop, Run, Slurm, bill, eventually, local_bes};
use crate::slurm::assert_each_is_charged_once;

#[test]
fn jobs_that_go_on_while_the_link_is_cut_race_their_replacements() {
    let Some(hill) = Slurm::up("hill", 2) else { return };
    let coop = Coop::up(&format!("{}[gridqueue]\nlost_after = '3s'", local_bes("lake", "north", 2)));
    let (node, proxy) = (LoginNode::new(), Proxy::to(&coop.url));
    let mut join = node.command(&["bes", "join", "-", "--backend=slurm", "--isolation=none", "--user=admin"]);
    Run::of(join.env("SLURM_CONF", hill.conf()).env("https_proxy", proxy.url(PASSWORD)), &invite(&coop, "hill")).ok();
    let _serving = node.serve(&coop, "bes", "hill");

    coop.stdout(&["queue", "unlink", "regular", "lake"]);
    let (home, go) = (node.path(""), node.path("go"));
    let winners = ["hill", "lake"];
    let jobs = winners.map(|winner| {
        let may_end = format!("[ $COOP_BES = {winner} -a -e {} -o ! -d {} ]", go.display(), home.display());
        coop.submit(&["--", "sh", "-c", &format!("echo $COOP_BES; until {may_end}; do sleep 0.05; done")])
    });
    let logs = || jobs.each_ref().map(|job| coop.stdout(&["logs", job]));
    eventually("both run on Slurm", || logs() == ["hill\n"; 2]);
    coop.stdout(&["queue", "link", "regular", "lake"]);

    proxy.set_cut(true);
    eventually("both are given up for lost", || jobs.iter().all(|job| coop.status(job)["attempts"] == 2));
    std::fs::write(&go, "").unwrap();
    coop.await_state(&jobs[1], "succeeded");
    eventually("the other has ended on Slurm", || hill.completed().len() == 1);
    proxy.set_cut(false);

    eventually("the loser on Slurm is stopped", || hill.completed().len() == 2);
    assert_each_is_charged_once(&coop, &jobs);
    assert_eq!(logs(), winners.map(|winner| format!("{winner}\n")));
    assert_eq!(bill(&coop, 2).iter().filter(|row| row["amount_micros"] != 0).count(), 2);
}
