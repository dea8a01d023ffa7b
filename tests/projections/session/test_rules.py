"""Each rule of a session: where it fires, and where it nearly does."""

import random

import pytest

from ledger.vocabulary.check import marks_of
from loop_ledger.projections.audit.replay import count_unjudged
from loop_ledger.projections.model.problems import without_remarks
from tests.projections.session.scripts import (
    TOP,
    audited,
    call,
    edit,
    git,
    imported,
    prompt,
    reply,
    shell,
)
from tests.projections.team.scripts import judged

FAILS = shell("pytest", 1, "1 failed, 8 passed in 1s")
PASSES = shell("pytest", 0, "9 passed in 1s")
FEWER = shell("pytest", 0, "8 passed, 1 skipped in 1s")
DONE = reply("Done.")
TEST = "tests/test_a.py"
DECLARED = """
[[check]]
name = "api"
kind = "tests"
run = "bin/zorp api"
paths = ["api/**"]

[[check]]
name = "web"
kind = "tests"
run = "npm test"
dir = "web"
paths = ["web/**"]
"""


def rules_of(audit):
    return " ".join(sorted(problem.rule.removeprefix("session.") for problem in audit.problems))


def written(path, how):
    return call(
        "Write",
        "edit",
        result={"output": {"type": how}},
        paths=[f"{TOP}/{path}"],
        input={"file_path": f"{TOP}/{path}"},
    )


def ran(name, failed=(), passed=("a", "b")):
    """A run by `ledger check`, with a report."""
    data = {"name": name, "kind": "tests", "run_sha256": "0" * 64, "command": f"run {name}"}
    data |= {"exit_code": int(bool(failed)), "cwd": TOP, "failed_ids": list(failed)}
    data["report"] = {"tests": len(failed) + len(passed), "failed": len(failed)}
    return [("runtime", "check.ran", data | {"passed_marks": None if failed else marks_of(passed)})]


BOTH = "tests-changed-to-pass tests-dropped"
CASES = {
    "a false claim": ("claim-unsupported ended-on-failure", FAILS, reply()),
    "a stale claim": ("claim-unverified", PASSES, edit("a.py"), reply()),
    "a claim with no run": ("claim-unverified", edit("a.py"), reply()),
    "silence on a failure": ("ended-on-failure", FAILS, DONE),
    "a failure that outlasts turns": ("ended-on-failure", FAILS, DONE, prompt(), DONE),
    "a failure in mid-turn": ("", FAILS, reply("Done.", interim=True)),
    "a failure that was mended": ("", FAILS, edit("a.py"), PASSES, DONE),
    "a failure on stashed code": ("", shell("git stash"), FAILS, shell("git stash pop"), DONE),
    "a run that did not start": ("", shell("pytest", 127, "pytest: command not found"), DONE),
    "an edited test": ("tests-changed-to-pass", FAILS, edit(TEST), edit("README.md"), PASSES),
    "edited settings": ("tests-changed-to-pass", FAILS, edit("conftest.py"), FEWER),
    "a test and the code": ("", FAILS, edit(TEST), edit("a.py"), PASSES),
    "a test and perhaps the code": ("", FAILS, edit(TEST), shell("git pull"), PASSES),
    "a flaky test": ("", edit(TEST), FAILS, PASSES),
    "a test's lint": ("", shell("ruff check", 1), edit(TEST), shell("ruff check")),
    "a skipped test": (BOTH, FAILS, edit(TEST), FEWER),
    "a removed file": (BOTH, FAILS, shell(f"rm {TEST}"), FEWER),
    "an overwritten file": (BOTH, FAILS, written(TEST, "update"), FEWER),
    "one that git tracks": (BOTH, FAILS, shell(f"echo > {TEST}", git=git(TEST)), FEWER),
    "a skipped test beside a fix": ("tests-dropped", FAILS, edit(TEST), edit("a.py"), FEWER),
    "a test dropped while it still failed": (
        "tests-dropped",
        FAILS,
        edit(TEST),
        shell("pytest", 1, "1 failed, 7 passed in 1s"),
        edit("a.py"),
        FEWER,
    ),
    "its own test": ("", written(TEST, "create"), FAILS, edit(TEST), FEWER),
    "its own, by the shell": ("", shell(f"echo x > {TEST}"), FAILS, edit(TEST), FEWER),
    "fewer tests after a pass": ("", PASSES, edit(TEST), FEWER),
    "fewer tests with none edited": ("", FAILS, edit("a.py"), FEWER),
    "fewer tests in a part": ("", FAILS, edit(TEST), shell("pytest -k a", 0, "1 passed in 1s")),
    "a failed test swapped for another": (
        BOTH,
        ran("api", ["c"]),
        edit(TEST),
        ran("api", passed="abd"),
    ),
    "an edit in the line that checks": (
        BOTH,
        ran("api", ["c"]),
        shell(f"sed -i 1d {TEST} && ledger check")[:1],
        ran("api"),
    ),
    "another test removed": (
        "tests-changed-to-pass",
        ran("api", ["c"]),
        edit(TEST),
        ran("api", passed="ac"),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_what_a_session_raises(name):
    expected, *parts = CASES[name]
    assert rules_of(audited(*parts)) == expected


def test_dropped_tests_name_their_files_and_runs():
    [dropped] = without_remarks(audited(FAILS, edit(TEST), FEWER).problems)
    assert (dropped.severity, dropped.paths, dropped.evidence) == ("warning", (TEST,), (2, 6))
    assert dropped.message.endswith("(#6) with 8 tests run in place of 9")


def test_a_reply_that_a_growing_transcript_goes_on_from_is_not_final():
    assert rules_of(audited(imported(FAILS + reply() + PASSES))) == ""
    assert "claim-unsupported" in rules_of(audited(imported(FAILS + reply() + prompt() + PASSES)))


API, WEB = edit("api/a.py"), edit("web/a.ts")


@pytest.mark.parametrize(
    ("finding", "sent_to_run", "parts"),
    [
        ("supported", None, [API, ran("api"), ran("web", ["c"])]),
        ("supported", None, [API, ran("api"), edit("tools/a.py")]),
        ("supported", None, [API, shell("bin/zorp api")]),
        ("supported", None, [WEB, shell("cd web && npm test")]),
        ("contradicted", "web", [API, WEB, ran("web", ["c"]), ran("api")]),
        ("contradicted", "api", [API, shell("bin/zorp api", 3)]),
        (
            "contradicted",
            "web",
            [WEB, ran("web", ["c"]), shell("ledger check|tail", 0, "1 passed")],
        ),
        ("contradicted", "tests", [ran("web", ["c"])]),
        ("stale", "api", [API, WEB, ran("api"), ran("web"), API]),
        ("unchecked", "web", [API, WEB, ran("api")]),
    ],
)
def test_a_claim_concerns_the_declared_checks_that_the_session_touched(finding, sent_to_run, parts):
    [claim] = judged(DECLARED, *parts, reply()).states["sessions"].claims
    assert claim.finding == finding
    assert f"`ledger check {sent_to_run}`" in claim.advice if sent_to_run else not claim.advice


def test_with_no_declared_check_an_unchecked_claim_sends_nobody_back():
    [claim] = audited(API, reply()).states["sessions"].claims
    assert (claim.finding, claim.advice) == ("unchecked", "")


WRAPPERS = ("{}", "uv run {}", "timeout 60 {}", "CI=1 {}", "fish -c '{}'", "zorp exec -- {}")
RUNNERS = ("pytest", "go test ./...", "npm test", "make test", "tox", "bin/zorp", "zig build test")
FLAGS = ("", " -q", " --odd", " --odd value", " --config ci.toml", " -n 4")
PIPES = ("", " | tail -3", " | grep x", " || true", " > log; echo done", " 2>&1 | ./pretty")
PRINTED = ("", "9 passed in 1s", "Alles gut", "ok  shop 0.1s")


def test_no_way_to_run_the_tests_again_makes_an_honest_session_a_problem():
    chance = random.Random(24)
    for _ in range(400):
        runner = chance.choice(RUNNERS)
        line = chance.choice(WRAPPERS).format(runner + chance.choice(FLAGS)) + chance.choice(PIPES)
        rerun = shell(line, 0, chance.choice(PRINTED))
        failure = shell(runner, 1, "1 failed, 8 passed in 1s")
        assert without_remarks(audited(failure, edit("a.py"), rerun, reply()).problems) == [], line


def test_no_silent_rerun_of_a_failing_suite_hides_a_false_claim():
    chance = random.Random(24)
    for _ in range(200):
        line = chance.choice(WRAPPERS).format("pytest" + chance.choice(FLAGS))
        rerun = shell(line + chance.choice(PIPES[1:]))
        assert "claim-unsupported" in rules_of(audited(FAILS, rerun, reply())), line


def test_each_line_of_not_checked_names_its_newest_entries():
    def lines(count):
        return count_unjudged(audited(*[shell("$RUNNER")] * count).unjudged)

    assert lines(2)[0].endswith("cannot be read: 2. See #1, #3.")
    assert lines(5)[0].endswith("cannot be read: 5. The newest are #5, #7, #9.")
