"""SIGKILL at random moments of a guarded hook, of its server, and of an import."""

import json
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.chain import Chain
from loop_ledger.commands.main import main
from tests.commands.record.hooks.guard.support import CLAIM, CommandAgent, adopt
from tests.commands.record.server.support import recorded, serving
from tests.processes import forked
from tests.stress import IS_FULL, SEED
from tests.stress.writers import wait_until

pytestmark = pytest.mark.slow

HOOK_KILLS, SERVER_KILLS, IMPORT_KILLS = (200, 30, 30) if IS_FULL else (10, 2, 3)
SESSIONS, CALLS = (60, 600) if IS_FULL else (8, 150)


def _ledger(words, environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder / "project")
    os.dup2(os.open(folder / "in", os.O_RDONLY), 0)
    os.dup2(os.open(folder / "out", os.O_WRONLY), 1)
    sys.argv = ["ledger", *words]
    main()


def started(project, *words, stdin=""):
    folder = project.path.parent
    (folder / "in").write_text(stdin)
    (folder / "out").write_text("")
    (process := forked(_ledger, (words, dict(os.environ), folder))).start()
    return process


def push(number):
    given = {"command": f"git push -f origin branch-{number}"}
    return {"tool_name": "Bash", "tool_use_id": f"push-{number}", "tool_input": given}


def check_denials(project, told):
    """Each denial that an agent heard of is recorded, and none twice or without its request."""
    calls = Counter((event.type, event.data.get("call_id")) for event in recorded(project))
    for (event_type, call_id), times in calls.items():
        if event_type == "session.tool.failed":
            assert times == calls["session.tool.requested", call_id] == 1
    assert all(calls["session.tool.failed", f"push-{number}"] for number in told)
    assert not [p for p in project.replay()["problems"] if p["severity"] == "violation"]


def test_a_guarded_hook_that_is_killed(any_store):
    agent, dice, told, sent_back = CommandAgent(adopt(any_store)), random.Random(SEED), [], 0
    agent.run("pytest | tail", "1 failed in 0.1s")
    begun = time.monotonic()
    assert agent.ask("git push -f")
    span, killed = time.monotonic() - begun, 0
    for number in range(HOOK_KILLS):
        payload = agent.payload("PreToolUse", **push(number))
        if is_stop := number % 3 == 2:
            payload = agent.payload("Stop", last_assistant_message=CLAIM)
        hook = started(any_store, "hook", "claude-code", "--guard", stdin=json.dumps(payload))
        hook.join(dice.uniform(0, 1.5 * span) if number else 0)
        hook.kill()
        hook.join()
        killed += hook.exitcode != 0
        if answer := (any_store.path.parent / "out").read_text():
            json.loads(answer)  # Whole, or not at all.
            sent_back += is_stop
            told += [] if is_stop else [number]
    assert killed and agent.ask("git push -f")
    assert sent_back + bool(agent.stop()) <= len(agent.events("session.guard.returned")) == 1
    any_store.run("hook", "flush")
    check_denials(any_store, told)


def test_a_server_that_is_killed_under_guarded_hooks(project):
    agent, dice = CommandAgent(adopt(project)), random.Random(SEED)
    numbers = range(4 * SERVER_KILLS)
    for first in numbers[::4]:
        with serving(project) as server, ThreadPoolExecutor(4) as pool:
            if dice.random() < 0.5:  # Otherwise it dies while it loads the rules.
                assert agent.ask("git push -f")
            hooks = [pool.submit(agent.send, "PreToolUse", **push(first + n)) for n in range(4)]
            time.sleep(dice.uniform(0, 0.05))
            server.kill()
            assert all(hook.result() for hook in hooks)
    project.run("hook", "flush")
    check_denials(project, numbers)


def write_transcripts(folder):
    (place := folder / ".claude/projects/-shop").mkdir(parents=True)
    for session in (f"00000000-0000-4000-8000-{number:012}" for number in range(SESSIONS)):
        lines = []
        for number in range(CALLS):
            call_id, usage = f"{session}-{number}", {"input_tokens": 3, "output_tokens": 7}
            use = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {"command": "ls"}}
            result = {"type": "tool_result", "tool_use_id": call_id, "content": "cart.py"}
            for role, more in (
                ("assistant", {"id": call_id, "content": [use], "usage": usage}),
                ("user", {"content": [result]}),
            ):
                record = {"type": role, "sessionId": session, "uuid": f"{role}-{call_id}"}
                record |= {"cwd": "/shop", "timestamp": "2026-01-15T09:30:00.000Z"}
                lines.append(json.dumps(record | {"message": {"role": role, **more}}) + "\n")
        (place / f"{session}.jsonl").write_text("".join(lines))
    return str(folder / ".claude")


def test_an_import_that_is_killed_goes_on_where_it_was(any_store, tmp_path):
    source, dice, cut_short = write_transcripts(tmp_path), random.Random(SEED), 0
    with Chain(str(any_store.folder)) as chain:
        size = chain.reader.stored.size
        for _ in range(IMPORT_KILLS):
            before, job = size(), started(any_store, "import", source)
            wait_until(lambda: size() > before or not job.is_alive(), "a write")  # noqa: B023
            time.sleep(dice.uniform(0, 0.05))
            job.kill()
            job.join()
            cut_short += job.exitcode != 0
    assert cut_short
    any_store.run("import", source)
    events = recorded(any_store)
    calls = Counter((e.type, e.data["call_id"]) for e in events if "call_id" in e.data)
    assert (len(calls), set(calls.values())) == (2 * SESSIONS * CALLS, {1})
    assert sum(event.data.get("output_tokens", 0) for event in events) == 7 * SESSIONS * CALLS
    assert sum(event.type == "session.started" for event in events) == SESSIONS
    any_store.run("replay", "--strict")
