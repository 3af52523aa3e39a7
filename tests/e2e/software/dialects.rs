//! Batch scripts away from their own batch systems.

use std::fs;
use std::process::Command;

use gridcoop_model::Dialect;
use gridcoop_runner::spool::Sandbox;

use super::attempt::{Attempt, ended, isolations};
use crate::harness::{Run, repository, skip};

/// A member of an array, saved on Windows.
fn member(sandbox: &Option<Sandbox>, dialect: Dialect, lines: &str) -> Attempt {
    let mut attempt = Attempt::new(sandbox, &["./job.sh"]);
    fs::write(attempt.job().join("job.sh"), format!("\u{feff}#!/bin/bash -e\n{lines}\n").replace('\n', "\r\n"))
        .unwrap();
    let range = [("ID", "3"), ("COUNT", "5"), ("MIN", "1"), ("MAX", "9"), ("STEP", "2")];
    attempt.order.environment.extend(range.map(|(name, value)| (format!("COOP_TASK_{name}"), value.into())));
    attempt.order.dialect = Some(dialect);
    attempt
}

#[test]
fn a_script_gets_its_own_batch_systems_variables_and_srun() {
    let slurm = "cd $SLURM_SUBMIT_DIR; echo $SLURM_JOB_NAME $SLURM_ARRAY_{JOB_ID,TASK_{ID,COUNT,MIN,MAX,STEP}}\n\
                 srun sh -c 'echo $SLURM_PROCID/$SLURM_NTASKS*$SLURM_CPUS_PER_TASK' | sort\n\
                 srun -l -n 3 -c1 --mem 1G echo a | sort; srun -o rank-%t printenv SLURM_PROCID; cat rank-1\n\
                 srun sh -c 'exit $((SLURM_PROCID * 7))' || echo $?; srun -n5 true || echo refused";
    let pbs = "cd $PBS_O_WORKDIR; echo $PBS_JOBID $PBS_ARRAY_INDEX $PBS_ARRAYID $NCPUS $(wc -l <$PBS_NODEFILE) *";
    let sge =
        "cd $SGE_O_WORKDIR; echo $JOB_ID $SGE_TASK_{ID,FIRST,LAST,STEPSIZE} $NSLOTS $(cut -d' ' -f2 $PE_HOSTFILE)";
    for sandbox in isolations() {
        for (dialect, lines, said) in [
            (Dialect::Slurm, slurm, "fit 17 3 5 1 9 2\n0/2*2\n1/2*2\n0: a\n1: a\n2: a\n1\n7\nrefused\n"),
            (Dialect::Pbs, pbs, "17[3].coop 3 3 4 2 job.sh\n"),
            (Dialect::Sge, sge, "17 3 1 9 2 4 4\n"),
        ] {
            let attempt = member(&sandbox, dialect, lines);
            assert_eq!((attempt.run(), attempt.read("stdout").as_str()), (ended(0), said));
        }
    }
}

#[test]
fn srun_starts_an_mpi_program_as_one_whole() {
    if Command::new("mpicc").arg("--version").output().is_err() {
        return skip("there is no MPI compiler").unwrap_or(());
    }
    for sandbox in isolations() {
        let lines =
            "export OMPI_ALLOW_RUN_AS_ROOT{,_CONFIRM}=1\nsrun ./ranks | sort >a; mpiexec -n 2 ./ranks | sort >b";
        let attempt = member(&sandbox, Dialect::Slurm, lines);
        let source = repository("tests/e2e/slurm/ranks.c");
        Run::of(Command::new("mpicc").arg(source).arg("-o").arg(attempt.job().join("ranks")), "").ok();
        assert_eq!(attempt.run(), ended(0));
        assert!(!attempt.read("job/b").is_empty());
        assert_eq!(attempt.read("job/a"), attempt.read("job/b"));
    }
}
