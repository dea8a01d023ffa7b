"""Declared checks across a team's views, with one file for the rules and the team."""

from pathlib import Path

import pytest

from tests.commands.sharing.laptops import git
from tests.commands.workflows.agents import sh
from tests.support import Project

CHECK = '[[check]]\nname = "unit"\nkind = "tests"\nrun = "test ! -e broken.log"\n'


@pytest.mark.slow
def test_ci_demands_a_declared_check_of_any_ledger_and_heeds_a_waiver(site, dana):
    ravi = site.laptop("ravi")
    dana.enter()
    Path("ledger.toml").write_text(CHECK + site.team_file.read_text())
    sh("git add . && git commit -qm Start && git push -q origin HEAD:main && git switch -qc work")
    sh("echo 1 > tax.py && git add . && git commit -qm Tax && git push -q origin work")
    dana.run("review", "request", "--to", "bob", "--as", "alice", "--pr", 7)
    dana.run("review", "lgtm", "--as", "bob", "--pr", 7)
    git(ravi.path, "fetch", "-q")
    git(ravi.path, "checkout", "-q", "work")
    git(site.folder, "clone", "-q", "--branch", "work", site.remote, ci := site.folder / "ci")

    def objections():
        for laptop in (ravi, dana):
            laptop.enter()
            laptop.run("push")
        files = ("--remote", "origin", "--team", "ledger.toml", "--rules", "ledger.toml")
        asked = ("review", "check", "--pr", 7, "--head", "HEAD", "--json", *files)
        return Project(ci).run(*asked, env={"HOME": ci}, code=None).json["rules"]

    assert objections() == ["merge.requirement-unmet"]
    ravi.enter()
    ravi.run("check")
    assert objections() == []
    Path("broken.log").touch()
    dana.run("check", code=1)
    assert objections() == ["merge.check-failed"]
    ravi.enter()
    ravi.run("waive", "merge.check-failed", "--head", "HEAD", "--reason", "Flaky", "--as", "hana")
    assert objections() == []
    assert b'"command"' not in site.all_objects()
