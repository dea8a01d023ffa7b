"""The reading half of the Python API."""

import gc
import tempfile

import pytest

from ledger import BrokenChainError, History, InputError, Ledger
from tests.projections.loop.histories import STREAM, A, B, lgtm, request


@pytest.fixture
def ledger(project):
    with Ledger.open() as opened:
        for actor, event_type, data in (request(), lgtm()):
            opened.emit(event_type, stream=STREAM, actor=actor, data=data)
        opened.emit("skill.call", stream="run/1", actor="alice", data={"skill": "secret"})
        yield opened


@pytest.fixture(params=["ledger", "export"])
def read(request, project, ledger):
    def history(**options):
        if request.param == "ledger":
            return ledger.history(**options)
        project.run("export", "-o", "export", code=None)
        return History.from_export("export", **options)

    return history


def test_a_history_answers_as_the_commands_do(project, read):
    history = read()
    [asked, approved] = history.events(type="review.*")
    assert (asked.seq, asked.stream, asked.actor, asked.data["pr"]) == (7, STREAM, "alice", 7)
    assert history.events(stream=STREAM, after=7) == [approved]
    assert [event.hash for event in history.events()] == [line["hash"] for line in project.log()]
    assert history.replay().ok and history.replay().loops == project.replay()["loops"]
    assert history.check_merge(pr=7, head=A, repo="acme/shop").approved_by == "bob"
    refused = history.check_merge(pr=7, head=B)
    assert not refused and refused.rules == ["merge.loop-not-approved"]
    query = "SELECT state, since FROM loops WHERE pr = $pr"
    assert (
        history.sql(query, {"pr": 7}) == project.run("sql", query, "--param", "pr=7", "--json").json
    )
    assert history.sql(query, {"pr": 8}) == []


def test_a_history_stays_as_it_was_read(ledger):
    history = ledger.history()
    ledger.emit("review.escalated", stream=STREAM, actor="hana", data={"reason": "Stop"})
    assert len(history.events()) == 9 and history.check_merge(pr=7, head=A)
    assert history.sql("SELECT state FROM loops") == [{"state": "approved"}]
    assert not ledger.history().check_merge(pr=7, head=A)


def test_a_broken_chain_raises_unless_the_intact_part_is_asked_for(project, read):
    project.edit_entry(9, b"secret", b"public")
    with pytest.raises(BrokenChainError) as caught:
        read()
    assert (caught.value.code, caught.value.seq) == ("bad-digest", 9)
    part = read(intact_part=True)
    assert part.events()[-1].seq == part.sql("SELECT max(seq) AS n FROM events")[0]["n"] == 8
    assert not part.replay().ok and not part.check_merge(pr=7, head=A)


def test_an_entry_that_changes_after_the_verification_is_not_handed_out(project, ledger):
    history = ledger.history()
    project.edit_entry(9, b"secret", b"public")
    for ask in (history.events, lambda: history.sql("FROM events")):
        with pytest.raises(BrokenChainError):
            ask()


def test_redacted_data_is_not_handed_out(project, read):
    project.run("redact", 9, "--reason", "private")
    [problem] = (history := read()).replay().problems
    assert (problem.rule, problem.seq, problem.waived) == ("trust.redacted", 9, False)
    assert history.events(stream="run/1")[0].data is None


def test_anchors_are_checked(project, read):
    root = project.replay()["integrity"]["root_key"]
    (note := project.path / "note").write_text(project.run("checkpoint").out)
    for checkpoint in (note.read_text(), note.read_text().strip(), note, "note"):
        [note_left] = read(root=root, checkpoint=checkpoint).replay().not_checked
        assert note_left.startswith("Approvals that may be")  # No session was observed.
    for wrong in ({"root": "A" * 43}, {"checkpoint": note.read_text().replace("\n9\n", "\n8\n")}):
        with pytest.raises(BrokenChainError):
            read(**wrong)


def test_mistakes_are_input_errors(ledger):
    history = ledger.history()
    for mistake in (
        lambda: history.check_merge(pr=7, head="abc"),
        lambda: history.check_merge(pr="7", head=A),
        lambda: history.sql("DELETE FROM events"),
        lambda: ledger.history(checkpoint="not\na checkpoint"),
        lambda: History.from_export("missing"),
    ):
        with pytest.raises(InputError):
            mistake()


def test_the_tables_go_with_the_history(ledger, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    ledger.history().sql("FROM events")
    gc.collect()
    assert list(scratch.iterdir()) == []
