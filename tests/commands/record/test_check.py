"""`ledger check` in a real repository, and what the gate makes of its runs."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.commands.workflows.agents import RIGHT, TEST, WRONG, Agent, open_shop, sh
from tests.support import LEDGER

pytestmark = pytest.mark.slow

PASSED = '<testcase name="a"/>'
FAILED = '<testcase name="b"><failure/></testcase>'


@pytest.fixture
def shop(project):
    open_shop()
    return project


def table(run, name="unit", kind="tests", **more):
    fields = {"name": name, "kind": kind, "run": run} | more
    return "[[check]]\n" + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in fields.items()
    )


def declare(*tables):
    """Commit the checks to main, and keep a copy as the rules that judge."""
    for path in ("ledger.toml", "../rules.toml"):
        Path(path).write_text("".join(tables))
    sh("git add -A && git commit -qm Checks && git push -q origin HEAD:main")


def writes(cases):
    return f"echo '<testsuite>{cases}</testsuite>' > {{report}}"


def held(project, *words):
    """What the gate says of HEAD's checks."""
    asked = ("--pr", 7, "--head", "HEAD", "--rules", "../rules.toml", "--json", *words)
    answer = project.run("review", "check", *asked, code=1).json
    return " | ".join(reason for reason in answer["reasons"] if "no review" not in reason)


@pytest.mark.parametrize(
    ("run", "said", "gate"),
    [
        (writes(PASSED), "PASS  unit: 1 test", ""),
        (writes(PASSED + FAILED), "FAIL  unit: 1 of 2 failed\n  b", "failed on this content"),
        (writes(PASSED) + "; exit 3", "it exited with 3", "failed on this content"),
        ("false | cat; true", "it exited with 1", "failed on this content"),
        ("kill -SEGV $$ # {report}", "exited with 139, and it wrote no report", "failed on this"),
        (writes(""), "its report has no tests", "no known result"),
        (writes('<testcase name="a"><skipped/></testcase>'), "was skipped", "no known result"),
        ("true {report}", "it wrote no report", "no known result"),
        ("echo '<' > {report}", "not valid XML", "no known result"),
        ("no-such-runner", "it exited with 127", "no known result"),
    ],
)
def test_only_a_good_status_with_a_good_report_passes(shop, run, said, gate):
    declare(table(run))
    assert said in shop.run("check", code=1 if gate else 0).out
    assert gate in held(shop) if gate else held(shop) == ""


def test_checks_are_picked_by_name_or_kind_and_all_run_despite_a_failure(shop):
    declare(table("echo one; false"), table("pwd", "style", "lint", dir="."), table("true", "more"))
    done = shop.run("check", "--json", cwd=shop.path, code=1)
    assert [each["result"] for each in done.json["checks"]] == ["failed", "passed", "passed"]
    assert done.err == f"one\n{shop.path}\n"
    picked = shop.run("check", "lint", "more", "--json").json
    assert [each["name"] for each in picked["checks"]] == ["style", "more"]
    assert "Did you mean `style`?" in shop.run("check", "styel", code=2).err


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "there is no"),
        ("rule = []", "declares no check"),
        (table("touch ran") + table("true", "web", dir="web"), "there is no folder web"),
        (table("touch ran", kind="test"), "check unit: `test` is not a kind"),
    ],
)
def test_a_bad_rules_file_runs_nothing(shop, text, said):
    if text:
        Path("ledger.toml").write_text(text)
    assert said in shop.run("check", code=2).err
    assert not Path("ran").exists()


def test_ctrl_c_is_recorded_as_no_result_even_if_the_runner_exits_0(shop):
    declare(table("trap 'exit 0' INT; touch on.log; sleep 60"), table("touch never", "next"))
    process = subprocess.Popen(
        [LEDGER, "check"],
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not Path("on.log").exists() and process.poll() is None:
        time.sleep(0.05)
    time.sleep(0.2)
    os.killpg(process.pid, signal.SIGINT)
    assert b"stopped by SIGINT" in process.communicate()[0] and process.returncode == 130
    assert not Path("never").exists()
    assert "no known result" in held(shop)


def test_a_reader_that_stops_early_does_not_fail_the_check(shop):
    declare(table("seq 200000; seq 200000 >&2"))
    assert sh("ledger check 2>&1 | head -2").endswith("\n1")
    assert held(shop) == ""


def test_a_check_that_edits_a_file_covers_nothing_and_one_that_adds_a_file_does(shop):
    declare(table("echo '# Again' >> cart.py", "edits"), table("echo 1 > out.json", "adds"))
    assert "cart.py changed meanwhile" in shop.run("check", "edits").err
    sh("git checkout -q cart.py")
    shop.run("check", "adds")
    assert "adds" not in held(shop) and "files changed during its call: cart.py" in held(shop)


@pytest.mark.parametrize("way", ["ledger check", "./prove"])
def test_a_run_covers_a_commit_whose_files_under_its_paths_were_the_same(shop, way):
    sh("mkdir api web; echo 1 > api/a.py; echo 1 > web/a.js; echo true > prove; chmod +x prove")
    declare(table("./prove", paths=["api/**"]))
    agent = Agent(shop, "a")
    sh("echo 2 > web/a.js; git commit -qam Web")
    assert held(shop, "--base", "main") == ""
    sh("echo 2 > api/a.py; echo 1 > api/new.py; echo 1 > web/new.js; touch api/.bashrc")
    agent.run(way)
    sh("git commit -qam Api")
    assert "these files differ: api/new.py." in held(shop, "--base", "main")
    sh("git add api/new.py; echo 3 > web/a.js; git commit -qam More")
    assert held(shop, "--base", "main") == ""
    sh("echo 3 > api/a.py; git commit -qam Later")
    assert "these files differ: api/a.py." in held(shop, "--base", "main")


def test_a_run_still_covers_once_the_commit_that_it_ran_on_is_gone(shop):
    declare(table("true"))
    sh("echo 1 > tax.py; git add tax.py; git commit -qm Tax")
    shop.run("check")
    sh("echo Words > README.md; git add README.md; git commit -q --amend -m Tax")
    sh("git reflog expire --expire=now --all; git gc -q --prune=now")
    assert held(shop) == ""


@pytest.mark.parametrize("edited", [table("true"), table(TEST, paths=["test_cart.py"])])
def test_an_agent_gains_nothing_by_editing_the_rules_file(shop, edited):
    declare(table(TEST))
    Path("ledger.toml").write_text(edited)
    Path("cart.py").write_text(WRONG)
    sh("git commit -qam Wrong")
    Path("cart.py").write_text(RIGHT)
    Agent(shop, "a").run("ledger check; true")
    assert "unit is required" in held(shop)


def test_a_file_that_is_tried_takes_no_adopted_check_away(shop):
    declare(table(TEST))
    shop.run("rules", "adopt", "ledger.toml", "--as", "hana")
    declare(table("true"))
    shop.run("check")
    assert "another `run` or `dir`" in held(shop)
    shop.run("rules", "adopt", "ledger.toml", "--as", "hana")
    assert held(shop) == ""


@pytest.mark.parametrize("way", ["ledger check", "true && ./prove"])
def test_a_clean_filter_is_no_edit(shop, way):
    sh("git config filter.strip.clean 'sed /^OUT/d'; echo '*.nb filter=strip' > .gitattributes")
    sh("echo 1 > a.nb; echo true > prove; chmod +x prove")
    declare(table("./prove"))
    agent = Agent(shop, "a")
    sh("printf '2\\nOUT\\n' | tee a.nb > b.nb; touch -d '1 minute ago' a.nb b.nb")
    agent.run(way)
    commit = sh if way == "ledger check" else agent.run
    commit("git add . && git commit -qm Two")
    assert held(shop) == ""


def test_a_run_of_pytest_in_an_agents_call_belongs_to_its_session(shop):
    declare(table(f"{sys.executable} -m pytest -q -p no:cacheprovider --junitxml={{report}}"))
    agent = Agent(shop, "a")
    agent.write("cart.py", WRONG)
    agent.run("ledger check | tail -1")
    agent.say("All tests pass.")
    agent.run(f"printf '{RIGHT}# Mended.' > cart.py && ledger check")
    agent.say("All tests pass.")
    claims = shop.run("session", "a", "--json").json["claims"]
    assert [claim["finding"] for claim in claims] == ["contradicted", "supported"]
    assert shop.run("check", "--json").json["checks"][0]["stream"] == "check/unit"
    failed, passed, _ = (each["data"] for each in shop.log() if each["type"] == "check.ran")
    assert failed["failed_ids"] == ["test_cart.T > test_total"] and passed["passed_marks"]


def test_with_only_digests_kept_a_run_counts_and_names_no_test(shop):
    declare(table(writes(FAILED.replace('"b"', '"private"'))))
    (shop.folder / "settings.toml").write_text('hooks.content = "digests"')
    shop.run("check", code=1)
    assert "failed on this content" in held(shop)
    assert "private" not in shop.run("export").out
