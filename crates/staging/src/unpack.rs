//! Unpacks a zip, tar or gzipped tar file. It makes only files and folders, so nothing can lead elsewhere.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;

use gridcoop_model::JobPath;

use crate::Folder;
use crate::allowance::Allowance;
use crate::walk::MAX_ENTRIES;

/// The tar reader keeps an entry's long name and attributes in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;

/// The zip reader keeps its whole list of entries in memory.
const MAX_DIRECTORY_BYTES: u64 = 32 << 20;

enum Kind {
    Folder,
    File { mode: u32 },
    Other,
}

struct Destination<'a> {
    job: &'a Folder,
    folder: &'a Path,
    allowance: &'a mut Allowance,
    entries: usize,
}

pub(crate) fn unpack(job: &Folder, path: &Path, allowance: &mut Allowance) -> io::Result<()> {
    let (mut file, mut magic) = (job.open(path)?, Vec::new());
    file.by_ref().take(4).read_to_end(&mut magic)?;
    file.rewind()?;
    job.remove(path)?;
    let mut to = Destination { job, folder: path.parent().unwrap_or(path), allowance, entries: 0 };
    match magic[..] {
        [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6] => to.unzip(file),
        [0x1f, 0x8b, ..] => to.untar(flate2::read::MultiGzDecoder::new(file)),
        _ => to.untar(BufReader::new(file)),
    }
}

/// Gives only as much as the cell allows.
struct Rationed<'a, R>(R, &'a std::cell::Cell<u64>);

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get().checked_sub(count as u64).ok_or_else(|| io::Error::other("a header is too long"))?);
        Ok(count)
    }
}

impl<R: Seek> Seek for Rationed<'_, R> {
    fn seek(&mut self, to: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

impl Destination<'_> {
    fn unzip(&mut self, file: File) -> io::Result<()> {
        let ration = std::cell::Cell::new(MAX_DIRECTORY_BYTES);
        let mut archive = zip::ZipArchive::new(Rationed(BufReader::new(file), &ration))?;
        ration.set(u64::MAX);
        for index in 0..archive.len() {
            let entry = archive.by_index(index)?;
            let kind = match (entry.is_dir(), entry.is_symlink()) {
                (true, _) => Kind::Folder,
                (_, true) => Kind::Other,
                _ => Kind::File { mode: entry.unix_mode().unwrap_or(0) },
            };
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            self.add(&name, kind, entry)?;
        }
        Ok(())
    }

    fn untar(&mut self, reader: impl Read) -> io::Result<()> {
        let ration = std::cell::Cell::new(MAX_HEADER_BYTES);
        for entry in tar::Archive::new(Rationed(reader, &ration)).entries()? {
            let unreadable = |error| io::Error::other(format!("it is no whole zip, tar or tar.gz file ({error})"));
            let entry = entry.map_err(unreadable)?;
            let kind = match entry.header().entry_type() {
                tar::EntryType::XGlobalHeader => continue,
                tar::EntryType::Directory => Kind::Folder,
                tar::EntryType::Regular | tar::EntryType::GNUSparse => Kind::File { mode: entry.header().mode()? },
                _ => Kind::Other,
            };
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            ration.set(u64::MAX);
            self.add(&name, kind, entry)?;
            ration.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn add(&mut self, name: &str, kind: Kind, contents: impl Read) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            return Err(io::Error::other(format!("it has more than {MAX_ENTRIES} entries")));
        }
        if matches!(name, "." | "./") {
            return Ok(());
        }
        let path = self.folder.join(name.parse::<JobPath>().map_err(|invalid| io::Error::other(invalid.0))?);
        match kind {
            Kind::Folder => self.job.make_folders(&path),
            Kind::File { mode } => {
                self.job.remove(&path)?;
                self.job.write(&path, mode & 0o100 != 0, &mut self.allowance.meter(contents))
            }
            Kind::Other => Err(io::Error::other(format!(
                "{name:?} is a link or a device; pack what it stands for, as \"tar -h --hard-dereference\" does"
            ))),
        }
    }
}
