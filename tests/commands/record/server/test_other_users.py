"""The server under one user, and agents under another."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.commands.record.server.support import recorded, serving
from tests.support import Project

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user"),
]

NOBODY = 65534
NOTE = ("emit", "note", "--stream", "s", "--as")
PROMPT = json.dumps({"session_id": "c", "hook_event_name": "UserPromptSubmit", "prompt": "hi"})
# The other user may be unable to read this Python, so all is imported before becoming that user.
AS_USER = """
import contextlib, ctypes, difflib, io, os, subprocess, sys, tomllib
import ledger.store.sqlite, ledger.vocabulary, loop_ledger.projections.self_review.policy
import loop_ledger.commands.record.emit, loop_ledger.commands.record.run
import concurrent.futures.thread, loop_ledger.commands.record.server
from loop_ledger.commands import cli, main
ledger.vocabulary.all_payloads()
if sys.argv[2] not in ("emit", "hook", "run"):
    with contextlib.redirect_stdout(io.StringIO()):
        cli.run([sys.argv[2], "--help"])
uid = int(sys.argv.pop(1))
os.setgroups([]), os.setgid(uid), os.setuid(uid)
main.main()
"""


@pytest.fixture
def shared(monkeypatch):
    """A ledger in a place that others can reach, with a store and keys that they cannot read."""
    with tempfile.TemporaryDirectory() as scratch:
        os.chmod(scratch, 0o755)
        project = Project(Path(scratch, "project"))
        for folder in (project.path, project.path.parent / "home"):
            folder.mkdir(mode=0o755)
        os.chown(project.path.parent / "home", NOBODY, NOBODY)
        monkeypatch.chdir(project.path)
        monkeypatch.setenv("LEDGER_KEYS", f"{scratch}/keys")
        project.init(alice="agent", bob="agent")
        (project.folder / "ledger.db").chmod(0o600)
        project.folder.chmod(0o711)
        yield project


def as_user(project, *words, uid=NOBODY, stdin="", code=0):
    env = {name: value for name, value in os.environ.items() if name != "LEDGER_KEYS"}
    done = subprocess.run(
        [sys.executable, "-c", AS_USER, str(uid), *words],
        input=stdin,
        text=True,
        capture_output=True,
        cwd=project.path,
        env=env | {"HOME": str(project.path.parent / "home")},
        timeout=120,
    )
    assert done.returncode == code, done.stderr
    return done


def test_by_default_only_its_own_user_may_connect(shared):
    with serving(shared):
        assert f"--allow {NOBODY}=NAME" in as_user(shared, *NOTE, "alice", code=1).stderr
        (shared.folder / "serve.sock").chmod(0o666)  # The file's mode is not the only check.
        assert "does not admit" in as_user(shared, *NOTE, "alice", code=1).stderr
        shared.folder.chmod(0o700)
        assert "chmod 711" in as_user(shared, *NOTE, "alice", code=4).stderr
    assert recorded(shared) == []


def test_it_signs_only_under_the_names_allowed_for_the_caller(shared):
    (private := shared.path / "private").write_text("the server could read this")
    private.chmod(0o600)
    line = '{"type": "note", "stream": "s"}'
    with serving(shared, "--allow", f"{NOBODY}=alice,runtime", "--allow", "65533=bob"):
        assert json.loads(as_user(shared, *NOTE, "alice").stdout)["version"] == 1
        as_user(shared, "emit", "--batch", "--as", "alice", stdin=line)
        assert "only as alice, runtime" in as_user(shared, *NOTE, "bob", code=1).stderr
        as_user(shared, "emit", "--batch", "--as", "owner", stdin=line, code=1)
        assert "only through" in as_user(shared, *NOTE, "runtime", code=1).stderr
        assert (
            "cannot attach" in as_user(shared, *NOTE, "alice", "--attach", private, code=2).stderr
        )
        assert "does not admit" in as_user(shared, *NOTE, "alice", uid=65532, code=1).stderr
        assert "own user" in as_user(shared, "serve", "--stop", code=1).stderr
        as_user(shared, *NOTE, "bob", uid=65533)
        as_user(shared, "hook", "codex", stdin=PROMPT)
        as_user(shared, "run", "--skill", "lint", "--", "true")
    actors = [event.actor for event in recorded(shared)]
    assert actors == ["alice", "alice", "bob", "runtime", "runtime"]


def test_hook_events_wait_in_the_callers_home_until_the_server_takes_them(shared):
    assert "no server is running" in as_user(shared, *NOTE, "alice", code=4).stderr
    assert "no server is running" in as_user(shared, "hook", "codex", stdin=PROMPT).stderr
    with serving(shared, "--allow", f"{NOBODY}=alice"):
        assert "no runtime name" in as_user(shared, "hook", "codex", stdin=PROMPT).stderr
    assert recorded(shared) == []
    with serving(shared, "--allow", f"{NOBODY}=runtime"):
        assert as_user(shared, "hook", "codex", stdin=PROMPT).stderr == ""
    assert len(recorded(shared)) == 3
    assert list((shared.path.parent / "home").rglob("*.json")) == []


def test_a_socket_that_a_stranger_could_have_planted_gets_nothing(shared, monkeypatch):
    owner, top = 65533, shared.path.parent
    for path in (shared.folder, *shared.folder.iterdir(), top / "keys", *(top / "keys").rglob("*")):
        os.chown(path, owner, owner)
    program = (sys.executable, "-c", AS_USER, str(owner))
    with serving(shared, "--allow", f"{NOBODY}=alice", program=program):
        as_user(shared, *NOTE, "alice")
        shared.path.chmod(0o1777)  # As /tmp is.
        assert "may have planted it" in as_user(shared, *NOTE, "alice", code=1).stderr
        monkeypatch.setenv("LEDGER_DIR", str(shared.folder))
        as_user(shared, *NOTE, "alice")
    assert len(recorded(shared)) == 2
