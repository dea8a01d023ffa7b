"""`ledger checkpoint --policy`, with the tests' own witness and with the real `litewitness`."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_public_key

from bench.oacp_home import lgtm_body, request_body
from tests.postgres import free_port
from tests.witness import Witness, witness_key

NAME = "example.org/witness"
HEAD = "a" * 40


def verifier_key(project):
    return next(
        filter(None, (k["verifier_key"] for k in project.run("key", "list", "--json").json))
    )


@contextmanager
def our_witness(log_key, hours_ago=0):
    with Witness(NAME, log_key) as witness:
        witness.clock = lambda: time.time() - 3600 * hours_ago
        yield witness.line


@contextmanager
def litewitness(log_key):
    if not all(map(shutil.which, ("litewitness", "witnessctl", "ssh-agent"))):
        pytest.skip("litewitness, from the package torchwood, is not installed")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))  # Short, for a socket.
        place = {"cwd": folder, "env": {"PATH": os.environ["PATH"], "SSH_AUTH_SOCK": "agent"}}

        def run(*words):
            return subprocess.check_output(words, text=True, stderr=subprocess.DEVNULL, **place)

        def start(family, address, *words):
            process = stack.enter_context(subprocess.Popen(words, **place))
            stack.callback(process.terminate)
            for _ in range(500):
                with socket.socket(family) as probe:
                    if probe.connect_ex(address) == 0:
                        return
                time.sleep(0.02)
            pytest.fail(f"{words[0]} did not start")

        start(socket.AF_UNIX, str(folder / "agent"), "ssh-agent", "-D", "-a", "agent")
        run("ssh-keygen", "-t", "ed25519", "-N", "", "-f", "key")
        run("ssh-add", "key")
        log = ("-db", "db", "-origin", log_key.split("+")[0])
        run("witnessctl", "add-log", *log)
        run("witnessctl", "add-key", *log, "-key", log_key)
        port, fingerprint = free_port(), run("ssh-keygen", "-lf", "key.pub").split()[1]
        words = f"-name {NAME} -key {fingerprint} -ssh-agent agent -db db -listen 127.0.0.1:{port}"
        start(socket.AF_INET, ("127.0.0.1", port), "litewitness", *words.split())
        public_key = load_ssh_public_key((folder / "key.pub").read_bytes()).public_bytes_raw()
        yield f"witness {NAME} {witness_key(NAME, public_key)} http://127.0.0.1:{port}\n"


@contextmanager
def witnessed(project, witness=our_witness, **options):
    """Writes the file `policy`."""
    with witness(log_key := verifier_key(project), **options) as line:
        (project.path / "policy").write_text(f"log {log_key}\n{line}quorum {NAME}\n")
        yield


def go_back(project, backup, *forget):
    shutil.rmtree(project.folder)
    shutil.copytree(project.path / backup, project.folder)
    for name in forget:
        shutil.rmtree(next(Path.home().rglob(name)))


@pytest.mark.parametrize(
    "witness", [our_witness, pytest.param(litewitness, marks=pytest.mark.slow)]
)
def test_a_witness_cosigns_growth_and_refuses_a_rollback_and_a_fork(project, witness):
    project.run("backup", "early")
    with witnessed(project, witness):
        for more in (1, 0, 2):
            for _ in range(more):
                project.emit("team.note", "s", "alice")
            note = project.run("checkpoint", "--policy", "policy").out
            assert f"\N{EM DASH} {NAME} " in note
        (project.path / "kept").write_text(note)
        project.run("verify", "--checkpoint", "kept", "--policy", "policy", "--max-age", "5m")
        for more, said in ((0, "rolled back"), (3, "rewritten"), (4, "rewritten")):
            go_back(project, "early", "known-heads", "signed-heads")
            for _ in range(more):
                project.emit("team.note", "s", "bob")
            refused = project.run("checkpoint", "--policy", "policy", code=3)
            assert said in refused.err and NAME in refused.err and not refused.out
    assert not project.run("checkpoint", "--policy", "policy", code=4).out


def test_one_key_never_signs_two_histories(project):
    project.run("backup", "early")
    project.emit("team.note", "s", "alice")
    with witnessed(project):
        first = project.run("checkpoint").out
        assert project.run("checkpoint").out == first
        go_back(project, "early")
        project.run("verify", "--accept-restore")
        for _ in range(3):  # Shorter, as long, and longer.
            assert "key rotate runtime" in project.run("checkpoint", code=1).err
            project.emit("team.note", "s", "bob")
        project.run("prove", 1, code=1)
        project.run("checkpoint", "--policy", "policy", code=3)
    project.run("key", "rotate", "runtime")
    project.run("checkpoint")


@pytest.mark.parametrize("command", ["verify", "replay", f"review check --pr 7 --head {HEAD}"])
def test_every_audit_can_require_witnesses(project, command):
    stream = "loop/-/acme/shop/7"
    project.emit("review.requested", stream, "alice", request_body(HEAD) | {"to": "bob"})
    project.emit("review.lgtm", stream, "bob", lgtm_body(HEAD, round=1))
    with witnessed(project, hours_ago=2):
        Path("cosigned").write_text(project.run("checkpoint", "--policy", "policy").out)
    Path("alone").write_text(project.run("checkpoint").out)
    project.run("export", "-o", "export")

    def audit(words, code):
        return project.run(*command.split(), *words.split(), code=code)

    assert "witnessed" in audit("--policy policy --checkpoint cosigned", 0).out.lower()
    result = audit("export --json --policy policy --checkpoint cosigned --max-age 3h", 0).json
    assert result["integrity"]["witnessed_at"] and result["integrity"]["checkpoint_size"] == 8
    audit("--policy policy --checkpoint cosigned --max-age 1h", 1)
    audit("export --policy policy --checkpoint alone", 3)
    audit("--policy policy", 2)
    audit("--checkpoint cosigned --max-age 1h", 2)
