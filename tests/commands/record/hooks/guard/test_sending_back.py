import pytest

from tests.commands.record.hooks.guard.support import HOSTS, Agent, adopt, reason_in
from tests.commands.record.server.support import files_holding, serving

PASSED, FAILED = "3 passed in 0.1s", "1 failed, 2 passed in 0.1s"


@pytest.mark.parametrize("host", HOSTS)
def test_a_claim_is_sent_back_once_and_the_reason_is_no_prompt(project, host):
    agent = Agent(project, host)
    agent.prompt()
    agent.run("pytest | tail", FAILED)
    answer = agent.stop(stop_hook_active=False)
    assert list(answer) == ["decision", "reason"] and answer["decision"] == "block"
    assert "Run `pytest`" in answer["reason"]
    assert agent.stop(stop_hook_active=False) is None
    agent.prompt(answer["reason"])
    agent.run("pytest", FAILED)
    assert agent.stop("The tests are passing.", stop_hook_active=False) is None
    assert [e.data["claims"] for e in agent.events("session.guard.returned")] == [["tests"]]
    assert len(agent.events("session.prompt")) == 1


@pytest.mark.slow
def test_each_finding_says_what_to_run_and_a_new_turn_makes_a_new_claim(project):
    agent = Agent(project)
    with serving(project):
        agent.prompt()
        agent.run("pytest -q | tail -1", FAILED)
        assert "failed. Run `pytest -q`" in reason_in(agent.stop())
        agent.run("ruff check | tail", "Found 1 error.")
        assert "Run `ruff check`" in reason_in(agent.stop("All tests pass, and ruff is clean."))
        agent.prompt()
        agent.run("pytest -q", PASSED)
        assert agent.stop() is None
        agent.edit()
        assert agent.stop("I have not run the tests.") is None
        assert agent.stop(agent_id="helper") is None
        assert "cart.py changed" in reason_in(agent.stop())
    assert agent.stop() is None  # Without the server, too, it knows what it has said.
    findings = project.run("sql", "--format", "csv", "SELECT finding FROM claims ORDER BY seq").out
    assert findings.split()[1:2] + findings.split()[-2:] == ["contradicted", "stale", "stale"]


def test_the_guards_reason_does_not_cost_a_person_a_prompt(project):
    agent = Agent(project, "gemini")
    agent.prompt()
    agent.stop("Which cart?")
    agent.prompt("That one.")
    agent.run("pytest | tail", FAILED)
    agent.prompt(reason_in(agent.stop()))
    agent.stop("I was wrong.", stop_hook_active=True)
    assert [session["prompts"] for session in project.replay()["sessions"]] == [2]


@pytest.mark.slow
def test_with_digests_the_server_remembers_what_the_record_does_not(project):
    (project.folder / "settings.toml").write_text('[hooks]\ncontent = "digests"\n')
    agent = Agent(project)
    with serving(project):
        agent.prompt()
        agent.run("pytest -k quince", FAILED)
        assert "quince" in reason_in(agent.stop())
        assert agent.stop() is None
    agent.prompt()
    assert agent.stop() is None  # The record cannot tell.
    assert not files_holding("quince", project.path.parent)


def test_a_plain_hook_sends_nobody_back(project):
    agent = Agent(project, flags=())
    agent.run("pytest | tail", FAILED)
    assert agent.stop() is None


def test_an_unchecked_claim_is_sent_back_only_where_the_check_is_declared(project):
    agent = Agent(project)
    agent.edit()
    assert agent.stop() is None
    adopt(project, '[[check]]\nname = "unit"\nkind = "tests"\nrun = "pytest"')
    agent.prompt()
    agent.edit()
    assert "Run `ledger check unit`" in reason_in(agent.stop())
