use gridcoop_model::JobPath;

use super::read;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

#[test]
fn requests_become_totals_in_each_dialects_units() {
    // Nodes, cores, tasks, GPUs, memory and seconds, with 0 for silence.
    for (directives, expected) in [
        ("#SBATCH -N2 --ntasks-per-node=3 -c2 --mem=100 -t 10", [2, 12, 6, 0, 200 * MIB, 600]),
        ("#SBATCH -n 5 --ntasks-per-node 2 --mem-per-cpu 1G -t 0:01", [3, 5, 5, 0, 5 * GIB, 60]),
        ("#SBATCH -N 2 --gres=gpu:a100:2 --cpus-per-gpu=3 --mem-per-gpu=1G", [2, 12, 2, 4, 4 * GIB, 0]),
        ("#SBATCH -n 3 --gpus-per-task=1", [0, 3, 3, 3, 0, 0]),
        ("#PBS -l select=2:ncpus=4:mpiprocs=2:mem=3gb:ngpus=1,walltime=90", [2, 8, 4, 2, 6 * GIB, 90]),
        ("#PBS -l select=4:ncpus=1+ncpus=2 -lplace=pack", [1, 6, 5, 0, 0, 0]),
        ("#PBS -l nodes=2:ppn=4:gpus=1,pmem=1GB\n #PBS -l walltime=1:00:00:00", [2, 8, 8, 2, 8 * GIB, 86_400]),
        ("#PBS -l ncpus=2,mem=1mw,walltime=1:00\n#PBS -l walltime=10:00 # later", [0, 2, 0, 0, 8 * MIB, 600]),
        ("#$ -l h_vmem=2G,mem_free=1G,h_rt=1::\n#$ -pe smp 4-8", [0, 4, 0, 0, 8 * GIB, 3600]),
        ("#$ -l h_rt=5 -clear\ntrue\n#$ -pe mpi 2 -l vf=1g,gpu=1 -soft -l h_rt=9", [0, 2, 2, 1, 2_000_000_000, 0]),
    ] {
        let it = read(directives).spec.resources;
        let counts = [it.nodes, it.cores.map(|cores| cores.0), it.tasks, it.gpus].map(|n| n.unwrap_or(0).into());
        let amounts = [it.memory.unwrap_or_default().0, it.time.unwrap_or_default().as_secs()];
        assert_eq!([&counts[..], &amounts].concat(), expected, "{directives}");
    }
}

#[test]
fn streams_take_the_jobs_number_and_the_members_index() {
    for (directives, expected) in [
        ("#SBATCH -n 1", ["", ""]),
        ("#SBATCH -o %x-%j.out -J fit", ["fit-{job}.out"; 2]),
        ("#SBATCH -a 1-3 -o %A_%a.out -e %j%%", ["{job}_{task}.out", "{job}_{task}%"]),
        ("#SBATCH -D run -o out -e /dev/null", ["run/out", ""]),
        ("#PBS -N fit -o logs/ -j oe", ["logs/fit.o{job}"; 2]),
        ("#PBS -J 1-3 -e host:e.^array_index^", ["", "e.{task}"]),
        ("#$ -t 1-3 -o $JOB_NAME.$JOB_ID.$TASK_ID -e x -j y", ["job.sh.{job}.{task}"; 2]),
    ] {
        let spec = read(directives).spec;
        let streams = [&spec.stdout, &spec.stderr].map(|path| path.as_ref().map_or("", JobPath::as_str));
        assert_eq!(streams, expected, "{directives}");
    }
}

#[test]
fn every_dialect_can_say_the_same_things() {
    for directives in [
        "#SBATCH -HJ fit --array=1-9:2%3 --no-requeue --export=NONE,A=1",
        "#PBS -hN fit -J 1-9:2%3 -r n -v A=1",
        "#$ -h -N fit -tc 3 -t 1-9:2 -r no -v A=1 -cwd",
        "#COOP --hold --name fit --array 1-9:2%3 --no-rerun --env A=1",
    ] {
        let draft = read(directives);
        let spec = &draft.spec;
        assert_eq!((spec.title(), spec.held, spec.no_rerun), ("fit", true, true), "{directives}");
        assert_eq!((&spec.array, spec.environment["A"].as_str()), (&"1-9:2%3".parse().ok(), "1"), "{directives}");
        assert_eq!(draft.warnings, [], "{directives}");
    }
}
