"""What every store must do. Each test runs on SQLite and on PostgreSQL."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import BrokenChainError, Ledger, RefusedError, StoreUnavailableError
from ledger.chain import Chain
from ledger.errors import ConflictError
from ledger.verify.whole import verify_chain
from ledger.write.drafts import make_draft
from tests.support import LEDGER

ENTRY = "originator_id = 'entries' AND originator_version"


def note(stream="s", actor="alice", **options):
    return make_draft("team.note", stream=stream, actor=actor, data={}, **options)


def test_an_insert_is_all_or_nothing(any_store):
    with Chain() as chain:
        chain.store.insert([("x", 1, b"one"), ("x", 3, b"three")])
        with pytest.raises(ConflictError):
            chain.store.insert([("y", 1, b"new"), ("x", 1, b"again")])
        assert chain.store.newest(["x", "y"]) == {"x": (3, b"three")}
        assert chain.store.select("x", 1, 10) == [(3, b"three")]
        assert chain.store.fetch("x", [1, 2]) == {1: b"one"}


def test_a_page_of_large_rows_is_cut_short(any_store):
    with Chain() as chain:
        chain.store.insert([("x", version, bytes(1 << 20)) for version in range(1, 21)])
        assert 8 <= len(chain.store.select("x", 0, 100)) <= 16


def test_writers_that_take_turns_keep_every_link(any_store):
    with Ledger.open() as one, Ledger.open() as two:
        receipts = [
            ledger.emit("team.note", stream=stream, actor=actor)
            for ledger in (one, two, one)
            for stream, actor in (("s", "alice"), ("s", "alice"), ("s", "bob"), ("t", "alice"))
        ]
        assert one.verify() == receipts[-1].seq == 18
    assert [receipt.version for receipt in receipts] == [1, 2, 3, 1, 4, 5, 6, 2, 7, 8, 9, 3]


def test_an_append_at_a_stale_version_is_a_conflict(any_store):
    with Chain() as chain:
        chain.append([note()], expect={"s": 0})
        with pytest.raises(ConflictError):
            chain.append([note()], expect={"s": 0})
        assert chain.append([note()], expect={"s": 1})[0].version == 2


@pytest.mark.parametrize("events", [1, 3])
def test_an_open_writer_learns_of_a_revocation(any_store, events):
    with Ledger.open() as ledger:
        for _ in range(events):
            ledger.emit("team.note", stream="s", actor="bob")
        any_store.run("key", "revoke", "bob", "--reason", "left")
        with pytest.raises(RefusedError, match="revoked"):
            ledger.emit("team.note", stream="s", actor="bob")
        assert ledger.verify() == 7 + events


def test_a_writer_that_was_alone_keeps_no_end_of_a_commit_that_failed(any_store):
    with Chain() as chain:
        for _ in range(3):
            chain.append([note()])
        any_store.tamper("INSERT INTO {table} VALUES ('entries', 11, '', 'in the way')")
        with pytest.raises(BrokenChainError):
            chain.append([note(), note()])
        any_store.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = 11")
        with pytest.raises(ConflictError):
            chain.append([note()], expect={"s": 2})
        assert chain.append([note()])[0].version == 4
    any_store.run("verify")


def test_a_writer_that_was_alone_does_not_write_past_a_cut_tail(any_store):
    with Chain() as chain:
        for _ in range(3):
            chain.append([note()])
        any_store.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = 9")
        with pytest.raises(BrokenChainError, match="entry 9 is missing"):
            chain.append([note()])


def test_a_held_lock_times_out(any_store):
    with Chain() as holder, Chain(wait=0.1) as waiter:
        with holder.store.writing(), pytest.raises(StoreUnavailableError):
            waiter.append([note()])
        assert waiter.append([note()])[0].seq == 7


def test_sixteen_first_writers_all_succeed(empty, database):
    empty.init(database, alice="agent")

    def emit(number):
        words = ("emit", "team.note", "--stream", f"s{number % 3}", "--as", "alice")
        return empty.run(*words).json

    with ThreadPoolExecutor(16) as pool:
        receipts = list(pool.map(emit, range(16)))
    assert sorted(receipt["seq"] for receipt in receipts) == list(range(5, 21))
    assert {r["hash"] for r in receipts} == {entry["hash"] for entry in empty.log()[4:]}


def test_racing_inits_make_one_ledger(empty, database):
    words = ["init", *(["--db", database] if database else [])]
    with ThreadPoolExecutor(6) as pool:
        outputs = list(pool.map(lambda _: empty.run(*words).out, range(6)))
    assert sum(output.startswith("Created") for output in outputs) == 1
    empty.run("key", "add", "alice", "--role", "agent")
    assert len(empty.log()) == 4


def test_a_killed_batch_keeps_its_receipts_and_can_be_repeated(any_store):
    events = [{"type": "team.note", "stream": "s", "id": f"n{n}"} for n in range(4500)]
    (batch := any_store.path / "batch").write_text("\n".join(map(json.dumps, events)))
    words = [LEDGER, "emit", "--batch", "--as", "alice"]
    with (
        batch.open() as file,
        subprocess.Popen(words, stdin=file, stdout=subprocess.PIPE) as writer,
    ):
        printed = json.loads(writer.stdout.readline())
        writer.send_signal(signal.SIGKILL)
    again = any_store.run(*words[1:], stdin=batch.read_bytes()).json_lines
    assert again[0] == printed | {"duplicate": True}
    assert [receipt["version"] for receipt in again] == list(range(1, 4501))
    any_store.run("verify")


def test_follow_prints_what_others_write(any_store):
    words = [LEDGER, "log", "--follow", "--json", "--last", "1"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as follower:
        try:
            assert json.loads(follower.stdout.readline())["seq"] == 6
            for _ in range(2):
                receipt = any_store.emit("team.note", "s", "alice")
                assert json.loads(follower.stdout.readline())["hash"] == receipt.hash
        finally:
            follower.send_signal(signal.SIGINT)
        assert (follower.wait(), follower.stderr.read()) == (130, b"")


def test_any_change_to_the_stored_entries_is_refused(any_store):
    for actor in ("alice", "bob", "alice"):
        any_store.emit("team.note", "s", actor, {"by": actor})
    select = "SELECT state FROM {table} WHERE originator_id = 'entries' ORDER BY originator_version"
    honest = [bytes(state) for (state,) in any_store.tamper(select)]

    def error_with(states):
        any_store.tamper("DELETE FROM {table} WHERE originator_id = 'entries'")
        chain.store.insert([("entries", n, state) for n, state in enumerate(states, 1)])
        return verify_chain(chain.reader.stored).error

    @given(st.sampled_from("cdim"), st.integers(0, 8), st.integers(0, 8), st.integers(0, 10**6))
    @settings(max_examples=60)
    def check(action, source, target, number):
        states = list(honest)
        if action == "c":
            state = bytearray(states[source])
            state[number % len(state)] ^= 1 + number % 255
            states[source] = bytes(state)
        elif action == "d":
            del states[min(source, 7)]
        else:
            states.insert(target, states[source] if action == "i" else states.pop(source))
        if states != honest:
            assert isinstance(error_with(states), BrokenChainError)

    with Chain() as chain:
        check()
        assert error_with(honest) is None


@pytest.mark.parametrize(
    ("statement", "seq"),
    [
        (f"DELETE FROM {{table}} WHERE {ENTRY} = 7", 7),
        (f"UPDATE {{table}} SET state = NULL WHERE {ENTRY} = 7", 7),
        (f"UPDATE {{table}} SET originator_version = 9 WHERE {ENTRY} = 8", 8),
        ("INSERT INTO {table} VALUES ('entries', 0, '', 'x')", 1),
        ("UPDATE {table} SET state = 'other' WHERE substr(originator_id, 1, 5) = 'blob/'", 7),
        ("DELETE FROM {table} WHERE substr(originator_id, 1, 5) = 'blob/'", 7),
    ],
)
def test_damaged_rows_give_exit_3_in_the_store_and_in_its_export(any_store, statement, seq):
    (any_store.path / "file").write_text("content")
    any_store.emit("team.note", "s", "alice", attach=["file"])
    any_store.emit("team.note", "s", "alice")
    any_store.tamper(statement)
    assert any_store.run("verify", "--json", code=3).json["integrity"]["error"]["seq"] == seq
    export = any_store.run("export", code=3).stdout
    if "SET originator_version" not in statement:  # A row's number is not part of an export.
        any_store.run("verify", "-", stdin=export, code=3)


def test_a_writer_does_not_vouch_for_a_forged_entry(any_store):
    any_store.emit("team.note", "s", "alice", id="mine")
    any_store.edit_entry(7, b'"id":"mine"', b'"id":"fake"')
    with pytest.raises(BrokenChainError, match="signature of entry 7"):
        any_store.emit("team.note", "t", "alice")


@pytest.mark.parametrize("index", ["stream/s", "id/alice/first"])
def test_an_index_that_lies_stops_writers_and_leaves_replay_alone(any_store, index):
    any_store.emit("team.note", "s", "alice", id="first")
    any_store.emit("team.note", "t", "bob")
    before = any_store.replay()["integrity"]["head"]
    any_store.tamper("UPDATE {table} SET state = ? WHERE originator_id = ?", b"8", index)
    with pytest.raises(BrokenChainError, match="index"):
        any_store.emit("team.note", "s", "alice", id="first")
    assert any_store.replay(code=0)["integrity"]["head"] == before


def test_import_ledger_works_beside_a_program_s_own_modules(any_store):
    for name in ("commands", "queries", "projections"):
        (any_store.path / f"{name}.py").write_text(f"NAME = {name!r}")
    program = (
        "import commands, queries, projections, ledger\n"
        "receipt = ledger.Ledger.open().emit('team.note', stream=queries.NAME, actor='alice')\n"
        "print(receipt.stream)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"queries\n"
    any_store.run("replay", env={"PYTHONPATH": any_store.path})


@pytest.mark.parametrize("index", ["stream/s", "key/"])
def test_verify_points_out_a_lost_index_row_and_a_restore_mends_it(any_store, index):
    any_store.emit("team.note", "s", "alice")
    assert "indexes" not in any_store.run("verify").out
    any_store.tamper("DELETE FROM {table} WHERE substr(originator_id, 1, ?) = ?", len(index), index)
    assert "indexes are damaged" in any_store.run("verify").out
    any_store.run("backup", "copy")
    assert "indexes" not in any_store.run("verify", env={"LEDGER_DIR": "copy"}).out
