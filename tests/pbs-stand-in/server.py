"""server.py FOLDER CORES on|off: a stand-in for an OpenPBS server of one node, with job history on or off.

It writes its commands into FOLDER and prints a line when they work. When its standard input ends, so do it and its jobs.
"""

import json
import select
import shlex
import socket
import sys
from pathlib import Path

import commands
from cluster import Cluster


def install(folder: Path) -> None:
    for name in commands.BY_NAME:
        client = [sys.executable, "-IS", str(Path(__file__).with_name("client.py")), str(folder), name]
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(client)} "$@"\n')
        (folder / name).chmod(0o755)


def answer(cluster: Cluster, client: socket.socket) -> None:
    command, arguments, script = json.loads(client.makefile().readline())
    with (cluster.folder / "calls").open("a") as calls:
        print(command, *arguments, file=calls)
    client.sendall(json.dumps(commands.BY_NAME[command](cluster, arguments, script)).encode())


def serve(cluster: Cluster) -> None:
    with socket.socket(socket.AF_UNIX) as door:
        door.bind(str(cluster.folder / "socket"))
        door.listen(1024)
        print("ready", flush=True)
        while sys.stdin not in (ready := select.select([door, sys.stdin], [], [], 0.05)[0]):
            cluster.step()
            if ready:
                with door.accept()[0] as client:
                    try:
                        answer(cluster, client)
                    except (ConnectionError, json.JSONDecodeError):
                        continue  # Its caller was killed.


if __name__ == "__main__":
    site = Cluster(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "on")
    install(site.folder)
    try:
        serve(site)
    finally:
        site.stop()
