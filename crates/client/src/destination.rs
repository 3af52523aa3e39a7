//! Where a job's result files go on this machine.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gridcoop_jobspec::local_path;
use gridcoop_model::{Invalid, JobPath, JobRef, JobSpec};

const TASK: &str = "{task}";

/// The user chose `root`, so it may lead through links. The job chose `inner`, which may not.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Destination {
    pub root: PathBuf,
    pub inner: PathBuf,
}

/// What was asked for.
#[derive(Clone, Copy)]
pub(crate) struct Layout<'a> {
    pub folder: &'a Path,
    pub honour_targets: bool,
    /// Members must not overwrite each other's files.
    pub whole_array: bool,
}

/// The outputs that one job or member declares.
pub(crate) struct Declared<'a> {
    layout: Layout<'a>,
    id: JobRef,
    outputs: BTreeMap<PathBuf, Vec<Declaration>>,
}

struct Declaration {
    per_member: bool,
    target: Option<PathBuf>,
}

impl<'a> Declared<'a> {
    pub(crate) fn new(spec: &JobSpec, id: JobRef, layout: Layout<'a>) -> Result<Self, Invalid> {
        let named = spec.outputs.iter().map(|output| (&output.path, output.target.as_deref()));
        let mut outputs = BTreeMap::<_, Vec<_>>::new();
        for (path, target) in named.chain([&spec.stdout, &spec.stderr].into_iter().flatten().map(|path| (path, None))) {
            let target = target.filter(|_| layout.honour_targets).map(local_path).transpose()?;
            let target = match id.member {
                Some(index) => {
                    target.and_then(|target| for_task(&target, index).or((!layout.whole_array).then_some(target)))
                }
                None => target,
            };
            let written = id.member.map_or_else(|| path.clone(), |index| path.for_task(index));
            outputs
                .entry(written.as_str().into())
                .or_default()
                .push(Declaration { per_member: path.names_task(), target });
        }
        Ok(Self { layout, id, outputs })
    }

    /// Never empty. A file has several if several targets name it.
    pub(crate) fn destinations(&self, file: &JobPath) -> Vec<Destination> {
        let file: &Path = file.as_ref();
        let declarations = || {
            let covering = file.ancestors().filter_map(|path| Some((path, self.outputs.get(path)?)));
            covering.flat_map(|(path, declarations)| declarations.iter().map(move |declaration| (path, declaration)))
        };
        let targets: Vec<_> = declarations()
            .filter_map(|(path, declaration)| Some(under(declaration.target.as_ref()?, path, file)))
            .collect();
        if !targets.is_empty() {
            return targets;
        }
        let shared = self.layout.whole_array && !declarations().any(|(_, declaration)| declaration.per_member);
        let inner = if shared { Path::new(&self.id.to_string()).join(file) } else { file.into() };
        vec![Destination { root: self.layout.folder.into(), inner }]
    }
}

/// Where `file` goes when the output at `declared`, which is that file or a folder around it, has a target.
fn under(target: &Path, declared: &Path, file: &Path) -> Destination {
    let names_folder = target.as_os_str().as_bytes().ends_with(b"/");
    let (root, inner) = match (target.parent(), target.file_name()) {
        _ if declared != file => (target, file.strip_prefix(declared).expect("an ancestor").as_os_str()),
        (Some(parent), Some(name)) if !names_folder => (parent, name),
        _ => (target, file.file_name().expect("a job's path has a name")),
    };
    Destination { root: root.into(), inner: inner.into() }
}

/// `None` if the target is the same for every member.
fn for_task(target: &Path, index: u32) -> Option<PathBuf> {
    let text = target.to_str().filter(|text| text.contains(TASK))?;
    Some(text.replace(TASK, &index.to_string()).into())
}

#[cfg(test)]
mod tests {
    use gridcoop_model::Output;

    use super::*;

    fn places(id: &str, whole_array: bool, honour_targets: bool, file: &str) -> Vec<String> {
        let outputs = [
            ("plain", None),
            ("pose_{task}", None),
            ("frames", Some("file:///t/my%20frames")),
            ("log", Some("/t/log_{task}")),
            ("sub/twice", Some("/t/first")),
            ("sub/twice", Some("/t/folder/")),
        ];
        let output = |(path, target): (&str, Option<&str>)| Output::new(path.parse().unwrap(), target.map(Into::into));
        let spec =
            JobSpec { outputs: outputs.map(output).into(), stdout: "out.{task}".parse().ok(), ..JobSpec::default() };
        let layout = Layout { folder: Path::new("dir"), honour_targets, whole_array };
        let destinations =
            Declared::new(&spec, id.parse().unwrap(), layout).unwrap().destinations(&file.parse().unwrap());
        destinations
            .iter()
            .map(|Destination { root, inner }| format!("{} + {}", root.display(), inner.display()))
            .collect()
    }

    #[test]
    fn the_members_of_an_array_never_share_a_destination() {
        let place = |file| places("17.3", true, true, file);
        assert_eq!(place("plain"), ["dir + 17.3/plain"]);
        assert_eq!(place("pose_3/a"), ["dir + pose_3/a"]);
        assert_eq!(place("out.3"), ["dir + out.3"]);
        assert_eq!(place("log"), ["/t + log_3"]);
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
}
