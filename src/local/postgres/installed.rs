//! Finds an installed Postgres, and runs its programs as an account that it accepts.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use nix::unistd::{Uid, User};
use tokio::process::Command;

const OLDEST: u32 = 14;
const HOW_TO_INSTALL: &str = "\"apt-get install postgresql\", \"dnf install postgresql-server\" or \
                              \"conda install postgresql\", or put its programs on PATH";

/// Who runs Postgres in root's place.
#[derive(Debug, Clone, Copy)]
pub(super) struct Account {
    pub(super) uid: u32,
    pub(super) gid: u32,
}

impl Account {
    /// `None` unless we are root. Existing data keeps its owner.
    pub(super) fn for_data(data: &Path) -> Result<Option<Self>> {
        if !Uid::effective().is_root() {
            return Ok(None);
        }
        if let Some(owner) = data.metadata().ok().filter(|owner| owner.uid() != 0) {
            return Ok(Some(Self { uid: owner.uid(), gid: owner.gid() }));
        }
        let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
        let user =
            user.context("Postgres does not run as root, and there is no user \"postgres\" or \"nobody\"; add one")?;
        Ok(Some(Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() }))
    }
}

/// A command that none of the caller's `PG…` variables reach.
pub(super) fn command(program: &Path, account: Option<Account>) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "LD_LIBRARY_PATH"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(kept).current_dir("/");
    if let Some(Account { uid, gid }) = account {
        command.uid(uid).gid(gid);
    }
    command
}

/// The folder of programs to use: of version `major` if that is given, and else the first that is new enough.
pub(super) async fn find(major: Option<u32>, account: Option<Account>) -> Result<PathBuf> {
    let mut passed_over = String::new();
    for server in places().iter().filter_map(|place| place.join("postgres").canonicalize().ok()) {
        let programs = server.with_file_name("");
        let objection = match version(&server, account).await {
            Ok(found) if !major.map_or(found >= OLDEST, |major| found == major) => format!("is version {found}"),
            Ok(_) if !programs.join("initdb").exists() => "has no initdb beside it".to_owned(),
            Ok(_) => return Ok(programs),
            Err(error) => format!("cannot be run by the database's account: {error}"),
        };
        let line = format!("\n{} {objection}", server.display());
        if !passed_over.contains(&line) {
            passed_over += &line;
        }
    }
    match major {
        Some(major) => bail!("the database was made by Postgres {major}; install that version again{passed_over}"),
        None => bail!("Postgres {OLDEST} or later is needed; install it with {HOW_TO_INSTALL}{passed_over}"),
    }
}

async fn version(server: &Path, account: Option<Account>) -> Result<u32> {
    let output = command(server, account).arg("--version").output().await?;
    first_number(&String::from_utf8_lossy(&output.stdout)).context("it gives no version")
}

pub(super) fn first_number(text: &str) -> Option<u32> {
    text.split(|c: char| !c.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

/// PATH, then where Debian, Red Hat, a source build and conda put it.
fn places() -> Vec<PathBuf> {
    let newest_first = |parent: &str, prefix: &str| {
        let entries = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let mut versions: Vec<_> = entries
            .filter_map(|entry| Some((first_number(entry.file_name().to_str()?.strip_prefix(prefix)?)?, entry.path())))
            .collect();
        versions.sort_by_key(|(version, _)| Reverse(*version));
        versions.into_iter().map(|(_, prefix)| prefix)
    };
    let home = std::env::home_dir().unwrap_or_default();
    let prefixes = newest_first("/usr/lib/postgresql", "")
        .chain(newest_first("/usr", "pgsql-"))
        .chain(["/usr", "/usr/local/pgsql", "/opt/conda"].map(PathBuf::from))
        .chain(std::env::var_os("CONDA_PREFIX").map(PathBuf::from))
        .chain(["miniforge3", "miniconda3", "anaconda3", "micromamba"].map(|name| home.join(name)));
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).chain(prefixes.map(|prefix| prefix.join("bin"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_major_version_is_read_from_every_builds_banner() {
        for (banner, major) in [
            ("postgres (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)", 15),
            ("postgres (PostgreSQL) 18beta1", 18),
            ("16\n", 16),
        ] {
            assert_eq!(first_number(banner), Some(major));
        }
    }

    #[tokio::test]
    async fn data_of_a_version_that_is_not_installed_names_the_version() {
        let error = find(Some(3), None).await.unwrap_err().to_string();
        assert!(error.contains("made by Postgres 3"), "{error}");
    }
}
