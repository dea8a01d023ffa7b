"""Catching up gives the tables of a rebuild, and folds no more than it must."""

import tempfile
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ledger.chain import Chain
from loop_ledger.commands.admin.keys import revoke_key
from loop_ledger.queries.audit import sources
from loop_ledger.queries.sql import cache, loading
from tests.queries.support import (
    all_tables,
    append,
    column,
    keep_tails_in_memory,
    record_mix,
    redact,
    rows,
)
from tests.support import Project

pytestmark = pytest.mark.slow


def suspect(project, name, since):
    with Chain(str(project.folder)) as chain:
        revoke_key(chain, name, owner="owner", reason=f"leaked at {since}", since=since)


@pytest.fixture
def folded(monkeypatch):
    names, audit_stream = [], sources.audit_stream

    def spy(name, events, facts):
        names.append(name)
        return audit_stream(name, events, facts)

    monkeypatch.setattr(sources, "audit_stream", spy)
    return names


STEPS = st.tuples(
    st.sampled_from(["grow", "grow", "redact", "suspect", "waive"]), st.integers(1, 80)
)


@settings(max_examples=3)
@given(seed=st.integers(0, 99), steps=st.lists(STEPS, min_size=2, max_size=4))
@example(seed=3, steps=[("redact", 30), ("suspect", 9), ("waive", 1), ("suspect", 2), ("grow", 40)])
@example(seed=4, steps=[("grow", 70), ("grow", 20), ("waive", 2), ("grow", 20)])
def test_catching_up_equals_a_rebuild(seed, steps):
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.chdir(folder)
        keep_tails_in_memory(patch)
        patch.setattr(loading, "_BATCH_BYTES", 50)
        project = Project(Path(folder)).init(hana="human", carol="agent")
        first = project.emit("skill.call", "early", "carol", {"skill": "lint"}).seq
        rest = record_mix(project, 90, seed)
        tables = all_tables()
        for kind, number in steps:
            if kind == "grow":
                append(project, islice(rest, number))
            elif kind == "redact":
                redact(project, 12 + number, erase=number % 2)
            elif kind == "suspect":
                suspect(project, "carol", min(number, first + 1))
            elif problems := tables["problems"]:
                seq, stream, _, rule, *_ = problems[number % len(problems)]
                project.emit(
                    "problem.waived", stream, "hana", {"rule": rule, "seq": seq, "reason": "ok"}
                )
            tables = all_tables()
        assert tables == all_tables(fresh=True)


def test_only_changed_streams_are_folded_again(project, either_way, folded):
    for stream in "abc":
        project.emit("skill.call", stream, "alice", {"skill": "lint"})
    rows("FROM events")
    assert sorted(folded) == ["a", "b", "c", "ledger"]
    folded.clear()
    rows("FROM events")
    assert folded == []
    project.emit("skill.call", "b", "bob", {"skill": "test"})
    assert column("SELECT stream FROM skill_calls ORDER BY seq") == ["a", "b", "c", "b"]
    assert folded == ["b"]


def test_trust_entries_reach_the_streams_that_they_touch(project, either_way):
    seqs = {
        s: project.emit("note", s, a).seq
        for s, a in zip("abc", ("bob", "bob", "alice"), strict=True)
    }
    rows("FROM events")
    suspect(project, "bob", seqs["b"])
    assert column("SELECT seq FROM problems WHERE rule = 'trust.suspect-key'") == [seqs["b"]]
    redact(project, seqs["c"])
    assert column("SELECT seq FROM problems WHERE rule = 'trust.redacted'") == [seqs["c"]]


def test_a_waiver_reaches_a_problem_of_the_trust_stream(project, either_way):
    project.grant(olga="owner")
    with Chain(str(project.folder)) as chain:
        revoke_key(chain, "bob", owner="olga", reason="left", since=None)
    suspect(project, "olga", 1)
    [seq] = column("SELECT seq FROM problems WHERE stream = 'ledger' AND NOT waived")
    waiver = {"rule": "trust.suspect-key", "seq": seq, "reason": "checked"}
    waived_by = project.emit("problem.waived", "ledger/waivers", "hana", waiver).seq
    assert column("SELECT waived_by FROM problems") == [waived_by]
    assert sorted(column("SELECT stream FROM streams")) == ["ledger", "ledger/waivers"]


def test_a_time_rule_falls_due_through_another_stream(project, either_way, folded):
    def request(pr, at):
        data = {"to": "bob", "pr": pr, "branch": "b", "diff_summary": "d"}
        project.emit("review.requested", f"loop/p/-/{pr}", "alice", data, at=at)

    overdue = "SELECT stream FROM problems WHERE rule = 'loop.review-overdue'"
    request(1, "2026-01-01T09:00:00Z")
    assert column(overdue) == []
    folded.clear()
    request(2, "2026-01-01T09:10:01Z")
    assert column(overdue) == ["loop/p/-/1"]
    assert folded == ["loop/p/-/2"]


def test_a_short_tail_leaves_the_file_alone_and_a_long_one_is_stored(project):
    rest = record_mix(project, 1100)
    rows("FROM events LIMIT 1")
    file = project.folder / "cache" / cache.CACHE_FILE
    before = file.read_bytes()
    size = project.emit("note", "new", "alice").seq
    assert column("SELECT count(*) FROM events") == [size]
    assert file.read_bytes() == before
    append(project, islice(rest, 5))
    assert column("SELECT count(*) FROM events") == [size + 5]
    assert file.read_bytes() != before
