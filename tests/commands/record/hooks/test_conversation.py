"""Conversations through `observe`: captures from the real hosts, and calls that really run."""

import json
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks import git_activity, installation
from loop_ledger.commands.record.hooks.conversation import observe
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.recorder import draft_of
from loop_ledger.commands.record.hosts import all_hosts, host_named
from tests.commands.record.hooks.payloads import camel, prompt, snake, tool
from tests.commands.record.hooks.test_payloads import CASES, NAMES, VALUES
from tests.commands.record.server.support import recorded, serving
from tests.support import ROOT

CAPTURES = ROOT / "tests" / "captures"
PASSED = {"stdout": "1 passed"}


class Hooks:
    """Keeps the first event of each id, as the chain does."""

    def __init__(self, host="claude-code", **settings):
        self.host, self.settings, self.by_id = host, Settings(**settings), {}
        self.folder = Path.home() / "ledger"
        self.folder.mkdir(exist_ok=True)
        (self.folder / "ledger.db").touch()

    def send(self, payload, event=None, token=None, **options):
        raw = json.dumps(payload | {"cwd": os.getcwd()}).encode()
        source = HookCall(self.host, event, token or new_token(), "alice")
        for seen in observe(raw, source, self.settings, str(self.folder), **options):
            draft_of(seen, "runtime", Settings())
            self.by_id.setdefault(seen.id, seen)
        return self.events[-1].data if self.events else None

    def run(self, command, call="call-1", **fields):
        self.send(tool("PreToolUse", given={"command": command}, call=call, **fields))
        sh(command)
        done = tool("PostToolUse", given={"command": command}, call=call, tool_response=PASSED)
        return self.send(done | fields)

    @property
    def events(self):
        return list(self.by_id.values())

    def values(self, event_type, name):
        return [seen.data.get(name) for seen in self.events if seen.type == event_type]


def sh(script):
    subprocess.run(["sh", "-ec", script], check=True, capture_output=True)


@pytest.fixture
def shop():
    (Path.home() / ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
    sh("git init -qb main; echo 1 > a; git add a; git commit -qm Start")


def replayed(capture):
    """Copilot's hooks run at their own times, since its replies are found by time."""
    hooks, home = Hooks(capture.removesuffix("-code-mode")), CAPTURES / capture
    lines = (home / "hooks.jsonl").read_text().replace("/home/dev/.", f"{home}/.").splitlines()
    is_named_apart = (names := home / "hook-events.txt").exists()
    for number, payload in enumerate(map(json.loads, lines)):
        for _ in range(2 if host_named(hooks.host).runs_both else 1):
            if is_named_apart:
                token = f"{payload['timestamp'] * 1000:014x}{new_token()[14:]}"
                hooks.send(payload, names.read_text().split()[number], token)
            else:
                hooks.send(payload)
    return hooks


@pytest.mark.parametrize("capture", [*(host.name for host in all_hosts()), "codex-code-mode"])
def test_a_real_conversation_has_one_shape_on_every_host(capture):
    hooks, truth = replayed(capture), json.loads((CAPTURES / capture / "truth.json").read_text())
    assert len({seen.stream for seen in hooks.events}) == 1
    assert hooks.values("session.prompt", "text") == truth["prompts"]
    replies = list(filter(None, hooks.values("session.reply", "text")))
    assert [text.rpartition("\n")[2] for text in replies] == [
        reply["text"] for reply in truth["replies"] if reply["by"] == "main"
    ]
    assert len(hooks.values("session.started", "host")) == 2
    assert hooks.values("session.tool.failed", "exit_code") == [3]
    results = [seen.data for seen in hooks.events if "outcome" in seen.data]
    assert {data["outcome"] for data in results} == {"ok", "failed"}
    assert [d["exit_code"] for d in results if d.get("command") == "pytest -q"] == [0]
    edited = [Path(d["paths"][0]).name for d in results if d["kind"] == "edit"]
    assert edited == ["discount.py", "cart.py"]
    reads = [d for d in results if d["kind"] == "read" or d.get("command", "").endswith(".py")]
    assert ["agent_id" in data for data in reads] == [False, True]
    requests = [s.data for s in hooks.events if "tool" in s.data and "outcome" not in s.data]
    assert sorted(d["call_id"] for d in requests) == sorted(d["call_id"] for d in results)


@pytest.mark.parametrize("content", ["masked", "digests"])
def test_a_result_says_who_changed_and_committed_what(shop, content):
    data = Hooks(content=content).run("echo 2 > a; git commit -qam Private")
    who = {"person": "dev@example.com", "acting_as": "alice", "repo": "local/project"}
    assert data.items() >= (who | {"branch": "main", "outcome": "ok", "exit_code": 0}).items()
    [commit] = data["git"]["commits"]
    assert (data["git"]["changed"], commit["content"]) == (["a"], data["git"]["files"]["content"])
    assert ("Private" in json.dumps(data)) == (content == "masked")


def test_git_is_asked_where_the_command_goes(shop):
    sh("git worktree add -q ../other")
    data = Hooks().run("cd ../other && echo 2 > a")
    assert (data["branch"], data["git"]["changed"]) == ("other", ["a"])


def test_what_git_was_not_asked_or_did_not_say_is_not_known(shop, monkeypatch):
    done = tool("PostToolUse", tool_response=PASSED)
    assert "changed" not in Hooks().send(done)["git"]
    assert {"git", "person"}.isdisjoint(Hooks().send(done, may_look=False))
    monkeypatch.setattr(git_activity, "GIT_SECONDS", 0)
    assert Hooks().run("echo 2 > a", "call-2")["git"].keys() == {"top", "unknown"}


def test_damaged_memory_costs_only_what_it_held(shop):
    (hooks := Hooks()).run("true")
    [file] = (hooks.folder / "conversations").iterdir()
    file.write_bytes(file.read_bytes()[:20])
    assert hooks.run("echo 2 > a", "call-2")["git"]["changed"] == ["a"]


def test_a_call_does_not_list_again_what_calls_inside_it_did(shop):
    (hooks := Hooks()).send(tool("PreToolUse", "Agent", call="outer"))
    hooks.run("echo 2 > a; echo 1 > b; git commit -qam x", agent_id="helper")
    sh("echo 22 > b; echo 1 > c")
    git = hooks.send(tool("PostToolUse", "Agent", call="outer"))["git"]
    assert (git["changed"], git["commits"]) == (["b", "c"], [])


def test_a_background_command_is_unknown_until_its_end_is_told(shop):
    started = (hooks := Hooks()).run("true", tool_response={"stdout": "", "backgroundTaskId": "b1"})
    assert (started["outcome"], started["background"]) == ("unknown", True)
    sh("echo 2 > a")
    notice = "<task-id>b1</task-id><status>failed</status><summary>exit code 4</summary>"
    ended = hooks.send(prompt(f"<task-notification>{notice}</task-notification>"))
    assert (ended["call_id"], ended["exit_code"], ended["git"]["changed"]) == ("call-1", 4, ["a"])
    assert hooks.values("session.prompt", "text") == []


def test_a_poll_ends_the_call_that_started_the_command():
    def answer(name, given, text):
        result = {"resultType": "success", "textResultForLlm": text}
        return hooks.send(camel(toolName=name, toolArgs=given, toolResult=result), "postToolUse")

    hooks = Hooks("copilot")
    started = answer("bash", {"command": "make"}, "<command started in background with shellId: 7>")
    ended = answer("read_bash", {"shellId": "7"}, "no\n<shellId: 7 completed with exit code 2>")
    assert (ended["call_id"], ended["exit_code"], ended["text"]) == (started["call_id"], 2, "no")


def test_a_batch_adds_only_the_calls_that_had_no_result():
    (hooks := Hooks()).run("true", "ran")
    texts = {
        "ran": "Permission to use this was only printed",
        "fine": "ok",
        "refused": "PreToolUse:Bash hook error: no",
        "invalid": "<tool_use_error>String to replace not found</tool_use_error>",
    }
    calls = [{"tool_name": "Bash", "tool_use_id": i, "tool_response": t} for i, t in texts.items()]
    hooks.send(snake("PostToolBatch", tool_calls=[*calls, None, {}]))
    outcomes = [(seen.data["call_id"], seen.data["outcome"]) for seen in hooks.events[1:]]
    assert outcomes == [("ran", "ok"), ("refused", "denied"), ("invalid", "failed")]


def test_what_codex_has_no_hook_for_is_found_at_the_end_of_the_turn(tmp_path):
    hooks, where = Hooks("codex"), {"transcript_path": str(tmp_path / "rollout.jsonl")}
    outputs = {
        "denied": "Command blocked by PreToolUse hook: no",
        "running": "Wall time: 1\nProcess running with session ID 5\nOutput:\n",
        "sandboxed": "Wall time: 1\nProcess exited with code 128\nOutput:\n" + "x" * 300_000,
    }
    for call in outputs:
        hooks.send(tool("PreToolUse", call=call, **where))
    bare = "Exit code: 0\nOutput:\nonly printed"
    done = hooks.send(tool("PostToolUse", call="sandboxed", tool_response=bare, **where))
    assert done["outcome"] == "unknown"
    lines = [json.dumps({"payload": {"call_id": i, "output": text}}) for i, text in outputs.items()]
    (tmp_path / "rollout.jsonl").write_text("\n".join(lines) + '\n{"torn": "denied')
    hooks.send(snake("Stop", **where))
    late = [seen.data for seen in hooks.events if seen.data.get("late")]
    assert [(d["call_id"], d["outcome"]) for d in late] == [
        ("denied", "denied"),
        ("sandboxed", "failed"),
    ]


def test_copilots_reply_is_found_once_its_transcript_has_it(tmp_path):
    def message(text):
        record = {"type": "assistant.message", "timestamp": datetime.now(UTC).isoformat()}
        return json.dumps(record | {"data": {"content": text}}) + "\n"

    hooks, transcript = Hooks("copilot"), tmp_path / "events.jsonl"
    transcript.write_text(earlier := message("Of the last turn."))
    hooks.send(camel(prompt="Go."), "userPromptSubmitted")
    said = message("Done.")
    hooks.send(camel(transcriptPath=str(transcript)), "agentStop")
    transcript.write_text(earlier + said + message("Of the next turn."))
    hooks.send(camel(), "sessionEnd")
    assert hooks.values("session.reply", "text") == [None, "Done."]


def test_doubled_hooks_may_overlap_and_a_repeated_call_is_no_double():
    hooks = Hooks("copilot")
    for _ in range(2):
        hooks.send(camel(timestamp=1), "sessionStart")
        hooks.send(camel(timestamp=2, prompt="Go."), "userPromptSubmitted")
    assert len(hooks.events) == 2
    for event in ("preToolUse", "postToolUse") * 2:
        result = {"toolResult": "a"} if event == "postToolUse" else {}
        hooks.send(camel(toolName="view", **result), event)
    assert len(hooks.events) == 6


def test_copilots_nested_subagents_stay_in_the_conversation():
    hooks = Hooks("copilot")
    for agent, parent in (("child", "c-1"), ("grandchild", "child")):
        payload = camel(sessionId=agent, agentId=agent, parentAgentId=parent, prompt="Go.")
        hooks.send(payload, "userPromptSubmitted")
    assert [(e.type, e.stream) for e in hooks.events] == [("session.notice", "session/c-1")] * 2


def test_copilot_through_claude_codes_hooks_counts_only_without_its_own():
    payload, copilot = prompt() | {"timestamp": "2026-01-15T09:30:00Z"}, host_named("copilot")
    assert Hooks().send(payload)["host"] == "copilot"
    installation.add_hooks(copilot, copilot.settings_path("."), "ledger hook copilot").save()
    assert Hooks().send(payload) is None and Hooks().send(prompt())["host"] == "claude-code"


def test_the_end_of_a_long_output_is_kept_even_if_the_host_cut_it(tmp_path):
    output = "line\n" * 9000
    (whole := tmp_path / "tool-results" / "1.txt").parent.mkdir()
    whole.write_text(output + "2 failed")
    for response in (
        {"stdout": output + "2 failed"},
        {"stdout": "line", "persistedOutputPath": str(whole)},
    ):
        data = Hooks().send(tool("PostToolUse", tool_response=response))
        assert data["output_tail"].endswith("2 failed") and len(data["output_tail"]) == 2000


@pytest.mark.slow
def test_the_server_and_ledger_run_ask_git_too(shop, project):
    def hook(event):
        payload = tool(event, tool_response=PASSED) | {"cwd": str(project.path)}
        project.run("hook", "codex", stdin=json.dumps(payload), env=served_only)

    served_only = {"LEDGER_AS": "bob", "LEDGER_KEYS": project.path / "none"}
    with serving(project):
        hook("PreToolUse")
        project.run("run", "--skill", "format", "--", "sh", "-c", "echo 2 > a")
        hook("PostToolUse")
    _, run, result = (event.data for event in recorded(project))
    assert run["git"]["changed"] == result["git"]["changed"] == ["a"]
    assert (run["person"], result["acting_as"]) == ("dev@example.com", "bob")


def test_a_folder_that_is_no_ledger_yet_stays_empty(empty):
    empty.folder.mkdir()
    empty.run("hook", "install", "codex")
    empty.run("hook", "codex", stdin=json.dumps(snake("SessionStart")))
    assert list(empty.folder.iterdir()) == []


@pytest.mark.slow
@settings(max_examples=60)
@given(st.sampled_from(CASES), st.dictionaries(st.sampled_from(NAMES), VALUES, max_size=6))
def test_no_payload_spoils_the_memory_of_its_conversation(case, changes):
    host, _, event = case[0].partition(" ")
    (hooks := Hooks(host)).send(case[1] | changes, event or None)
    assert hooks.run("true", new_token())["outcome"] == "ok"
