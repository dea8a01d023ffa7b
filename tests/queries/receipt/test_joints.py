"""Where checks, attribution, reviews and trust meet: no silent pass, and no honest work held."""

from pathlib import Path

import pytest

from loop_ledger.projections.session import fold
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.receipt.change import change_in_range
from loop_ledger.queries.receipt.gate import Demands, make_receipt
from tests.commands.workflows.agents import TEST, WRONG, Agent, open_shop, sh
from tests.queries.receipt.test_gate import REQUEST, verdict

pytestmark = pytest.mark.slow

UNIT = f'[[check]]\nname = "unit"\nkind = "tests"\nrun = "{TEST}"\n'
LINT = '[[check]]\nname = "style"\nkind = "lint"\nrun = "false"\n'
WEAKEN = "sed -i 's/, 3/, 2/' test_cart.py"
UNMET = ("held", "merge.requirement-unmet")


@pytest.fixture
def alice(project):
    open_shop()
    return Agent(project, "a")


def commit_rules(text):
    Path("ledger.toml").write_text(text)
    sh("git add . && git commit -qm Rules && git push -q origin HEAD:main")


def declare(project, text):
    commit_rules(text)
    project.run("rules", "adopt", "ledger.toml", "--as", "hana")


def test_a_pass_that_a_suspect_key_signed_counts_for_nothing(alice):
    project = alice.project
    declare(project, UNIT)
    sh("echo 'RATE = 2' > tax.py && git add . && git commit -qm Tax && ledger check")
    assert verdict(project, "--require", "tests") == ("clear",)
    assert "tests passed" in project.run("commits").out
    project.run("key", "revoke", "runtime", "--reason", "Leaked", "--since", 6)
    assert verdict(project, "--require", "tests") == UNMET
    assert "tests passed" not in project.run("commits").out


@pytest.mark.parametrize("is_declared", [False, True])
def test_committed_code_matters_whatever_its_folder_is_called(alice, is_declared):
    project = alice.project
    if is_declared:
        declare(project, UNIT)
    alice.write("coverage/report.py", "WIDTH = 80\n")
    alice.run("git add . && git commit -qm Report")
    assert verdict(project) == (UNMET if is_declared else ("untested",))
    alice.write("dist/bundle.js", "// Output, which stays untracked.\n")
    alice.run(TEST)
    assert verdict(project, "--require", "tests") == ("clear",)
    alice.run("ledger check" if is_declared else TEST)
    alice.commit("coverage/report.py", "WIDTH = (\n")
    assert verdict(project, "--require", "tests") == UNMET


def test_code_outside_the_paths_of_every_suite_is_untested(alice):
    declare(alice.project, UNIT + 'paths = ["*cart.py"]\n')
    alice.run("ledger check")
    alice.commit("deploy.py", "import os\n")
    assert verdict(alice.project) == ("untested",)
    assert "the change touches none of its files" in alice.project.run("receipt").out


def test_a_new_pull_request_escapes_an_objection_only_by_an_approval(alice):
    project = alice.project
    alice.push()
    alice.run(TEST)
    project.run(*REQUEST)
    assert verdict(project, "--pr", 8) == ("clear",)
    project.run("review", "feedback", "--pr", 7, "--finding", "P1: Wrong rate", "--as", "bob")
    assert verdict(project, "--pr", 8) == ("held", "merge.loop-not-approved")
    assert "\n  loop/" in project.run("receipt", code=1).out
    project.run(*[8 if word == 7 else word for word in REQUEST])
    project.run("review", "lgtm", "--pr", 8, "--as", "bob")
    assert verdict(project, "--pr", 8) == ("clear",)


@pytest.mark.parametrize(
    "rewrite",
    [
        "git switch -qc again && git commit -q --amend -m Again",
        "git switch -q main && touch NOTES.md && git add . && git commit -qm Notes && "
        "git push -q origin main && git switch -qc again && git cherry-pick work",
    ],
)
def test_an_objection_follows_rewritten_commits_to_a_new_branch(alice, rewrite):
    project = alice.project
    alice.push()
    project.run(*REQUEST)
    head = sh("git rev-parse HEAD")
    sh(rewrite)
    alice.run(TEST)
    assert project.run("receipt", "--json").json["reviews"] == []
    sh(f"git switch -q --detach {head}")
    project.run("review", "feedback", "--pr", 7, "--finding", "P1: Wrong rate", "--as", "bob")
    sh("git switch -q again")
    assert verdict(project) == ("held", "merge.loop-not-approved")
    sh("git switch -qc other main")
    alice.commit("tax.py", "RATE = 3\n")
    alice.run(TEST)
    assert verdict(project) == ("clear",)


def test_checks_that_are_committed_and_not_adopted_are_told(alice):
    project = alice.project
    alice.commit("tax.py", "RATE = 2\n")
    assert project.run("receipt", "--json").json["not_checked"] == []
    commit_rules(UNIT + LINT)
    alice.commit("tax.py", "RATE = 3\n")
    [note] = project.run("receipt", "--json").json["not_checked"]
    assert "ledger rules adopt" in note
    alice.run("ledger check", code=1)
    assert project.run("receipt", "--json").json["not_checked"] == [note]
    assert "1 failed check" in project.run("receipt").out.partition("\n")[0]


@pytest.mark.parametrize(
    "edit", [WEAKEN, f"{WEAKEN} && git mv test_cart.py test_b.py && echo '* -diff' >.gitattributes"]
)
def test_a_test_that_a_later_session_weakens_is_shown(alice, edit):
    alice.write("cart.py", WRONG)
    alice.run(TEST, code=1)
    later = Agent(alice.project, "b")
    later.run(edit)
    later.run(TEST)
    later.run("git add . && git commit -qm Total")
    [item] = alice.project.run("receipt", "--json").json["look_at"]
    assert item["path"] == "test_cart.py"
    assert "-        self.assertEqual(cart.total(), 3)" in item["lines"]


def test_a_mended_new_test_and_mended_code_are_not_shown(alice):
    alice.write("test_new.py", "assert 0\n")
    alice.run(TEST, code=1)
    alice.write("test_new.py", "assert 1\n")
    alice.run(f"{TEST} && git add . && git commit -qm New")
    assert alice.project.run("receipt", "--json").json["look_at"] == []
    alice.write("cart.py", WRONG)
    alice.run(TEST, code=1)
    alice.run("sed -i 's/2/1 + 2/' cart.py && echo >> test_cart.py && git commit -qam Mend")
    alice.run(TEST)
    assert alice.project.run("receipt", "--json").json["look_at"] == []


@pytest.mark.parametrize("name", ["trunk", "stable"])
def test_a_default_branch_of_another_name_with_no_remote(alice, name):
    sh(f"git remote remove origin && git branch -m main {name}")
    sh("git config init.defaultBranch stable")
    alice.commit("tax.py", "RATE = 2\n")
    assert alice.project.run("receipt", "--json").json["into"] == name


def test_a_session_as_an_earlier_release_pushed_it_is_told(alice, monkeypatch):
    def notes():
        change = change_in_range(None, Checkout())
        return make_receipt(read_history(Checks()).by_name(), change, Demands()).not_checked

    alice.commit("tax.py", "RATE = 2\n")
    assert notes() == []
    monkeypatch.setattr(fold, "authorship_of", lambda session: [])  # Its views have no such fact.
    [note] = notes()
    assert "An earlier release pushed session/a" in note
