//! Runs the program in bubblewrap, where it has its own processes and sees only what is listed.
//!
//! The runner stays outside, out of the job's reach. A second one starts inside and becomes the program.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use nix::unistd::Pid;

use crate::launch;
use crate::spool::{self, Order, Sandbox, Status};

pub(crate) const INSIDE: &str = "--inside";
/// Where the job sees this program.
const PROGRAM: &str = "/run/coop";
/// What the inner runner says: a line end once it is in, and a status if the program cannot start.
const DOOR: &str = "door";
const TEMPORARY: &str = "tmp";
const GPU_DEVICES: [&str; 3] = ["nvidia", "dri", "kfd"];

/// bubblewrap's options, but for the job's own folders.
pub fn walls(sandbox: &Sandbox) -> Vec<OsString> {
    let mut options: Vec<OsString> = Vec::new();
    let mut add = |words: &[&dyn AsRef<std::ffi::OsStr>]| options.extend(words.iter().map(|word| word.as_ref().into()));
    add(&[&"--unshare-all", &"--cap-drop", &"ALL", &"--proc", &"/proc", &"--dev", &"/dev"]);
    if sandbox.network {
        add(&[&"--share-net"]);
    }
    let visible: Vec<_> = sandbox.read_only.iter().filter_map(|path| Some((path, path.canonicalize().ok()?))).collect();
    for (path, real) in &visible {
        add(&[&"--ro-bind", real, path]);
    }
    // A secret is covered wherever it would show, so also behind a link such as /lib.
    let mut covers: Vec<(PathBuf, bool)> = Vec::new();
    for secret in sandbox.hidden.iter().filter_map(|path| path.canonicalize().ok()) {
        let shown = visible.iter().filter_map(|(path, real)| Some(path.join(secret.strip_prefix(real).ok()?)));
        covers.extend(shown.map(|path| (path.components().collect(), secret.is_dir())));
    }
    covers.sort();
    covers.dedup_by(|inner, outer| inner.0.starts_with(&outer.0));
    for (path, is_folder) in &covers {
        if *is_folder { add(&[&"--tmpfs", path]) } else { add(&[&"--ro-bind", &"/dev/null", path]) }
    }
    for device in fs::read_dir("/dev").into_iter().flatten().flatten().filter(|_| sandbox.gpus) {
        if GPU_DEVICES.iter().any(|name| device.file_name().to_string_lossy().starts_with(name)) {
            add(&[&"--dev-bind", &device.path(), &device.path()]);
        }
    }
    options
}

pub(crate) fn start(folder: &Path, order: &Order, sandbox: &Sandbox) -> io::Result<(Pid, Door)> {
    fs::create_dir(folder.join(TEMPORARY))?;
    let mut command = Command::new("bwrap");
    // Before the walls, which may show something under /tmp.
    command.arg("--bind").arg(folder.join(TEMPORARY)).arg("/tmp").args(walls(sandbox));
    let streams = spool::streams(order.stdout.as_ref(), order.stderr.as_ref());
    let own_streams: Vec<_> =
        streams.iter().filter(|path| !path.starts_with(spool::JOB)).map(|path| folder.join(path)).collect();
    for path in &own_streams {
        File::create(path)?;
    }
    for path in own_streams.iter().chain([&folder.join(spool::JOB)]) {
        command.arg("--bind").args([path, path]);
    }
    command.arg("--ro-bind").args([folder.join(spool::ORDER), folder.join(spool::ORDER)]);
    command.arg("--ro-bind").arg(std::env::current_exe()?).args([PROGRAM, "--remount-ro", "/"]);
    command.args([PROGRAM, "runner", INSIDE]).arg(folder);
    // Not through --unsetenv, which leaves them readable in the first process's environment.
    sandbox.hidden_variables.iter().for_each(|name| _ = command.env_remove(name));
    command.env("TMPDIR", "/tmp").stdin(Stdio::null()).stdout(File::create(folder.join(DOOR))?).process_group(0);
    let program = crate::spawn(&mut command).map_err(|error| io::Error::other(format!("cannot run bwrap: {error}")))?;
    Ok((program, Door(folder.join(DOOR))))
}

pub(crate) struct Door(PathBuf);

impl Door {
    /// Tells bubblewrap's own failure, which is the site's, from the program's.
    pub(crate) fn settle(self, status: Status) -> io::Result<Status> {
        let mut said = Vec::new();
        File::open(self.0)?.take(1 << 16).read_to_end(&mut said)?;
        match (serde_json::from_slice(&said), &status) {
            (Ok(unstartable @ Status::Unstartable { .. }), _) => Ok(unstartable),
            (_, Status::Ended { code: 1, stopped: None }) if said.is_empty() => {
                Err(io::Error::other("bubblewrap could not make the sandbox"))
            }
            _ => Ok(status),
        }
    }
}

/// Returns only if the program cannot start.
pub(crate) fn inside(folder: &Path) -> io::Result<()> {
    let order = crate::read_order(folder)?;
    // A copy that the program does not inherit.
    let mut door = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    door.write_all(b"\n")?;
    let Err(status) = launch::start::<Infallible>(folder, &order, |command| Err(command.exec()))
        .inspect_err(|_| _ = door.set_len(0))?;
    door.write_all(&serde_json::to_vec(&status)?)
}
