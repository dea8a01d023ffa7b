"""What the captures do not show: failures, and the forms that older versions wrote."""

import json
import tracemalloc
from hashlib import sha256
from pathlib import Path

import pytest

from loop_ledger.commands.sources.detection import import_path, import_sessions
from loop_ledger.commands.sources.job import position_id
from tests.commands.record.hosts.homes import AT, added, recorded, results, tokens, write

pytestmark = pytest.mark.usefixtures("project")


def claude(role, content, message=None, **more):
    fields = {"type": role, "sessionId": "s", "timestamp": AT, "cwd": "/shop"}
    return fields | {"message": {"content": content, **(message or {})}} | more


def claude_call(id, text, block=None, **more):
    use = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "make"}}
    result = {"type": "tool_result", "tool_use_id": id, "content": text, **(block or {})}
    return claude("assistant", [use]), claude("user", [result], **more)


def codex(kind, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def codex_call(id, output, name="shell", **arguments):
    arguments = json.dumps(arguments or {"command": ["bash", "-lc", "make"]})
    call = {"type": "function_call", "name": name, "arguments": arguments, "call_id": id}
    return call, {"type": "function_call_output", "call_id": id, "output": output}


def ends():
    return [(event["outcome"], event.get("exit_code")) for event in results()]


def test_claude_codes_denied_and_background_calls():
    ended = "<task-notification><tool-use-id>b</tool-use-id><status>failed</status>"
    write(
        "s.jsonl",
        *claude_call("a", "No.", {"is_error": True}, toolDenialKind="hook"),
        *claude_call("b", "Command running in background with ID: t1"),
        claude("user", ended + "<summary>exit code 2</summary></task-notification>"),
    )
    added()
    assert ends() == [("denied", None), ("unknown", None)]
    assert [(e["call_id"], e["exit_code"]) for e in recorded("session.task.ended")] == [("b", 2)]
    assert recorded("session.prompt") == []


def test_only_what_a_person_typed_is_a_prompt():
    queued = {"type": "queued_command", "prompt": "And the docs."}
    write(
        "s.jsonl",
        claude("user", "<command-name>/lint</command-name><command-args>src</command-args>"),
        claude("user", "The skill's text.", isMeta=True),
        claude("user", "This session is being continued.", isCompactSummary=True),
        claude("user", "[Request interrupted by user]"),
        claude("user", "Look around.", isSidechain=True),
        claude("attachment", None, attachment=queued),
    )
    added()
    assert [event["text"] for event in recorded("session.prompt")] == ["/lint src", "And the docs."]
    assert [event["skill"] for event in recorded("skill.call")] == ["lint"]


def test_tokens_that_grow_within_a_message_count_once():
    lines = [
        claude("assistant", [], {"id": "m", "usage": {"input_tokens": 5, "output_tokens": count}})
        for count in (1, 1, 90)
    ]
    added(write("s.jsonl", *lines[:2]))
    added(write("s.jsonl", *lines))
    assert (tokens()["input"], tokens()["output"]) == (5, 90)


def test_a_count_is_read_however_it_is_spelled_or_else_reported():
    counts = (3.0, "4", None, "n/a", -1)
    write("s.jsonl", *(claude("assistant", [], {"usage": {"output_tokens": n}}) for n in counts))
    [(source, _)] = import_path(str(Path.home())).notices
    assert source.endswith("s.jsonl:4") and tokens()["output"] == 7


def test_short_ids_do_not_join_two_sessions():
    for name in "ab":
        write(f"{name}.jsonl", claude("user", "Hello.", uuid="1", sessionId=name))
    added()
    assert len(recorded("session.prompt")) == 2


def test_calls_that_a_provider_numbers_afresh_all_count():
    write("s.jsonl", *claude_call("functions.Bash:0", "a"), *claude_call("functions.Bash:0", "b"))
    write("x.jsonl", codex("session_meta", id="x", cwd="/"), *codex_call("call_0", "") * 2)
    added()
    assert len(results()) == len(recorded("session.tool.requested")) == 4


def test_codexs_oldest_rollouts(project):
    def said(text):
        return {"type": "message", "role": "user", "content": [{"text": text}]}

    write(
        ".codex/sessions/rollout-1.jsonl",
        {"id": "old", "timestamp": AT, "instructions": None},
        {"record_type": "state"},
        said(f"<environment_context>\n<cwd>{project.path}</cwd>\n</environment_context>"),
        said("Build it."),
        *codex_call("a", json.dumps({"output": "no", "metadata": {"exit_code": 2}})),
        *codex_call("b", "exec command rejected by user"),
        *codex_call("c", "error: invalid patch", command=["apply_patch", "*** Add File: a.py"]),
    )
    assert import_sessions().notices == []
    assert ends() == [("failed", 2), ("denied", None), ("failed", None)]
    assert (results()[0]["command"], results()[2]["paths"]) == ("make", ["a.py"])
    assert [event["text"] for event in recorded("session.prompt")] == ["Build it."]
    assert {event["at"] for event in recorded()} == {"2026-01-15T09:30:00.000000Z"}


def test_codexs_running_totals_count_once_also_in_a_fork():
    def count(total):
        info = {"total_token_usage": {"input_tokens": 10 * total, "output_tokens": total}}
        return codex("event_msg", type="token_count", info=info)

    history = [codex("session_meta", id="a", cwd="/shop"), count(3), count(3), count(7)]
    write("a.jsonl", *history)
    write("b.jsonl", codex("session_meta", id="b", forked_from_id="a"), *history, count(9))
    added()
    usage = [(event["stream"], event["output_tokens"]) for event in recorded("session.usage")]
    assert usage == [("session/a", 3), ("session/a", 4), ("session/b", 2)]


def counted_turn(turn_id, total, last):
    info = {
        "total_token_usage": {"input_tokens": total},
        "last_token_usage": {"input_tokens": last},
    }
    return [
        codex("turn_context", turn_id=turn_id),
        codex("event_msg", type="token_count", info=info),
    ]


@pytest.mark.parametrize("has_turn_ids", [True, False])
def test_a_fork_without_its_parents_heading_counts_only_its_own_tokens(has_turn_ids):
    ids = [f"{number:012}" if has_turn_ids else None for number in range(3)]
    past = counted_turn(ids[0], 900, 900)
    write("a.jsonl", codex("session_meta", id="a", cwd="/shop"), *past)
    for number, name in enumerate("bc", 1):
        own = counted_turn(ids[number], 900 + number, number)
        write(f"{name}.jsonl", codex("session_meta", id=name, forked_from_id="a"), *past, *own)
    added()
    assert tokens()["input"] == 903


def test_tokens_that_an_earlier_release_imported_are_not_counted_again(project):
    id = position_id("transcript", "codex", "usage a (900, 0, 0, 0)")
    data = {"host": "codex", "input_tokens": 900, "imported_from": {"format": "transcript"}}
    data |= dict.fromkeys(("cache_read_tokens", "cache_write_tokens", "output_tokens"), 0)
    project.emit("session.usage", "session/a", "importer", data, id=id)
    turns = [*counted_turn("0" * 12, 900, 900), *counted_turn("1" * 12, 905, 5)]
    write("a.jsonl", codex("session_meta", id="a", cwd="/shop"), *turns)
    added()
    assert tokens()["input"] == 905


def test_steps_that_a_requests_own_counts_leave_out_are_added_once():
    steps = [
        {"type": "message", "input_tokens": 5},
        {"type": "advisor_message", "model": "large", "input_tokens": 800},
        {"type": "compaction", "input_tokens": 70},
    ]
    message = {"id": "m", "model": "small", "usage": {"input_tokens": 5, "iterations": steps}}
    write("a.jsonl", claude("assistant", "One.", message), claude("assistant", "Two.", message))
    added()
    usage = [(event["model"], event["input_tokens"]) for event in recorded("session.usage")]
    assert usage == [("small", 5), ("large", 800), ("small", 70)]


@pytest.mark.parametrize("kind, field", [("add", "content"), ("update", "unified_diff")])
def test_a_patch_of_many_lines_takes_little_more_memory_than_its_size(kind, field):
    change = {"type": kind, field: "ab\n" * 1_000_000}
    item = {"type": "FileChange", "id": "c", "changes": {"/shop/a.txt": change}}
    meta = codex("session_meta", id="a", cwd="/shop")
    path = write("a.jsonl", meta, codex("event_msg", type="item_completed", item=item))
    tracemalloc.start()
    added()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * path.stat().st_size
    assert results()[0]["paths"] == ["/shop/a.txt"]


def test_codexs_command_that_outlives_its_call():
    running = "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"
    item = {"type": "CommandExecution", "id": "a", "exit_code": 1}
    write(
        "a.jsonl",
        codex("session_meta", id="a", cwd="/shop"),
        *(
            codex("response_item", **i)
            for i in codex_call("a", running, "exec_command", cmd="make")
        ),
        codex("event_msg", type="item_completed", item=item),
    )
    added()
    assert ends() == [("unknown", None)]
    assert [(e["call_id"], e["outcome"]) for e in recorded("session.task.ended")] == [
        ("a", "failed")
    ]


def test_geminis_chat_in_one_object_is_found_by_its_folders_digest(project):
    (project.path / "sub").mkdir()
    digest = sha256(bytes(project.path / "sub")).hexdigest()
    output = "Command: make\nOutput: no\nError: (none)\nExit Code: 2\nSignal: (none)"
    response = {"output": output + "\nBackground PIDs: (none)\nProcess Group PGID: 7"}
    call = {"name": "run_shell_command", "args": {"command": "make"}, "status": "success"}
    calls = [call | {"result": [{"functionResponse": {"response": response}}]}]
    messages = [
        {"id": "1", "type": "user", "content": "Build it."},
        {"id": "2", "type": "gemini", "toolCalls": calls, "tokens": {"output": 3, "thoughts": 4}},
    ]
    chat = {"sessionId": "g", "projectHash": digest, "startTime": AT, "messages": messages}
    path = write(f".gemini/tmp/{digest}/chats/session-1.json")
    path.write_text(json.dumps(chat, indent=2)[:-9])
    assert len(import_sessions().notices) == 1
    path.write_text(json.dumps(chat, indent=2))
    assert import_sessions().notices == []
    assert (ends(), tokens()["output"]) == ([("failed", 2)], 7)


def test_copilots_older_totals_and_a_denied_call():
    def shutdown(total):
        return "session.shutdown", {"modelMetrics": {"m": {"usage": {"outputTokens": total}}}}

    refusal = {"success": False, "error": {"message": "No.", "code": "denied"}}
    lines = [
        ("session.start", {"sessionId": "c"}),
        ("tool.execution_start", {"toolCallId": "a", "toolName": "bash"}),
        ("tool.execution_complete", {"toolCallId": "a", **refusal}),
        shutdown(5),
        shutdown(8),
    ]
    write("c.jsonl", *({"type": t, "data": d, "id": str(n)} for n, (t, d) in enumerate(lines)))
    added(Path.home() / "c.jsonl")
    assert (ends(), tokens()["output"]) == ([("denied", None)], 8)
