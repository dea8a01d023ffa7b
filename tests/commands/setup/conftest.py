import json
import os
import shutil
import time
from pathlib import Path

import pytest

from loop_ledger.commands.record import background
from tests.commands.sharing.laptops import git
from tests.support import Project


class Clone(Project):
    """A person's clone of the shop, and their own home, which has Claude Code's folder."""

    def __init__(self, site, name, monkeypatch):
        super().__init__(site / name)
        self.remote = site / "shop.git"
        self.home = site / f"{name}-home"
        self.monkeypatch = monkeypatch
        (self.home / ".claude").mkdir(parents=True)
        (self.home / ".gitconfig").write_text(f"[user]\nname = {name}\nemail = {name}@a.example\n")
        git(site, "clone", "-q", self.remote, self.path)
        self.enter()

    def enter(self):
        self.monkeypatch.setenv("HOME", str(self.home))
        self.monkeypatch.chdir(self.path)
        return self

    def commit(self, *, push=False):
        git(self.path, "add", "-A")
        git(self.path, "commit", "-qm", "Work")
        if push:
            git(self.path, "push", "-q", "origin", "HEAD")

    def hook(self, event, *, cwd=None, **fields):
        payload = {"hook_event_name": event, "session_id": "s", "cwd": str(cwd or self.path)}
        text = json.dumps(payload | fields)
        return self.run("hook", "claude-code", "--guard", stdin=text, cwd=cwd).out

    def request(self, command, **more):
        call = {"tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command}}
        return self.hook("PreToolUse", **call, **more)

    def finish(self, command):
        call = {"tool_name": "Bash", "tool_use_id": command, "tool_input": {"command": command}}
        return self.hook("PostToolUse", **call, tool_response={"stdout": ""})

    def doctor(self, check):
        findings = self.run("doctor", "--json", code=None).json["findings"]
        return [(each["status"], each["message"]) for each in findings if each["check"] == check]

    def wait_for_jobs(self):
        wait_until(lambda: not background.due_jobs(str(self.folder)))

    def pushed_size(self):
        [ref] = git(self.remote, "for-each-ref", "--format=%(refname)", "refs/ledger").split()
        manifest = git(self.remote, "show", f"{ref.decode()}:manifest")
        return json.loads(manifest.splitlines()[0])["size"]

    def size(self):
        return self.log()[-1]["seq"]


def wait_until(is_done):
    deadline = time.monotonic() + 120
    while not is_done():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Makes clones of one remote. PATH has no host on it."""
    (tools := tmp_path / "tools").mkdir()
    for name in ("git", "sh", "bash", "true"):
        os.symlink(shutil.which(name), tools / name)
    monkeypatch.setenv("PATH", str(tools))
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=main", "shop.git")
    return lambda name: Clone(tmp_path, name, monkeypatch)


@pytest.fixture
def dana(clone):
    dana = clone("dana")
    git(dana.path, "symbolic-ref", "HEAD", "refs/heads/main")
    Path("Makefile").write_text("test:\n\ttrue\n")
    dana.commit(push=True)
    return dana
