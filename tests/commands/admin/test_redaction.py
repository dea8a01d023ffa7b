import base64
import signal
import subprocess
import sys

import pytest

from ledger import Ledger, StoreUnavailableError
from ledger.chain import Chain
from ledger.keys import Keyring
from ledger.write.drafts import trust_draft
from loop_ledger.commands.admin.redaction import redact
from tests.forge import Forge, key_id, private_key
from tests.postgres import connect
from tests.stress.writers import Crowd

SECRET = "hunter2-" + "q" * 24


def files_holding(text, *folders):
    files = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if text.encode() in path.read_bytes()]


def leak(project, **options):
    (file := project.path.parent / "attached").write_text(f"file with {SECRET}\n" * 2000)
    return project.emit("team.note", "s", "alice", {"token": SECRET}, attach=[file], **options)


def test_no_file_holds_the_text_afterwards(project):
    padding = [{"type": "team.note", "stream": f"s{n}", "data": {"n": "x" * n}} for n in range(300)]
    with Ledger.open() as other:  # An open connection keeps the write-ahead log alive.
        other.emit_batch(padding, actor="bob")
        first = leak(project, id="leak")
        other.emit_batch(padding, actor="bob")
        (project.path / "checkpoint").write_bytes(project.run("checkpoint").stdout)
        assert SECRET in project.run("sql", "SELECT data FROM events", "--format", "json").out
        assert "ledger.db-wal" in files_holding(SECRET, project.path)
        assert "Exports, backups" in project.run("redact", first.seq, "--reason", "a token").out
        assert files_holding(SECRET, project.path, project.path.parent / "home") == []
        assert other.emit("team.note", stream="s", actor="alice").version == 2
    report = project.replay("--checkpoint", "checkpoint", code=0)
    assert [(p["rule"], p["severity"]) for p in report["problems"]] == [
        ("trust.redacted", "warning")
    ]
    assert SECRET not in project.run("sql", "SELECT data FROM events", "--format", "json").out
    assert "Redacted by entry" in project.run("show", first.seq).out
    again = leak(project, id="leak")
    assert (again.hash, again.duplicate) == (first.hash, True)
    assert files_holding(SECRET, project.path) == []


def test_the_export_loses_the_data_salt_and_attachment(any_store):
    leak(any_store)
    any_store.run("redact", 7, "--reason", "a token")
    export = any_store.run("export").stdout
    assert export.splitlines()[6].endswith(b'"salt":null,"data":null}') and b'"blob"' not in export
    assert not any(
        SECRET.encode() in row[0] for row in any_store.tamper("SELECT state FROM {table}")
    )
    any_store.run("verify", "-", stdin=export)


def test_it_finishes_after_a_crash(any_store):
    leak(any_store)
    any_store.emit("team.note", "s", "bob", attach=[any_store.path.parent / "attached"])
    any_store.run("sql", "SELECT 1")
    die_before_erasing = (
        "import os, sys\n"
        "from loop_ledger.commands import main\nfrom loop_ledger.commands.admin import redaction\n"
        "redaction.leftovers = lambda *_: os.kill(os.getpid(), 9)\n"
        "main.main()"
    )
    words = ("redact", "7", "--reason", "a token", "--shared-too")
    assert (
        subprocess.run([sys.executable, "-c", die_before_erasing, *words]).returncode
        == -signal.SIGKILL
    )
    assert "`ledger redact 7 --reason" in any_store.run("verify").out
    assert files_holding(SECRET, any_store.folder / "cache") == []
    any_store.run("show", 8, "--attachment", "attached", code=2)
    for reading in (["export"], ["log"], ["show", 7], ["sql", "FROM events", "--format", "json"]):
        text = any_store.run(*reading).stdout
        assert SECRET.encode() not in text and base64.b64encode(b"file with") not in text
    any_store.run(*words)
    assert len(any_store.log("--type", "ledger.redacted")) == 1
    assert not any(
        SECRET.encode() in row[0] for row in any_store.tamper("SELECT state FROM {table}")
    )


def test_a_shared_attachment_needs_a_second_word(project):
    leak(project)
    leak(project)
    assert "entry 8" in project.run("redact", 7, "--reason", "r", code=1).err
    assert len(project.log()) == 8
    project.run("redact", 7, "--reason", "r", "--shared-too")
    assert "erased" in project.run("show", 8, "--attachment", "attached", code=2).err
    project.run("verify")


def test_an_attachment_that_a_later_entry_needs_is_kept(project):
    leak(project)
    digest = project.log()[-1]["data"]["_attachments"][0]["sha256"]
    with Chain() as chain:  # Recorded, as by a `redact` that then died.
        chain.append(
            [trust_draft("ledger.redacted", "owner", {"seq": 7, "reason": "r", "blobs": [digest]})]
        )
    leak(project)
    assert "entry 9 attached it anew" in project.run("redact", 7, "--reason", "r").out
    project.run("verify")


@pytest.mark.parametrize(("words", "code"), [((2,), 1), ((99,), 2), ((7, "--as", "hana"), 1)])
def test_refusals(project, words, code):
    leak(project)
    project.run("redact", *words, "--reason", "r", code=code)
    assert project.log()[-1]["data"]["token"] == SECRET


def test_postgresql_s_table_files_lose_the_text(empty, postgres, tmp_path):
    project = empty.init(postgres.new_database(), alice="agent", bob="agent")
    leak(project)
    [(number,)] = project.tamper("SELECT oid FROM pg_database WHERE datname = current_database()")
    folder = postgres.folder / "base" / str(number)
    project.tamper("CHECKPOINT")
    assert files_holding(SECRET, folder)
    with Crowd(project.folder, tmp_path / "notes", 4):  # Each holds a snapshot as it queues.
        assert "write-ahead log" in project.run("redact", 6, "--reason", "a token").out
    project.tamper("CHECKPOINT")
    assert files_holding(SECRET, folder) == []


def test_postgresql_says_so_if_an_old_reader_keeps_the_text(empty, postgres):
    leak(empty.init(url := postgres.new_database(), alice="agent"))
    with connect(url) as reader, Chain(wait=0.2) as chain:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with pytest.raises(StoreUnavailableError, match="again"):
            redact(chain, 5, reason="r", owner="owner", shared_too=False)
    empty.run("redact", 5, "--reason", "r")


def test_a_bad_signature_does_not_shield_an_entry(empty):
    forge = Forge(runtime="runtime", bob="agent").add("bob", data={"t": SECRET}, signed_by="x")
    empty.run("restore", forge.add("bob").write(empty.path.parent / "export"))
    for name in ("owner", "runtime"):
        Keyring(key_id("owner")).save(name, private_key(name))
    for words in (("show", 4), ("export", "--stream", "s")):
        assert "--every-signature" in empty.run(*words, code=3).err
    empty.run("redact", 4, "--reason", "r")
    assert files_holding(SECRET, empty.path) == []
