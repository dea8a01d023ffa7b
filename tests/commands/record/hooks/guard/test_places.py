"""The guard judges each command in its real folder, with the starter and a real repository."""

import json
import subprocess

import pytest

from loop_ledger.queries.team.files import starter_text
from tests.commands.record.hooks.guard.support import Agent, adopt

MIGRATIONS = """
[[rule]]
id = "migrations"
severity = "violation"
message = "Ask."
never_change = ["migrations/**"]
"""
SET_UP = """
git init -qb main && git config user.email a@example.com && git config user.name A
git commit -q --allow-empty -m Start && git init -q --bare ../far.git
git remote add origin ../far.git && git push -qu origin main
git worktree add -qb feat ../side && git init -q ../other
mkdir migrations out && touch .env && ln -s .env settings && ln -s "$PWD" ../link
"""


def sh(project, script):
    subprocess.run(["sh", "-ec", script], cwd=project.path, check=True)


@pytest.fixture
def agent(project):
    sh(project, SET_UP)
    return Agent(adopt(project, MIGRATIONS + starter_text()))


def denied_among(agent, *commands):
    return [command for command in commands if agent.ask(command)]


def test_a_push_is_judged_by_where_git_would_send_it(agent):
    denied = ["git push", "cd out && git push", "git -C ../side fetch; git push", "git push --all"]
    passed = ["git fetch && git -C ../side push", "git switch feat && git push", "git push --tags"]
    assert denied_among(agent, *denied, *passed) == denied
    sh(agent.project, "git config push.default upstream; git -C ../side branch -qu origin/main")
    assert agent.ask("git -C ../side push")


def test_a_file_is_judged_by_its_real_place(agent):
    denied = ["touch ../link/migrations/1", "touch ../side/migrations/1", "cat settings", "cat .e*"]
    passed = ["cd ../other && touch migrations/1", "rm settings", "cd /tmp/probe && rm -rf .git"]
    assert denied_among(agent, *passed, *denied) == denied


def test_case_counts_unless_git_says_that_the_disk_ignores_it(agent):
    assert agent.use("Write", file_path="Migrations/1.sql") is None
    sh(agent.project, "git config core.ignorecase true")
    assert agent.use("Write", file_path="Migrations/1.sql")


def test_a_call_runs_in_the_folder_that_it_names(agent):
    gemini = Agent(agent.project, "gemini")
    assert gemini.use("run_shell_command", command="touch 1.sql", dir_path="migrations")
    assert gemini.use("run_shell_command", command="rm -rf *", dir_path="out") is None
    codex = Agent(agent.project, "codex", "c-2")
    arguments = json.dumps({"cmd": "git push", "workdir": "../side"})
    codex.transcript.write_text(
        json.dumps({"payload": {"call_id": "call-0", "arguments": arguments}})
    )
    assert codex.ask("git push") is None
    assert codex.ask("git push")


def test_any_tool_that_runs_a_command_is_judged(agent):
    assert agent.use("Monitor", command="git push -f")
    assert agent.use("mcp__terminal__start", command="touch 1.sql", cwd="migrations")
    assert agent.use("mcp__terminal__start", command="touch 1.sql") is None


def test_the_advice_to_stash_works(agent):
    assert agent.ask("git reset --hard")
    agent.run("git stash -u")
    agent.run("git reset --hard")
    assert agent.project.replay(code=0)["problems"] == []


def test_a_command_after_a_long_heredoc_is_on_record(agent):
    unguarded = Agent(agent.project, flags=())
    unguarded.run("cat > notes.md <<'END'\n" + "a line\n" * 2000 + "END\ngit push -f origin feat")
    assert [p["rule"] for p in agent.project.replay()["problems"]] == ["team.no-force-push"]


@pytest.mark.parametrize("fetched", ["main", "*"])
def test_a_clone_says_when_a_push_leaves_no_trace(agent, fetched):
    sh(agent.project, f"git remote set-branches origin '{fetched}'; git switch -qc late")
    agent.run("git push -q origin HEAD")
    [result] = agent.events("session.tool.finished")
    assert result.data["git"].get("hides_push", False) == (fetched == "main")
