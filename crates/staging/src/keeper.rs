//! A process under a job's account, which opens that account's files for the BES and passes it the descriptors.
//!
//! So staging can touch nothing that the job could not, and costs one sudo however many files there are.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, ExitCode, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::operation::{Answer, Operation};

/// The word after `coop`.
pub const COMMAND: &str = "keeper";

/// Long enough to remove a large folder on a slow file system.
const PATIENCE: Duration = Duration::from_secs(1800);
const MAX_MESSAGE_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
struct Failure {
    errno: Option<i32>,
    message: String,
}

pub struct Keeper {
    /// What starts `coop keeper` under the account, and the socket to it once it runs.
    link: Mutex<(Command, Option<UnixStream>)>,
}

impl Keeper {
    /// The process starts when it is first needed, and ends when this is dropped.
    pub fn new(command: Command) -> Self {
        Self { link: Mutex::new((command, None)) }
    }

    pub(crate) fn ask(&self, operation: &Operation) -> io::Result<Answer> {
        let (command, socket) = &mut *self.link.lock().expect("no holder panics");
        // The account's jobs can kill it, so it gets a second life.
        for _ in 0..2 {
            let talk = |socket: UnixStream| {
                send(&socket, operation, None)?;
                Ok((receive::<Result<Answer, Failure>>(&socket)?, socket))
            };
            match socket.take().map_or_else(|| start(command), Ok).and_then(talk) {
                Ok(((answer, file), open)) => {
                    *socket = Some(open);
                    return answer.map(|answer| Answer { file, ..answer }).map_err(|Failure { errno, message }| {
                        errno.map_or_else(|| io::Error::other(message), io::Error::from_raw_os_error)
                    });
                }
                Err(error) => tracing::warn!(%error, "an account's keeper does not answer"),
            }
        }
        Err(io::Error::from_raw_os_error(nix::libc::EIO))
    }
}

fn start(command: &mut Command) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let child = command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    // The command would keep the other end open, and so hide the keeper's death.
    command.stdin(Stdio::null());
    let mut child = child?;
    std::thread::spawn(move || child.wait());
    ours.set_read_timeout(Some(PATIENCE))?;
    Ok(ours)
}

/// `coop keeper`. Its standard input is a socket to the BES.
pub fn main() -> ExitCode {
    let serve = || -> io::Result<()> {
        // Keeps the account's jobs from taking over the socket.
        nix::sys::prctl::set_dumpable(false)?;
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        loop {
            let answer = receive::<Operation>(&socket)?.0.perform();
            let answer = answer.map_err(|error| Failure { errno: error.raw_os_error(), message: error.to_string() });
            send(&socket, &answer, answer.as_ref().ok().and_then(|answer| answer.file.as_ref()))?;
        }
    };
    match serve() {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            eprintln!("\"coop keeper\" is what a BES starts under a job's account: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// A message is one byte that may carry a descriptor, a length, and JSON.
fn send(mut socket: &UnixStream, message: &impl Serialize, file: Option<&File>) -> io::Result<()> {
    let (json, descriptors) = (serde_json::to_vec(message)?, Vec::from_iter(file.map(File::as_fd)));
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    socket.write_all(&[&(json.len() as u64).to_le_bytes()[..], &json].concat())
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<(T, Option<File>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::io::retry_on_intr(|| {
        recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)
    })?;
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let (mut length, mut json) = ([0; 8], Vec::new());
    socket.read_exact(&mut length)?;
    socket.take(u64::from_le_bytes(length).min(MAX_MESSAGE_BYTES)).read_to_end(&mut json)?;
    Ok((serde_json::from_slice(&json)?, descriptor.map(File::from)))
}
