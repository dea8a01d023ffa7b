import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import msgspec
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
        {"attach": [b"bytes"]},
        {"attach": [("name", "text")]},
        {"attach": 7},
        {"expected_version": "0"},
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


@dataclass
class Order:
    count: int


class StructOrder(msgspec.Struct):
    count: int


def test_it_takes_structs_dataclasses_and_bytes_to_attach(project):
    with Ledger.open(actor="alice") as opened:
        for data in (Order(3), StructOrder(3)):
            seq = opened.emit("order.placed", stream="o", data=data, attach=[("a", b"\xff")]).seq
            assert opened.history().events(after=seq - 1)[0].data["count"] == 3
        assert opened.history().attachment(seq, "a") == b"\xff"


def test_an_expected_version_refuses_a_conflict_but_not_a_retry(any_store):
    with Ledger.open(actor="alice") as opened:
        first = opened.emit("order.placed", stream="o", id="1", expected_version=0)
        for options in ({"expected_version": 0}, {"expected_version": 2, "id": "2"}):
            with pytest.raises(RefusedError) as caught:
                opened.emit("order.placed", stream="o", **options)
            assert caught.value.code == "conflict"
        again = opened.emit("order.placed", stream="o", id="1", expected_version=0)
        assert (again.seq, again.duplicate) == (first.seq, True)
        assert opened.emit("order.paid", stream="o", expected_version=1).version == 2


def test_a_mistyped_type_is_recorded_with_a_hint(project):
    with pytest.warns(UserWarning, match="Did you mean skill.call"):
        assert project.emit("skill.cal", "s", "alice").seq == 7


@pytest.mark.parametrize(
    ("path", "folder"),
    [(None, ".ledger"), (".", ".ledger"), (".ledger", ".ledger"), ("new/one", "new/one")],
)
def test_create_makes_a_ledger_once(empty, path, folder):
    key = Ledger.create(path).add_key("alice", role="agent")
    assert Ledger.create(path).add_key("alice", role="agent") == key
    with Ledger.open(path, actor="alice") as opened:
        assert opened.emit("team.note", stream="s").seq == 5
    empty.run("verify", env={"LEDGER_DIR": folder})


def test_a_ledger_is_created_in_postgres_too(empty, postgres):
    with Ledger.create(db=postgres.new_database()) as created:
        assert created.verify() == 3
    assert not (empty.folder / "ledger.db").exists()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda _: Ledger.open(7),
        lambda _: Ledger.open("a\0"),
        lambda _: Ledger.open("absent"),
        lambda _: Ledger.create(b"bytes"),
        lambda it: it.add_key("carol", role="boss"),
        lambda it: it.add_key(None, role="agent"),
        lambda it: it.emit("team.note", stream="s", actor=7),
        lambda it: it.emit_batch(None),
        lambda it: it.skill("lint", actor="nobody"),
        lambda it: it.skill(""),
        lambda it: it.review(pr="7").request(to="bob"),
        lambda it: it.review(pr=7).request("bob"),
        lambda it: it.review(pr=7).request(too="bob"),
        lambda it: it.review(pr=7).lgtm(findings="-"),
        lambda it: it.verdict(None, pr=7),
        lambda it: it.act(7),
        lambda it: it.gate("other", okr_id="O", run_id="IMPL-1", tier="supervised", round=1),
        lambda it: it.check([7]),
        lambda it: it.follow(after="0"),
        lambda it: next(it.follow(after=99)),
        lambda it: it.project(object()),
        lambda it: it.history(root=7),
        lambda it: it.history().events(type=7),
        lambda it: it.history().attachment(99),
        lambda it: it.history().attachment(1),
        lambda it: it.history().replay(until="soon"),
        lambda it: it.history().replay(stream="absent"),
        lambda it: it.history().receipt("absent..HEAD"),
        lambda it: it.history().sql(None),
        lambda it: it.history().sql("SELECT ?", "a"),
        lambda it: it.history().sql("SELECT ?", [object()]),
    ],
)
def test_a_mistake_is_an_input_error(project, mistake):
    with Ledger.open(actor="alice") as opened:
        with pytest.raises(InputError):
            mistake(opened)
        assert opened.verify() == 6


def test_the_stub_gives_a_type_to_each_public_name():
    stub = {}
    exec(Path(ledger.__file__ + "i").read_text(), stub)
    assert stub["__all__"] == ledger.__all__
    assert all(stub[name] is getattr(ledger, name) for name in ledger.__all__)


def test_a_program_that_emits_loads_no_rules_and_no_sql(project):
    program = (
        "import sys, ledger; assert 'msgspec' not in sys.modules\n"
        "ledger.Ledger.open().emit('team.note', stream='s', actor='alice'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = ("loop_ledger.projections", "loop_ledger.queries", "duckdb", "typer")
    assert [name for name in loaded if name.startswith(heavy)] == []
