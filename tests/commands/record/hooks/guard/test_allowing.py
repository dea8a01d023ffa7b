"""A person allows one denied call, once."""

import pytest

from tests.commands.record.hooks.guard.support import Agent, adopt

FORCE = "git push -f"


@pytest.fixture
def agent(project):
    return Agent(adopt(project))


def allow(agent, *words, actor="hana", **options):
    words = ("allow", "--call", *words, "--reason", "It is my branch", "--as", actor)
    return agent.project.run(*words, **options)


def test_the_same_call_passes_once_and_is_a_remark(agent):
    assert agent.ask(FORCE)
    assert f"despite team.no-force-push: {FORCE}" in allow(agent).out
    assert agent.ask(f"{FORCE} origin main")
    assert Agent(agent.project, session="another").ask(FORCE)
    agent.run(FORCE)
    assert agent.ask(FORCE)
    replay = agent.project.replay(code=0)
    assert ["hana allowed this call" in remark["message"] for remark in replay["remarks"]] == [True]


def test_an_allowed_edit_is_that_text_alone(agent):
    assert agent.use("Write", file_path="migrations/1.sql", content="ALTER")
    allow(agent)
    assert agent.use("Write", file_path="migrations/1.sql", content="DROP")
    assert agent.use("Write", file_path="migrations/1.sql", content="ALTER") is None


def test_with_several_denials_the_person_picks_one(agent):
    assert agent.ask(FORCE)
    assert agent.ask("cat .env")
    assert f"(`{FORCE}`)" in allow(agent, code=2).err
    denial = agent.project.log("--type", "session.tool.failed")[0]["seq"]
    assert "is not a denial" in allow(agent, denial - 1, code=2).err
    allow(agent, denial)
    assert agent.ask("cat .env")
    assert agent.ask(FORCE) is None


def test_there_must_be_a_denial(agent):
    assert "denied no call" in allow(agent, code=2).err


def test_an_agent_cannot_allow_its_own_call(agent):
    assert agent.ask(FORCE)
    allow(agent, actor="alice", code=1)
    assert agent.ask("./helper.sh") is None
    refusal = allow(agent, env={"CLAUDE_CODE_SESSION_ID": agent.session}, code=1)
    assert "a person's decision" in refusal.err
    assert agent.ask(FORCE)


def test_a_leave_that_no_human_gave_excuses_nothing(agent):
    call = {"host": "codex", "tool": "Bash", "kind": "shell", "command": FORCE, "call_id": "a"}
    agent.project.emit("session.tool.requested", "session/x", "runtime", call | {"allowed_by": 1})
    agent.project.emit("session.tool.finished", "session/x", "runtime", call | {"outcome": "ok"})
    assert [p["rule"] for p in agent.project.replay()["problems"]] == ["team.no-force-push"]
