//! Starts the user's program. No shell reads its words.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;

use crate::spool::{self, Order, Status};

const NOT_FOUND: i32 = 127;
const CANNOT_RUN: i32 = 126;

/// Spawns a command, or replaces this process with it.
type Run<T> = fn(&mut Command) -> io::Result<T>;

/// The outer error is the site's, and the inner one the job's.
pub(crate) fn start<T>(folder: &Path, order: &Order, run: Run<T>) -> io::Result<Result<T, Status>> {
    let job = folder.join(spool::JOB);
    let Some(program) = find(order, &job) else {
        let name = &order.executable;
        let remedy =
            if name.contains(' ') { "for a shell's line, run sh -c '…'" } else { "send it along as an input" };
        let message = format!("the program {name:?} is neither on the node nor in the job's folder; {remedy}");
        return Ok(Err(Status::Unstartable { code: NOT_FOUND, message }));
    };
    match prepare_and_run(folder, &program, order, run) {
        Ok(started) => Ok(Ok(started)),
        Err((_, error)) if is_the_sites(&error) => Err(error),
        Err((doing, error)) => {
            let hint = if doing == Doing::Start && error.kind() == ErrorKind::NotFound {
                "; its first line names an interpreter that is not there, or has a Windows line end"
            } else {
                ""
            };
            let what = match doing {
                Doing::Start => format!("start {:?}", order.executable),
                Doing::Open(name) => format!("open the job's {name}"),
            };
            Ok(Err(Status::Unstartable { code: CANNOT_RUN, message: format!("cannot {what}: {error}{hint}") }))
        }
    }
}

#[derive(PartialEq, Eq)]
enum Doing {
    Open(&'static str),
    Start,
}

fn is_the_sites(error: &io::Error) -> bool {
    use Errno::{EAGAIN, EDQUOT, EIO, EMFILE, ENFILE, ENOMEM, ENOSPC, EROFS, ESTALE};
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(EAGAIN | EDQUOT | EIO | EMFILE | ENFILE | ENOMEM | ENOSPC | EROFS | ESTALE))
}

fn find(order: &Order, job: &Path) -> Option<PathBuf> {
    let name = &order.executable;
    let path = order.environment.get("PATH").map(OsString::from).or_else(|| std::env::var_os("PATH"));
    let is_program =
        |file: &PathBuf| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let on_path = path
        .filter(|_| !name.contains('/'))
        .and_then(|path| std::env::split_paths(&path).map(|folder| job.join(folder).join(name)).find(is_program));
    on_path.or_else(|| Some(job.join(name)).filter(|file| file.exists()))
}

fn prepare_and_run<T>(folder: &Path, program: &Path, order: &Order, run: Run<T>) -> Result<T, (Doing, io::Error)> {
    let job = folder.join(spool::JOB);
    let opening = |name| move |error| (Doing::Open(name), error);
    let directory = order.directory.as_ref().map_or_else(|| job.clone(), |directory| job.join(directory));
    fs::create_dir_all(&directory).map_err(opening("working directory"))?;
    let stdin = order.stdin.as_ref().map(|path| File::open(job.join(path))).transpose();
    let stdin = stdin.map_err(opening("standard input"))?;
    let [stdout, stderr] = spool::streams(order.stdout.as_ref(), order.stderr.as_ref());
    let stdout = stream(&folder.join(stdout)).map_err(opening("standard output"))?;
    let stderr = stream(&folder.join(stderr)).map_err(opening("standard error"))?;
    // A staged program may have come from a place that keeps no modes.
    if program.starts_with(&job) && program.is_file() {
        fs::set_permissions(program, fs::Permissions::from_mode(0o700)).ok();
    }

    let start = |words: &[&Path]| {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).args(&order.arguments).current_dir(&directory).process_group(0);
        command.env("HOME", &job).env("PWD", &directory).envs(&order.environment);
        command.stdin(stdin.as_ref().map(File::try_clone).transpose()?.map_or_else(Stdio::null, Stdio::from));
        run(command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))
    };
    let mut started = start(&[program]);
    for _ in 0..100 {
        match started.as_ref().err().and_then(io::Error::raw_os_error).map(Errno::from_raw) {
            // A child that the BES forked while it wrote this file holds it open for a moment.
            Some(Errno::ETXTBSY) => std::thread::sleep(Duration::from_millis(10)),
            _ => break,
        }
        started = start(&[program]);
    }
    // As in a shell, a script needs no #! line.
    if started.as_ref().is_err_and(|error| error.raw_os_error() == Some(Errno::ENOEXEC as i32)) {
        started = start(&[Path::new("/bin/sh"), program]);
    }
    started.map_err(|error| (Doing::Start, error))
}

/// Appends, so that two streams may share one file.
fn stream(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().create(true).append(true).open(path)?;
    file.set_len(0)?;
    Ok(file)
}
