"""Trying, adopting and listing a team's rules, and what cannot weaken them."""

import subprocess
import sys
from pathlib import Path

import duckdb
import msgspec
import pytest

from ledger import Ledger
from ledger.errors import LedgerError
from ledger.write import writer
from loop_ledger.commands.admin.rules import adopt as adopt_rules
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.team.files import read_rules
from tests.projections.session.scripts import shell
from tests.projections.team.scripts import rule
from tests.queries.support import (
    MARKUP,
    STEERING,
    all_tables,
    keep_tails_in_memory,
    record_steps,
    record_unchecked,
    redact,
    rows,
)

FORCE = "git push -f"
NO_FORCE = rule(never_run=[FORCE])
FAILURES = rule("failed", sql="SELECT stream, seq FROM tool_calls WHERE outcome = 'failed'")
NOTHING = b'{"text":"rule = []"}'


def saved(text):
    Path("rules.toml").write_text(text)
    return "rules.toml"


def adopt(text, actor="hana"):
    return adopt_rules(read_rules(saved(text)), actor=actor).seq


def replayed_problems(**options):
    found = read_history(Checks(), **options).replay.problems
    return sorted((p.rule, p.severity, p.seq, p.waived_by) for p in found)


def sql_problems():
    return sorted(
        tuple(row.values()) for row in rows("SELECT rule, severity, seq, waived_by FROM problems")
    )


def fired(**options):
    return [(rule_id, seq) for rule_id, _, seq, _ in replayed_problems(**options)]


def test_a_tried_file_judges_all_of_history_and_records_nothing(project):
    [seq, _] = record_steps(project, shell(FORCE, 1))
    adopt(rule("other", never_run=["git"]))
    record_steps(project, shell("git status"))
    before = project.replay()
    tried = project.replay("--rules", saved(NO_FORCE + FAILURES), code=1)
    assert [(p["rule"], p["seq"]) for p in tried["problems"]] == [
        ("team.x", seq),
        ("team.failed", seq),
    ]
    assert "rules.toml (tried, not adopted)" in tried["rulebook"]["name"]
    assert "adopted by hana" in before["rulebook"]["name"]
    assert tried["rulebook"]["digest"] != before["rulebook"]["digest"]
    assert project.replay()["integrity"]["head"] == before["integrity"]["head"]


@pytest.mark.parametrize(
    "call", ["replay --rules", "report --html - --rules", "rules adopt --as hana"]
)
def test_a_faulty_file_is_exit_2(project, call):
    done = project.run(*call.split(), saved(rule("typo", never_runs=["ls"])), code=2)
    assert "rule typo" in done.err and not done.out


def test_the_list_counts_what_fired_and_adopting_says_what_it_drops(project):
    assert project.run("rules", "list", "--json").json == []
    seq = adopt(NO_FORCE + FAILURES)
    assert adopt(NO_FORCE + FAILURES) == seq
    [first, *_] = record_steps(project, shell(FORCE), shell(FORCE))
    project.run("waive", "team.x", "--seq", first, "--reason", "Mine", "--as", "hana")
    listed = project.run("rules", "list", "--json").json
    assert [(r["rule"], r["fired"], r["waived"]) for r in listed] == [
        ("team.x", 2, 1),
        ("team.failed", 0, 0),
    ]
    assert "team.x" in project.run("rules", "adopt", saved(FAILURES), "--as", "hana").out


@pytest.mark.slow
def test_every_reader_agrees_as_the_cache_catches_up(project, monkeypatch):
    keep_tails_in_memory(monkeypatch)
    record_steps(project, shell(FORCE, 1))
    assert sql_problems() == []
    adopt(NO_FORCE + FAILURES + "[checks]\ntests = ['git push']")
    [first, _] = record_steps(project, shell(FORCE, 1))
    assert sql_problems() == replayed_problems()
    [second, _] = record_steps(project, shell(FORCE, 1), stream="session/t")
    project.run("waive", "team.failed", "--seq", first, "--reason", "Known", "--as", "hana")
    assert sql_problems() == replayed_problems()
    adopt("rule = []")
    record_steps(project, shell(FORCE, 1))
    assert fired() == [(id, seq) for id in ("team.failed", "team.x") for seq in (first, second)]
    assert fired(until=second - 1) == [("team.failed", first), ("team.x", first)]
    assert sql_problems() == replayed_problems() and all_tables() == all_tables(fresh=True)
    with Ledger.open() as ledger:
        assert (
            len(ledger.history().replay().problems)
            == len(ledger.history().sql("FROM problems"))
            == 4
        )
    export = project.run("export").stdout
    piped = project.run("replay", "-", "--json", stdin=export, code=1).json
    assert piped["problems"] == project.replay()["problems"]
    project.run("export", "--parquet", "tables")
    assert duckdb.sql("SELECT count(*) FROM 'tables/problems.parquet'").fetchall() == [(4,)]


def test_a_query_that_fails_on_real_rows_is_never_silent(project):
    casting = rule("cast", sql="SELECT stream, seq FROM tool_calls WHERE command::INT > 0")
    seq = adopt(casting + FAILURES)
    [call, _] = record_steps(project, shell("ls", 1))
    assert fired() == [("rules.query-failed", seq), ("team.failed", call)]
    assert "rule cast" in project.run("replay", "--rules", "rules.toml", code=2).err
    with pytest.raises(LedgerError, match="rule stray"):
        adopt(rule("stray", sql="SELECT stream, seq + 1000 AS seq FROM events"))


@pytest.mark.parametrize("actor", ["alice", "runtime", "importer"])
def test_only_a_human_can_adopt(project, actor, monkeypatch):
    adopt(NO_FORCE)
    project.run("rules", "adopt", saved("rule = []"), "--as", actor, code=1)
    monkeypatch.setattr(writer, "_check_role", lambda *_, **__: None)  # Any program can sign.
    claimed = {"text": "rule = []"}
    if actor == "importer":
        claimed["imported_from"] = {"format": "oacp", "sender": "hana", "role": "human"}
    forged = record_unchecked(
        project, "rules.adopted", "ledger/rules", msgspec.json.encode(claimed), actor
    )
    [seq, _] = record_steps(project, shell(FORCE))
    assert fired() == [("team.x", seq), ("trust.role-not-allowed", forged)]


@pytest.mark.parametrize(
    ("stream", "data"),
    [("rules", NOTHING), ("ledger/rules", b'{"text":"rules = []"}'), ("ledger/rules", b"{}")],
)
def test_a_faulty_adoption_replaces_nothing(project, stream, data):
    adopt(NO_FORCE)
    void = record_unchecked(project, "rules.adopted", stream, data, "hana")
    [seq, _] = record_steps(project, shell(FORCE))
    assert fired() == [("rules.adoption-void", void), ("team.x", seq)]


def test_an_adoption_by_a_suspect_key_is_void(project):
    adopt(NO_FORCE, "owner")
    weaker = adopt("rule = []")
    [seq, _] = record_steps(project, shell(FORCE))
    assert fired() == sql_problems() == []
    project.run("key", "revoke", "hana", "--reason", "Stolen", "--since", weaker)
    assert fired() == [
        ("rules.adoption-void", weaker),
        ("team.x", seq),
        ("trust.suspect-key", weaker),
    ]
    assert sql_problems() == replayed_problems()


@pytest.mark.parametrize("erase", [True, False])
def test_an_erased_adoption_is_a_violation(project, erase):
    adopt("rule = []")
    stricter = adopt(NO_FORCE)
    [seq, _] = record_steps(project, shell(FORCE))
    assert fired() == [("team.x", seq)] and sql_problems() == replayed_problems()
    redact(project, stricter, erase=erase)
    assert fired() == [("rules.adoption-void", stricter), ("trust.redacted", stricter)]
    assert sql_problems() == replayed_problems()
    assert "void" in project.run("rules", "list").err


def test_a_message_and_a_command_stay_text(project):
    adopt(rule(message=MARKUP + STEERING, never_run=["echo"]))
    record_steps(project, shell(f"echo '{MARKUP}{STEERING}'"))
    for words in (["replay"], ["rules", "list"], ["session", "s"]):
        shown = project.run(*words, code=None).out
        assert "</script>" in shown and not set("\x1b\x9b\u202e\r\x07") & set(shown)
    page = project.run("report", "--html", "-").out
    assert "team.x" in page and "adopted by hana" in page and "<img src=x" not in page


@pytest.mark.slow
def test_duckdb_loads_only_for_a_query(project):
    script = (
        "import sys, ledger; from loop_ledger.queries.team.files import read_rules;"
        "read_rules('rules.toml'); ledger.Ledger.open().history().replay();"
        "print('duckdb' in sys.modules)"
    )
    for text, loads in ((NO_FORCE, b"False\n"), (FAILURES, b"True\n")):
        adopt(text)
        assert subprocess.check_output([sys.executable, "-c", script]) == loads
