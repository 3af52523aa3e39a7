"""client.py FOLDER COMMAND [ARGUMENT...]: one of PBS's commands, which asks the server in FOLDER."""

import json
import socket
import sys

REFUSED = {
    "qstat": (255, "qstat: cannot connect to server pbshost (errno=15010)"),
    "qsub": (162, "qsub: cannot connect to server pbshost (errno=15010)"),
    "qdel": (162, "Couldn't connect to cluster: pbshost"),
    "pbsnodes": (1, "pbsnodes: cannot connect to server pbshost, error=15010"),
}


def ask(folder: str, command: str, arguments: list[str]) -> tuple[int, str, str]:
    if arguments == ["--version"]:
        return 0, "pbs_version = 23.06.06\n", ""
    script = sys.stdin.read() if command == "qsub" else ""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            server.connect(f"{folder}/socket")
        except OSError:
            code, words = REFUSED[command]
            return code, "", f"Connection refused\n{words}\n"
        server.sendall(json.dumps([command, arguments, script]).encode() + b"\n")
        code, stdout, stderr = json.load(server.makefile())
        return code, stdout, stderr


if __name__ == "__main__":
    status, said, complaint = ask(sys.argv[1], sys.argv[2], sys.argv[3:])
    sys.stdout.write(said)
    sys.stderr.write(complaint)
    sys.exit(status)
