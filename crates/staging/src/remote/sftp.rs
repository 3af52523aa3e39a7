//! SFTP version 3, spoken through ssh's pipes. The sftp program can neither stream nor append.

use bytes::{Buf, Bytes};
use gridcoop_model::Creation;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Fault;
use super::client::Client;
use super::server::{Listing, exists};
use super::sink::{Sink, patiently};
use crate::walk::MAX_ENTRIES;

const INIT: u8 = 1;
const OPEN: u8 = 3;
const CLOSE: u8 = 4;
const READ: u8 = 5;
const WRITE: u8 = 6;
const OPENDIR: u8 = 11;
const READDIR: u8 = 12;
const MKDIR: u8 = 14;
const STAT: u8 = 17;
const STATUS: u8 = 101;

/// Every server takes this much in one request.
const BLOCK: u32 = 32 << 10;
/// Requests that are sent before their answers are awaited.
const WINDOW: u64 = 64;
const MAX_PACKET_BYTES: u32 = 1 << 20;
const NO_ATTRIBUTES: &[u8] = &[0; 4];

fn string(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&(bytes.as_ref().len() as u32).to_be_bytes(), bytes.as_ref()].concat()
}

fn garbled<E>(_: E) -> Fault {
    Fault::Broken("the server's answer is not SFTP".into())
}

fn take_string(from: &mut Bytes) -> Result<Bytes, Fault> {
    let length = from.try_get_u32().map_err(garbled)? as usize;
    if length <= from.len() { Ok(from.split_to(length)) } else { Err(garbled(())) }
}

#[derive(Default)]
struct Attributes {
    size: u64,
    is_folder: bool,
    written: u64,
}

fn take_attributes(from: &mut Bytes) -> Result<Attributes, Fault> {
    let flags = from.try_get_u32().map_err(garbled)?;
    let mut field =
        |flag: u32, bytes| if flags & flag == 0 { Ok(0) } else { from.try_get_uint(bytes).map_err(garbled) };
    let (size, _owner, mode, times, extensions) =
        (field(1, 8)?, field(2, 8)?, field(4, 4)?, field(8, 8)?, field(1 << 31, 4)?);
    (0..2 * extensions).try_for_each(|_| take_string(from).map(drop))?;
    Ok(Attributes { size, is_folder: mode & 0o170000 == 0o040000, written: times & 0xffff_ffff })
}

pub(super) struct Sftp(Client);

impl Sftp {
    pub(super) async fn open(client: Client) -> Result<Self, Fault> {
        let mut sftp = Self(client);
        // The version stands where a request's number would.
        if sftp.send(INIT, 3, &[]).await.is_ok() && sftp.receive().await.is_ok() {
            return Ok(sftp);
        }
        Err(match sftp.0.finish().await?.1 {
            words if words.contains("Host key verification failed") => {
                Fault::Refused("the server's key is not the one that was given with \"coop credential add\"".into())
            }
            words if words.contains("Permission denied") => Fault::Refused(words),
            words => Fault::Unreached(words),
        })
    }

    async fn send(&mut self, kind: u8, number: u32, fields: &[&[u8]]) -> Result<(), Fault> {
        let packet = string([&[kind][..], &number.to_be_bytes(), &fields.concat()].concat());
        patiently(self.0.stdin.as_mut().expect("it is open").write_all(&packet)).await?.map_err(lost)
    }

    /// A request's number and its answer, which is `None` for plain success and at the end of a file or folder.
    async fn receive(&mut self) -> Result<(u32, Option<Bytes>), Fault> {
        let length = patiently(self.0.stdout.read_u32()).await?.map_err(lost)?;
        let mut packet =
            vec![0; Some(length).filter(|it| (5..=MAX_PACKET_BYTES).contains(it)).ok_or(garbled(()))? as usize];
        patiently(self.0.stdout.read_exact(&mut packet)).await?.map_err(lost)?;
        let mut packet = Bytes::from(packet);
        match (packet.get_u8(), packet.get_u32()) {
            (STATUS, number) if packet.try_get_u32().map_err(garbled)? <= 1 => Ok((number, None)),
            (STATUS, _) => {
                Fault::refused(format!("the server says {:.200?}", String::from_utf8_lossy(&take_string(&mut packet)?)))
            }
            (_, number) => Ok((number, Some(packet))),
        }
    }

    async fn ask(&mut self, kind: u8, fields: &[&[u8]]) -> Result<Option<Bytes>, Fault> {
        self.send(kind, 0, fields).await?;
        Ok(self.receive().await?.1)
    }

    async fn handle(&mut self, kind: u8, fields: &[&[u8]]) -> Result<Vec<u8>, Fault> {
        take_string(&mut self.ask(kind, fields).await?.unwrap_or_default()).map(string)
    }

    async fn stat(&mut self, path: &str) -> Result<Attributes, Fault> {
        take_attributes(&mut self.ask(STAT, &[&string(path)]).await?.unwrap_or_default())
    }

    pub(super) async fn get(&mut self, path: &str, sink: &mut Sink) -> Result<(), Fault> {
        let Attributes { size, is_folder, written } = self.stat(path).await?;
        if is_folder {
            return Fault::refused("it is a folder; end its address with a slash");
        }
        let version = Some(format!("{size} {written}"));
        if sink.version != version {
            sink.start_over(version).await?;
        }
        let handle = self.handle(OPEN, &[&string(path), &1u32.to_be_bytes(), NO_ATTRIBUTES]).await?;
        loop {
            let count = (size.saturating_sub(sink.length) / u64::from(BLOCK) + 1).min(WINDOW) as u32;
            for number in 0..count {
                let offset = sink.length + u64::from(number * BLOCK);
                self.send(READ, number, &[&handle, &offset.to_be_bytes(), &BLOCK.to_be_bytes()]).await?;
            }
            let mut blocks = Vec::new();
            for _ in 0..count {
                let (number, data) = self.receive().await?;
                blocks.push((number, data.as_ref().map_or(Ok(Bytes::new()), |data| take_string(&mut data.clone()))?));
            }
            blocks.sort();
            if blocks[0].1.is_empty() {
                return self.ask(CLOSE, &[&handle]).await.map(drop);
            }
            for (_, data) in blocks {
                sink.write(&data).await?;
                // What follows a short block would leave a gap.
                if data.len() != BLOCK as usize {
                    break;
                }
            }
        }
    }

    pub(super) async fn list(&mut self, folder: &str) -> Result<Listing, Fault> {
        let (handle, mut names) = (self.handle(OPENDIR, &[&string(folder)]).await?, Listing::new());
        for _ in 0..MAX_ENTRIES {
            let Some(mut page) = self.ask(READDIR, &[&handle]).await? else {
                return self.ask(CLOSE, &[&handle]).await.map(|_| names);
            };
            for _ in 0..page.try_get_u32().map_err(garbled)? {
                let (name, _line) = (take_string(&mut page)?, take_string(&mut page)?);
                names.push((String::from_utf8_lossy(&name).into_owned(), take_attributes(&mut page)?.is_folder));
            }
            if names.len() > MAX_ENTRIES {
                break;
            }
        }
        Fault::refused("the folder's listing is too long")
    }

    pub(super) async fn put(
        &mut self,
        path: &str,
        mut data: impl AsyncRead + Unpin,
        creation: Creation,
    ) -> Result<(), Fault> {
        let present = self.stat(path).await.ok();
        if present.is_none() {
            // Most exist already. If one cannot be made, opening the file says so.
            for (end, _) in path.match_indices('/').skip(1) {
                self.ask(MKDIR, &[&string(&path[..end]), NO_ATTRIBUTES]).await.ok();
            }
        }
        // Each is "write and create", with "append", "exclusive" or "truncate".
        let (flags, mut offset): (u32, u64) = match (creation, present) {
            (Creation::Append, present) => (0x0e, present.unwrap_or_default().size),
            (Creation::DontOverwrite, Some(_)) => return exists(),
            (Creation::DontOverwrite, None) => (0x2a, 0),
            (Creation::Overwrite, _) => (0x1a, 0),
        };
        let handle = self.handle(OPEN, &[&string(path), &flags.to_be_bytes(), NO_ATTRIBUTES]).await?;
        loop {
            let mut window = Vec::new();
            if (&mut data).take(WINDOW * u64::from(BLOCK)).read_to_end(&mut window).await? == 0 {
                return self.ask(CLOSE, &[&handle]).await.map(drop);
            }
            for (number, block) in (0..).zip(window.chunks(BLOCK as usize)) {
                self.send(WRITE, number, &[&handle, &offset.to_be_bytes(), &string(block)]).await?;
                offset += block.len() as u64;
            }
            for _ in window.chunks(BLOCK as usize) {
                self.receive().await?;
            }
        }
    }
}

fn lost(_: std::io::Error) -> Fault {
    Fault::Broken("the connection was lost".into())
}
