"""usage: python -m tests.hosts FOLDER [HOST | SCRIPT]...

FOLDER holds the hosts, in node_modules, and gets what each run leaves. A run has an empty
environment, a new home, and namespaces of its own: it reaches no network, and no process outlives
it. That needs Linux, `unshare` and `ip`. The sandboxes need `bwrap` and `socat`.
"""

import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.hosts.hosts import HOSTS
from tests.hosts.scripts import SCRIPTS

REVIEWER = "reviewer"  # Not a conversation, so it has a module of its own.
TAKE_A_SCHEMA = ("claude-code", "codex")


def run(folder, host, script):
    shutil.rmtree(place := folder / host / script, ignore_errors=True)
    (home := place / "home").joinpath("tmp").mkdir(parents=True)
    tools = (folder / "node_modules/.bin", Path(sys.executable).parent)
    path = [
        *map(str, tools),
        os.path.dirname(shutil.which("node")),
        "/usr/bin",
        "/bin",
        "/usr/sbin",
    ]
    environment = {"HOME": str(home), "TMPDIR": str(home / "tmp"), "PATH": ":".join(path)}
    environment |= {"LANG": "C.UTF-8", "SHELL": "/bin/bash"}
    environment |= {name: value.format(home=home) for name, value in HOSTS[host].env.items()}
    apart = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    if os.geteuid():
        apart.append("--map-root-user")
    play = [sys.executable, "-m", "tests.hosts.play", host, script]
    if script == REVIEWER:
        play = [sys.executable, "-m", "tests.hosts.reviewer", host]
    command = [*apart, "sh", "-c", 'ip link set lo up && "$@"', "sh", *play]
    return subprocess.run(command, env=environment).returncode


def can_play(host, script):
    if script == REVIEWER:
        return host in TAKE_A_SCHEMA
    return HOSTS[host].has_sandbox or not SCRIPTS[script].is_sandboxed


def main(folder, *names):
    scripts = [*SCRIPTS, REVIEWER]
    if unknown := set(names) - {*HOSTS, *scripts}:
        return f"There is no {unknown.pop()}. Choose from {', '.join([*HOSTS, *scripts])}."
    if not (folder := Path(folder).resolve()).joinpath("node_modules/.bin").is_dir():
        return f"{folder} has no hosts. Run `make hosts`."
    chosen = [[name for name in among if name in names] or among for among in (HOSTS, scripts)]
    failures = [
        (host, script)
        for host, script in itertools.product(*chosen)
        if can_play(host, script) and run(folder, host, script)
    ]
    return f"{len(failures)} failed. What they left is in {folder}." if failures else 0


sys.exit(main(*sys.argv[1:]))
