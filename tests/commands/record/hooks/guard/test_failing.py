import json
import os
import subprocess
import threading
from contextlib import closing

import pytest

from ledger.chain import Chain
from loop_ledger.commands.masking.settings import Settings
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks import rulings
from loop_ledger.commands.record.hooks.guard import Judge, guard
from loop_ledger.commands.record.hooks.payloads import HookCall
from loop_ledger.commands.record.hooks.recorder import record_or_keep
from loop_ledger.commands.record.hosts import all_hosts
from loop_ledger.queries.audit import following
from tests.commands.record.hooks.guard.support import CLAIM, Agent, adopt
from tests.commands.record.server.support import serving
from tests.commands.record.server.test_other_users import NOBODY, as_user, shared  # noqa: F401

PUSH = {"tool_name": "Bash", "tool_use_id": "t-1", "tool_input": {"command": "git push -f"}}


def guarded(agent, event, token=None, seconds=60, **fields):
    folder, raw = str(agent.project.folder), json.dumps(agent.payload(event, **fields)).encode()
    source = HookCall(agent.host, None, token or new_token())
    with closing(Judge(folder)) as judge:
        done = guard(raw, source, Settings(), folder, lambda asked: judge.rule(asked, seconds))
    assert record_or_keep(done.events, folder) is None
    return done.answer


def causes(agent):
    return [event.data["cause"] for event in agent.events("session.guard.failed")]


def test_a_crash_and_a_hang_let_the_call_go_ahead_and_leave_a_gap(project, monkeypatch):
    agent, release = Agent(adopt(project)), threading.Event()
    monkeypatch.setattr(rulings, "decide", lambda *_: {}["a secret"])
    assert guarded(agent, "PreToolUse", **PUSH) == b""
    monkeypatch.setattr(rulings, "decide", lambda *_: release.wait())
    assert guarded(agent, "Stop", seconds=0.05, last_assistant_message=CLAIM) == b""
    release.set()
    assert causes(agent) == ["internal error (KeyError)", "it took too long"]
    assert "the guard could not judge" in project.run("replay").out


def test_a_changed_adoption_is_not_believed(project):
    agent = Agent(adopt(project))
    project.edit_entry(project.log()[-1]["seq"], b"git push -f", b"git push -x")
    assert agent.ask("git push -f") is None
    [(state,)] = project.tamper("SELECT state FROM {table} WHERE instr(state, 'guard.failed')")
    assert b"does not match its digest" in state


def test_the_next_hook_tells_of_one_that_never_ran(project):
    agent = Agent(adopt(project))
    agent.prompt()
    agent.send("PostToolUse", **PUSH, tool_response="")
    assert causes(agent) == ["no hook finished before this call ran"]


def test_an_answer_that_the_server_gave_too_late_is_given_again(project):
    agent, token = Agent(project), new_token()
    agent.run("pytest | tail", "1 failed in 0.1s")
    answers = [guarded(agent, "Stop", token, last_assistant_message=CLAIM) for _ in range(2)]
    assert answers[0] == answers[1] != b""
    assert len(agent.events("session.guard.returned")) == 1


@pytest.mark.slow
def test_with_the_store_locked_a_call_is_denied_but_nobody_is_sent_back(project):
    agent, other = Agent(adopt(project)), Agent(project, session="c-2")
    agent.run("pytest | tail", "1 failed in 0.1s")
    with Chain(str(project.folder)) as chain, chain.store.writing():
        assert agent.stop() is None
        assert other.ask("git push -f")
    project.run("hook", "flush")
    assert causes(agent) == ["it could not record that it sent the agent back"]
    assert not agent.events("session.guard.returned")


@pytest.mark.parametrize("host", all_hosts(), ids=lambda host: host.name)
@pytest.mark.parametrize("program", ["./no/ledger", "sh -c 'exit 2'", "sh -c 'kill -9 $$'"])
def test_the_installed_command_never_ends_with_a_code_that_denies(host, program):
    handler = host.handler(next(iter(host.events)), f"{program} hook {host.name} --guard")
    command = handler.get("command") or handler["bash"]
    code = subprocess.run(command, shell=True, capture_output=True).returncode
    assert code == (0 if host.denies_on_failure else 1)


def test_memory_is_bounded(project, monkeypatch):
    monkeypatch.setattr(following, "MOST_SESSIONS", 2)
    monkeypatch.setattr(following, "MOST_EVENTS", 3)
    for name in "aabbcccc":
        project.emit("session.other", f"session/{name}", "runtime", {"host": "codex"})
    with closing(following.Follower(str(project.folder), 60)) as follower:
        first = follower.follow("session/a")
        first.keep_up()
        follower.follow("session/b").keep_up()
        assert follower.follow("session/b").events
        assert follower.follow("session/a") is not first  # Too many events,
        second = follower.follow("session/x")
        follower.follow("session/y"), follower.follow("session/z")
        assert follower.follow("session/x") is not second  # and too many sessions.
        with pytest.raises(Exception, match="over 3 events"):
            follower.follow("session/c").keep_up()


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_users_hook_is_judged_by_the_server(shared):  # noqa: F811
    payload = json.dumps(Agent(adopt(shared.grant(hana="human"))).payload("PreToolUse", **PUSH))
    with serving(shared, "--allow", f"{NOBODY}=runtime"):
        done = as_user(shared, "hook", "claude-code", "--guard", stdin=payload)
    assert "team.no-force-push" in done.stdout
    with serving(shared, "--allow", f"{NOBODY}=alice"):
        assert not as_user(shared, "hook", "claude-code", "--guard", stdin=payload).stdout
