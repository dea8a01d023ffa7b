import os
import pty
from pathlib import Path

import pytest

from ledger import Ledger, RefusedError
from tests.support import LEDGER

NOTE = ("emit", "team.note", "--stream", "s", "--as")


def keys(project, name):
    return [key for key in project.run("key", "list", "--json").json if key["name"] == name]


@pytest.fixture
def secret(tmp_path):
    (path := tmp_path / "secret").write_text("correct horse\n")
    return {"LEDGER_PASSPHRASE_FILE": path}


def test_adding_twice_makes_one_key(project):
    assert "already has" in project.run("key", "add", "alice", "--role", "agent").out
    assert len(keys(project, "alice")) == 1


@pytest.mark.parametrize(
    ("words", "code", "cause"),
    [
        (("add", "alice", "--role", "human"), 1, "has the role agent"),
        (("add", "../x", "--role", "agent"), 2, "not a valid name"),
        (("add", "x", "--role", "admin"), 2, "Choose one of"),
        (("add", "x", "--role", "human", "--as", "alice"), 1, "only an owner"),
        (("add", "x", "--role", "agent", "--public-key", "A" * 43), 2, "small order"),
        (("revoke", "owner", "--reason", "r"), 1, "last owner key"),
        (("revoke", "-" + "h" * 42, "--reason", "r"), 2, "no key or name '-hhh"),
        (("revoke", "bob", "--reason", "r", "--since", 99), 2, "no entry 99"),
    ],
)
def test_refusals(project, words, code, cause):
    assert cause in project.run("key", *words, code=code).err
    assert len(project.log()) == 6


def test_every_key_can_be_rotated_under_the_same_root(project):
    root = keys(project, "owner")[0]["key"]
    project.run(*NOTE, "alice")
    for name in ("owner", "alice", "runtime"):
        project.run("key", "rotate", name)
        old, new = keys(project, name)
        assert (old["revoked_seq"], new["revoked_seq"]) == (new["granted_seq"] + 1, None)
    project.run(*NOTE, "alice")
    assert project.log()[-1]["key"] == keys(project, "alice")[1]["key"]
    assert project.replay("--root", root, "--strict", code=0)["integrity"]["root_pinned"]


def test_a_key_is_granted_from_its_public_half(project):
    there = {"LEDGER_KEYS": project.path.parent / "other-machine"}
    assert "ledger key new bob" in project.run(*NOTE, "bob", env=there, code=2).err
    public = project.run("key", "new", "bob", env=there).out.strip()
    project.run("key", "add", "bob", "--role", "agent", f"--public-key={public}")
    project.run(*NOTE, "bob", env=there)
    project.run(*NOTE, "bob")
    here, away = keys(project, "bob")
    assert [entry["key"] for entry in project.log("--stream", "s")] == [away["key"], here["key"]]
    assert not away["held_here"]
    assert "several keys" in project.run("key", "revoke", "bob", "--reason", "lost", code=2).err
    project.run("key", "revoke", away["key"], "--reason", "lost")
    project.run(*NOTE, "bob", env=there, code=1)
    project.run(*NOTE, "bob")


def test_a_leak_found_after_rotation_marks_the_old_key_suspect(project):
    for _ in range(2):
        project.emit("team.note", "s", "alice")
    project.run("key", "rotate", "alice")
    project.emit("team.note", "s", "alice")
    project.run("key", "revoke", keys(project, "alice")[0]["key"], "--reason", "leak", "--since", 8)
    problems = project.replay(code=1)["problems"]
    assert [(problem["rule"], problem["seq"]) for problem in problems] == [("trust.suspect-key", 8)]


def test_an_exposed_or_swapped_key_file_is_refused(project):
    [alice], [bob] = (list(Path.home().glob(f"**/{name}.*.key")) for name in ("alice", "bob"))
    alice.chmod(0o644)
    assert "chmod 600" in project.run(*NOTE, "alice", code=2).err
    bob.write_bytes(alice.read_bytes())
    assert "another key" in project.run(*NOTE, "bob", code=2).err


@pytest.mark.slow
def test_a_locked_key_needs_its_passphrase(project, secret):
    added = project.run("key", "add", "lead", "--role", "human", "--passphrase", env=secret)
    assert "owner has no passphrase" in added.err
    asked = project.run(*NOTE, "lead", stdin="{}", code=1, start_new_session=True)
    assert "needs a passphrase" in asked.err
    with Ledger.open(passphrase="wrong") as ledger, pytest.raises(RefusedError, match="passphrase"):
        ledger.emit("team.note", stream="s", actor="lead")
    project.run("key", "rotate", "lead", env=secret)
    project.run(*NOTE, "lead", code=1, start_new_session=True)  # The new key is locked too.
    project.run(*NOTE, "lead", env=secret)


@pytest.mark.slow
def test_the_passphrase_is_typed_at_the_terminal(empty, secret):
    empty.run("init", "--passphrase", env=secret)
    child, terminal = pty.fork()
    if not child:
        os.execv(LEDGER, [LEDGER, "key", "add", "alice", "--role", "agent"])
    screen = b""
    while b"Passphrase for owner" not in screen:
        screen += os.read(terminal, 1000)
    os.write(terminal, b"correct horse\n")
    while b"Granted alice" not in screen:
        screen += os.read(terminal, 1000)
    assert os.waitpid(child, 0)[1] == 0 and b"horse" not in screen
