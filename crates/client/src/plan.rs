//! Which file goes where, when several members' files may meet.

use std::collections::{HashMap, HashSet};

use gridcoop_model::{Creation, Invalid, JobRef, JobSpec, StoredFile, Timestamp};

use crate::destination::{Declared, Destination, Layout};

/// What a job or member has left.
pub(crate) struct Results {
    pub id: JobRef,
    pub finished_at: Option<Timestamp>,
    pub files: Vec<StoredFile>,
}

pub(crate) struct Step {
    pub id: JobRef,
    pub file: StoredFile,
    pub destination: Destination,
}

/// Where nodes wait for each other, the last to write a file wins. Other members that share one each get their own folder.
pub(crate) fn plan(spec: &JobSpec, mut members: Vec<Results>, layout: Layout) -> Result<Vec<Step>, Invalid> {
    let is_ordered = spec.workflow.as_ref().is_some_and(|it| !it.edges.is_empty() || it.last.is_some());
    if is_ordered {
        members.sort_by_key(|member| member.finished_at);
    }
    let mut steps = Vec::new();
    for Results { id, files, .. } in members {
        let declared = Declared::new(spec, id, layout)?;
        for file in files {
            let destinations = declared.destinations(&file.path).into_iter();
            steps.extend(destinations.map(|destination| Step { id, file: file.clone(), destination }));
        }
    }
    let appends = |step: &Step| step.destination.creation == Creation::Append;
    if is_ordered {
        let mut written = HashSet::new();
        steps.reverse();
        steps.retain(|step| appends(step) || written.insert(step.destination.path()));
        steps.reverse();
    } else if layout.whole_array {
        let mut claims = HashMap::<_, u32>::new();
        steps.iter().for_each(|step| *claims.entry(step.destination.path()).or_default() += 1);
        for step in steps.iter_mut().filter(|step| !appends(step) && claims[&step.destination.path()] > 1) {
            step.destination = layout.apart(step.id, &step.file.path);
        }
    }
    Ok(steps)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use gridcoop_model::{Bytes, Digest, Node, Workflow};

    use super::*;

    /// Member 1 finishes after member 2.
    fn planned(spec: JobSpec, files: [&[&str]; 2]) -> Vec<String> {
        let file = |path: &&str| StoredFile {
            path: path.parse().unwrap(),
            digest: Digest([0; 32]),
            size: Bytes(0),
            executable: false,
        };
        let results = (1..).zip(files).map(|(index, paths): (i64, _)| Results {
            id: format!("17.{index}").parse().unwrap(),
            finished_at: Some(Timestamp(9 - index)),
            files: paths.iter().map(file).collect(),
        });
        let layout = Layout { folder: Path::new(""), honour_targets: true, whole_array: true };
        let steps = plan(&JobSpec { array: "1-2".parse().ok(), ..spec }, results.collect(), layout).unwrap();
        steps.iter().map(|step| format!("{} {}", step.id, step.destination.path().display())).collect()
    }

    #[test]
    fn members_keep_their_own_copies_of_a_file_that_both_have() {
        let steps = planned(JobSpec::default(), [&["a", "both"], &["both"]]);
        assert_eq!(steps, ["17.1 a", "17.1 17.1/both", "17.2 17.2/both"]);
    }

    #[test]
    fn the_node_that_finished_last_wins() {
        let jobs = vec![JobSpec { home: "sub".parse().ok(), ..JobSpec::default() }];
        let workflow = Some(Workflow { jobs, nodes: vec![Node::default(); 2], last: Some(0), ..Workflow::default() });
        let steps = planned(JobSpec { workflow, ..JobSpec::default() }, [&["both"], &["both", "b"]]);
        assert_eq!(steps, ["17.2 sub/b", "17.1 sub/both"]);
    }
}
