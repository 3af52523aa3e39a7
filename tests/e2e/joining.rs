//! `coop bes invite` at the co-operative, and `coop bes join` on a login node.

mod cut_link;
mod login_node;
mod proxy;

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use gridcoop_bes::joining::Invitation;
use gridcoop_bes::{Backend, Isolation};
use gridcoop_service_kit::config::SIGNING_KEY;

use self::login_node::LoginNode;
use self::proxy::{PASSWORD, Proxy};
use crate::harness::{Coop, Run, Slurm, assert_has, local_bes};

fn co_operative() -> Coop {
    Coop::up(&local_bes("desk", "north", 1))
}

fn invite(coop: &Coop, name: &str) -> String {
    coop.stdout(&["bes", "invite", name, "--institution", "north"])
}

#[test]
fn an_ordinary_user_joins_slurm_through_a_proxy_and_runs_a_job() {
    let features = "NodeName=DEFAULT Features=ib,Rome";
    let Some(slurm) = Slurm::up_with("hill", 3, &[("GPUS", "2"), ("EXTRA", features)]) else { return };
    let (coop, node) = (co_operative(), LoginNode::new());
    let (proxy, invited) = (Proxy::to(&coop.url), coop.json(&["bes", "invite", "hill", "--institution", "north"]));
    // This machine may have other batch systems too. These hide their qsub, and look like Slurm's imitation of PBS.
    fs::create_dir(node.path("bin")).unwrap();
    ["bin/qsub", "bin/pbsnodes"].iter().for_each(|name| symlink("/bin/false", node.path(name)).unwrap());
    let path = format!("{}:/usr/bin:/bin", node.path("bin").display());
    let join = |more: &[&str]| {
        let mut command = node.command(&["bes", "join", invited["invitation"].as_str().unwrap()]);
        command.args(["--isolation", "none", "--user", "admin", "--work-dir", "work", "--env", "NOTE=a \"b\""]);
        command.env("PATH", &path).env("SLURM_CONF", slurm.conf()).env("https_proxy", proxy.url(PASSWORD));
        Run::of(command.args(more), "")
    };

    assert_has(&join(&["--partition", "long"]).fails(1), "batch, short");
    assert_eq!(proxy.tunnels(), 0);
    let said = join(&[]).ok();
    assert_has(&said, "coop bes doctor");
    assert_has(&said, &format!("coop serve bes --config {}", node.path("site/bes.toml").display()));
    assert_eq!(proxy.tunnels(), 1);

    for fact in ["Nodes: 1 with 3 cores, 12 GiB, GPUs: 2", "Longest job: 2days", "Other partitions: short"] {
        assert_has(&said, fact);
        assert_has(&node.read("site/bes.toml"), fact);
    }
    let bes = &node.site().bes[0];
    assert_eq!((bes.backend, bes.partition.as_deref()), (Backend::Slurm, Some("batch")));
    assert_eq!(Vec::from_iter(bes.features.iter().map(|name| name.as_str())), ["ib", "rome"]);
    assert_eq!((&bes.env["PATH"], &bes.work_dir), (&path, &Some(node.path("work"))));
    for secret in ["site/bes.toml".into(), format!("site/bes-hill/state/{SIGNING_KEY}")] {
        let file = node.path(&secret).metadata().unwrap();
        assert_eq!((file.uid(), file.mode() & 0o777), (node.account.uid.as_raw(), 0o600));
    }

    let _serving = node.serve(&coop, "bes", "hill");
    let script = "echo $(id -un) $SLURM_JOB_PARTITION $NOTE";
    let output = coop.stdout(&["run", "--bes", "hill", "--feature", "rome", "--", "sh", "-c", script]);
    assert_eq!(output, format!("{} batch a \"b\"\n", node.account.name));
    assert!(proxy.tunnels() > 1);
}

#[test]
fn a_failed_join_says_why_and_leaves_the_invitation_good() {
    let (coop, node) = (co_operative(), LoginNode::new());
    let (line, proxy) = (invite(&coop, "pond"), Proxy::to(&coop.url));
    assert!(line.starts_with("coop bes join ") && line.lines().count() == 1);

    assert_has(&node.join_locally(&line[..200], &[]).fails(2), "cut short");
    assert_has(&node.join_locally(&[&line[..200], &line[270..]].concat(), &[]).fails(2), "altered");
    assert_has(&Run::of(node.command(&["bes", "join", "-"]).env("PATH", ""), &line).fails(1), "--backend local");
    assert_has(&Run::of(&mut node.command(&["bes", "join", "-", "--isolation=none"]), &line).fails(2), "--user");
    let refusal = node.join_locally(&line, &["--proxy", &proxy.url("mistaken")]).fails(1);
    assert_has(&refusal, &format!("the proxy {} refused", proxy.address));
    assert_has(&refusal, "407");
    assert!(!refusal.contains("mistaken") && !node.path("site/bes.toml").exists());

    let wrapped: Vec<_> = line.as_bytes().chunks(60).map(String::from_utf8_lossy).collect();
    let mut pasted = node.command(&["bes", "join", "--backend", "local"]);
    pasted.args(&shlex::split(&wrapped.join("\n  ")).unwrap()[3..]);
    Run::of(pasted.env("HTTPS_PROXY", proxy.url(PASSWORD)).env("no_proxy", "localhost,127.0.0.1"), "").ok();
    let site = node.site();
    assert_eq!((site.proxy, site.bes[0].isolation, proxy.tunnels()), (None, Isolation::Sandbox, 0));

    // As if it had died after spending the invitation.
    fs::remove_file(node.path("site/bes.toml")).unwrap();
    node.join_locally(&line, &[]).ok();
    assert_has(&LoginNode::new().join_locally(&line, &[]).fails(1), "already been used");
    let unknown = Invitation { secret: "0".repeat(64), ..line.parse().unwrap() };
    assert_has(&node.join_locally(&unknown.word(), &[]).fails(1), "not one of this co-operative's");
    let _serving = node.serve(&coop, "bes", "pond");
}

#[test]
fn a_second_bes_is_appended_and_a_second_invitation_renews_only_the_key() {
    let (coop, node) = (co_operative(), LoginNode::new());
    node.join_locally(&invite(&coop, "pond"), &["--state-dir", "state"]).ok();
    let edited = node.read("site/bes.toml").replace("# max_jobs = 100", "max_jobs = 7 # mine");
    fs::write(node.path("site/bes.toml"), &edited).unwrap();
    let key = || node.read(&format!("state/{SIGNING_KEY}"));
    let (first_key, lake) = (key(), invite(&coop, "lake"));

    assert_has(&node.join_locally(&lake, &["--state-dir", "state"]).fails(1), "holds the key of pond");
    assert_has(&node.join_locally(&lake, &[]).ok(), "coop serve bes-lake");
    let both = node.read("site/bes.toml");
    assert!(both.starts_with(&edited) && key() == first_key);
    assert_eq!(Vec::from_iter(node.site().bes.iter().map(|bes| bes.max_jobs)), [Some(7), None]);

    assert_eq!(node.join_locally(&invite(&coop, "pond"), &["--json"]).json()["renewed"], true);
    assert!(node.read("site/bes.toml") == both && key() != first_key);
    let _serving = node.serve(&coop, "bes-pond", "pond");
    assert_eq!(coop.stdout(&["run", "--bes", "pond", "--", "id", "-un"]).trim(), node.account.name);
}

#[test]
fn one_co_operatives_invitation_is_no_good_for_another() {
    let (ours, theirs, node) = (co_operative(), co_operative(), LoginNode::new());
    node.join_locally(&invite(&ours, "pond"), &[]).ok();
    let (before, foreign) = (node.read("site/bes.toml"), invite(&theirs, "pond"));
    assert_has(&node.join_locally(&foreign, &[]).fails(1), "another co-operative");
    assert_has(&node.join_locally(&foreign, &["--config", "site/other.toml"]).fails(1), "--state-dir");
    assert_eq!(node.read("site/bes.toml"), before);

    let invite_at = |url| theirs.run(&["bes", "invite", "lake", "--institution", "north", "--url", url]);
    assert_has(&invite_at("localhost").fails(2), "https://");
    let proxy = Proxy::to(&ours.url);
    let options = ["--config", "lake.toml", "--proxy", &proxy.url(PASSWORD)];
    assert_has(&node.join_locally(&invite_at(&ours.url).ok(), &options).fails(1), "certificate");
    assert_has(&node.join_locally(&foreign, &options).fails(1), "403");
    assert_eq!(proxy.tunnels(), 1);
    ours.add_user("ada", "north").run(&["bes", "invite", "lake", "--institution", "north"]).fails(1);
}
