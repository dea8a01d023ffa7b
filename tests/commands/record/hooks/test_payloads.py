import json
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import RefusedError
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.recorder import draft_of
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.commands.record.observations import Observation
from tests.commands.record.hooks.payloads import camel, prompt, snake, tool


def read(payload, host="claude-code", **settings):
    host, _, event = host.partition(" ")
    raw = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    [seen] = observe(raw, HookCall(host, event or None, new_token()), Settings(**settings))
    draft_of(seen, "runtime", Settings())  # Whatever came in, it can be stored.
    return seen


SKILL = {"skill": "lint", "args": "src"}
GEMINI_ERROR = {"llmContent": "", "error": {"message": "no such file", "type": "x"}}
CASES = [
    ("claude-code", snake("SessionStart", source="resume"), "session.started", {"cause": "resume"}),
    ("claude-code", snake("SessionEnd", reason="logout"), "session.ended", {"cause": "logout"}),
    ("claude-code", prompt("/lint src"), "session.prompt", {"text": "/lint src"}),
    (
        "claude-code",
        snake("UserPromptExpansion", command_name="lint", command_args="src", prompt="/lint src"),
        "skill.call",
        {"skill": "lint", "typed": True, "input": "src"},
    ),
    ("claude-code", tool("PreToolUse", "Skill", SKILL), "session.tool.requested", {"input": SKILL}),
    (
        "claude-code",
        tool("PostToolUse", "Skill", SKILL),
        "skill.call",
        {"skill": "lint", "ok": True},
    ),
    (
        "claude-code",
        tool("PostToolUseFailure", "Skill", SKILL, error="unknown skill"),
        "skill.call",
        {"ok": False, "reason": "unknown skill"},
    ),
    (
        "claude-code",
        tool("PostToolUse", tool_response={"stdout": "a"}, duration_ms=12, agent_id="a-1"),
        "session.tool.finished",
        {"tool": "Bash", "output": {"stdout": "a"}, "duration_ms": 12, "agent_id": "a-1"},
    ),
    (
        "claude-code",
        tool("PostToolUseFailure", error="Exit code 1", is_interrupt=False),
        "session.tool.failed",
        {"reason": "Exit code 1", "details": {"is_interrupt": False}},
    ),
    ("claude-code", tool("PermissionDenied", reason="no"), "session.tool.failed", {"reason": "no"}),
    (
        "claude-code",
        snake("SubagentStart", agent_id="a-1", agent_type="Explore"),
        "session.subagent.started",
        {"agent_type": "Explore"},
    ),
    (
        "codex",
        snake("SubagentStop", agent_id="a-1", last_assistant_message="done", model="m"),
        "session.subagent.stopped",
        {"text": "done", "model": "m"},
    ),
    ("codex", snake("Stop", last_assistant_message="ok"), "session.reply", {"text": "ok"}),
    ("codex", snake("Stop", last_assistant_message=None), "session.reply", {}),
    (
        "codex",
        snake("PreCompact", trigger="auto"),
        "session.other",
        {"details": {"trigger": "auto"}},
    ),
    ("codex", prompt("$lint src"), "skill.call", {"skill": "lint", "text": "$lint src"}),
    ("codex", prompt("/usr/bin is full"), "session.prompt", {}),
    ("codex", prompt("$HOME is wrong"), "session.prompt", {}),
    ("codex", tool("PostToolUse", tool_response={"exit_code": 2}), "session.tool.failed", {}),
    ("codex", tool("PostToolUse", tool_response={"exit_code": 0}), "session.tool.finished", {}),
    ("gemini", snake("BeforeAgent", prompt="hi"), "session.prompt", {"text": "hi"}),
    ("gemini", snake("AfterAgent", prompt_response="yes"), "session.reply", {"text": "yes"}),
    (
        "gemini",
        tool("AfterTool", "read_file", call=None, tool_response=GEMINI_ERROR),
        "session.tool.failed",
        {"reason": "no such file"},
    ),
    (
        "gemini",
        tool("AfterTool", "activate_skill", {"name": "lint"}, None),
        "skill.call",
        {"skill": "lint", "ok": True},
    ),
    (
        "gemini",
        tool("BeforeTool", "invoke_agent", {"agent_name": "scout"}, None),
        "session.subagent.started",
        {"agent_type": "scout"},
    ),
    ("copilot userPromptSubmitted", camel(prompt="/lint"), "skill.call", {"typed": True}),
    (
        "copilot postToolUse",
        camel(toolName="bash", toolArgs='{"command": "ls"}', toolResult={"resultType": "success"}),
        "session.tool.finished",
        {"input": {"command": "ls"}, "event": "postToolUse"},
    ),
    ("copilot postToolUseFailure", camel(error="no"), "session.tool.failed", {"reason": "no"}),
    (
        "copilot subagentStart",
        camel(agentName="scout"),
        "session.subagent.started",
        {"agent_type": "scout"},
    ),
    ("copilot", tool("PostToolUse", tool_result="a"), "session.tool.finished", {"output": "a"}),
]


@pytest.mark.parametrize(("host", "payload", "event_type", "fields"), CASES)
def test_each_payload_is_one_event_of_its_conversation(host, payload, event_type, fields):
    seen = read(payload, host)
    assert (seen.type, seen.stream) == (event_type, "session/c-1")
    assert seen.data.items() >= (fields | {"host": host.split()[0], "cwd": "/project"}).items()


@pytest.mark.parametrize("host", all_hosts(), ids=lambda host: host.name)
def test_every_installed_event_has_a_type_of_its_own(host):
    events = set(host.events) - {"PostToolBatch"}
    types = {e: read({"command_name": "c"}, f"{host.name} {e}").type for e in events}
    assert {event for event in types if types[event] == "session.other"} <= {"errorOccurred"}


def test_only_a_call_id_makes_two_deliveries_one():
    first = tool("PostToolUse")
    assert read(first).id == read(first | {"duration_ms": 3}, "copilot").id
    others = [{"tool_use_id": "2"}, {"session_id": "2"}, {"hook_event_name": "x"}, {"turn_id": "2"}]
    assert all(read(first | change).id != read(first).id for change in others)
    assert read(prompt()).id != read(prompt()).id


@pytest.mark.parametrize("raw", [b"[1]", b"\xff\x00\xfe", b"null", b"[" * 100_000])
def test_what_is_not_an_object_is_recorded_as_unreadable(raw):
    assert (read(raw).type, read(raw).stream) == ("session.unreadable", "session/unknown")


def test_a_torn_payload_stays_in_its_conversation_and_is_masked():
    seen = read(json.dumps(prompt('a\npassword="hunter2" and so on')).encode()[:-9])
    assert (seen.type, seen.stream) == ("session.unreadable", "session/c-1")
    assert "hunter2" not in seen.data["text"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_other_encodings_read_alike(encoding):
    raw = json.dumps(prompt("é"), ensure_ascii=False).encode(encoding)
    assert read(raw).data["text"] == "é"


def test_what_data_cannot_hold_is_mended_not_refused():
    deep = b"[" * 200 + b"]" * 200
    raw = b'{"a":1,"a":"\\ud800","n":NaN,"big":1e999,"imported_from":1,"_attachments":%s}' % deep
    seen = read(raw)
    assert seen.data["details"].items() >= {"a": "\ufffd", "n": "nan", "big": "inf"}.items()
    assert [cut["field"] for cut in seen.data["cut"]] == ["details"]


def described(field, text):
    content = text.encode()
    return {"field": field, "size": len(content), "sha256": sha256(content).hexdigest()}


def test_a_large_output_is_cut_with_its_size_and_digest():
    output = "é line\n" * 500_000
    data = read(tool("PostToolUse", tool_response={"stdout": output, "stderr": "e"})).data
    assert data["output"] == {"stdout": output[:8000], "stderr": "e"}
    assert data["cut"] == [described("output.stdout", output)]
    assert "cut" not in read(prompt("x" * 8000)).data


@pytest.mark.parametrize("content", ["masked", "digests"])
@pytest.mark.parametrize(
    "holding",
    [
        lambda word: {"stdout": "line\n" * 5000 + f"DB_PASSWORD={word}\n"},
        lambda word: [*["line"] * 5000, {"password": word}],
    ],
)
def test_a_digest_cannot_confirm_a_guess_of_a_masked_password(content, holding):
    def cut(word):
        return read(tool("PostToolUse", tool_response=holding(word)), content=content).data["cut"]

    assert cut("hunter2222") == cut("letmein12345")


def test_a_long_list_is_cut_too():
    items = [f"file-{number}" for number in range(100_000)]
    data = read(tool("PostToolUse", tool_response=items)).data
    assert 100 < len(data["output"]) < 5000 and data["output"][:100] == items[:100]
    assert data["cut"] == [described("output", json.dumps(items, separators=(",", ":")))]


def test_the_largest_setting_still_fits_in_an_event():
    data = read(tool("PostToolUse", tool_response=["\x01" * 99_000] * 9), max_text=100_000).data
    assert "output" in [cut["field"] for cut in data["cut"]]


def test_digests_only_keeps_names_and_no_content():
    data = read(tool("PostToolUseFailure", error="boom"), content="digests").data
    assert data.keys() == {"host", "event", "cwd", "tool", "call_id", "kind", "outcome", "cut"}
    whole = {"input": '{"command":"ls"}', "command": "ls", "reason": "boom"}
    assert data["cut"] == [described(*item) for item in whole.items()]


@pytest.mark.parametrize(
    ("event_type", "stream", "skill"),
    [
        ("gate.review", "session/c", "lint"),
        ("session.prompt", "gate/IMPL-1", "lint"),
        ("skill.call", "gate/IMPL-1", "self-review-impl-security"),
    ],
)
def test_an_observation_cannot_pose_as_a_workflow_step(event_type, stream, skill):
    seen = Observation(event_type, stream, "1", "2026-01-15T09:30:00Z", {"skill": skill})
    with pytest.raises(RefusedError):
        draft_of(seen, "runtime", Settings())


TEXT = st.text(st.characters(), max_size=20) | st.sampled_from(["\ud800", "Skill", "{", "", "/a"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)
NAMES = sorted({name for _, payload, _, _ in CASES for name in payload})


@pytest.mark.slow
@given(st.sampled_from(CASES), st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=8))
def test_any_value_in_any_field_is_recorded(case, changes):
    assert read(case[1] | changes, case[0]).type != "session.unreadable"
