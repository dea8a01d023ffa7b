"""Each host's real hooks and transcripts, held against what its script did."""

import json
from pathlib import Path

import pytest

from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.hooks.recorder import draft_of
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from tests.commands.record.hooks.test_conversation import replayed
from tests.commands.record.hosts.homes import CAPTURES, HOSTS, added, copy_capture
from tests.queries.support import append, states_of


def record_capture(project, host, source, content="masked"):
    if source != "transcript":
        settings = Settings(content=content)
        append(project, [draft_of(seen, "runtime", settings) for seen in replayed(host).events])
    if source != "hooks":
        copy_capture(host)
        added()
    return json.loads((CAPTURES / host / "truth.json").read_text())


def the_session():
    history = read_history(Checks())
    [session] = states_of(history, "sessions")
    return history.replay, session


@pytest.mark.parametrize("source", ["hooks", "transcript", "both"])
@pytest.mark.parametrize("host", HOSTS)
def test_a_session_is_what_its_script_did(project, host, source):
    truth = record_capture(project, host, source)
    result, session = the_session()
    assert [said.text for said in session.prompts] == truth["prompts"]
    replies = [said for said in session.replies if not said.interim and not said.agent_id]
    assert [said.text.rpartition("\n")[2] for said in replies] == [
        reply["text"] for reply in truth["replies"] if reply["by"] == "main"
    ]
    assert sorted(
        (bool(call.where.agent_id), call.exit_code or 0) for call in session.calls
    ) == sorted((call["by"] != "main", call.get("exit_code") or 0) for call in truth["tool_calls"])
    assert [call.command for call in session.calls if call.outcome != "ok"] == ["sh check.sh"]
    assert {call.hooked for call in session.calls} == {source != "transcript"}
    assert [Path(path).name for path in session.files] == ["discount.py", "cart.py"]
    checks = [(c.command, c.result) for call in session.calls for c in call.checks]
    assert [check for check in checks if check[0] != "sh check.sh"] == [
        ("pytest -q", "passed"),
        ("pytest -q", "passed"),
    ]
    [made], [commit] = session.commits, truth["commits"]
    assert commit["sha"].startswith(made.sha) and made.subject == commit["subject"]
    counted = session.tokens and {
        name: getattr(session.tokens, f"{name}_tokens") for name in truth["tokens"]
    }
    assert counted == (None if source == "hooks" else truth["tokens"])
    assert (result.problems, result.not_checked) == ([], [])


@pytest.mark.parametrize("host", ["claude-code", "gemini"])
def test_digests_and_a_transcript_count_once(project, host):
    truth = record_capture(project, host, "both", content="digests")
    _, session = the_session()
    assert [said.text for said in session.prompts] == truth["prompts"]
    assert len(session.calls) == len(truth["tool_calls"])
    [failed] = [call for call in session.calls if call.outcome == "failed"]
    assert (failed.command, failed.hooked, failed.attested) == ("sh check.sh", True, False)


def test_the_tables_and_reports_tell_the_same(project):
    truth = record_capture(project, "claude-code", "both")

    def rows(*words):
        return project.run(*words, "--json").json

    [counts] = rows("sql", "SELECT prompts, tool_calls, output_tokens FROM sessions")
    assert list(counts.values()) == [2, len(truth["tool_calls"]), truth["tokens"]["output"]]
    passed = "FROM checks JOIN tool_calls c ON c.result_seq = checks.seq WHERE result = 'passed'"
    assert "cd sub && pytest -q | tail -1" in [
        r["c"] for r in rows("sql", f"SELECT c.command c {passed}")
    ]
    [listed] = rows("report", "sessions")
    assert (listed["failed"], listed["files"], listed["commits"]) == (1, 2, 1)
    assert sum(row["calls"] for row in rows("report", "tools")) == len(truth["tool_calls"])
    [failure] = rows("report", "failures")
    assert (failure["what"], failure["exit_code"]) == ("sh check.sh", 3)
    assert [row["input_tokens"] for row in rows("report", "tokens")] == [truth["tokens"]["input"]]
