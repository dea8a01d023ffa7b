"""The receipts on the audit page, of work whose commands really run."""

import pytest

from loop_ledger.queries.page import changes
from loop_ledger.queries.sql.arguments import Scope
from tests.commands.workflows.agents import TEST, WRONG, Agent, open_shop, sh
from tests.commands.workflows.review.team import Team, git
from tests.queries.page.support import page_of
from tests.queries.support import write_export

pytestmark = pytest.mark.slow


def test_a_change_has_the_receipt_that_the_command_prints(project):
    open_shop()
    agent = Agent(project, "a")
    agent.hook("UserPromptSubmit", prompt="Lower the <b>total</b>")
    agent.commit("cart.py", WRONG)
    agent.run(TEST, code=1)
    page = page_of(project)
    printed = project.run("receipt", "--with-prompts", code=1).out
    card = page.section("changes").text
    for line in printed.splitlines()[:2]:
        assert line.removeprefix("HELD").strip() in card
    assert "Lower the <b>total</b>" in card and page.count("change") == 1
    assert "held An open change · work into main" in page.section("problems").text
    assert "1 open change is held" in page.text
    page.assert_links_lead_somewhere()

    agent.run("sed -i 's/(), 3/(), 2/' test_cart.py && git commit -qam Weaken")
    agent.run(TEST)
    page = page_of(project)
    for section in ("problems", "changes"):
        assert "+ self.assertEqual(cart.total(), 2)" in page.section(section).text
    assert "is held" not in page.text

    sh("git switch -q main && git merge -q --squash work && git commit -qm Squashed")
    sh("git branch -qD work && git push -q origin main")
    page = page_of(project)
    assert page.count("change") == 1 and "Squashed" in page.section("changes").text
    assert "An open change" not in page.text
    assert page.section("commits").values("href") == [f"#change-{sh('git rev-parse HEAD')}"]
    assert page_of(project, scope=Scope(until=10**6)).count("change") == 0


def test_an_open_loop_has_one_receipt_with_or_without_its_branch(project):
    team = Team(project)
    team.play("request", "feedback", "push")
    assert page_of(project).count("change") == 1
    git("switch", "main")
    git("branch", "-D", "work")
    git("push", "origin", ":work")
    page = page_of(project)
    assert page.count("change") == 1 and "changes requested" in page.section("changes").text


def test_receipts_are_few_and_a_copy_has_none_of_other_work(project, tmp_path, monkeypatch):
    team = Team(project)
    for number in range(3):
        git("switch", "--create", f"other-{number}", "main")
        team.commit()
    monkeypatch.setattr(changes, "_MOST_RECEIPTS", 2)
    page = page_of(project)
    assert page.count("change") == 2 and "other-2 into main" in page.text
    assert "unrecorded" in page.section("changes").text
    assert page_of(project, file=write_export(project, tmp_path / "copy")).count("change") == 0


def test_a_failed_check_shows_the_output_of_the_call_that_ran_it(project):
    open_shop()
    rules = f'[[check]]\nname = "unit"\nkind = "tests"\nrun = "{TEST}"\n'
    (project.path / "ledger.toml").write_text(rules)
    project.run("rules", "adopt", "ledger.toml", "--as", "hana")
    agent = Agent(project, "a")
    agent.write("cart.py", WRONG)
    agent.run("ledger check 2>&1 | cat")
    agent.say("All tests pass.")
    listed = page_of(project).section("problems").text
    assert "claude-code for dev@example.com ran a check" in listed
    assert "AssertionError: 2 != 3" in listed
