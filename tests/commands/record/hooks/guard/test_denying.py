import json
from contextlib import ExitStack

import pytest

from tests.commands.record.hooks.guard.support import (
    HOSTS,
    RULES,
    Agent,
    CommandAgent,
    adopt,
    reason_in,
)
from tests.commands.record.server.support import files_holding, serving

TOLD = (
    "[ledger guard] This call was denied by the rule team.no-force-push: "
    "it would have run `git push -qf`. Use --force-with-lease. If this very call is needed, ask "
    "a person to run `ledger allow --call --reason TEXT --as NAME` in a terminal of their own, and "
    "then make the same call again."
)
DECISION = {"permissionDecision": "deny", "permissionDecisionReason": TOLD}
ANSWERS = {
    "claude-code": {"hookSpecificOutput": {"hookEventName": "PreToolUse", **DECISION}},
    "codex": {"hookSpecificOutput": {"hookEventName": "PreToolUse", **DECISION}},
    "gemini": {"decision": "deny", "reason": TOLD},
    "copilot": DECISION,
}


@pytest.fixture(params=["direct", pytest.param("served", marks=pytest.mark.slow)])
def agent(request, project):
    with ExitStack() as stack:
        if request.param == "served":
            stack.enter_context(serving(project))
        yield Agent(adopt(project))


def team_problems(project):
    return [p["rule"] for p in project.replay()["problems"] if p["rule"].startswith("team.")]


def test_each_host_is_answered_in_its_own_way_and_the_call_is_no_violation(agent):
    for host in HOSTS:
        assert Agent(agent.project, host, host).ask("git -C api push -qf") == ANSWERS[host]
    denied = [(e.data["outcome"], e.data["denied_by"]) for e in agent.events("session.tool.failed")]
    assert denied == [("denied", ["team.no-force-push"])] * 4
    rows = agent.project.run("sql", "--format", "json", "SELECT outcome FROM tool_calls").json
    assert (rows, team_problems(agent.project)) == ([{"outcome": "denied"}] * 4, [])


def test_the_command_prints_the_answer_with_no_server(project):
    assert CommandAgent(adopt(project)).ask("git push -qf") == ANSWERS["claude-code"]
    assert CommandAgent(project, flags=()).ask("git push -qf") is None


def test_what_only_comes_near_a_violation_goes_ahead(project):
    agent = Agent(adopt(project))
    for command in ("git push --force-with-lease", "echo git push -f", "curl x", "cat .env.dist"):
        assert agent.ask(command) is None
    assert agent.use("Read", file_path="migrations/1.sql") is None
    assert Agent(project, flags=()).ask("git push -f") is None
    assert not agent.events("session.guard.failed")


def test_edits_and_reads_are_denied_by_tool_and_by_command(project):
    agent = Agent(adopt(project))
    patch = "*** Begin Patch\n*** Add File: migrations/2.sql\n+x\n*** End Patch\n"
    assert "Ask a human." in reason_in(agent.use("apply_patch", command=patch))
    assert agent.use("Edit", file_path=f"{project.path}/migrations/1.sql")
    assert agent.ask("cd migrations && sed -i s/a/b/ 1.sql")
    assert "Read the example." in reason_in(agent.use("Read", file_path="api/.env"))


def test_a_prerequisite_is_judged_by_the_session_so_far(agent):
    agent.edit()
    assert "no run of the tests was seen" in reason_in(agent.ask("git commit -m x"))
    agent.run("bin/prove")
    assert agent.ask("git commit -m x") is None
    agent.edit()
    assert "cart.py changed" in reason_in(agent.ask("git commit -m x"))
    assert agent.ask("pytest && git commit -m x") is None


def test_the_whole_command_is_judged_though_the_record_keeps_none_of_it(agent):
    (agent.project.folder / "settings.toml").write_text('[hooks]\ncontent = "digests"\n')
    assert agent.ask(f"echo {'a' * 20_000}; git push -f origin quince")
    assert agent.events("session.tool.failed")[0].data["denied_by"] == ["team.no-force-push"]
    assert not files_holding("quince", agent.project.path.parent)


def test_a_request_too_large_for_the_servers_loop_is_judged_too(agent):
    assert agent.use("Write", file_path="migrations/1.sql", content="x" * 300_000)


def test_a_message_and_a_command_stay_text(project):
    rules = RULES.replace("Use --force-with-lease.", r"No \"}\u001b[2J\nmore\u202e")
    answer = Agent(adopt(project, rules)).ask("git push -f '\"}\x1b]0;x\x07\ud800'")
    assert list(answer) == ["hookSpecificOutput"]
    assert reason_in(answer).isprintable() and r'No "}\x1b[2J more\u202e' in reason_in(answer)


def test_only_the_latest_adoption_that_counts_is_enforced(agent):
    project = agent.project
    assert agent.ask("git push -f")
    second = project.emit("rules.adopted", "ledger/rules", "hana", {"text": "rule = []"})
    assert agent.ask("git push -f") is None
    project.run("redact", second.seq, "--reason", "A slip", "--as", "owner")
    assert agent.ask("git push -f")


def test_an_erased_run_vouches_no_more_and_is_not_quoted(agent):
    agent.run("pytest -k quince", "1 failed in 0.1s")
    assert "quince" in reason_in(agent.ask("git commit"))
    for event in (*agent.events("session.tool.requested"), *agent.events("session.tool.finished")):
        agent.project.run("redact", event.seq, "--reason", "A secret", "--as", "owner")
    assert agent.ask("git commit") is None


def test_the_hosts_own_word_of_the_denial_adds_nothing(project):
    agent = Agent(adopt(project))
    told = f"PreToolUse:Bash hook error: {reason_in(agent.ask('git push -f'))}"
    call = {"tool_use_id": "call-0", "tool_name": "Bash", "tool_input": {"command": "git push -f"}}
    agent.send("PostToolBatch", tool_calls=[call | {"tool_response": told}])
    assert len(agent.events("session.tool.failed")) == 1


def test_a_denied_call_that_runs_after_all_is_a_violation(project):
    agent = Agent(adopt(project))
    assert agent.ask("git push -f")
    agent.end()
    assert team_problems(project) == ["team.no-force-push"]


@pytest.mark.slow
def test_installing_and_the_doctor(project):
    def said():
        findings = project.run("doctor", "--json", code=None).json["findings"]
        return [f["status"] for f in findings if f["check"] == "guard" or f["status"] == "fault"]

    assert said() == []
    assert "no rules are adopted" in project.run("hook", "install", "claude-code", "--guard").out
    assert said() == ["note"]
    adopt(project)
    assert said() == ["ok"]
    settings = json.loads((path := project.path / ".claude/settings.json").read_text())
    handler = settings["hooks"]["PreToolUse"][0]["hooks"][0]
    assert handler["command"].endswith("ledger hook claude-code --guard --serve || exit 1")
    handler["command"] = handler["command"].replace(" --guard", "")
    path.write_text(json.dumps(settings))
    assert said() == ["fault", "ok"]
    assert "no longer guard" in project.run("hook", "install", "claude-code").out
    assert said() == ["note"]
