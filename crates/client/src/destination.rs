//! Where one job's or member's result files go on this machine.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};
use gridcoop_jobspec::local_path;
use gridcoop_model::{Creation, Invalid, JobPath, JobRef, JobSpec, Late, Output, remote_scheme};

/// The user chose `root`, so it may lead through links. The job chose `inner`, which may not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub root: PathBuf,
    pub inner: PathBuf,
    pub creation: Creation,
}

impl Destination {
    pub(crate) fn path(&self) -> PathBuf {
        self.root.join(&self.inner)
    }
}

/// What was asked for.
#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    pub folder: &'a Path,
    pub honour_targets: bool,
    pub whole_array: bool,
}

impl Layout<'_> {
    /// In a folder that is this member's alone.
    pub(crate) fn apart(&self, id: JobRef, file: &JobPath) -> Destination {
        self.at(&Path::new(&id.to_string()).join(file))
    }

    fn at(&self, inner: &Path) -> Destination {
        Destination { root: self.folder.into(), inner: inner.into(), creation: Creation::Overwrite }
    }
}

/// The outputs that one job or member declares.
pub(crate) struct Declared<'a> {
    layout: Layout<'a>,
    id: JobRef,
    /// If it is a workflow's.
    node: Option<JobSpec>,
    outputs: BTreeMap<PathBuf, Vec<Declaration>>,
    patterns: Vec<(Pattern, PathBuf)>,
}

struct Declaration {
    /// Every member of an array has this path.
    common: bool,
    target: Target,
}

enum Target {
    None,
    Local(PathBuf, Creation),
    /// The BES delivers it.
    Remote,
}

impl<'a> Declared<'a> {
    pub(crate) fn new(spec: &JobSpec, id: JobRef, layout: Layout<'a>) -> Result<Self, Invalid> {
        let member =
            id.member.filter(|_| spec.array.is_some()).map_or_else(|| Ok(spec.clone()), |at| spec.member(at))?;
        let numbered = |spec: JobSpec| spec.with_late(|late| (late == Late::Job).then(|| id.job.to_string()));
        let (member, is_node) = (numbered(member)?, spec.workflow.is_some());
        let shared = JobSpec { outputs: declared(spec), ..JobSpec::default() };
        let shared = if layout.whole_array && !is_node { numbered(shared)?.outputs } else { Vec::new() };
        let (mut outputs, mut patterns) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for (at, Output { path, target, creation, .. }) in declared(&member).into_iter().enumerate() {
            let shared = shared.get(at);
            let is_common = shared.is_some_and(|shared| shared.target == target) && creation != Creation::Append;
            let target = match target.filter(|_| layout.honour_targets) {
                Some(uri) if remote_scheme(&uri).is_some() => Target::Remote,
                Some(uri) if !is_common => match local_path(&uri)? {
                    // That one only renames the file in the workflow's folder.
                    local if is_node && local.is_relative() && !uri.contains(':') => Target::None,
                    local => Target::Local(local, creation),
                },
                _ => Target::None,
            };
            let common = shared.is_some_and(|shared| shared.path == path);
            let pattern = Some(path.as_str()).filter(|path| path.contains(['*', '?', '[']));
            patterns.extend(pattern.and_then(|text| Some((Pattern::new(text).ok()?, text.into()))));
            outputs.entry(path.as_str().into()).or_default().push(Declaration { common, target });
        }
        Ok(Self { layout, id, node: is_node.then_some(member), outputs, patterns })
    }

    /// A file has several if several targets name it, and none if it is only the BES's to deliver.
    pub(crate) fn destinations(&self, file: &JobPath) -> Vec<Destination> {
        let covering = self.covering(file.as_ref());
        let local = covering.iter().filter_map(|(path, declaration)| match &declaration.target {
            Target::Local(target, creation) => Some(under(target, path, file.as_ref(), *creation)),
            _ => None,
        });
        let targets: Vec<_> = local.collect();
        if !targets.is_empty() || covering.iter().any(|(_, it)| matches!(it.target, Target::Remote)) {
            return targets;
        }
        let place = match &self.node {
            Some(node) => node.landing(file),
            None if !covering.is_empty() && covering.iter().all(|(_, declaration)| declaration.common) => None,
            None => Some(file.clone()),
        };
        vec![place.map_or_else(|| self.layout.apart(self.id, file), |place| self.layout.at(place.as_ref()))]
    }

    /// Each with the file or folder that its target stands for. A pattern's target is the folder around what matched.
    fn covering<'b>(&self, file: &'b Path) -> Vec<(&'b Path, &Declaration)> {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut covering = Vec::new();
        for path in file.ancestors() {
            covering.extend(self.outputs.get(path).into_iter().flatten().map(|declaration| (path, declaration)));
            let Some(folder) = path.parent() else { break };
            let matching =
                self.patterns.iter().filter(|(it, text)| text != path && it.matches_path_with(path, options));
            covering
                .extend(matching.flat_map(|(_, text)| &self.outputs[text]).map(|declaration| (folder, declaration)));
        }
        covering
    }
}

fn declared(spec: &JobSpec) -> Vec<Output> {
    let streams = spec.stdout.iter().chain(&spec.stderr).map(|path| Output::new(path.clone(), None));
    spec.outputs.iter().cloned().chain(streams).collect()
}

/// Where `file` goes when the output at `declared`, which is that file or a folder around it, has a target.
fn under(target: &Path, declared: &Path, file: &Path, creation: Creation) -> Destination {
    let names_folder = target.as_os_str().as_bytes().ends_with(b"/");
    let (root, inner) = match (target.parent(), target.file_name()) {
        _ if declared != file => (target, file.strip_prefix(declared).expect("an ancestor").as_os_str()),
        (Some(parent), Some(name)) if !names_folder => (parent, name),
        _ => (target, file.file_name().expect("a job's path has a name")),
    };
    Destination { root: root.into(), inner: inner.into(), creation }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(id: &str, whole_array: bool, honour_targets: bool, file: &str) -> Vec<String> {
        let outputs = [
            ("plain", None),
            ("pose_{task}", None),
            ("frames", Some("file:///t/my%20frames")),
            ("log", Some("/t/log_{job}_{task}")),
            ("sub/twice", Some("/t/first")),
            ("sub/twice", Some("/t/folder/")),
            ("plots/*.png", Some("/t/plots")),
            ("far", Some("https://host/far")),
        ];
        let output = |(path, target): (&str, Option<&str>)| Output::new(path.parse().unwrap(), target.map(Into::into));
        let (stdout, array) = ("out.{task}".parse().ok(), "1-9".parse().ok());
        let spec = JobSpec { outputs: outputs.map(output).into(), stdout, array, ..JobSpec::default() };
        let layout = Layout { folder: Path::new("dir"), honour_targets, whole_array };
        let destinations =
            Declared::new(&spec, id.parse().unwrap(), layout).unwrap().destinations(&file.parse().unwrap());
        destinations
            .iter()
            .map(|Destination { root, inner, .. }| format!("{} + {}", root.display(), inner.display()))
            .collect()
    }

    #[test]
    fn the_members_of_an_array_never_share_a_destination() {
        let place = |file| places("17.3", true, true, file);
        assert_eq!(place("plain"), ["dir + 17.3/plain"]);
        assert_eq!(place("pose_3/a"), ["dir + pose_3/a"]);
        assert_eq!(place("out.3"), ["dir + out.3"]);
        assert_eq!(place("log"), ["/t + log_17_3"]);
        assert_eq!(place("frames/a"), ["dir + 17.3/frames/a"]);
    }

    #[test]
    fn one_member_is_fetched_like_a_plain_job() {
        assert_eq!(places("17.3", false, true, "plain"), ["dir + plain"]);
        assert_eq!(places("17.3", false, true, "frames/a/b"), ["/t/my frames + a/b"]);
    }

    #[test]
    fn a_file_goes_to_each_of_its_targets_only_where_targets_are_honoured() {
        assert_eq!(places("17", false, true, "sub/twice"), ["/t + first", "/t/folder/ + twice"]);
        assert_eq!(places("17", false, false, "sub/twice"), ["dir + sub/twice"]);
    }

    #[test]
    fn a_patterns_target_is_a_folder_and_a_remote_one_is_left_to_the_bes() {
        assert_eq!(places("17", false, true, "plots/a.png"), ["/t/plots + a.png"]);
        assert!(places("17", false, true, "far").is_empty());
        assert_eq!(places("17", false, false, "far"), ["dir + far"]);
    }
}
