//! Runs a client program with an empty environment and a home of its own, so that nothing of the BES account's is used.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use super::Fault;
use super::sink::patiently;

const MAX_COMPLAINT_BYTES: u64 = 16 << 10;

pub(super) struct Home(TempDir);

impl Home {
    pub(super) fn new(homes: &Path) -> io::Result<Self> {
        tempfile::tempdir_in(homes).map(Self)
    }

    /// Only the BES's account can use the file.
    pub(super) fn write(&self, name: &str, contents: &str, mode: u32) -> io::Result<PathBuf> {
        let path = self.path(name);
        File::options().write(true).create_new(true).mode(mode).open(&path)?.write_all(contents.as_bytes())?;
        Ok(path)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        command.env("HOME", self.0.path()).current_dir(self.0.path()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

/// Killed when it is dropped.
pub(super) struct Client {
    child: Child,
    pub stdin: Option<ChildStdin>,
    pub stdout: BufReader<ChildStdout>,
    complaint: Option<JoinHandle<Vec<u8>>>,
    pub home: Home,
}

impl Client {
    pub(super) fn start(mut command: Command, home: Home) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).expect("they are pipes");
        let complaint = tokio::spawn(async move {
            let mut words = Vec::new();
            (&mut stderr).take(MAX_COMPLAINT_BYTES).read_to_end(&mut words).await.ok();
            tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await.ok();
            words
        });
        let stdout = BufReader::with_capacity(crate::CHUNK_BYTES, stdout);
        Ok(Self { stdin: child.stdin.take(), stdout, complaint: Some(complaint), child, home })
    }

    /// Stops early if the client does, whose exit then says why.
    pub(super) async fn feed(&mut self, mut data: impl AsyncRead + Unpin) -> Result<(), Fault> {
        let (mut stdin, mut chunk) = (self.stdin.take().expect("it is fed once"), vec![0; crate::CHUNK_BYTES]);
        loop {
            let count = data.read(&mut chunk).await?;
            if count == 0 || patiently(stdin.write_all(&chunk[..count])).await?.is_err() {
                return Ok(());
            }
        }
    }

    /// Its exit status, and its complaint.
    pub(super) async fn finish(&mut self) -> Result<(i32, String), Fault> {
        self.stdin = None;
        patiently(tokio::io::copy(&mut self.stdout, &mut tokio::io::sink())).await??;
        let code = patiently(self.child.wait()).await??.code().unwrap_or(-1);
        let Some(complaint) = self.complaint.take() else { return Ok((code, String::new())) };
        let words = patiently(complaint).await?.unwrap_or_default();
        let words = String::from_utf8_lossy(&words).split_whitespace().collect::<Vec<_>>().join(" ");
        Ok((code, words.replace(char::is_control, "")))
    }
}
