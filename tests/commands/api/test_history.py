"""The reading half of the Python API."""

import gc
import socket
import tempfile
from datetime import datetime

import duckdb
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


def test_parameters_may_be_a_list(project):
    with Ledger.open() as opened:
        rows = opened.history().sql("SELECT seq, ? AS word FROM events WHERE seq = ?", ["a", 1])
    assert rows == [{"seq": 1, "word": "a"}]


def test_an_attachment_comes_from_a_ledger_or_an_export_until_it_is_erased(project):
    seq = project.emit("team.note", "s", "alice", attach=[("a", b"one"), ("b", b"two")]).seq
    project.run("export", "--output", "all.jsonl")
    with Ledger.open() as opened:
        histories = [opened.history(), History.from_export("all.jsonl")]
    assert [history.attachment(seq, "b") for history in histories] == [b"two"] * 2
    project.tamper("UPDATE {table} SET state = ? WHERE state = ?", b"2", b"two")
    with pytest.raises(BrokenChainError):
        histories[0].attachment(seq, "b")
    project.tamper(
        "UPDATE {table} SET state = ? WHERE state = ? AND originator_id LIKE 'blob/%'", b"two", b"2"
    )
    project.run("redact", seq, "--reason", "Oops")
    with Ledger.open() as opened, pytest.raises(InputError, match="redacted"):
        opened.history().attachment(seq, "b")


@pytest.mark.slow
def test_a_replay_and_a_query_go_back_to_an_earlier_entry(project):
    review = {"persona": "impl-security", "round": 1, "score": 1, "severity": "PASS"}
    project.emit("skill.call", "run/1", "alice", {"skill": "lint"})
    project.emit("gate.review", "gate/IMPL-1", "alice", review)
    project.grant(carol="agent")
    with Ledger.open() as opened:
        history = opened.history()
    expected = project.replay("--stream", "gate/IMPL-1")["gates"]
    project.emit("gate.review", "gate/IMPL-1", "alice", review | {"round": 2})
    assert history.replay(until=7).ok and history.replay(stream="run/1").ok
    assert not history.replay(until=8).ok and not history.replay().ok
    assert history.replay(stream="gate/IMPL-1", until="2999-01-01").gates == expected

    def counts(*words):
        tables = ("events", "skill_calls", "keys")
        query = ", ".join(f"(SELECT count(*) FROM {table}) AS {table}" for table in tables)
        query += ", EXISTS (FROM problems) AS is_broken"
        return list(project.run("sql", f"SELECT {query}", "--json", *words).json[0].values())

    assert counts("--until", 7) == [7, 1, 6, False]
    assert counts("--until", 9) == [9, 1, 7, True]
    assert counts("--until", "2000-01-01") == [0, 0, 0, False]
    assert counts() == [10, 1, 7, True]


def test_duckdb_has_real_types_and_reaches_no_file_extension_or_network(project):
    (project.path / "private.txt").write_text("private")
    with Ledger.open() as opened:
        history = opened.history()
    with history.duckdb() as connection, socket.create_server(("127.0.0.1", 0)) as listener:
        [(time,)] = connection.sql("SELECT recorded_at FROM events WHERE seq = 1").fetchall()
        assert isinstance(time, datetime)
        for statement in (
            "FROM read_text('private.txt')",
            f"FROM read_text('http://127.0.0.1:{listener.getsockname()[1]}/')",
            "COPY events TO 'out.csv'",
            "ATTACH 'other.duckdb'",
            "INSTALL './private.txt'",
            "LOAD './private.txt'",
            "SET enable_external_access = true",
            "SET lock_configuration = false",
            "DELETE FROM stored.events",
        ):
            with pytest.raises(duckdb.Error, match=r"disabled|locked|read-only"):
                connection.cursor().execute(statement)
        with pytest.raises(duckdb.PermissionException):
            connection.sql("FROM events").write_csv("out.csv")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        connection.execute("DROP VIEW events")
    assert history.sql("SELECT count(*) AS n FROM events") == [{"n": 6}]
    assert sorted(path.name for path in project.path.iterdir()) == [".ledger", "private.txt"]
