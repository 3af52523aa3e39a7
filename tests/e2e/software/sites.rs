//! From the user's command to a site's table.

use std::os::unix::fs::PermissionsExt;

use crate::harness::{Coop, Slurm, assert_has, local_bes};
use crate::isolation::bubblewrap;

const SCRIPT: &str = "#!/bin/bash\n#SBATCH -n 2\n#SBATCH -c 2\n\
                      srun sh -c 'echo $SLURM_PROCID $SLURM_CPUS_PER_TASK ${SLURM_STEP_ID:-ours}' | sort\n\
                      echo $SLURM_JOB_ID\n";

#[test]
fn sites_give_jobs_their_software_their_tasks_and_their_owners_folders() {
    let Some(()) = bubblewrap() else { return };
    let Some(hill) = Slurm::up("hill", 4) else { return };
    let installed = tempfile::tempdir().unwrap();
    let (folder, program) = (installed.path().display(), installed.path().join("fold"));
    std::fs::write(&program, "#!/bin/sh\necho \"$MODEL $1\"").unwrap();
    std::fs::set_permissions(program, PermissionsExt::from_mode(0o755)).unwrap();
    let lake = local_bes("lake", "north", 4).replace("isolation = 'none'\n", "");
    let software = format!(
        "[bes.software.'fold/2']\nsetup = 'PATH={folder}:$PATH'\nenv.MODEL = 'large'\nread_only = ['{folder}']\n"
    );
    let coop = Coop::up(&[hill.bes("north"), lake, software].concat());

    assert_eq!(coop.stdout(&["run", "--bes", "lake", "--software", "fold", "--", "fold", "$(id)"]), "large $(id)\n");
    assert_eq!(coop.run(&["run", "--bes", "lake", "--", "test", "-e", &folder.to_string()]).code, 1);

    coop.write("job.sh", SCRIPT);
    assert_has(&coop.stdout(&["run", "--bes", "lake", "--folder", "job.sh"]), "0 2 ours\n1 2 ours\n");
    // The cluster's own first job, with its own srun.
    assert_eq!(coop.stdout(&["run", "--bes", "hill", "--in-place", "job.sh"]), "0 2 0\n1 2 0\n1\n");
    coop.stdout(&["run", "--bes", "hill", "--in-place", "--", "sh", "-c", "echo here >made"]);
    assert_eq!(coop.read("made"), "here\n");
}
