//! Commands that outlive the services which they talk to.

use super::{Background, assert_has, hold_until};
use crate::harness::{Coop, local_bes};

#[test]
fn run_wait_and_logs_survive_the_death_of_each_service() {
    let coop = Coop::up(&local_bes("hill", "north", 2));
    let services = ["gateway", "store", "gridqueue-regular", "identity", "bes-hill"];
    let steps = services.map(|service| format!("{}; echo {service}", hold_until(&coop, service)));
    let script = format!("echo start; {}; echo done > result", steps.join("; "));
    let mut run = Background::start(&coop, "run", &["run", "--output", "result", "--", "sh", "-c", &script]);
    let mut expected = "start\n".to_owned();
    run.await_stdout(&expected);
    let job = coop.json(&["status"])[0]["id"].to_string();
    let mut wait = Background::start(&coop, "wait", &["wait", &job]);
    let mut logs = Background::start(&coop, "logs", &["logs", "-f", &job]);
    logs.await_stdout(&expected);

    for service in services {
        coop.kill(service);
        coop.write(service, "");
        expected += &format!("{service}\n");
        run.await_stdout(&expected);
        logs.await_stdout(&expected);
    }
    [&mut run, &mut wait, &mut logs].into_iter().for_each(|command| command.exits_with(0));
    assert_eq!([run.stdout(), logs.stdout(), coop.read("result")], [&expected, &expected, "done\n"]);
    assert_has(&run.stderr(), "trying again");

    coop.down().ok();
    assert_has(&coop.run(&["status"]).fails(1), &format!("cannot reach the co-operative at {}", coop.url));
}
