"""Steps resume from saved state, which changes no answer and is never believed against a head."""

import shutil

import pytest

from ledger.errors import BrokenChainError
from ledger.store.sqlite import SQLiteStore
from ledger.write.drafts import Draft
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.status import status
from loop_ledger.queries.audit.store import STORE_FILE
from tests.projections.loop.histories import STREAM, feedback, lgtm, request, step
from tests.queries.support import append, redact, rows


def emit(project, stream, *steps):
    for actor, event_type, data in steps:
        receipt = project.emit(event_type, stream, actor, data)
    return receipt.seq


def standing():
    loops = status(arguments.Status()).summary()["loops"]
    return [(loop["state"], [each["rule"] for each in loop["objections"]]) for loop in loops]


HELD = [("approved", ["merge.loop-not-approved"]), ("changes_requested", [])]


@pytest.fixture
def held(project):
    emit(project, STREAM, request(), lgtm())
    emit(project, "anything", request(), feedback())
    assert standing() == HELD
    return project


@pytest.mark.parametrize("content", [None, b"", b"not a database" * 100])
def test_saved_state_can_be_deleted_or_damaged(held, content):
    (path := held.folder / STORE_FILE).unlink()
    if content is not None:
        path.write_bytes(content)
    assert standing() == standing() == HELD


def test_a_reader_who_cannot_write_gets_the_same_answer(held):
    emit(held, "anything", step("hana", "closed", resolution="abandoned"))
    (held.folder / STORE_FILE).chmod(0o444)
    shown = held.run("review", "status", "--json", unprivileged=True).json
    assert [loop["objections"] for loop in shown["loops"]] == [[]]


def test_a_loop_is_found_under_any_name_in_either_store(any_store):
    emit(any_store, STREAM, request(), lgtm())
    assert standing() == [("approved", [])]
    emit(any_store, "anything", ("alice", "x", {}), request(), feedback(), ("alice", "x", {}))
    assert standing() == HELD


def test_a_redaction_drops_the_saved_state(held):
    seq = emit(
        held,
        "anything",
        step("bob", "lgtm", quality_gate_result="pass", merge_ready=True, to="SECRET"),
    )
    assert b"SECRET" in (standing() and (held.folder / STORE_FILE).read_bytes())
    redact(held, seq)  # As on another machine.
    assert b"SECRET" not in (standing() and (held.folder / STORE_FILE).read_bytes())
    held.run("redact", seq, "--reason", "private")
    assert not (held.folder / STORE_FILE).exists()


def test_a_step_reads_no_more_on_a_longer_ledger(project, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 1)  # What a helper reads would not be counted.

    def rows_read():
        counts = []
        with monkeypatch.context() as patch:
            for name in ("select", "fetch"):
                real = getattr(SQLiteStore, name)

                def counting(*arguments, real=real):
                    counts.append(len(found := real(*arguments)))
                    return found

                patch.setattr(SQLiteStore, name, counting)
            assert standing() == [("approved", [])]
        return sum(counts)

    def record_prompts(session, count):
        append(project, [Draft("session.prompt", session, "runtime", b'{"host":"codex"}')] * count)

    record_prompts("session/long-ago", 600)
    emit(project, STREAM, request(), lgtm())
    assert rows_read() > 600
    assert rows_read() < 50
    record_prompts("session/afterwards", 100)
    assert 100 < rows_read() < 250  # Once to verify them, and once to fold them.
    assert rows_read() < 50


def test_no_reader_takes_a_ledger_that_was_rolled_back(project):
    emit(project, STREAM, request(), lgtm())
    rows("FROM loops"), standing()
    project.run("backup", "earlier")
    emit(project, STREAM, step("hana", "escalated", reason="Stop"))
    project.run("verify")
    (project.folder / "ledger.db").unlink()
    shutil.copy("earlier/ledger.db", project.folder)
    for read in (standing, lambda: rows("FROM loops")):
        with pytest.raises(BrokenChainError) as caught:
            read()
        assert caught.value.code == "rolled-back"
    project.run("review", "close", "--pr", 7, "--reason", "x", "--as", "hana", code=3)
    project.run("act", "1", code=3)
    project.run("verify", "--accept-restore")
    assert standing() == [("approved", [])]


def test_a_changed_entry_of_the_loop_stops_a_step(held):
    held.edit_entry(10, b'"blocking_count":1', b'"blocking_count":0')
    with pytest.raises(BrokenChainError):
        standing()


def test_status_shows_what_one_party_owes(held):
    def owed(name):
        shown = held.run("review", "status", "--as", name, "--json").json
        return [loop["next_command"].split()[2] for loop in shown["loops"]]

    assert (owed("alice"), owed("bob"), owed("hana")) == (["addressed"] * 2, [], [])
    emit(held, "anything", step("alice", "closed", resolution="abandoned"))
    assert (owed("alice"), owed("hana")) == ([], ["close"])
    assert "bob owes nothing" in held.run("review", "status", "--as", "bob").out
    held.run("review", "status", "--as", "nobody", code=2)
