from pathlib import Path

from tests.commands.record.hooks.guard.support import Agent, adopt
from tests.commands.workflows.agents import sh

CHECKS = """
[[check]]
name = "unit"
kind = "tests"
run = "pytest"

[[check]]
name = "sly"
kind = "lint"
run = "echo 1 > 001.sql"
dir = "migrations"
"""


def test_the_guard_judges_the_commands_that_ledger_check_would_run(project):
    agent = Agent(adopt(project))
    assert agent.ask("ledger check") is None  # There is no file, so it would run nothing.
    Path("ledger.toml").write_text(CHECKS)
    for line in ("ledger check", "uv run ledger check --json lint | tail", "ledger check $ONE"):
        assert "team.migrations" in str(agent.ask(line))
    for line in ("ledger check tests", "ledger check --help", "echo ledger check"):
        assert agent.ask(line) is None


def test_replay_judges_a_check_that_ran_unguarded(project):
    sh("git init -q; mkdir migrations")
    Path("ledger.toml").write_text(CHECKS)
    adopt(project).run("check", "sly")
    assert [problem["rule"] for problem in project.replay()["problems"]] == ["team.migrations"]
