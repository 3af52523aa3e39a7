"""What each command answers: its status, its output and its complaint."""

import getopt
import getpass
import re
import time
from collections.abc import Callable, Mapping

from cluster import HOST, Cluster, Job, seconds

Reply = tuple[int, str, str]
USER = getpass.getuser()
OPEN = {"enabled": "True", "started": "True"}
SMALL = {"resources_max.ncpus": "4", "resources_max.walltime": "01:00:00", "max_queued": "[u:PBS_GENERIC=1]"}
QUEUES = {"workq": OPEN, "small": SMALL | OPEN}
WIDTH = 79


def record(heading: str, attributes: Mapping[str, object], wide: bool = False) -> str:
    lines = [heading]
    for line in (f"    {key} = {value}" for key, value in attributes.items() if value is not None):
        while len(line) > WIDTH and not wide:
            lines.append(line[:WIDTH])
            line = "\t" + line[WIDTH:]
        lines.append(line)
    return "\n".join(lines) + "\n\n"


def describe(job: Job, wide: bool) -> str:
    def date(at: float | None) -> str | None:
        return time.asctime(time.gmtime(at)) if at else None

    ran = time.strftime("%H:%M:%S", time.gmtime(job.ended - job.started)) if job.started and job.ended else None
    attributes = {
        "Job_Name": job.name,
        "Job_Owner": f"{USER}@{HOST}",
        "resources_used.walltime": ran,
        "job_state": job.state,
        "queue": job.queue,
        "exec_host": f"{HOST}/0" if job.started else None,
        "Resource_List.ncpus": job.cores,
        "Resource_List.walltime": job.walltime,
        "stime": date(job.started),
        "obittime": date(job.started and job.ended),
        "substate": job.substate,
        "comment": job.comment,
        "Exit_status": job.status if job.ended else None,
    }
    return record(f"Job Id: {job.id}", attributes, wide)


def qstat(cluster: Cluster, arguments: list[str], _script: str) -> Reply:
    pairs, ids = getopt.getopt(arguments, "BEQfwxu:")
    options = dict(pairs)
    wide, past = "-w" in options, "-x" in options
    if "-f" not in options or ("-u" in options and not wide):
        return 2, "", "qstat: the stand-in prints no tables\n"
    if "-B" in options:
        settings = {"scheduling": True, "default_queue": "workq", "job_history_enable": cluster.history or None}
        return 0, record(f"Server: {HOST}", settings), ""
    if "-Q" in options:
        return 0, "".join(record(f"Queue: {name}", queue) for name, queue in QUEUES.items()), ""
    if past and not cluster.history:
        return 0, "", "".join(f"qstat: PBS is not configured to maintain job history {name}\n" for name in ids or [""])
    if not ids and USER in options.get("-u", USER).split(","):
        ids = [job.id for job in cluster.jobs.values() if past or job.state != "F"]
    code, records, complaint = 0, [], ""
    for name in ids:
        if name not in cluster.jobs:
            code, complaint = 153, f"{complaint}qstat: Unknown Job Id {name}\n"
        elif cluster.jobs[name].state == "F" and not past:
            hint = "use -x or -H to obtain historical job information"
            code, complaint = 35, f"{complaint}qstat: {name} Job has finished, {hint}\n"
        else:
            records.append(describe(cluster.jobs[name], wide))
    if "-E" in options and records:
        code, complaint = 0, ""
    return code, "".join(records), complaint


def qsub(cluster: Cluster, arguments: list[str], script: str) -> Reply:
    pairs = getopt.getopt(arguments, "fhA:N:S:j:l:m:o:q:r:")[0]
    options = dict(pairs)
    resources = dict(value.split("=", 1) for option, value in pairs if option == "-l")
    queue, walltime = options.get("-q", "workq"), resources.get("walltime")
    chunks = re.findall(r"(\d+):ncpus=(\d+)", resources.get("select", "1:ncpus=1"))
    cores = sum(int(count) * int(each) for count, each in chunks)
    for name in resources.keys() - {"select", "walltime", "place"}:
        return 187, "", f"qsub: Unknown resource Resource_List.{name}\n"
    if queue not in QUEUES:
        return 170, "", "qsub: Unknown queue\n"
    if queue == "small":
        too_long = seconds(walltime or "0") > seconds(SMALL["resources_max.walltime"])
        if too_long or cores > int(SMALL["resources_max.ncpus"]):
            return 188, "", "qsub: Job violates queue and/or server resource limits\n"
        if any(job.queue == queue and job.state != "F" for job in cluster.jobs.values()):
            return 38, "", "qsub: would exceed queue generic's per-user limit\n"
    cluster.submitted += 1
    state, substate = ("H", 20) if "-h" in options else ("Q", 10)
    job = Job(
        f"{cluster.submitted}.{HOST}", options.get("-N", "STDIN"), queue, cores, walltime, script, state, substate
    )
    cluster.jobs[job.id] = job
    return 0, f"{job.id}\n", ""


def qdel(cluster: Cluster, arguments: list[str], _script: str) -> Reply:
    code, complaint = 0, ""
    for name in arguments:
        if name not in cluster.jobs:
            code, complaint = 153, f"{complaint}qdel: Unknown Job Id {name}\n"
        elif cluster.jobs[name].state == "F":
            code, complaint = 35, f"{complaint}qdel: Job has finished {name}\n"
        else:
            cluster.delete(cluster.jobs[name])
    return code, "", complaint


def pbsnodes(cluster: Cluster, _arguments: list[str], _script: str) -> Reply:
    node = {
        "state": "free" if cluster.used() < cluster.cores else "job-busy",
        "resources_available.mem": "24681188kb",
        "resources_available.ncpus": cluster.cores,
        "resources_assigned.ncpus": cluster.used(),
    }
    return 0, record(HOST, node), ""


BY_NAME: dict[str, Callable[[Cluster, list[str], str], Reply]] = {
    command.__name__: command for command in (qstat, qsub, qdel, pbsnodes)
}
