from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta, timezone

import pytest

import ledger
from ledger import BrokenChainError, InputError, Ledger, RefusedError


def test_the_public_names_all_resolve():
    assert [getattr(ledger, name).__name__ for name in ledger.__all__] == ledger.__all__
    assert not hasattr(ledger, "Chain")


def test_emit_records_what_it_was_given(project, monkeypatch):
    monkeypatch.setenv("LEDGER_AS", "bob")
    at = datetime(2026, 1, 15, 11, 30, tzinfo=timezone(timedelta(hours=2)))
    with Ledger.open(project.path) as opened:
        receipt = opened.emit(
            "skill.call", stream="run/7", data={"skill": "lint", "n": None}, at=at
        )
    [entry] = project.log("--stream", "run/7")
    assert (entry["hash"], entry["actor"]) == (receipt.hash, "bob")
    assert entry["data"] == {"skill": "lint", "n": None}
    assert entry["occurred_at"] == "2026-01-15T09:30:00.000000Z"


@pytest.mark.parametrize(
    "options",
    [
        {"data": {"n": float("nan")}},
        {"data": {"n": [float("inf")]}},
        {"data": {"text": "\ud800"}},
        {"data": {"what": object()}},
        {"data": {1: "a", "1": "b"}},
        {"data": [1]},
        {"id": 7},
        {"at": datetime.fromisoformat("2026-01-15T09:30")},
        {"attach": ["absent"]},
    ],
)
def test_bad_arguments_are_input_errors(project, options):
    with Ledger.open() as opened:
        with pytest.raises(InputError):
            opened.emit("team.note", stream="s", actor="alice", **options)
        assert opened.verify() == 6


def test_a_batch_is_checked_whole_even_across_chunks(project):
    project.emit("team.note", "s", "alice", id="taken")
    events = [{"type": "team.note", "stream": "s"}] * 2500
    with Ledger.open() as opened:
        with pytest.raises(RefusedError, match="entry 7"):
            opened.emit_batch([*events, {"type": "x", "stream": "s", "id": "taken"}], actor="alice")
        with pytest.raises(RefusedError, match="role"):
            opened.emit_batch(
                [
                    *events,
                    {"type": "gate.chain", "stream": "s", "data": {"run_id": "r", "ok": True}},
                ],
                actor="alice",
            )
        with pytest.raises(InputError, match="event 2501"):
            opened.emit_batch([*events, {"type": "team.note"}], actor="alice")
        assert opened.verify() == 7
        assert opened.emit_batch(events, actor="alice")[-1].seq == opened.verify() == 2507


def test_threads_may_share_a_ledger(project):
    with Ledger.open() as opened, ThreadPoolExecutor(8) as pool:
        receipts = pool.map(
            lambda _: opened.emit("team.note", stream="s", actor="alice"), range(80)
        )
        assert sorted(receipt.version for receipt in receipts) == list(range(1, 81))
        assert opened.verify() == 86


def test_verify_raises_at_the_first_bad_entry(project):
    project.emit("team.note", "s", "alice", {"ok": False})
    project.edit_entry(7, b"false", b"true")
    with Ledger.open() as opened, pytest.raises(BrokenChainError) as caught:
        opened.verify()
    assert (caught.value.code, caught.value.seq) == ("bad-digest", 7)


def test_a_closed_ledger_says_so(project):
    (opened := Ledger.open()).close()
    with pytest.raises(InputError, match="closed"):
        opened.emit("team.note", stream="s", actor="alice")
