//! The last steps before a job starts: its inputs are filled in and unpacked, and what it starts with is noted.

use std::io;
use std::os::unix::fs::PermissionsExt;

use gridcoop_model::{Bytes, Changes, JobSpec, Preparation};

use crate::allowance::{self, Allowance};
use crate::fill::Filled;
use crate::unpack::unpack;
use crate::{Error, Folder, blocking, changes};

/// `job` lies in `attempt`.
pub async fn prepare(spec: &JobSpec, attempt: &Folder, job: &Folder, max: Bytes) -> Result<(), Error> {
    if !spec.preparations.is_empty() {
        let (preparations, job) = (spec.preparations.clone(), job.clone());
        allowance::within(max, move |allowance| {
            Ok(preparations.iter().try_for_each(|one| apply(one, &job, allowance)))
        })
        .await??;
    }
    if spec.changes != Changes::None {
        let (attempt, job, wanted) = (attempt.clone(), job.clone(), spec.changes);
        let recorded = blocking(move || changes::record(&attempt, &job, wanted)).await;
        recorded.map_err(Error::blame("cannot list its inputs".into()))?;
    }
    Ok(())
}

fn apply(preparation: &Preparation, job: &Folder, allowance: &mut Allowance) -> Result<(), Error> {
    match preparation {
        Preparation::Fill { path, tokens } => {
            let mut fill = || -> io::Result<()> {
                let file = job.open(path.as_ref())?;
                let executable = file.metadata()?.permissions().mode() & 0o100 != 0;
                job.remove(path.as_ref())?;
                job.write(path.as_ref(), executable, &mut allowance.meter(Filled::new(file, tokens)))
            };
            fill().map_err(Error::blame(format!("cannot fill in {:?}", path.as_str())))
        }
        Preparation::Unpack(path) => {
            unpack(job, path.as_ref(), allowance).map_err(Error::blame(format!("cannot unpack {:?}", path.as_str())))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::Outputs;

    /// Runs `script`, and unpacks the `job/in/pack` that it makes.
    async fn unpacked(script: &str) -> (tempfile::TempDir, JobSpec, Result<(), Error>) {
        let scratch = tempfile::tempdir().unwrap();
        let script = format!("mkdir -p job/in src/d && cd src && echo a >d/a && echo b >b && {script}");
        assert!(
            std::process::Command::new("sh").args(["-c", &script]).current_dir(&scratch).status().unwrap().success()
        );
        let preparations = vec![Preparation::Unpack("in/pack".parse().unwrap())];
        let spec = JobSpec { preparations, changes: Changes::All, ..JobSpec::default() };
        let attempt = Folder::new(scratch.path().into(), None);
        let outcome = prepare(&spec, &attempt, &attempt.within("job"), Bytes(1000)).await;
        (scratch, spec, outcome)
    }

    #[tokio::test]
    async fn of_an_unpacked_archive_only_what_the_job_changes_comes_back() {
        for script in ["tar cf ../job/in/pack .", "tar czf ../job/in/pack .", "python3 -m zipfile -c ../job/in/pack *"]
        {
            let (scratch, spec, outcome) = unpacked(script).await;
            outcome.unwrap();
            let (job, attempt) = (scratch.path().join("job"), Folder::new(scratch.path().into(), None));
            assert_eq!(fs::read(job.join("in/d/a")).unwrap(), b"a\n");
            ["in/b", "new"].iter().for_each(|name| fs::write(job.join(name), "c\n").unwrap());
            let logs = ["o".into(), "e".into()];
            let outputs = Outputs::find(&attempt, logs, &attempt.within("job"), &spec, Bytes(99)).unwrap();
            assert_eq!(Vec::from_iter(outputs.results().files.into_iter().map(|file| file.path)), ["in/b", "new"]);
        }
    }

    #[tokio::test]
    async fn an_archive_that_leads_out_or_is_too_large_is_the_jobs_failure() {
        for (script, words) in [
            ("tar cPf ../job/in/pack ../src/b", "leaves the job's folder"),
            ("ln -s .. l && tar cf ../job/in/pack l", "is a link"),
            ("truncate -s 1M z && tar czf ../job/in/pack z", "the site's limit"),
            ("echo text >../job/in/pack", "no whole zip"),
        ] {
            let outcome = unpacked(script).await.2;
            assert!(matches!(&outcome, Err(Error::Job(why)) if why.contains(words)), "{outcome:?}");
        }
    }
}
