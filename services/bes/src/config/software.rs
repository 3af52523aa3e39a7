//! The `[bes.software.NAME]` tables, and which of them a job gets.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use gridcoop_model::{JobSpec, provides};
use serde::{Deserialize, Serialize};

use super::{BesConfig, Isolation};

pub(crate) const APPTAINER: &str = "apptainer";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Software {
    /// By default, the entry's name without its version.
    pub executable: Option<String>,
    /// Bash, which runs before the program and in its isolation.
    pub setup: Option<String>,
    pub env: BTreeMap<String, String>,
    pub read_only: Vec<PathBuf>,
}

fn unversioned(name: &str) -> &str {
    name.split('/').next().unwrap_or_default()
}

/// Puts 1.10 after 1.9.
fn version(name: &str) -> Vec<u64> {
    name.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

/// The entries that one job gets.
pub(crate) struct Chosen<'a>(Vec<(&'a String, &'a Software)>);

impl Chosen<'_> {
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Software> {
        self.0.iter().map(|(_, entry)| *entry)
    }

    pub(crate) fn program(&self, asked: &str) -> String {
        let entry = self.0.iter().find(|(name, _)| provides(name, asked));
        entry.and_then(|(_, entry)| entry.executable.clone()).unwrap_or_else(|| unversioned(asked).into())
    }
}

impl BesConfig {
    /// Root has no capabilities in a sandbox, and Apptainer cannot then make its namespace.
    pub(crate) fn software_offered(&self) -> BTreeSet<String> {
        let runs_images = self.isolation != Isolation::Sandbox || !nix::unistd::getuid().is_root();
        self.software.keys().filter(|name| runs_images || unversioned(name) != APPTAINER).cloned().collect()
    }

    /// For each name, the version that the job names elsewhere, else the entry of that very name, else the newest.
    pub(crate) fn software_for(&self, spec: &JobSpec) -> Chosen<'_> {
        let mut chosen: Vec<(&String, &Software)> = Vec::new();
        for asked in spec.software_needed().iter().rev() {
            if !chosen.iter().any(|(name, _)| provides(name, asked)) {
                let suitable = self.software.iter().filter(|(name, _)| provides(name, asked));
                chosen.extend(suitable.max_by_key(|(name, _)| (*name == asked, version(name))));
            }
        }
        chosen.reverse();
        Chosen(chosen)
    }

    pub(super) fn check_software(&self) -> Result<()> {
        for (name, entry) in &self.software {
            let is_plain = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_control() || c == ':');
            ensure!(
                name.split('/').all(is_plain) && *name == name.to_lowercase(),
                "{name:?} cannot name software; write name or name/version, in lower case"
            );
            ensure!(
                entry.env.keys().all(|key| !key.is_empty() && !key.contains(['=', '\0'])),
                "the env of the software {name} holds a key that cannot name a variable"
            );
            ensure!(
                entry.executable.as_ref().is_none_or(|it| it.starts_with('/') || !(it.is_empty() || it.contains('/'))),
                "the executable of the software {name} must be an absolute path, or a name on the PATH"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_gets_the_newest_version_unless_it_names_one() {
        let table = "name = 'hill'\ninstitution = 'north'\nbackend = 'local'\n\
                     software = { 'md/1.9'.executable = 'old', 'md/1.10'.executable = 'new', mdx = {} }";
        let config: BesConfig = toml::from_str(table).unwrap();
        let mut spec = JobSpec { application: Some("md".into()), ..JobSpec::default() };
        assert_eq!(config.software_for(&spec).program("md"), "new");
        spec.resources.software.insert("md/1.9".into());
        let chosen = config.software_for(&spec);
        assert_eq!((chosen.program("md"), chosen.entries().count()), ("old".into(), 1));
    }
}
