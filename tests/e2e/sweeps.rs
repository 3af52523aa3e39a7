//! Parameter sweeps, from a JSDL file to their members' outputs.

use std::fs;

use crate::harness::{Coop, local_bes, repository};

#[test]
fn a_sweep_gives_each_member_its_values_however_many_there_are() {
    let coop = Coop::up(&local_bes("hill", "north", 2));
    let grid = fs::read_to_string(repository("crates/jobspec/src/tests/grid.jsdl")).unwrap();
    coop.write("template", "@gas@ at @t@");
    coop.write("grid.jsdl", &grid);
    let job = coop.submit(&["grid.jsdl"]);
    coop.stdout(&["wait", &job]);
    assert_eq!(coop.stdout(&["fetch", &job, "all"]).lines().count(), 4);
    for (gas, t) in [("néon", 0.1), ("néon", 0.3), ("argon", 0.1), ("argon", 0.3)] {
        assert_eq!(coop.read(&format!("all/{gas}-at-{t}.txt")), format!("{gas} at {t}"));
    }

    coop.write("million.jsdl", grid.replace("end=\"0.3\"", "end=\"50000.1\""));
    assert_eq!(coop.json(&["check", "million.jsdl"])["count"], 1_000_000);
    let job = coop.submit(&["million.jsdl"]);
    let third = format!("{job}.3");
    coop.await_state(&third, "succeeded");
    assert_eq!(coop.stdout(&["logs", &third]), "néon at 0.4");
    coop.stdout(&["cancel", &job]);
    coop.await_state(&job, "cancelled");
}
