"""A `.ledger` at the top of a working tree moves into git's folder, and loses nothing."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import count
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.chain import Chain
from loop_ledger.commands.admin import doctor
from loop_ledger.commands.masking.settings import read_settings
from loop_ledger.queries import unrecorded
from tests.commands.record.server.support import serving
from tests.ledger.files.test_location import git
from tests.support import LEDGER

NOTE = ("emit", "team.note", "--stream", "s", "--as", "alice")


@pytest.fixture
def old(project):
    """A repository with a `.ledger` of 6 entries, which records only digests."""
    git("init", cwd=project.path)
    (project.folder / "settings.toml").write_text('[hooks]\ncontent = "digests"\n')
    project.folder.chmod(0o755)
    return project


@pytest.fixture(params=["renamed", "copied"])
def either_way(request, monkeypatch):
    """A folder cannot be renamed into another file system, so it is copied."""
    rename = os.rename

    def rename_no_folder(source, target):
        if os.path.isdir(source):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, target)

    if request.param == "copied":
        monkeypatch.setattr(os, "rename", rename_no_folder)


def note(path=None):
    with Ledger.open(path) as ledger:
        return ledger.emit("team.note", stream="s", actor="alice").seq


def said_by_doctor():
    return " ".join(found.message for found in doctor.examine() if found.check == "store")


def prompt(text):
    return json.dumps({"session_id": "s", "hook_event_name": "UserPromptSubmit", "prompt": text})


def test_the_first_write_moves_it_and_makes_it_private(old, either_way):
    assert "The next write moves it" in said_by_doctor()
    assert note() == 7
    assert old.folder == old.path / ".git/ledger" and os.listdir(old.path) == [".git"]
    assert old.folder.stat().st_mode & 0o777 == 0o700
    assert (old.folder / "ledger.db").stat().st_mode & 0o777 == 0o600
    assert read_settings(str(old.folder)).content == "digests"


def test_whoever_knows_the_old_place_follows(old, either_way, monkeypatch):
    former = old.folder
    monkeypatch.setenv("LEDGER_DIR", str(former))
    with Ledger.open() as writer, Chain() as reader:
        writer.emit("team.note", stream="s", actor="alice")
        assert old.folder == former
        monkeypatch.delenv("LEDGER_DIR")
        assert note() == 8
        assert writer.emit("team.note", stream="s", actor="alice").seq == 9
        assert reader.folder == str(old.folder) and writer.verify() == 9
    assert (note(former), note(old.path)) == (10, 11)
    assert read_settings(str(former)).content == "digests"
    assert "already holds" in old.run("init", env={"LEDGER_DIR": former}).out
    assert old.run(*NOTE, env={"LEDGER_DIR": former}).json["seq"] == 12


def killed_at(step):
    """Write a note in a child that dies at its nth use of a file. False if it got through."""
    if (child := os.fork()) == 0:
        steps = count()

        def die(event, arguments):
            is_change = event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod")
            if is_change and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.addaudithook(die)
            note()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.mark.slow
def test_a_kill_at_any_step_loses_nothing(old, either_way, tmp_path, monkeypatch):
    (old.folder / "unrecorded").mkdir()
    (old.folder / "unrecorded/event.json").write_text("{}")
    former = old.folder
    shutil.copytree(former, tmp_path / "before")
    for step in count():
        was_killed = killed_at(step)
        # A write that moves nothing, as in a sandbox. A copy from before it must not count.
        monkeypatch.setenv("LEDGER_DIR", str(old.folder))
        seq = note()
        monkeypatch.delenv("LEDGER_DIR")
        assert note() == seq + 1 == 8 + (not was_killed)
        assert old.folder == old.path / ".git/ledger"
        assert read_settings(str(old.folder)).content == "digests"
        assert (old.folder / "unrecorded/event.json").exists()
        assert not former.exists()
        if not was_killed:
            break
        shutil.rmtree(old.folder)
        shutil.copytree(tmp_path / "before", former)
    assert step > 4


@pytest.mark.slow
@pytest.mark.parametrize("is_served", [False, True])
def test_hooks_and_a_server_that_run_meanwhile_lose_nothing(old, is_served, monkeypatch):
    named = os.environ | {"LEDGER_DIR": str(old.folder)}  # These write, and do not move it.

    def start(number, env):
        hook = subprocess.Popen([LEDGER, "hook", "claude-code"], stdin=subprocess.PIPE, env=env)
        hook.stdin.write(prompt(f"private {number}").encode())
        hook.stdin.close()
        return hook

    server = None
    if is_served:
        server = subprocess.Popen([LEDGER, "serve"], stdout=subprocess.PIPE, env=named)
        server.stdout.readline()
        server.stdout.close()
    try:
        hooks = [start(number, named if number % 3 else os.environ) for number in range(1, 13)]
        hooks[0].wait()
        note()
        assert [hook.wait() for hook in hooks] == [0] * 12
        assert server is None or server.wait(20) == 0
    finally:
        if server:
            server.kill()
            server.wait()
    old.run("hook", "flush")
    assert len(old.log("--stream", "session/s")) == 12
    assert b"private" not in old.run("export").stdout
    assert os.listdir(old.path) == [".git"]


def test_an_event_left_at_the_old_place_is_recorded(old):
    former = old.folder
    old.run("hook", "claude-code", stdin=prompt("x"), env={"LEDGER_KEYS": old.path.parent / "none"})
    [waiting] = map(Path, unrecorded.waiting_for(str(old.folder)))
    os.renames(waiting, former / "unrecorded" / waiting.name)
    (former / "write.lock").touch()
    assert old.folder == old.path / ".git/ledger" and unrecorded.has_unrecorded(str(old.folder))
    old.run("hook", "flush")
    assert len(old.log("--stream", "session/s")) == 1 and not former.exists()


def test_a_server_moves_it_before_it_listens(old):
    with serving(old):
        assert (old.path / ".git/ledger/serve.sock").exists()


def link_it(project):
    (project.path / ".ledger").rename(project.path.parent / "elsewhere")
    (project.path / ".ledger").symlink_to("../elsewhere")


STAYS = {
    "LEDGER_DIR names it": lambda p: os.environ.update(LEDGER_DIR=".ledger/"),
    "serves other users": lambda p: p.folder.chmod(0o711),
    "it serves other": lambda p: (p.folder / "ledger.db").chmod(0o660),
    "symbolic link": link_it,
    "git tracks": lambda p: git("add", "-f", ".ledger/settings.toml", cwd=p.path),
}


@pytest.mark.parametrize("reason", STAYS)
def test_it_stays_and_doctor_says_why(old, reason, monkeypatch):
    monkeypatch.setenv("LEDGER_DIR", "")
    STAYS[reason](old)
    assert note() == 7
    assert not (old.path / ".git/ledger").exists()
    assert reason in said_by_doctor()


def test_it_stays_while_git_s_folder_is_read_only(old):
    (old.path / ".git").chmod(0o555)
    assert old.run(*NOTE, unprivileged=True).json["seq"] == 7
    assert old.folder == old.path / ".ledger"
    (old.path / ".git").chmod(0o755)
    assert note() == 8 and old.folder == old.path / ".git/ledger"


def test_one_in_a_subfolder_stays(project):
    git("init", cwd=project.path.parent)
    assert note() == 7 and project.folder == project.path / ".ledger"
    assert "working tree" in said_by_doctor()


def test_an_old_copy_that_comes_back_changes_nothing(old):
    old.run("backup", "copy")
    note()
    (old.path / "copy").rename(old.path / ".ledger")
    before = (old.path / ".ledger/ledger.db").read_bytes()
    assert note() == 8
    assert (old.path / ".ledger/ledger.db").read_bytes() == before
    assert "is not used" in said_by_doctor()


def test_each_worktree_of_a_bare_repository_keeps_its_own_ledger(empty, tmp_path, monkeypatch):
    git("init", cwd=empty.path)
    git("commit", "--allow-empty", "-m", "start", cwd=empty.path)
    git("clone", "--bare", empty.path, "bare.git", cwd=tmp_path)
    for name in ("one", "two"):
        git("worktree", "add", tmp_path / name, cwd=tmp_path / "bare.git")
        empty.run("init", env={"LEDGER_DIR": tmp_path / name / ".ledger"})
    for name in ("one", "two"):
        receipt = empty.run("emit", "x", "--stream", "s", "--as", "owner", cwd=tmp_path / name)
        assert receipt.json["seq"] == 4
    assert (tmp_path / "bare.git/ledger/ledger.db").exists()
    assert (tmp_path / "two/.ledger/ledger.db").exists()


def test_it_moves_to_a_real_other_file_system(project):
    if not os.path.isdir("/dev/shm") or os.stat("/dev/shm").st_dev == project.path.stat().st_dev:
        pytest.skip("there is no second file system")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        git("init", "--separate-git-dir", f"{other}/git", cwd=project.path)
        assert project.run(*NOTE).json["seq"] == 7
        assert project.folder == Path(other, "git/ledger")
        assert os.listdir(project.path) == [".git"]
        project.run("verify")


def test_recover_keeps_the_damaged_ledger_in_git_s_folder_too(old):
    old.edit_entry(4, b"alice", b"elise")
    old.run("recover")
    assert os.listdir(old.path) == [".git"]
    assert (old.path / ".git/ledger-broken-1/ledger.db").exists()
    assert read_settings(str(old.folder)).content == "digests"
    old.run("verify", env={"LEDGER_DIR": old.path / ".ledger"})


def test_a_wrong_note_of_the_old_place_removes_nothing(old):
    note()
    (old.path / "hooks").mkdir()
    (old.folder / "moved-from").write_text("../..")
    note()
    assert (old.path / "hooks").exists()


@pytest.mark.slow
def test_a_folder_that_names_a_database_moves_too(empty, postgres, either_way):
    empty.init(postgres.new_database(), alice="agent")
    git("init", cwd=empty.path)
    assert (note(), note()) == (5, 6)
    assert os.listdir(empty.path) == [".git"] and (empty.folder / "database-url").exists()


def test_serving_others_opens_the_way_to_the_socket_and_no_recorded_text(project):
    (project.folder / "cache").mkdir(0o755)
    (project.folder / "resume.db").touch(0o644)
    with serving(project, "--allow", "65534=alice"):
        assert project.folder.stat().st_mode & 0o777 == 0o711
        for name in ("ledger.db", "ledger.db-wal", "resume.db", "cache"):
            assert (project.folder / name).stat().st_mode & 0o077 == 0
        git("init", cwd=project.path)
        assert note() == 7 and project.folder == project.path / ".ledger"
