//! Real Apptainer, with an image made of this machine's static BusyBox.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use gridcoop_runner::spool::Image;

use super::attempt::{Attempt, ended, isolations};
use crate::harness::{Run, public_copy, skip};

const NOBODY: u32 = 65534;

fn build(apptainer: &Path, image: &Path) {
    let root = tempfile::tempdir().unwrap();
    let [bin, ..] = ["bin", "dev", "etc", "proc", "sys", "tmp"].map(|name| {
        fs::create_dir(root.path().join(name)).unwrap();
        root.path().join(name)
    });
    fs::copy("/bin/busybox", bin.join("busybox")).unwrap();
    ["sh", "cat"].into_iter().for_each(|name| symlink("busybox", bin.join(name)).unwrap());
    let beside = Some(apptainer.with_file_name("mksquashfs")).filter(|program| program.exists());
    let mut pack = Command::new(beside.unwrap_or("mksquashfs".into()));
    Run::of(pack.args([root.path(), image]).args(["-all-root", "-root-mode", "755"]), "").ok();
}

#[test]
fn a_program_runs_in_its_image_with_its_folder_and_its_words_as_text() {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).find_map(|folder| folder.join("apptainer").canonicalize().ok());
    let Some(apptainer) = found.filter(|_| Path::new("/bin/busybox").exists()) else {
        return skip("images need Apptainer and a static BusyBox").unwrap_or(());
    };
    let ((_public, coop), text) = (public_copy(), "$(id) `id` \"a,b'");
    for mut sandbox in isolations() {
        let installed = apptainer.ancestors().nth(2).unwrap();
        sandbox.iter_mut().for_each(|walls| walls.read_only.push(installed.into()));
        let line = r#"[ -e /usr/bin/env ] || cat in >out; echo "$V|$0"; exit 4"#;
        let mut attempt = Attempt::new(&sandbox, &["sh", "-c", line, text]);
        attempt.order.environment.insert("V".into(), text.into());
        attempt.order.image =
            Some(Image { apptainer: apptainer.to_str().unwrap().into(), path: "tiny.sqsh".parse().unwrap() });
        build(&apptainer, &attempt.job().join("tiny.sqsh"));
        fs::write(attempt.job().join("in"), "sent").unwrap();
        let mut runner = Command::new(&coop);
        // Apptainer as root needs every capability, which a container does not give.
        if nix::unistd::getuid().is_root() {
            [attempt.folder.path(), &attempt.job()].iter().for_each(|it| chown(it, Some(NOBODY), None).unwrap());
            runner.uid(NOBODY).gid(NOBODY);
        }
        assert_eq!(attempt.run_by(runner), ended(4));
        assert_eq!([attempt.read("stdout"), attempt.read("job/out")], [format!("{text}|{text}\n"), "sent".into()]);
        assert_eq!(fs::read_dir(attempt.job()).unwrap().count(), 3, "Apptainer leaves nothing among the results");
    }
}
