//! Finds out which batch system this is, and what one of its partitions has.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use gridcoop_batch::{Commands, Survey, Terms};
use gridcoop_model::Period;

use super::Choices;
use crate::Backend;
use crate::cluster::batch_system;

type Variables = BTreeMap<String, String>;

pub struct Found {
    pub backend: Backend,
    pub partition: Option<String>,
    pub other_partitions: Vec<String>,
    pub survey: Survey,
    /// What the batch system's commands were run with.
    pub(super) env: Variables,
}

impl Found {
    /// The nodes and limits, a line each.
    pub fn summary(&self) -> Vec<String> {
        let Survey { nodes, features, max_time, max_nodes, .. } = &self.survey;
        let kinds = nodes.iter().map(|kind| {
            let gpus = if kind.size.gpus > 0 { format!(", GPUs: {}", kind.size.gpus) } else { String::new() };
            format!("Nodes: {} with {}, {}{gpus}", kind.count, kind.size.cores, kind.size.memory)
        });
        let list =
            |what: &str, names: Vec<String>| (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")));
        kinds
            .chain(max_time.map(|time| format!("Longest job: {}", Period(time))))
            .chain(max_nodes.map(|nodes| format!("Most nodes for one job: {nodes}")))
            .chain(list("Features", features.iter().cloned().collect()))
            .chain(list("Other partitions", self.other_partitions.clone()))
            .collect()
    }
}

pub(super) async fn discover(choices: &Choices, inherited: &Variables) -> Result<Found> {
    let path = choices.env.get("PATH").or(inherited.get("PATH")).map_or("", String::as_str);
    let backend = choices.backend.map_or_else(|| recognise(path, is_program), Ok)?;
    let Choices { partition, qos, account, .. } = choices.clone();
    ensure!(
        backend != Backend::Local || [&partition, &qos, &account].iter().all(|given| given.is_none()),
        "the local backend has no partitions, QoS or accounts; leave out --partition, --qos and --account"
    );
    let mut env = carried_over(backend, inherited);
    env.extend(choices.env.clone());

    let (commands, scratch) = (Commands::new(&env, Vec::new()), tempfile::tempdir()?);
    let batch = batch_system(backend, None, commands, scratch.path())?;
    let mut other_partitions = batch.partitions().await.with_context(|| {
        format!("cannot list the partitions of {backend} (give any variable that its commands need with --env)")
    })?;
    let partition = partition.or_else(|| other_partitions.first().cloned());
    other_partitions.retain(|other| Some(other) != partition.as_ref());
    let terms = Terms { partition: partition.clone(), qos, account, ..Terms::default() };
    let survey = batch.survey(&terms).await.with_context(|| match &other_partitions[..] {
        [] => "cannot survey the nodes".into(),
        others => format!("cannot survey the partition (--partition may also be {})", others.join(", ")),
    })?;
    Ok(Found { backend, partition, other_partitions, survey, env })
}

fn is_program(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The batch system's commands run in `/`, so a relative folder would mean something else to them.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    path.split(':').filter(|folder| folder.starts_with('/'))
}

/// PBS, Grid Engine and Slurm's imitation of PBS all have a `qsub`, so what lies beside it decides.
fn recognise(path: &str, is_program: impl Fn(&Path) -> bool) -> Result<Backend> {
    let home_of = |program: &str| folders(path).map(Path::new).find(|folder| is_program(&folder.join(program)));
    let beside_qsub = |program: &str| home_of("qsub").is_some_and(|folder| is_program(&folder.join(program)));
    let has_slurm = home_of("sbatch").is_some();
    let signs = [
        (Backend::Slurm, has_slurm),
        (Backend::Pbs, beside_qsub("qmgr") || (beside_qsub("pbsnodes") && !has_slurm)),
        (Backend::Sge, beside_qsub("qconf")),
    ];
    match signs.into_iter().filter_map(|(backend, is_there)| is_there.then_some(backend)).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [first, second, ..] => bail!("PATH has the commands of both {first} and {second}; choose one with --backend"),
        [] if home_of("qsub").is_some() => {
            bail!(
                "PATH has a qsub with neither pbsnodes nor qconf beside it; say which it is with --backend pbs or sge"
            )
        }
        [] => bail!(
            "PATH has no commands of Slurm, PBS or Grid Engine; load your batch system's module, \
             or use --backend local to run jobs on this machine"
        ),
    }
}

/// What a login shell has and a service may lack.
fn carried_over(backend: Backend, inherited: &Variables) -> Variables {
    let is_needed = |name: &str| match backend {
        Backend::Slurm => matches!(name, "SLURM_CONF" | "SLURM_CONF_SERVER"),
        Backend::Pbs => matches!(name, "PBS_CONF_FILE" | "PBS_SERVER" | "PBS_DEFAULT"),
        Backend::Sge => {
            matches!(name, "SGE_ROOT" | "SGE_CELL") || (name.starts_with("SGE_") && name.ends_with("_PORT"))
        }
        _ => false,
    };
    let path = inherited.get("PATH").filter(|_| backend != Backend::Local);
    let path = path.map(|path| ("PATH".into(), folders(path).collect::<Vec<_>>().join(":")));
    inherited.clone().into_iter().filter(|(name, _)| is_needed(name)).chain(path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn among(programs: &str) -> String {
        let found = recognise("/a:.:/b", |file| programs.split(' ').any(|program| file == Path::new(program)));
        found.map_or_else(|error| error.to_string(), |backend| backend.to_string())
    }

    #[test]
    fn the_three_kinds_of_qsub_are_told_apart() {
        assert_eq!(among("/a/qsub /a/pbsnodes /b/sbatch"), "slurm");
        assert_eq!(among("/b/qsub /b/pbsnodes"), "pbs");
        assert_eq!(among("/a/qsub /a/qconf /b/qsub /b/pbsnodes /b/qmgr"), "sge");
        assert!(among("/a/sbatch /b/qsub /b/qmgr").contains("both slurm and pbs"));
        assert!(among("/a/qsub").contains("--backend pbs or sge"));
        assert!(among("./sbatch").contains("--backend local"));
    }

    #[test]
    fn only_the_batch_systems_own_variables_are_carried_over() {
        let names = ["PATH", "SGE_ROOT", "SGE_QMASTER_PORT", "SGE_TASK_ID", "SLURM_CONF", "TOKEN"];
        let carried = carried_over(Backend::Sge, &names.map(|name| (name.into(), "/a::bin:/b".into())).into());
        assert_eq!(Vec::from_iter(carried.keys()), ["PATH", "SGE_QMASTER_PORT", "SGE_ROOT"]);
        assert_eq!(carried["PATH"], "/a:/b");
    }
}
