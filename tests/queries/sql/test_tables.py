"""The tables say what the chain and replay say."""

import pytest

from loop_ledger.projections.audit.replay import summarize
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.loading import last_keys_only
from tests.projections.loop.test_findings import FIRST
from tests.queries.support import (
    all_tables,
    column,
    record_mix,
    record_session,
    record_unchecked,
    rows,
)
from tests.support import SHARED, needs_shared


def assert_same_as_replay():
    replayed = summarize(read_history(Checks()).replay)
    cycles = [
        cycle | {"stream": run["stream"], "convergence_score": None} | (cycle["convergence"] or {})
        for run in replayed["runs"]
        for cycle in run["cycles"]
    ]
    of_cycles = [
        {"stream": c["stream"], "cycle": c["cycle"], "finding_id": f["id"]} | f
        for c in cycles
        for f in c["findings"]
    ]
    of_loops = {
        part: [
            item | {"stream": loop["stream"]} for loop in replayed["loops"] for item in loop[part]
        ]
        for part in ("rounds", "nits")
    }
    for table, columns, expected in (
        ("problems", "rule severity stream seq message waived", replayed["problems"]),
        ("gates", "stream run_id tier outcome", replayed["gates"]),
        (
            "loops",
            "stream project repo pr state rounds_used owed_by next_action since",
            replayed["loops"],
        ),
        ("rounds", "stream round head verdict_seq blocking_count", of_loops["rounds"]),
        ("nits", "stream seq nit_id tier summary owner status tracking_ref", of_loops["nits"]),
        ("runs", "stream run_id workflow status", replayed["runs"]),
        (
            "cycles",
            "stream cycle convergence_score break_triggers exit_condition decision "
            "recorded_decision",
            cycles,
        ),
        ("findings", "stream cycle finding_id severity life", of_cycles),
    ):
        names = columns.split()
        found = rows(f"SELECT {', '.join(names)} FROM {table}")
        assert sorted(map(str, found)) == sorted(
            str({n: row[n] for n in names}) for row in expected
        )


def test_state_and_problems_are_those_of_replay(project):
    record_mix(project, 1500)
    record_session(project)
    for sender, event_type, data in FIRST:
        project.emit(event_type, "loop/p/-/7", sender, data)
    empty = {name for name, found in all_tables().items() if not found}
    assert empty <= {"remarks"}, "the history should fill every table"  # test_remarks fills that.
    assert_same_as_replay()
    for table in schema.TABLES[1:]:
        strays = f"FROM {table.TABLE} ANTI JOIN events USING (seq, stream) WHERE seq IS NOT NULL"
        assert rows(strays) == [], table.TABLE


@needs_shared
@pytest.mark.parametrize(
    "source", ["self-review/public", "findings-cycle/workspace", "review-loop/workspace"]
)
def test_imported_history_reads_as_in_replay(project, source):
    project.run("import", SHARED / source)
    assert_same_as_replay()
    senders = column("SELECT DISTINCT sender FROM verdicts")
    assert senders and "importer" not in senders


def test_events_are_the_entries_of_the_chain(project):
    data = {"text": "tab\t, line\n, zero\0, 漢字 🙂 \u2028"}
    receipt = project.emit("note", "it's 漢", "alice", data, id="a'b", at="0001-01-01T00:00:00Z")
    [event] = rows(f"FROM events WHERE seq = {receipt.seq}")
    assert list(event) == [
        *("seq", "recorded_at", "occurred_at", "stream", "version", "type"),
        *("actor", "role", "key", "id", "hash", "data"),
    ]
    [logged] = project.log("--stream", "it's 漢")
    assert event == {name: logged[name] for name in event}
    project.emit("note", "it's 漢", "alice", at="9999-12-31T23:59:59.999999Z")
    assert rows("SELECT started_at, updated_at FROM streams WHERE stream <> 'ledger'") == [
        {"started_at": "0001-01-01T00:00:00.000000Z", "updated_at": "9999-12-31T23:59:59.999999Z"}
    ]


def test_the_four_plain_events_have_typed_columns(project):
    call = {"skill": "lint", "ok": False, "duration_ms": 12.5, "model": "m", "cost_usd": 0.25}
    project.emit("skill.call", "s", "alice", call | {"sender": "mallory"})
    project.emit("message.sent", "s", "alice", {"to": "bob", "subject": "hi"})
    project.emit("verdict.given", "s", "bob", {"verdict": "pass", "score": 0.9})
    project.emit("archive.stored", "s", "bob", {"path": "a.md"})
    for sql, expected in {
        "sender, skill, ok, duration_ms FROM skill_calls": ["alice", "lint", False, 12.5],
        "spender, model, cost_usd FROM costs": ["alice", "m", 0.25],
        "sender, recipients, subject FROM messages": ["alice", ["bob"], "hi"],
        "sender, verdict, score FROM verdicts": ["bob", "pass", 0.9],
        "sender, path, sha256 FROM archives": ["bob", "a.md", None],
    }.items():
        assert [list(row.values()) for row in rows(f"SELECT {sql}")] == [expected]


def test_of_duplicate_keys_the_last_counts(project):
    seq = record_unchecked(
        project, "skill.call", "s", b'{"skill":"a","n":{"x":1,"x":2},"sk\\u0069ll":"b"}'
    )
    sql = f"SELECT [data->>'skill', data->>'$.n.x'] FROM events WHERE seq = {seq}"
    assert column(sql) == [["b", "2"]]
    assert column("SELECT skill FROM skill_calls") == ["b"]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b'{"a":1.10,"b":"\\u0041","c":1e999}', None),
        (b'{"a":[{"x":1},{"x":2}]}', None),
        (b'{"a":0,"b":1e999,"a":1.10}', '{"a":1.10,"b":1e999}'),
    ],
)
def test_numbers_keep_their_spelling(data, expected):
    assert last_keys_only(data).decode() == (expected or data.decode())


def test_no_signed_data_can_stop_the_build(project):
    huge = "9" * 400
    for event_type, data in (
        (
            "skill.call",
            '{"skill":"odd","ok":"yes","duration_ms":{"a":[]},"reason":[1e999],"cost_usd":%s}',
        ),
        ("skill.call", '{"skill":%s}'),
        ("message.sent", '{"to":%s}'),
        ("gate.review", '{"persona":"impl-security","round":%s,"score":1,"severity":"PASS"}'),
        ("review.requested", '{"to":"bob","telemetry":{"est_cost_usd":%s}}'),
    ):
        record_unchecked(project, event_type, "gate/IMPL-1", (data % huge).encode())
    assert rows("SELECT skill, ok, duration_ms FROM skill_calls") == [
        {"skill": "odd", "ok": None, "duration_ms": None}
    ]
    assert column("SELECT round FROM self_reviews") == [None]
