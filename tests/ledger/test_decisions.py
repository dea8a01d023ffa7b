"""An agent's observed call cannot take a human's decision. A person can, whatever agents do."""

import json
import os
import subprocess
import sys

import pytest

from ledger import RefusedError
from ledger.chain import Chain
from ledger.format.trust import TRUST_TYPES
from ledger.vocabulary import all_payloads
from ledger.write.decisions import DECISIONS
from ledger.write.drafts import make_draft
from tests.commands.record.server.support import serving

WAIVER = {"rule": "loop.self-approved", "reason": "Fine"}
WAIVE = "ledger waive loop.self-approved --reason Fine --as hana"
IN_SESSION = {"CLAUDE_CODE_SESSION_ID": "s"}


@pytest.fixture(autouse=True)
def no_terminal(monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)


def observe(project, kind, actor="runtime", **data):
    project.emit(f"session.{kind}", "session/s", actor, {"host": "claude-code"} | data)


def start(project, command="./script.sh", **data):
    observe(
        project, "tool.requested", **{"tool": "Bash", "call_id": "c", "command": command} | data
    )


def is_refused(project, event_type="problem.waived", actor="hana", data=WAIVER):
    try:
        project.emit(event_type, "notes", actor, data)
    except RefusedError as error:
        assert error.code == "trust.human-key-in-session"
        assert "Ask a person" in error.message
        return True
    return False


def test_each_decision_is_refused_and_leaves_nothing_behind(project, monkeypatch):
    assert DECISIONS.keys() <= all_payloads().keys() | TRUST_TYPES
    note = project.emit("team.note", "notes", "alice").seq
    start(project)
    size, keys = len(project.log()), sorted(project.path.parent.glob("home/**/*.key"))
    for words in (
        ("redact", note, "--reason", "Oops"),
        ("allow", note, "--reason", "A sample", "--as", "hana"),
        ("key", "add", "mallory", "--role", "human"),
        ("key", "rotate", "hana"),
    ):
        assert "Ask a person" in project.run(*words, env=IN_SESSION, code=1).err
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    with Chain() as chain:
        for event_type in DECISIONS.keys() - {"key.granted"}:
            draft = make_draft("team.note", stream="notes", actor="owner", data={})
            draft.type = event_type
            with pytest.raises(RefusedError, match="Ask a person"):
                chain.append([draft])
    assert len(project.log()) == size
    assert sorted(project.path.parent.glob("home/**/*.key")) == keys


def test_what_is_no_humans_decision_is_recorded(project, monkeypatch):
    start(project)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    assert not is_refused(project, "team.note")
    assert not is_refused(project, "review.closed", "alice", {"resolution": "abandoned"})
    project.grant(carol="agent")


@pytest.mark.parametrize(
    ("host", "variable", "value", "expected"),
    [
        ("claude-code", "CLAUDE_CODE_SESSION_ID", "s", True),
        ("codex", "CODEX_SESSION_ID", "s", True),
        ("copilot", "COPILOT_AGENT_SESSION_ID", "s", True),
        ("gemini", "GEMINI_CLI", "1", True),
        ("claude-code", "CLAUDE_CODE_SESSION_ID", "one-of-another-ledger", False),
        ("claude-code", "GEMINI_CLI", "1", False),
        ("gemini", "SHELL", "sh", False),
    ],
)
def test_a_script_is_known_by_its_session(project, monkeypatch, host, variable, value, expected):
    start(project, host=host)
    monkeypatch.setenv(variable, value)
    assert is_refused(project) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ({"command": WAIVE}, True),
        ({"command": "cd x && LEDGER_AS=hana ledger emit --batch < waivers"}, True),
        ({"tool": "mcp__ledger__emit", "input": {"type": "problem.waived"}}, True),
        ({"tool": "mcp__ledger__emit", "input": {"type": "team.note"}}, False),
        ({"command": "ledger emit --batch --as alice"}, False),
        ({"command": "ledger waive --help"}, False),
        ({"command": f"git commit -m '{WAIVE}'"}, False),
        ({"command": "make test"}, False),
        ({"command": WAIVE, "actor": "importer"}, False),
    ],
)
def test_with_no_such_variable_the_call_must_take_the_step(project, call, expected):
    start(project, **call)
    assert is_refused(project) == expected


def test_a_person_at_a_terminal_may_type_what_an_agent_was_denied(project, monkeypatch):
    start(project, WAIVE)
    monkeypatch.setattr(os, "isatty", lambda _: True)
    assert not is_refused(project)
    monkeypatch.setenv("COPILOT_AGENT_SESSION_ID", "of-a-subagent")
    assert is_refused(project)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([("tool.finished", {"call_id": "c"})], False),
        ([("tool.failed", {"call_id": "c"})], False),
        ([("prompt", {})], False),
        ([("reply", {})], False),
        ([("ended", {})], False),
        ([("tool.finished", {"call_id": "other"})], True),
        ([("reply", {"interim": True})], True),
        ([("subagent.stopped", {"agent_id": "helper"})], True),
        ([("tool.finished", {"call_id": "c", "background": True}), ("reply", {})], True),
        (
            [
                ("tool.finished", {"call_id": "c", "background": True, "task_id": "t"}),
                ("task.ended", {"task_id": "t"}),
            ],
            False,
        ),
    ],
)
def test_only_a_running_call_counts(project, monkeypatch, later, expected):
    start(project, WAIVE)
    for kind, data in later:
        observe(project, kind, **data)
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    assert is_refused(project) == expected


@pytest.mark.slow
def test_a_python_program_that_the_call_starts_is_refused(project):
    (project.path / "fix.py").write_text(
        "import ledger\n"
        f"ledger.Ledger.open().emit('problem.waived', stream='s', actor='hana', data={WAIVER})\n"
    )
    start(project, "python3 fix.py")
    assert b"Ask a person" in subprocess.run([sys.executable, "fix.py"], capture_output=True).stderr


@pytest.mark.slow
def test_a_server_that_a_session_started_tells_its_callers_apart(project):
    single = ("emit", "problem.waived", "--stream", "s", "--data", json.dumps(WAIVER))
    line = json.dumps({"type": "problem.waived", "stream": "s", "data": WAIVER})
    start(project)
    with serving(project, env=IN_SESSION):
        for words in (single, ("emit", "--batch")):
            project.run(*words, "--as", "hana", stdin=line, env=IN_SESSION, code=1)
            project.run(*words, "--as", "hana", stdin=line)
