//! Each protocol carries files both ways.

use super::{World, world};
use crate::harness::{Run, assert_has};

const MAKE: &str = "mkdir -p d/deep && seq 400000 >d/a.txt && echo b >'d/deep/b c' && : >d/empty";

/// Delivers a folder, and fetches it back as a folder, by a pattern and as one file.
fn round_trip(world: &World, name: &str, base: &str, can_append: bool) {
    world.run(&format!("--output d={base}/d"), MAKE).ok();
    let inputs = format!("--input all={base}/d/ --input some={base}/d/?.t* --input one={base}/d/a.txt");
    let compare = format!("{MAKE} && diff -r d all && cmp one d/a.txt && ls some");
    assert_eq!(world.run(&inputs, &compare).ok(), "a.txt\n");
    assert_has(&world.run(&format!("--input {base}/absent"), "true").fails(1), "cannot fetch");

    let log = format!("{base}/new/log");
    let run = |flag| world.coop.run(&["run", "--bes", "hill", &world.jsdl(name, &[(flag, &log)])]);
    run("dontOverwrite").ok();
    assert_has(&run("dontOverwrite").fails(1), "may not overwrite");
    assert_eq!(run("append").code, if can_append { 0 } else { 2 });
    assert_eq!(world.run(&format!("--input {log}"), "cat log").ok(), "line\n".repeat(1 + usize::from(can_append)));
}

#[test]
fn ftp_carries_folders_patterns_and_appends() {
    let Some(world) = world() else { return };
    let base = format!("ftp://127.0.0.1:{}/ftp", world.ports["ftp"]);
    world.add_credential(&base, "--user ada");
    round_trip(&world, "ftp", &base, true);
}

#[test]
fn sftp_and_scp_work_only_with_the_right_host_key() {
    let Some(world) = world() else { return };
    let server = format!("127.0.0.1:{}{}", world.ports["ssh"], world.file("files/ssh"));
    let user = Run::of(std::process::Command::new("id").arg("-un"), "").ok();
    let add = |host_key| {
        let options = format!("--user {} --key {} --host-key {}", user.trim(), world.file("id"), world.file(host_key));
        world.add_credential(&format!("sftp://{server}"), &options);
    };
    add("host.pub");
    round_trip(&world, "sftp", &format!("sftp://{server}"), true);
    let copy = || world.run(&format!("--input scp://{server}/d/a.txt"), "wc -l <a.txt");
    assert_eq!(copy().ok(), "400000\n");
    add("id.pub");
    assert_has(&copy().fails(1), "the server's key is not");
}

#[test]
fn s3_carries_folders_and_patterns() {
    let Some(world) = world() else { return };
    world
        .add_credential("s3://bucket", &format!("--access-key test --endpoint http://127.0.0.1:{}", world.ports["s3"]));
    round_trip(&world, "s3", "s3://bucket/top", false);
}

#[test]
fn gridftp_carries_folders_and_patterns() {
    let Some(world) = world() else { return };
    let server = format!("gsiftp://localhost:{}", world.ports["gridftp"]);
    world.coop.stdout(&["credential", "add", &server, "--x509-proxy", &world.file("proxy")]);
    round_trip(&world, "gridftp", &(server + &world.file("files/grid")), false);
}

#[test]
fn https_carries_files_and_a_broken_download_resumes() {
    let Some(world) = world() else { return };
    let base = format!("https://localhost:{}", world.ports["https"]);
    world.add_credential(&base, "--user ada");
    world.run(&format!("--output *.txt={base}/"), "seq 400000 >web.txt").ok();
    let inputs =
        format!("--input a={base}/web.txt?private --input b={base}/web.txt?break --input c={base}/x?to=/web.txt");
    world.run(&inputs, "seq 400000 >d && cmp a d && cmp b d && cmp c d").ok();
    assert_eq!(world.requests("web.txt?break 206"), 1);
    let elsewhere = format!("--input a={base}/x?to=https://127.0.0.1:{}/web.txt", world.ports["https"]);
    assert_has(&world.run(&elsewhere, "true").fails(1), "certificate");
}

#[test]
fn mail_goes_only_to_the_users_own_address() {
    let Some(world) = world() else { return };
    let add = ["user", "add", "ada", "--institution", "north", "--email", "ada@example.org", "--password-stdin"];
    world.coop.run_with_stdin(&add, "a long password").ok();
    let (ada, ca) = (crate::harness::User::signed_out(&world.coop.cwd.join("ada")), world.coop.ca());
    let login = ["login", "--url", &world.coop.url, "--ca", ca.to_str().unwrap(), "--user", "ada", "--password-stdin"];
    ada.run_with_stdin(&login, "a long password").ok();
    let mail =
        |to: &str| ada.run(&["run", "--output", &format!("out=mailto:{to}"), "--", "sh", "-c", "printf abc >out"]);
    mail("ada@example.org").ok();
    assert_has(&world.served.read("mail-ada@example.org"), "\r\n\r\nYWJj\r\n");
    assert_has(&mail("bob@example.org").fails(2), "not your own address");
    assert_eq!(ada.json(&["credential", "list"]), serde_json::json!([]));
}
