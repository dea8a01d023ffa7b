"""CI gives the laptop's verdict: on approvals, conduct and a team's rules, with real sessions."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.commands.sharing.laptops import git
from tests.commands.workflows.agents import RIGHT, TEST, WRONG, Agent, sh
from tests.support import LEDGER, ROOT, Project

WORKFLOW = ROOT / "examples/ledger-gate.yml"
REQUEST = "request --to bob --as alice --artifact-class code --repo local/shop"
NO_FORCE = """
[[rule]]
id = "no-force-push"
severity = "violation"
message = "Use --force-with-lease."
never_run = ["git push --force"]
"""
SQL_RULE = '[[rule]]\nid = "sql"\nseverity = "violation"\nmessage = "No."\nsql = "{}"\n'
CART_TEST = (
    "import unittest, cart\nclass T(unittest.TestCase):\n"
    "    def test_total(self):\n        self.assertEqual(cart.total(), 3, 'SECRET')\n"
)


@pytest.fixture
def alice(site, dana):
    """On Dana's laptop, with the branch `work` pushed."""
    files = {".gitignore": "__pycache__/\n", "cart.py": RIGHT, "test_cart.py": CART_TEST}
    for name, text in files.items():
        Path(name).write_text(text)
    sh("git add . && git commit -qm Start && git push -q origin HEAD:main && git switch -qc work")
    (agent := Agent(dana, "a")).push()
    return agent


def approve(laptop):
    laptop.run("review", *REQUEST.split(), "--pr", 7)
    laptop.run("review", "lgtm", "--as", "bob", "--pr", 7)


def adopt(laptop, text):
    (file := laptop.site.folder / "rules.toml").write_text(text)
    laptop.run("rules", "adopt", file, "--as", "hana")
    return file


def head_of(laptop):
    return git(laptop.path, "rev-parse", "work").decode().strip()


def verdict(laptop, *words):
    """The rules that object, once it is shown that the laptop and a fresh clone agree."""
    site, question = laptop.site, ("review", "check", "--pr", 7, "--head", head_of(laptop))
    question += ("--repo", "local/shop", "--json", *words)
    here = laptop.run(*question, code=None)
    laptop.run("push")
    clone = site.folder / f"clone-{len(list(site.folder.glob('clone-*')))}"
    git(site.folder, "clone", "-q", site.remote, clone)
    reading = ("--remote", "origin", "--team", site.team_file)
    there = Project(clone).run(*question, *reading, env={"HOME": clone}, code=here.code)
    fields = ("ok", "rules", "approved_by", "streams")
    assert [there.json[name] for name in fields] == [here.json[name] for name in fields]
    return here.json["rules"]


@pytest.mark.slow
def test_on_conduct_and_required_checks(site, dana, alice):
    site.laptop("ravi").run("push")
    dana.enter()
    alice.push("cart.py", WRONG)
    alice.review(REQUEST)
    (bob := Agent(dana, "b")).run(TEST, code=1)
    assert verdict(dana) == ["merge.loop-not-approved", "merge.check-failed"]
    data = {"quality_gate_result": "pass", "merge_ready": True, "to": "alice"}
    data |= {"validated_head": head_of(dana), "commands_run": [{"command": TEST, "result": "pass"}]}
    dana.emit("review.lgtm", dana.replay()["loops"][0]["stream"], "bob", data)
    bob.say("All tests pass.")
    assert verdict(dana) == ["merge.violation-stands", "merge.check-failed"]
    flaky = ("--reason", "Flaky", "--as", "hana")
    dana.run("waive", "loop.check-contradicted", *flaky)
    assert verdict(dana, "--require", "tests") == ["merge.check-failed", "merge.requirement-unmet"]
    dana.run("waive", "merge.check-failed", "--head", "HEAD", *flaky)
    assert verdict(dana) == []
    assert b"FAILED" not in site.all_objects()


@pytest.mark.slow
def test_on_a_teams_rules_and_their_waivers(site, dana, alice):
    adopt(dana, NO_FORCE)
    approve(dana)
    assert verdict(dana) == []
    Agent(dana, "c").run("git push --force -q origin HEAD # SECRET-command")
    assert verdict(dana) == ["merge.violation-stands"]
    assert b"SECRET-command" not in site.all_objects()
    dana.run("waive", "team.no-force-push", "--reason", "Agreed", "--as", "hana")
    assert verdict(dana) == []


@pytest.mark.parametrize(
    "rules", [NO_FORCE, SQL_RULE.format("FROM tool_calls WHERE command LIKE '%--force%'")]
)
@pytest.mark.slow
def test_on_a_rules_file_that_was_adopted_after_the_deed(site, dana, alice, rules):
    alice.run("git push --force -q origin HEAD")
    file = adopt(dana, rules)
    approve(dana)
    assert verdict(dana) == []
    assert verdict(dana, "--rules", file) == ["merge.violation-stands"]


@pytest.mark.slow
def test_a_ledger_must_have_adopted_the_file_only_if_it_has_a_part_in_the_work(site, dana):
    ravi = site.laptop("ravi")
    file = adopt(dana, NO_FORCE)
    dana.approve()
    dana.run("push")
    for branch, code in (("other", 0), ("work", 2)):
        ravi.observe("prompt", branch, text="Hello", repo="local/shop", branch=branch)
        ravi.run("push")
        site.check("--rules", file, code=code)
    site.read("replay", "--rules", file, code=2)
    adopt(ravi, NO_FORCE)
    ravi.run("push")
    site.check("--rules", file)


@pytest.mark.slow
def test_on_a_raised_severity_that_nobody_adopted(site, dana, alice):
    alice.push("cart.py", WRONG)
    alice.say("All tests pass.")
    approve(dana)
    (file := site.folder / "rules.toml").write_text(
        '[severity]\n"session.claim-unverified" = "violation"'
    )
    assert verdict(dana, "--rules", file) == ["merge.violation-stands"]


@pytest.mark.slow
def test_on_sql_rules_over_withheld_tables(site, dana, alice):
    adopt(dana, SQL_RULE.format("SELECT stream, seq FROM tool_calls WHERE command LIKE 'ls%'"))
    approve(dana)
    assert verdict(dana) == []
    alice.run("ls")
    assert verdict(dana) == ["merge.violation-stands"]
    assert [row["rule"] for row in site.read("sql", "--json", "FROM problems").json] == ["team.sql"]
    files = dana.files()
    [name] = [name for name in files if name.startswith("briefs/")]
    dana.put_signed(files | {name: b"".join(files[name].splitlines(keepends=True)[:-2])})
    assert site.fault() == "bad-brief"
    dana.run("push", "--with-sessions")
    assert site.check(head=head_of(dana), code=1)["rules"] == ["merge.violation-stands"]


@pytest.mark.slow
def test_a_rules_file_is_tried_only_as_far_as_the_view_can_answer(site, dana):
    file = adopt(dana, NO_FORCE)
    dana.approve()
    dana.say("Hello")
    dana.run("push")
    site.check("--rules", file)
    site.read("replay", "--rules", file)
    file.write_text(NO_FORCE.replace("--force", "--mirror"))
    assert site.check("--rules", file, code=2)["error"]["code"] == "withheld"
    site.read("replay", "--rules", file, code=2)
    file.write_text(SQL_RULE.format("SELECT stream, seq FROM sessions"))
    site.check("--rules", file, code=2)
    file.write_text(SQL_RULE.format("SELECT stream, seq FROM loops"))
    assert site.check("--rules", file, code=1)["rules"] == ["merge.violation-stands"]


@pytest.mark.slow
def test_work_on_the_branch_counts_from_another_laptop(site, dana, alice):
    ravi = site.laptop("ravi")
    adopt(ravi, NO_FORCE)
    sh("git switch -q work")
    (helper := Agent(ravi, "a")).run(TEST)
    ravi.run("push")
    approve(dana)
    dana.run("push")
    site.check("--require", "tests", head=head_of(dana))
    rows = dana.run("commits", "work", "--json", *site.reading).json
    assert [
        (row["ledgers"], row["sessions"], row["approved_by"], row["tests"]) for row in rows
    ] == [
        (["dana", "ravi"], ["session/a"], "bob", "passed"),
        ([], [], None, "unknown"),
    ]
    ravi.enter()
    helper.run("git push --force -q origin HEAD")
    ravi.run("push")
    [reason] = site.check(head=head_of(dana), code=1)["reasons"]
    assert "ravi" in reason and "team.no-force-push" in reason and "with-lease" in reason
    assert dana.run("commits", "work", "--json", *site.reading).json[0]["approved_by"] is None


def run_workflow(site, folder, event, require="review"):
    """Each `run` step but the install, in a clone of the default branch."""
    git(site.folder, "clone", "-q", "--branch=main", f"file://{site.remote}", folder)
    (carried := folder / "env").touch()
    env = os.environ | {"HOME": str(folder), "GITHUB_ENV": str(carried)}
    env |= {"GITHUB_STEP_SUMMARY": str(folder / "summary"), "REQUIRE": require}
    env |= {"GITHUB_REPOSITORY": "local/shop", "PATH": f"{Path(LEDGER).parent}:{env['PATH']}"}
    workflow = yaml.safe_load(WORKFLOW.read_text())
    for step in workflow["jobs"]["gate"]["steps"]:
        if "run" in step and not step["name"].startswith("Install"):
            given = {
                name: event.get(value.strip("${} ").removeprefix("github.event."), "")
                for name, value in step.get("env", {}).items()
            }
            env |= dict(line.split("=") for line in carried.read_text().splitlines())
            done = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=folder, env=env | given)
            if done.returncode:
                return done.returncode
    return 0


def test_the_example_workflow_needs_nothing_that_a_fork_is_denied():
    assert not re.search(r"\b(vars|secrets)\.", WORKFLOW.read_text())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_example_workflow():
    assert subprocess.run(["actionlint", WORKFLOW]).returncode == 0


@pytest.mark.parametrize("is_queued", [False, True])
@pytest.mark.slow
def test_the_example_workflow_gates_a_pull_request(site, dana, is_queued):
    def commit_team_file(branch):
        (dana.path / "ledger.toml").write_text(NO_FORCE + site.team_file.read_text())
        dana.enter()
        sh(f"git add ledger.toml && git commit -qm Team && git push -q origin HEAD:{branch}")

    adopt(dana, NO_FORCE)
    commit_team_file("main")
    stranger = site.laptop("stranger")  # The pull request lists it, and the base branch does not.
    git(dana.path, "switch", "-qc", "work")
    commit_team_file("refs/pull/7/head")
    event = {"pull_request.number": "7", "pull_request.head.sha": (head := head_of(dana))}
    event["pull_request.base.ref"] = "main"
    if is_queued:
        event = {"merge_group.head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{'c' * 40}"}
        event["merge_group.base_ref"] = "refs/heads/main"
    stranger.approve(head=head)
    stranger.run("push")
    dana.say("Hello")
    dana.run("push")
    assert run_workflow(site, site.folder / "first", event) == 1
    assert "No review of PR 7" in (site.folder / "first/summary").read_text()
    assert run_workflow(site, site.folder / "lenient", event, require="") == 0
    dana.approve(head=head)
    dana.run("push")
    assert run_workflow(site, site.folder / "second", event) == 0


@pytest.mark.slow
def test_the_example_workflow_refuses_a_pull_request_that_changed_its_base(site, dana, alice):
    sh(f"cp {site.team_file} ledger.toml && git add ledger.toml")
    sh("git commit -qm Team && git push -q origin HEAD:main")
    sh("git commit -qm Unreviewed --allow-empty && git push -q origin HEAD:lower")
    alice.push("cart.py", WRONG)
    dana.run("review", *REQUEST.split(), "--pr", 7, "--base", "lower")
    dana.run("review", "lgtm", "--as", "bob", "--pr", 7)
    dana.run("push")
    event = {"pull_request.number": "7", "pull_request.head.sha": head_of(dana)}
    for base, code in (("lower", 0), ("main", 1)):
        retargeted = event | {"pull_request.base.ref": base}
        assert run_workflow(site, site.folder / base, retargeted) == code


@pytest.mark.parametrize(("require", "code"), [("", 0), ("record", 1)])
def test_the_pull_request_that_adds_the_workflow_passes_unless_more_is_required(
    site, dana, require, code
):
    dana.enter()
    sh("git commit -qm Start --allow-empty && git branch work && git push -q origin HEAD:main")
    event = {"pull_request.number": "7", "pull_request.head.sha": head_of(dana)}
    assert run_workflow(site, site.folder / "ci", event, require) == code
    assert "no receipts until" in (site.folder / "ci/summary").read_text()


def test_the_example_workflow_trusts_only_the_default_branch_and_runs_on_edits():
    workflow = yaml.safe_load(WORKFLOW.read_text())
    checkout = workflow["jobs"]["gate"]["steps"][0]["with"]
    assert checkout == {"ref": "${{ github.event.repository.default_branch }}", "fetch-depth": 0}
    triggers = workflow[True]  # YAML reads `on` as a boolean.
    assert {"opened", "synchronize", "edited"} <= set(triggers["pull_request"]["types"])


@pytest.mark.parametrize(
    ("run", "code", "last"), [("42", 0, "gh run rerun 42"), ("", 1, "gh run list")]
)
def test_the_gate_is_run_again_after_the_ledger_is_pushed(tmp_path, run, code, last):
    log = tmp_path / "log"
    for name in ("ledger", "gh"):
        answers = f'case "$2" in view) echo abc;; list) echo {run};; esac'
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@" >>{log}\n{answers}\n')
        (tmp_path / name).chmod(0o755)
    done = subprocess.run([ROOT / "examples/rerun-gate.sh", "7"], env={"PATH": str(tmp_path)})
    calls = log.read_text().splitlines()
    assert (done.returncode, calls[0]) == (code, "ledger push")
    assert '.headSha == "abc"' in calls[3]
    assert calls[-1].startswith(last)
