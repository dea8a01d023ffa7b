"""`ledger commits`, after each way in which a reviewed branch reaches main."""

import csv
import shutil
from pathlib import Path

import pytest

from tests.commands.workflows.agents import TEST, WRONG, Agent, open_shop, sh

pytestmark = pytest.mark.slow

LOOP = "loop/default/local/shop/7"
MOVE_MAIN = "git switch -q main && echo 1 > far.py && git add far.py && git commit -qm Far"
SQUASH = "git switch -q main && git merge -q --squash work && git commit -qm Squash"
REBASE = f"{MOVE_MAIN} && git rebase -q main work && git switch -q main && git merge -q work"
MERGE = "git switch -q main && git merge -q --no-ff --no-commit work"
FORGET = (
    "git branch -qD work && git update-ref -d refs/remotes/origin/work && "
    "git reflog expire --expire=now --all && git gc -q --prune=now"
)
MORE = "echo 1 > more.py && git add more.py"


@pytest.fixture
def alice(project):
    open_shop()
    return Agent(project, "a")


def listed(project, *words):
    """Without the first commit, oldest first."""
    rows = project.run("commits", "--json", *words).json[-2::-1]
    return [(bool(r["sessions"]), r["matched_by"], r["approved_by"], r["tests"]) for r in rows]


def test_each_rewrite_still_leads_to_the_sessions_and_the_approval(alice, tmp_path):
    project = alice.project
    alice.commit("tax.py", "RATE = 2\n")
    Agent(project, "b").push("fee.py", "FEE = 1\n")
    alice.run(TEST)
    project.run("review", "request", "--pr", 7, "--to", "bob", "--as", "alice")
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    unrecorded = (False, None, None, "unknown")

    def approved(link, tests="unknown"):
        return True, link, "bob", tests

    ways = {
        "git switch -q main && git merge -q work": [
            approved("commit"),
            approved("commit", "passed"),
        ],
        "git commit -q --amend -m Reworded": [approved("commit"), approved("tree", "passed")],
        f"{MERGE} && git commit -qm Merge": [approved("commit", "passed")],
        f"{MOVE_MAIN} && {MERGE} && git commit -qm Merge": [unrecorded, approved("commit")],
        SQUASH: [approved("tree", "passed")],
        f"{MOVE_MAIN} && {SQUASH}": [unrecorded, approved("patch")],
        f"{MOVE_MAIN} && {SQUASH} && {FORGET}": [unrecorded, approved("patch")],
        REBASE: [unrecorded, approved("patch"), approved("patch")],
        f"{REBASE} && {FORGET}": [unrecorded, approved("patch"), approved("patch")],
        f"{MERGE} && {MORE} && git commit -qm Merge": [(True, "commit", None, "unknown")],
        f"{SQUASH} && {MORE} && git commit -q --amend -m More": [
            (True, "content", None, "unknown")
        ],
        "git switch -q main && git cherry-pick work": [(True, "patch", None, "unknown")],
        # This has the files of the approved commit, as it undoes what main had gained.
        f"{MOVE_MAIN} && git read-tree -u --reset work && git commit -qm Undo": [
            unrecorded,
            (True, "content", None, "passed"),
        ],
    }
    shutil.copytree(".git", kept := tmp_path / "kept")
    for way, expected in ways.items():
        sh(f"rm -rf .git && cp -r {kept} .git && git reset -q --hard && git clean -qf && {way}")
        assert listed(project) == expected, way
    sh(f"rm -rf .git && cp -r {kept} .git && git reset -q --hard && git clean -qf && {SQUASH}")
    newest = project.run("commits", "--json").json[0]
    assert newest | {"sha": ""} == {
        "sha": "",
        "subject": "Squash",
        "sessions": ["session/a", "session/b"],
        "matched_by": "tree",
        "loop": LOOP,
        "approved_by": "bob",
        "tests": "passed",
        "committed_at": newest["committed_at"],
        "author": "dev@example.com",
        "people": ["dev@example.com"],
        "hosts": ["claude-code"],
        "models": [],
        "checks": {"tests": "passed"},
    }


def test_an_unreviewed_squash_leads_to_its_session_and_a_revert_does_not(alice):
    alice.commit("tax.py", "RATE = 2\n")
    alice.commit("cart.py", WRONG)
    alice.run(TEST, code=1)
    sh(f"{MOVE_MAIN} && {SQUASH} && git revert --no-edit HEAD")
    assert [row[:2] for row in listed(alice.project)] == [
        (False, None),
        (True, "patch"),
        (False, None),
    ]
    assert listed(alice.project, "work")[-1] == (True, "commit", None, "failed")


def test_a_run_before_the_commit_covers_it_beside_a_stray_file(alice):
    alice.run(f"echo 1 > tax.py; echo 2 > stray.md; {TEST}")
    alice.run("git add tax.py && git commit -qm Tax")
    assert listed(alice.project) == [(True, "commit", None, "passed")]
    alice.project.run("commits", "HEAD~..", "--require", "tests")
    assert (
        "no approval" in alice.project.run("commits", "HEAD~..", "--require", "review", code=1).out
    )
    sh("git rm -q tax.py cart.py && git commit -qm 'By hand'")
    assert "2 with no record" in alice.project.run("commits", "--require", "tests", code=1).out


def test_a_rewrite_beside_a_change_of_the_base_keeps_its_approval(alice):
    project = alice.project
    sh("git switch -q main && seq 9 > n && git add n && git commit -qm N")
    sh("git push -q origin main && git switch -q work && git merge -q main")
    alice.run("sed -i s/3/three/ n && git commit -qam Three")
    alice.push()
    project.run("review", "request", "--pr", 7, "--to", "bob", "--as", "alice")
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    sh("git switch -q main && sed -i s/5/five/ n && git commit -qam Five && git tag base")
    sh("git merge -q --squash work && git commit -qm 'Three (#7)'")
    assert listed(project)[-1] == (True, "tree", "bob", "unknown")
    sh(f"{MORE} && git commit -q --amend --no-edit")
    assert listed(project)[-1] == (True, "content", None, "unknown")
    sh("git reset -q --hard base && git cherry-pick work~ work")
    assert [row[2] for row in listed(project)[-3:]] == [None, "bob", "bob"]


@pytest.mark.parametrize(("command", "is_its"), [("sleep 9", False), ("./release", True)])
def test_a_commit_during_a_call_is_its_sessions_only_if_it_could_commit(alice, command, is_its):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "call"}
    alice.hook("PreToolUse", **call)
    sh(f"{MORE} && git commit -qm More")
    alice.hook("PostToolUse", **call, tool_response={"stdout": ""})
    assert listed(alice.project)[-1][0] is is_its


def test_since_goes_by_the_committers_date(alice):
    sh("GIT_COMMITTER_DATE=2001-01-01T12:00:00Z git commit -q --allow-empty -m Old")
    sh("git commit -q --allow-empty -m New")
    rows = alice.project.run("commits", "--json", "--since", "2001-01-02").json
    assert [row["subject"] for row in rows] == ["New", "Start"]


def test_bad_input_names_its_cause(project):
    assert "no git repository" in project.run("commits", code=2).err
    open_shop()
    assert "nowhere" in project.run("commits", "nowhere..main", code=2).err
    assert "`review` or `tests`" in project.run("commits", "--require", "lint", code=2).err
    assert "date" in project.run("commits", "--since", "12", code=2).err
    project.run("commits", "--", "--output=x", code=2)


def test_the_page_has_the_commits_of_its_period(alice):
    sh("GIT_COMMITTER_DATE=2001-01-01T12:00:00Z git commit -q --allow-empty -m '<i>Old</i>'")
    alice.commit("tax.py", "RATE = 2\n")
    whole = alice.project.run("report", "--html", "-").out
    assert "2 with no record" in whole and "&lt;i&gt;Old" in whole
    recent = alice.project.run("report", "--html", "-", "--since", "2002-01-01").out
    assert "1 with no record" in recent and "Old" not in recent


def test_an_auditors_list_names_who_and_keeps_text_as_text(alice):
    project = alice.project
    alice.hook("SessionStart", source="startup", model="opus")
    alice.write("tax.py", "RATE = 2\n")
    alice.run(TEST)
    subject = '=cmd|"x",<b> @all'
    sh(f"git add . && git commit -qm '{subject}' && git push -q origin work")
    project.run("review", "request", "--pr", 7, "--to", "bob", "--as", "alice")
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    row, first = csv.DictReader(project.run("commits", "--format", "csv").out.splitlines())
    assert row == row | {
        "subject": "'" + subject,
        "person": "dev@example.com",
        "host": "claude-code",
        "model": "opus",
        "checks": "tests passed",
        "approver": "bob",
        "list_complete": "yes",
    }
    assert (first["author"], first["person"], first["approver"]) == ("dev@example.com", "", "")
    lines = project.run("commits", "main..", "--format", "markdown").out.splitlines()
    assert lines[0] == "1 first-parent commit of main... This list is complete."
    assert ' | =cmd\\|"x",&lt;b&gt; @&NoBreak;all | ' in lines[-1]
    assert project.run("commits", "--json", "--until", "2001-01-01").json == []


def test_a_clone_that_hides_history_is_not_believed(alice, monkeypatch):
    project = alice.project
    alice.push()
    project.run("review", "request", "--pr", 7, "--to", "bob", "--as", "alice")
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    sh(f"export GIT_COMMITTER_DATE=2001-01-01T12:00:00Z; {MOVE_MAIN}")
    sh(f"{SQUASH} && git push -q origin main :work")
    sh("git -C ../shop.git config uploadpack.allowFilter true")

    monkeypatch.setenv("LEDGER_DIR", sh("realpath $(dirname $(find . -name ledger.db))"))

    def clone(name, options):
        sh(f"git clone -q --no-local {options} ../shop.git ../{name}")
        monkeypatch.chdir(f"../{name}")
        project.path = project.path.parent / name

    clone("shallow", "--depth=2")
    assert "shallow" in project.run("commits").out
    assert project.run("commits", "--format", "csv").out.endswith(",no\n")
    assert "not complete" in project.run("commits", "--format", "markdown").out
    assert "not complete" in project.run("commits", "--require", "review", code=2).err
    project.run("commits", "--since", "2002-01-01", "--require", "review")
    clone("partial", "--filter=blob:none --no-checkout")
    refused = project.run("commits", "HEAD~..", "--require", "review", code=2)
    assert "partial" in refused.out and "made in session/a" in refused.out


def test_each_row_has_the_gates_answer_for_the_declared_checks(alice):
    project = alice.project
    rules = "".join(
        f'[[check]]\nname = "{name}"\nkind = "tests"\nrun = "{run}"\npaths = ["{name}/**"]\n'
        for name, run in (("api", "sh api/check.sh"), ("web", "sh web/check.sh"))
    )
    Path("ledger.toml").write_text(rules)
    sh("mkdir api web && echo true | tee api/check.sh web/check.sh")
    sh("git add . && git commit -qm 1")
    project.run("rules", "adopt", "ledger.toml", "--as", "owner")
    project.run("check")
    sh("echo false > web/check.sh && git commit -qam 2")
    project.run("check", "web", code=1)
    sh("echo 1 > api/more.py && git add . && git commit -qm 3")
    rows = project.run("commits", "main..", "--json").json[::-1]
    assert [row["checks"] for row in rows] == [
        {"api": "passed", "web": "passed"},
        {"api": "passed", "web": "failed"},
        {"api": "unknown", "web": "failed"},
    ]
    assert project.run("commits", "HEAD~..", "--json").json == rows[-1:]


def test_a_run_covers_later_commits_until_one_changes_what_matters(alice):
    alice.run(f"echo 1 > tax.py; {TEST}")
    for name in ("NOTES.md", "README.md", "fee.py"):
        sh(f"echo 1 > {name} && git add . && git commit -qm {name}")
    assert [row[3] for row in listed(alice.project)] == ["passed", "passed", "unknown"]
