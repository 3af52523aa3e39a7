//! Jobs on another cluster than the default one. Their numbers read `17;lake`, as `sbatch` prints them.

use std::collections::{BTreeMap, HashSet};

use crate::Error;

pub(super) fn option(clusters: &str) -> String {
    format!("--clusters={clusters}")
}

pub(super) fn split(job: &str) -> (&str, Option<&str>) {
    job.split_once(';').map_or((job, None), |(number, cluster)| (number, Some(cluster)))
}

pub(super) fn joined(number: &str, cluster: Option<&str>) -> String {
    cluster.map_or_else(|| number.into(), |cluster| format!("{number};{cluster}"))
}

/// The numbers on each cluster.
pub(super) fn grouped(jobs: &[String]) -> BTreeMap<Option<&str>, Vec<&str>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    jobs.iter().map(|job| split(job)).for_each(|(number, cluster)| groups.entry(cluster).or_default().push(number));
    groups
}

/// The value of `--clusters` among a site's arguments for `sbatch`.
pub(super) fn named_in(arguments: &[String]) -> Option<&str> {
    arguments.iter().enumerate().rev().find_map(|(at, word)| match word.as_str() {
        "-M" | "--clusters" | "--cluster" => arguments.get(at + 1).map(String::as_str),
        word => ["--clusters=", "--cluster=", "-M"].iter().find_map(|option| word.strip_prefix(option)),
    })
}

/// From `scontrol show config`.
pub(super) fn home(config: &str) -> Result<String, Error> {
    let name = config.lines().filter_map(|line| line.split_once('=')).find(|(key, _)| key.trim() == "ClusterName");
    name.map(|(_, name)| name.trim().into()).ok_or_else(|| Error("\"scontrol show config\" gave no ClusterName".into()))
}

/// Spells a listed job's number as its submission did.
#[derive(Default)]
pub(super) struct Names<'a> {
    known: HashSet<&'a str>,
    /// `None` where only the default cluster was asked.
    home: Option<&'a str>,
}

impl<'a> Names<'a> {
    pub(super) fn new(known: &'a [String], home: Option<&'a str>) -> Self {
        Self { known: known.iter().map(String::as_str).collect(), home }
    }

    pub(super) fn of(&self, number: &str, cluster: &str) -> String {
        let full = joined(number, Some(cluster));
        let is_away = self.home.is_some_and(|home| home != cluster);
        if is_away || self.known.contains(full.as_str()) { full } else { number.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_the_option_names_the_cluster() {
        for words in ["-M lake", "-Mlake", "--clusters lake --nice", "-M hill --clusters=lake"] {
            assert_eq!(named_in(&Vec::from_iter(words.split(' ').map(String::from))), Some("lake"), "{words}");
        }
        assert_eq!(named_in(&["--cluster-constraint=big".into()]), None);
    }
}
