mod dialects;
mod properties;

use gridcoop_model::{Changes, Dialect, Input};

use crate::{Draft, Refusal};

fn read_whole(text: impl AsRef<[u8]>) -> Result<Draft, Refusal> {
    crate::read("job.sh", text.as_ref(), &|_| unreachable!())
}

/// Its first directive is on line 2.
fn try_read(directives: &str) -> Result<Draft, Refusal> {
    read_whole(format!("#!/bin/bash\n{directives}\ntrue\n"))
}

#[track_caller]
fn read(directives: &str) -> Draft {
    try_read(directives).unwrap()
}

fn warned_lines(draft: &Draft) -> Vec<u32> {
    draft.warnings.iter().map(|note| note.line).collect()
}

#[test]
fn a_script_with_no_directives_is_sent_and_run() {
    let draft = read("#$HOME/old\n#PBS_O_WORKDIR is not set");
    assert_eq!((draft.spec.executable.as_str(), draft.spec.dialect), ("./job.sh", None));
    assert_eq!((draft.sources[0].path.as_str(), draft.sources.len(), draft.warnings.len()), ("job.sh", 1, 0));
}

#[test]
fn a_script_that_cannot_start_itself_gets_a_shell() {
    for (text, command) in [
        ("#PBS -N a\ntrue", "bash ./job.sh"),
        ("#PBS -S /bin/csh -d a/b\ntrue", "/bin/csh ../../job.sh"),
        ("\n#!/usr/bin/env python3\n", "/usr/bin/env python3 ./job.sh"),
        ("#!/bin/sh\n#$ -S /bin/bash", "/bin/bash ./job.sh"),
        ("#!/usr/bin/env bash\n#$ -S /bin/bash", "./job.sh"),
    ] {
        let spec = read_whole(text).unwrap().spec;
        assert_eq!([vec![spec.executable], spec.arguments].concat().join(" "), command);
    }
}

#[test]
fn other_files_are_refused_with_advice() {
    for (bytes, advice) in [
        (&b"\x7fELF\0\0\n#SBATCH -n 1"[..], "coop submit --"),
        (b"a,b\n1,2\n", "coop submit --"),
        (b"\xff\xfe#\0!\0", "UTF-8"),
        (b"#!/bin/sh\r#SBATCH -n 2\r", "Unix line endings"),
    ] {
        assert!(read_whole(bytes).unwrap_err().message.contains(advice), "{bytes:?}");
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_line() {
    for (directive, cause) in [
        ("#SBATCH -d afterok:7", "--after"),
        ("#PBS -W depend=afterok:7", "--after"),
        ("#$ -hold_jid 7", "--after"),
        ("#SBATCH --mem=0", "say how much"),
        ("#SBATCH -t UNLIMITED", "not a time limit"),
        ("#SBATCH -C 'a|b'", "cannot choose"),
        ("#SBATCH --gres=fpga:1", "only gpu"),
        ("#SBATCH --nt=2", "in full"),
        ("#SBATCH -n 4000000000 -c 4000000000", "more than any"),
        ("#SBATCH -i ../x", "leaves the job's folder"),
        ("#PBS -l walltime=1h", "not a time"),
        ("#PBS -l select=1:ncpus=2:mpiprocs=x", "whole number"),
        ("#$ -t 1-9:0", "step"),
        ("#$ -pe smp", "needs a value"),
        ("#COOP --output ../x", "leaves the job's folder"),
        ("#COOP --in-place --input a", "stages no files"),
        ("#COOP --core 2", "no such option"),
    ] {
        let refusal = try_read(&format!("# a remark\n{directive}")).unwrap_err();
        assert!(refusal.line == Some(3) && refusal.message.contains(cause), "{directive}: {refusal}");
    }
}

#[test]
fn what_will_not_travel_is_a_warning() {
    let draft = read(
        "#SBATCH -p big\n#SBATCH -o /scratch/%j.out\n#COOP --queue low --software gcc\nmodule load GCC/12 R\n\
         #SBATCH -n 2\nsed '/^a/d' </dev/null >/tmp/x # /data\n/usr/bin/tool --in=/data/a",
    );
    assert_eq!(warned_lines(&draft), [2, 3, 4, 5, 6, 8]);
    assert_eq!((draft.spec.stdout, draft.spec.resources.cores), ("{job}.out".parse().ok(), None));
    assert_eq!(read("#COOP --in-place\nmodule load R\n/data/tool").warnings, []);
}

#[test]
fn one_dialect_counts_and_coop_lines_override_it() {
    let draft = read("#COOP --cores 2 --feature b\n#PBS -N other\n#SBATCH -n 8 -C a -J mine");
    let resources = &draft.spec.resources;
    assert_eq!((draft.spec.dialect, draft.spec.title()), (Some(Dialect::Slurm), "mine"));
    assert_eq!((resources.footprint().cores.0, resources.tasks), (2, None));
    assert_eq!(resources.features, ["b".parse().unwrap()].into());
    assert_eq!((warned_lines(&draft), draft.origins["cores"].line), (vec![3], 2));
}

#[test]
fn coop_lines_name_files_and_keep_passwords_out_of_the_job() {
    let draft = read(
        "#COOP --input data/a --input /far/b --input ftp://ada:secret@host/c.txt --image=tools.sif\n\
         #COOP --output out --output 'r s=ftp://ada:secret@host/r' --folder",
    );
    let paths: Vec<&str> = draft.sources.iter().map(|source| source.path.as_str()).collect();
    assert_eq!(paths, ["job.sh", "data/a", "b", "tools.sif"]);
    let remote = Input::Remote { path: "c.txt".parse().unwrap(), uri: "ftp://ada@host/c.txt".into(), checksum: None };
    assert_eq!((draft.spec.inputs, draft.spec.changes), (vec![remote], Changes::All));
    assert_eq!(draft.spec.outputs[1].target.as_deref(), Some("ftp://ada@host/r"));
    assert_eq!((draft.credentials.len(), draft.credentials[0].password.as_str()), (1, "secret"));
}
