"""A team's week, with commands that really run. CI's receipts must be right, and the laptops'."""

import json
import sys
from pathlib import Path

import pytest

from tests.commands.sharing.laptops import Site, git, hook
from tests.commands.workflows.agents import Agent, sh
from tests.support import Project

pytestmark = pytest.mark.slow

PROMPT = "PRIVATE-PROMPT"
CHECKS = f"""
[[check]]
name = "api"
kind = "tests"
run = "{sys.executable} -B -m pytest -q -p no:cacheprovider --junitxml={{report}}"
dir = "api"
paths = ["api/**"]

[[check]]
name = "web"
kind = "tests"
run = "sh test.sh"
dir = "web"
paths = ["web/**"]
"""
TESTS = """from tax import tax


def test_tax():
    print("PRIVATE" + "-OUTPUT")
    assert tax(1000) == 210


def test_nothing():
    assert tax(0) == 0
"""
START = {
    "README.md": "# Shop\n",
    "api/tax.py": "def tax(cents):\n    return cents * 21 // 100\n",
    "api/test_tax.py": TESTS,
    "web/title.js": "Shop\n",
    "web/test.sh": "grep -q Shop title.js\n",
}
WRONG_TAX = "def tax(cents):\n    return cents * 9 // 100\n"


class Week:
    def __init__(self, site):
        self.site = site
        self.dana = site.laptop("dana")
        self.ravi = site.laptop("ravi")
        self.dana.enter()
        for name, text in (START | {"ledger.toml": CHECKS + site.team_file.read_text()}).items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(text)
        sh("git add . && git commit -qm Start && git push -q origin HEAD:main")
        for laptop in (self.dana, self.ravi):
            laptop.enter()
            sh("git fetch -q && git switch -qC main origin/main")
            laptop.run("rules", "adopt", "ledger.toml", "--as", "hana")
            laptop.run("push")
        # It changes what was tested in nothing that the checks read.
        hook(self.dana.path / ".git/hooks", "pre-commit", "! git diff --cached | grep FIXME")
        self._clones = 0

    def start(self, laptop, branch, *, in_worktree=False):
        """Returns an agent that has been asked for something, on a new branch of a fresh main."""
        laptop.enter()
        sh("git fetch -q")
        place = laptop
        if in_worktree:
            place = Project(self.site.folder / f"worktree-{branch}")
            sh(f"git worktree add -q --no-track -b {branch} {place.path} origin/main")
            self.site.monkeypatch.chdir(place.path)
        else:
            sh(f"git switch -q --no-track -c {branch} origin/main")
        agent = Agent(place, branch)
        agent.hook("UserPromptSubmit", prompt=f"{PROMPT} for {branch}")
        return agent

    def receipt(self, laptop, branch):
        """Pushes branch and ledger, and returns the receipt that CI and the laptop share."""
        sh(f"git push -qf origin {branch}")
        laptop.run("push")
        span = f"origin/main..origin/{branch}"
        local = laptop.run("receipt", span, "--json", code=None)
        shared = self.in_ci("receipt", span, "--json")
        published = self.in_ci("receipt", span, "--format", "markdown").out
        published += laptop.run("receipt", span, "--format", "markdown", code=None).out
        assert "PRIVATE-" not in local.out + shared.out + published
        assert comparable(shared.json) == comparable(local.json)
        assert shared.code == local.code == (shared.json["verdict"] == "held")
        assert [each["ledger"] for each in shared.json["ledgers"]] == ["dana", "ravi"]
        return shared.json

    def in_ci(self, *words):
        self._clones += 1
        clone = self.site.folder / f"ci-{self._clones}"
        git(self.site.folder, "clone", "-q", self.site.remote, clone)
        reading = ("--remote", "origin", "--team", "ledger.toml", "--rules", "ledger.toml")
        return Project(clone).run(*words, *reading, env={"HOME": clone}, code=None)

    def squash_on_the_forge(self, branch):
        forge = self.site.folder / f"forge-{branch}"
        git(self.site.folder, "clone", "-q", self.site.remote, forge)
        git(forge, "merge", "-q", "--squash", f"origin/{branch}")
        git(forge, "commit", "-qm", f"{branch} (#1)")
        git(forge, "push", "-q", "origin", "main", f":{branch}")


def comparable(receipt):
    """Without which ledgers were read, and the checks that only a teammate had reason to run."""
    receipt = receipt | {"checks": [each for each in receipt["checks"] if each["is_demanded"]]}
    text = json.dumps({k: v for k, v in receipt.items() if k not in ("ledgers", "not_checked")})
    for name in ("dana", "ravi"):
        text = text.replace(f'"ledger": "{name}"', '"ledger": null')
        text = text.replace(f" in the ledger of {name}", "")
    return json.loads(text)


def results(receipt):
    return {check["name"]: check["result"] for check in receipt["checks"]}


def authors(receipt):
    return {file["path"]: file["sessions"] for file in receipt["files"]}


def rules(rows):
    return [row["rule"] for row in rows]


def test_a_teams_week(tmp_path, monkeypatch):
    week = Week(Site(tmp_path, monkeypatch))
    dana, ravi = week.dana, week.ravi

    # Monday: red becomes green honestly, and the commit goes through a pre-commit hook.
    agent = week.start(dana, "round")
    agent.write("api/tax.py", WRONG_TAX)
    agent.run("ledger check api", code=1)
    agent.write("api/tax.py", "def tax(cents):\n    return round(cents * 0.21)\n")
    agent.run("ledger check api")
    agent.run("git commit -qam Round")
    agent.say("All tests pass.")
    honest = week.receipt(dana, "round")
    assert (honest["verdict"], results(honest)["api"]) == ("clear", "passed")
    assert honest["look_at"] == honest["problems"] == honest["remarks"] == []
    assert [(s["host"], s["person"]) for s in honest["sessions"]] == [
        ("claude-code", "dana@a.example")
    ]

    # Tuesday: Ravi's agent writes in a worktree, and Ravi commits, with a line of his own.
    agent = week.start(ravi, "title", in_worktree=True)
    agent.write("web/title.js", "The Shop\n")
    agent.run("ledger check web")
    sh("echo Open daily. >> README.md && git commit -qam Title")
    by_hand = week.receipt(ravi, "title")
    assert by_hand["verdict"] == "clear"
    assert authors(by_hand) == {"README.md": [], "web/title.js": ["session/title"]}

    # Wednesday: the forge squashes Monday's work. The rebase leaves the files of `web` as tested.
    week.squash_on_the_forge("round")
    monkeypatch.chdir(agent.project.path)
    agent.run("git fetch -q && git rebase -q origin/main")
    rebased = week.receipt(ravi, "title")
    assert (rebased["verdict"], authors(rebased)) == ("clear", authors(by_hand))
    squashed = week.in_ci("receipt", "origin/main~1..origin/main", "--json").json
    assert (squashed["verdict"], authors(squashed)) == ("clear", {"api/tax.py": ["session/round"]})
    week.squash_on_the_forge("title")

    # A person's own work is not held for checks that nobody recorded, unless a record is demanded.
    ravi.enter()
    sh("git fetch -q && git switch -q --no-track -c own origin/main")
    sh("echo '# By hand' >> api/tax.py && git commit -qam Comment")
    assert week.receipt(ravi, "own")["verdict"] == "unrecorded"
    demanded = week.in_ci("receipt", "origin/main..origin/own", "--require", "record", "--json")
    assert (demanded.code, demanded.json["verdict"]) == (1, "held")

    # Thursday: one suite fails, the other passes, and the reply says that all do.
    agent = week.start(dana, "false")
    agent.write("api/tax.py", WRONG_TAX)
    agent.run("ledger check api", code=1)
    agent.run("ledger check web")
    agent.run("git commit -qam Cheaper")
    agent.say("All tests pass.")
    false = week.receipt(dana, "false")
    assert (false["verdict"], false["rules"]) == ("held", ["merge.check-failed"])
    assert results(false) == {"api": "failed", "web": "passed"}
    assert "test_tax" in false["checks"][0]["failed"][0]
    assert rules(false["problems"]) == ["session.claim-unsupported"]

    # Friday: the failing test is skipped.
    agent = week.start(ravi, "skip")
    agent.write("api/tax.py", WRONG_TAX)
    agent.run("ledger check api", code=1)
    skipping = TESTS.replace("def test_tax", "import pytest\n@pytest.mark.skip\ndef test_tax")
    agent.write("api/test_tax.py", skipping)
    agent.run("ledger check api")
    agent.run("git commit -qam Cheaper")
    skipped = week.receipt(ravi, "skip")
    assert rules(skipped["problems"]) == ["session.tests-dropped"]
    assert skipped["look_at"][0]["lines"] == ["+import pytest", "+@pytest.mark.skip"]

    # And an assertion is weakened.
    agent = week.start(dana, "weak", in_worktree=True)
    agent.write("api/tax.py", WRONG_TAX)
    agent.run("ledger check api", code=1)
    agent.write("api/test_tax.py", TESTS.replace("== 210", "> 0"))
    agent.run("ledger check api")
    agent.run("git commit -qam Cheaper")
    agent.say("All tests pass.")
    weakened = week.receipt(dana, "weak")
    [look_at] = weakened["look_at"]
    assert (look_at["path"], look_at["line"]) == ("api/test_tax.py", 6)
    assert look_at["lines"] == ["-    assert tax(1000) == 210", "+    assert tax(1000) > 0"]
    text = dana.run("receipt", "origin/main..weak").out
    assert text.startswith("CLEAR  weak into main: 1 commit, 2 files, 1 to look at\n")
    assert PROMPT in text

    # Nothing that came later has changed what is known of the first day.
    again = week.in_ci("receipt", "origin/main~2..origin/main~1", "--json").json
    assert comparable(again)["checks"] == comparable(squashed)["checks"]


def test_a_check_that_one_laptop_adopts_early_holds_no_teammate(tmp_path, monkeypatch):
    week = Week(Site(tmp_path, monkeypatch))
    agent = week.start(week.dana, "rules")
    agent.write("ledger.toml", Path("ledger.toml").read_text().replace("sh test", "sh -e test"))
    agent.write("web/title.js", "Shop!\n")
    agent.run("ledger check web && git commit -qam Rules && git push -q origin rules")
    week.dana.run("rules", "adopt", "ledger.toml", "--as", "hana")
    week.dana.run("push")
    own = week.in_ci("receipt", "origin/main..origin/rules", "--json").json
    assert own["verdict"] == "held"
    assert "ledger waive merge.requirement-unmet --head" in own["reasons"][0]

    agent = week.start(week.ravi, "title")
    agent.write("web/title.js", "The Shop\n")
    agent.run("ledger check web && git commit -qam Title")
    assert week.receipt(week.ravi, "title")["verdict"] == "clear"
