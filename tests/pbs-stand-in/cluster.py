"""Queues jobs and runs them on a declared number of cores."""

import contextlib
import os
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

HOST = "pbshost"
KILL_DELAY = 10
TERMINATED, FINISHED, FAILED = 91, 92, 93
PAST_WALLTIME = -29


def seconds(walltime: str) -> int:
    return sum(int(part) * 60**place for place, part in enumerate(reversed(walltime.split(":"))))


@dataclass
class Job:
    id: str
    name: str
    queue: str
    cores: int
    walltime: str | None
    script: str
    state: str
    substate: int
    comment: str | None = None
    process: subprocess.Popen[bytes] | None = None
    started: float | None = None
    signalled: float | None = None
    ended: float | None = None
    status: int | None = None

    def send(self, number: int) -> None:
        if self.process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def terminate(self) -> None:
        self.signalled = self.signalled or time.time()
        self.send(signal.SIGTERM)


class Cluster:
    def __init__(self, folder: Path, cores: int, history: bool) -> None:
        self.folder, self.cores, self.history = folder, cores, history
        self.jobs: dict[str, Job] = {}
        self.submitted = 0

    def in_state(self, state: str) -> list[Job]:
        return [job for job in self.jobs.values() if job.state == state]

    def used(self) -> int:
        return sum(job.cores for job in self.in_state("R"))

    def step(self) -> None:
        for job in self.in_state("R"):
            self.watch(job)
        free = self.cores - self.used()
        for job in self.in_state("Q"):
            if job.cores > self.cores:
                amounts = f"R: {job.cores} A: {free} T: {self.cores}"
                job.comment = f"Can Never Run: Insufficient amount of resource: ncpus ({amounts})"
            elif job.cores > free:
                job.comment = "Not Running: Not enough free nodes available"
            else:
                free -= job.cores
                self.start(job)

    def start(self, job: Job) -> None:
        script = self.folder / f"{job.id}.SC"
        script.write_text(job.script)
        job.state, job.substate, job.started, job.comment = "R", 42, time.time(), None
        job.process = subprocess.Popen(
            ["/bin/sh", script],
            cwd=Path.home(),
            env={"PATH": "/bin:/usr/bin", "HOME": str(Path.home()), "PBS_JOBID": job.id},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def watch(self, job: Job) -> None:
        assert job.process and job.started
        code = job.process.poll()
        if code is not None:
            job.send(signal.SIGKILL)
            job.status = job.status or (code if code >= 0 else 256 - code)
            self.finish(job, TERMINATED if job.substate == TERMINATED else FAILED if job.status else FINISHED)
        elif job.signalled:
            if time.time() > job.signalled + KILL_DELAY:
                job.send(signal.SIGKILL)
        elif job.walltime and time.time() > job.started + seconds(job.walltime):
            job.status = PAST_WALLTIME
            job.terminate()

    def finish(self, job: Job, substate: int) -> None:
        job.state, job.substate, job.ended = "F", substate, time.time()
        if not self.history:
            del self.jobs[job.id]

    def delete(self, job: Job) -> None:
        if job.state == "R":
            job.substate = TERMINATED
            job.terminate()
        else:
            self.finish(job, TERMINATED)

    def stop(self) -> None:
        for job in self.in_state("R"):
            job.terminate()
        while running := self.in_state("R"):
            for job in running:
                self.watch(job)
            time.sleep(0.05)
