"""Exit 3 means that the bytes are wrong, however and by whom a SQLite ledger is opened."""

import os
import sqlite3
import sys

import pytest

from ledger import Ledger
from ledger.chain import Chain
from ledger.files import atomic
from ledger.store.sqlite import Connection
from ledger.verify.whole import verify_chain


@pytest.mark.parametrize("spelling", ["/{}/.ledger", "{}/a?b#c%20d"])
def test_no_path_is_damage(empty, spelling):
    env = {"LEDGER_DIR": spelling.format(empty.path)}
    for command in ("init", "verify"):
        empty.run(command, env=env)
    empty.run("recover", env=env, code=1)


def as_guest(monkeypatch):
    """Opened as by a user who may not write in the folder, which a test run by root cannot be."""
    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        return Chain()


def write(count):
    with Ledger.open() as ledger:
        event = {"type": "team.note", "stream": "s", "data": {"text": "x" * 200}}
        ledger.emit_batch([event] * count, actor="alice")


def test_a_reader_without_locks_sees_what_is_written_meanwhile(project, monkeypatch):
    write(600)
    with as_guest(monkeypatch) as guest:
        writes = iter([300, 50])
        verified = verify_chain(guest.reader.stored, progress=lambda _: write(next(writes, 0)))
        assert (verified.error, verified.size) == (None, 956)
        with Ledger.open() as still_open:
            still_open.emit("team.note", stream="s", actor="alice")
            assert guest.reader.stored.size() == 957


def test_a_read_during_which_the_file_changed_does_not_count(project, monkeypatch):
    answers = iter([sqlite3.DatabaseError("database disk image is malformed"), "torn", "whole"])

    def work(_):
        if (answer := next(answers)) != "whole":
            write(1)
        if isinstance(answer, Exception):
            raise answer
        return answer

    with monkeypatch.context() as patch:
        patch.setattr(os, "access", lambda *_: False)
        guest = Connection(str(project.folder / "ledger.db"), 5, create=False)
    assert guest.use(work) == "whole"
    guest.close()


def test_such_a_reader_still_sees_damage(project, monkeypatch):
    project.emit("team.note", "s", "alice", {"ok": False})
    with as_guest(monkeypatch) as guest:
        assert verify_chain(guest.reader.stored).error is None
        project.edit_entry(7, b"false", b"true")
        assert verify_chain(guest.reader.stored).error.code == "bad-digest"
        project.tamper("DROP TABLE {table}")
        assert verify_chain(guest.reader.stored).error.code == "store-damaged"


def test_a_file_that_cannot_be_read_is_unavailable_and_not_recovered_from(project):
    (project.folder / "ledger.db").chmod(0)
    for command in ("verify", "recover"):
        project.run(command, code=4, unprivileged=True)
    assert [path.name for path in project.path.iterdir()] == [".ledger"]


def test_a_system_without_file_locks_is_told_so(empty, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['fcntl'] = None")
    assert "WSL" in empty.run("init", env={"PYTHONPATH": tmp_path}, code=2).err


def test_on_macos_a_file_is_flushed_from_the_drive_s_cache(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr("fcntl.F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr("fcntl.fcntl", lambda _, command: calls.append(command))
    atomic.write_whole(tmp_path / "key", b"secret")
    assert calls == [51, 51]  # The file, then its folder.
