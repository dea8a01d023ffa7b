"""What holds a change, and what only nearly does. The receipt and `review check` are one gate."""

import pytest

from tests.commands.workflows.agents import TEST, WRONG, Agent, open_shop, sh
from tests.support import Project

REQUEST = (
    "review",
    "request",
    "--pr",
    7,
    "--to",
    "bob",
    "--artifact-class",
    "code",
    "--as",
    "alice",
)
NO_WHOAMI = '[[rule]]\nid = "who"\nseverity = "violation"\nmessage = "No."\nnever_run = "whoami"\n'


@pytest.fixture
def alice(project):
    open_shop()
    return Agent(project, "a")


def verdict(project, *words):
    done = project.run("receipt", "--json", *words, code=None)
    assert done.code == (done.json["verdict"] == "held")
    return done.json["verdict"], *done.json["rules"]


def test_a_change_goes_from_unrecorded_to_clear(alice):
    project = alice.project
    sh("echo 'RATE = 1' > rate.py && git add . && git commit -qm Rate")
    assert verdict(project) == ("unrecorded",)
    alice.commit("tax.py", "RATE = 2\n")
    assert verdict(project) == ("untested",)
    assert verdict(project, "--require", "record") == ("untested",)
    assert verdict(project, "--require", "tests") == ("held", "merge.requirement-unmet")
    alice.run(TEST)
    assert verdict(project, "--require", "tests") == ("clear",)
    assert "rate.py: no recorded session wrote this content" in project.run("receipt").out


@pytest.mark.slow
def test_a_failure_holds_a_change_and_prose_needs_no_tests(alice):
    alice.commit("NOTES.md", "Notes\n")
    assert verdict(alice.project) == ("clear",)
    alice.commit("cart.py", WRONG)
    alice.run(TEST, code=1)
    assert verdict(alice.project) == ("held", "merge.check-failed")


@pytest.mark.slow
def test_a_persons_prose_is_not_held_by_a_failure_that_it_did_not_cause(alice):
    alice.commit("cart.py", WRONG)
    alice.run(TEST, code=1)
    sh("echo Words > NOTES.md && git add . && git commit -qm Notes")
    assert verdict(alice.project, "HEAD~1..HEAD") == ("unrecorded",)
    assert "failed" in alice.project.run("receipt", "HEAD~1..HEAD").out.splitlines()[0]
    assert verdict(alice.project, "HEAD~1..HEAD", "--require", "tests")[0] == "held"
    assert verdict(alice.project, "HEAD~2..HEAD") == ("held", "merge.check-failed")


@pytest.mark.parametrize("words", [(), ("main..main",), ("work..main",), ("nowhere..HEAD",)])
def test_a_range_that_is_empty_or_unknown_is_an_error(alice, words):
    assert alice.project.run("receipt", *words, code=2).err.count("\n") == 1


@pytest.mark.slow
def test_a_shallow_clone_is_an_error(alice, tmp_path):
    alice.push()
    sh(f"git clone -q --depth 1 --no-single-branch file://{tmp_path}/shop.git {tmp_path}/shallow")
    env = {"LEDGER_DIR": alice.project.folder}
    done = Project(tmp_path / "shallow").run("receipt", "origin/main..origin/work", code=2, env=env)
    assert "--unshallow" in done.err


@pytest.mark.slow
def test_a_review_holds_a_change_only_if_it_objects_or_is_demanded(alice):
    project = alice.project
    alice.push()
    alice.run(TEST)
    assert verdict(project, "--require", "review") == ("held", "merge.no-approval")
    project.run(*REQUEST)
    assert verdict(project) == ("clear",)
    assert verdict(project, "--require", "review")[0] == "held"
    project.run("review", "feedback", "--pr", 7, "--finding", "P1: Wrong rate", "--as", "bob")
    assert verdict(project) == verdict(project, "--pr", 7) == ("held", "merge.loop-not-approved")
    alice.push(text="RATE = 3\n")
    alice.run(TEST)
    assert verdict(project) == ("held", "merge.loop-not-approved")
    project.run("review", "addressed", "--pr", 7, "--summary", "Fixed", "--as", "alice")
    project.run(*REQUEST)
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    assert verdict(project, "--require", "review") == ("clear",)
    assert "approved by bob in round 2" in project.run("receipt").out
    project.run("review", "check", "--pr", 7, "--head", "HEAD")


@pytest.mark.slow
def test_a_violation_before_the_branch_holds_the_receipt_the_check_and_the_merge(alice, tmp_path):
    project = alice.project
    (tmp_path / "rules.toml").write_text(NO_WHOAMI)
    project.run("rules", "adopt", tmp_path / "rules.toml", "--as", "hana")
    sh("git switch -q main")
    alice.run("whoami # PRIVATE")
    alice.write("tax.py", "RATE = 2\n")
    sh("git switch -qc tax && git add . && git commit -qm Tax && git push -q origin tax")
    project.run(*REQUEST)
    project.run("review", "lgtm", "--pr", 7, "--as", "bob")
    assert verdict(project) == ("held", "merge.violation-stands")
    assert "whoami" not in project.run("receipt", "--format", "markdown", code=1).out
    assert "whoami" in project.run("receipt", "--format", "markdown", "--with-prompts", code=1).out
    project.run("review", "check", "--pr", 7, "--head", "HEAD", code=1)
    assert "team.who" in project.run("review", "merge", "--pr", 7, "--as", "hana", code=1).err
    project.run("waive", "team.who", "--reason", "Harmless", "--as", "hana")
    assert verdict(project) == ("untested",)
    project.run("review", "merge", "--pr", 7, "--as", "hana")


@pytest.mark.slow
def test_a_cycle_that_stopped_holds_a_change_and_one_that_passed_can_be_demanded(alice):
    project = alice.project

    def decide(run, review):
        (folder := project.path / ".archeflow/artifacts" / run).mkdir(parents=True)
        (folder / "check-guardian.md").write_text(review)
        start = ("cycle.run.started", f"--stream=run/{run}", '--data={"workflow": "fast"}')
        project.run("emit", *start, "--as", "alice")
        return project.run("act", run, "--as", "alice", "--json", code=None)

    sh("echo .archeflow >> .git/info/exclude")
    alice.commit("tax.py", "RATE = 2\n")
    assert verdict(project, "--require", "cycle") == ("held", "merge.requirement-unmet")
    assert decide("first", "Verdict: REJECTED\n").json["decision"] != "merge"
    assert verdict(project) == ("held", "merge.run-not-passed")
    assert decide("second", "Verdict: APPROVED\n").json["decision"] == "merge"
    assert verdict(project, "--require", "cycle") == ("untested",)
    assert verdict(project, "--require", "self-review") == ("held", "merge.requirement-unmet")
    alice.commit("tax.py", "RATE = 3\n")
    assert "merge.requirement-unmet" in verdict(project, "--require", "cycle")
