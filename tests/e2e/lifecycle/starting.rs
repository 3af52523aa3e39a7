//! What `coop up` answers, and what it refuses.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::processes_naming;
use crate::harness::{Coop, Run, User, column, eventually, local_bes};

#[test]
fn a_bad_configuration_is_refused_before_anything_starts() {
    let coop = Coop::stopped();
    let error = coop.try_start(Some(&format!("{}max_job = 3\n", local_bes("hill", "north", 2)))).fails(2);
    assert!(error.contains("coop.toml:7") && error.contains("max_job"), "{error}");
    assert!(!coop.dir.exists());

    coop.write("plane.toml", "\ncertificate = 'ca.pem'");
    let error = coop.run(&["serve", "ledger", "--config", "plane.toml"]).fails(2);
    assert!(["plane.toml:2", "certificate"].iter().all(|part| error.contains(part)), "{error}");
    assert!(coop.run(&["serve", "legder", "--config", "plane.toml"]).fails(2).contains("\"legder\" is no service"));
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (coop, taken) = (Coop::stopped(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    let error = coop.run(&["up", "--detach", "--port", &port, "--dir", coop.dir.to_str().unwrap()]).fails(1);
    assert!(error.contains(&format!("cannot listen on port {port}")) && error.contains("--port 0"), "{error}");
}

#[test]
fn ups_at_the_same_moment_give_one_co_operative_to_each_folder() {
    let (mut one, other) = (Coop::stopped(), Coop::stopped());
    let [first, second, third] = std::thread::scope(|threads| {
        [&one, &one, &other]
            .map(|coop| threads.spawn(|| coop.try_start(None).json()))
            .map(|thread| thread.join().unwrap())
    });
    assert_eq!(first, second);
    assert_ne!(first["url"], third["url"]);
    let queues = ["gridqueue-high", "gridqueue-regular", "gridqueue-low"];
    let names = ["gateway", "identity", "ledger", "store", "monitor", "bes-local"].into_iter().chain(queues);
    assert_eq!(column(first["services"].as_array().unwrap(), "name"), names.map(String::from).collect::<BTreeSet<_>>());

    one.start(None);
    assert_eq!(one.stdout(&["run", "--", "echo", "mine"]), "mine\n");
    let stranger = one.add_user("ada", "local").run(&["submit", "--", "true"]);
    assert!(stranger.code != 0 && stranger.stderr.contains("BES"), "{stranger:?}");
}

#[test]
fn in_the_foreground_it_runs_until_it_is_interrupted() {
    let coop = Coop::stopped();
    let mut up = coop.command(&["up", "--port=0", "--dir"]);
    let said = std::fs::File::create(coop.cwd.join("said")).unwrap();
    let mut up = up.arg(&coop.dir).stdout(said).stderr(Stdio::null()).spawn().unwrap();
    eventually("it is up", || coop.read("said") == format!("export COOP_HOME={}\n", coop.home.display()));
    assert_eq!(coop.stdout(&["run", "--", "echo", "here"]), "here\n");

    kill(Pid::from_raw(up.id() as i32), Signal::SIGINT).unwrap();
    assert!(up.wait().unwrap().success());
    assert_eq!(processes_naming(&coop.dir), [""; 0]);
}

#[test]
fn the_default_folder_signs_in_the_default_home_unless_another_co_operative_has_it() {
    let (mut ours, mut later) = (Coop::stopped(), Coop::stopped());
    let config = ours.cwd.join("config");
    let plain = |coop: &mut Coop, line: &str| {
        let data = coop.cwd.join("data");
        coop.dir = data.join("gridcoop");
        let mut command = coop.command(&line.split(' ').collect::<Vec<_>>());
        command.env_remove("COOP_HOME").env("XDG_DATA_HOME", data).env("XDG_CONFIG_HOME", &config);
        // Through pipes, which would never close if the supervisor held them.
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    assert_eq!(plain(&mut ours, "up --detach --port 0"), "");
    let export = plain(&mut later, "up --detach --port 0");
    assert_eq!(export, format!("export COOP_HOME={}\n", later.dir.join("home").display()));

    plain(&mut later, "down");
    assert_eq!(processes_naming(&later.dir), [""; 0]);
    assert_eq!(plain(&mut ours, "run -- echo ours"), "ours\n");
}

#[test]
fn down_where_nothing_runs_says_so_and_makes_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let user = User::signed_out(scratch.path());
    let Run { code, stderr, .. } = user.run(&["down", "--dir", "absent"]);
    assert!(code == 0 && stderr.contains("No co-operative is running"), "{stderr}");
    assert!(!user.cwd.join("absent").exists());
}
