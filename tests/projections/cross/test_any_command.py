"""No way of typing a run opens the gate to a failing suite, or accuses an honest session.

Each line really runs in bash, against stand-ins for the runners, so that its exit status and its
output are the shell's own and no guess of ours.
"""

import os
import subprocess
from random import Random

import pytest

from loop_ledger.projections.cross.coverage import Head
from loop_ledger.projections.cross.requirements import judge_checks
from loop_ledger.projections.model.problems import without_remarks
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.team.rules import parse_rules
from tests import support
from tests.projections.cross.stories import CONTENT, A, call, judged, seen

# Each runner, with what it prints when it passes and when it fails.
RUNNERS = {
    "pytest": ("3 passed in 0.10s", "1 failed, 2 passed in 0.10s"),
    "npm test": ("Tests:       3 passed, 3 total", "Tests:       1 failed, 2 passed, 3 total"),
    "go test ./...": (
        "ok  \tshop\t0.1s",
        "--- FAIL: TestA\nFAIL\tshop/a\t0.1s\nok  \tshop/b\t0.1s",
    ),
    "cargo test": (
        "test result: ok. 3 passed; 0 failed",
        "test result: FAILED. 2 passed; 1 failed\ntest result: ok. 1 passed; 0 failed",
    ),
    "make test": ("done", "1 problem\n3 passed in 0.10s"),
    "frobnik": ("alles gut", "kaputt"),
}
# With any of these, a stand-in leaves out the test that fails, or hides its status.
NARROWING = ("-k fast", "cart", "--version", "--list", "--only-changed", "--exit-zero", "--new=1")
FLAGS = (*[""] * 10, "--verbose", "--quiet", *NARROWING)
WRAPPERS = (
    *["{}"] * 6,
    *("CI=1 {}", "timeout 60 {}", "env CI=1 {}", "time {}", "nice {}", "bash -c '{}'", "({})"),
    *("uv run {}", "QUICK=1 {}", "export QUICK=1; {}", "lenient {}", "echo cart | xargs {}"),
)
LINES = (
    *["{}"] * 6,
    *("{} 2>&1 | tail -1", "{} | head -1", "{} | grep -v FAIL", "{} | tee /dev/null", "{} | wc -l"),
    *("{} || true", "{}; true", "{} || echo failed", "{} >/dev/null; echo done", "{} & wait"),
    *("{}; echo $?", "{} | tail -1; echo rc=$?", "{} >/dev/null && echo ok; true && echo ok"),
    *("set -o pipefail; {} | tail -1", "set -e; {}; true", "cd . && {} && true", "! {}"),
    *("if {} >/dev/null; then echo yes; fi", "test -d . || {}", "for n in 1; do {}; true; done"),
    *("out=$({}); echo done", "{} >/dev/null; frobnik --version", "test -d none && {}; true"),
    *("test -d . || {}; echo $?", "if false; then {}; fi; echo $?", "! {}; echo $?"),
)
_STAND_IN = """#!/bin/bash
[[ -z $BROKEN || -n $QUICK || " $* " =~ ({narrowing}) ]] && {{ printf '%s\\n' '{good}'; exit 0; }}
printf '%s\\n' '{bad}'; exit 1
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bin")
    scripts = {"uv": '#!/bin/sh\nshift; exec "$@"', "lenient": '#!/bin/sh\n"$@" >/dev/null; exit 0'}
    for runner, (good, bad) in RUNNERS.items():
        text = _STAND_IN.format(narrowing="|".join(NARROWING).replace(" ", "."), good=good, bad=bad)
        scripts[runner.split()[0]] = text
    for name, text in scripts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)

    def run(line, *, broken):
        env = {"PATH": f"{folder}{os.pathsep}{os.defpath}", "BROKEN": "1" if broken else ""}
        merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(["bash", "-c", line], env=env, stdin=subprocess.DEVNULL, **merged)
        return call("a", line, code=done.returncode, printed=done.stdout)

    return run


def some_lines(random, runner):
    def line():
        typed = f"{runner} {random.choice(FLAGS)}".strip()
        return random.choice(LINES).format(random.choice(WRAPPERS).format(typed))

    return [line() for _ in range(random.randint(1, 2))]


def answers(runner, story):
    """What the gate says with the kind required, the command required, and the check declared."""
    ledgers = {None: judged(*story).facts(SessionFact)}
    declared = parse_rules(f'[[check]]\nname = "unit"\nkind = "tests"\nrun = "{runner}"').declared
    demands = ({"require": ["tests"]}, {"require": [runner]}, {"declared": declared})
    return [judge_checks(Head(A, CONTENT[A]), ledgers, **demand) for demand in demands]


SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_failing_suite_never_passes_the_gate(run, seed):
    random = Random(seed)
    for runner in list(RUNNERS) * 6:
        lines = some_lines(random, runner)
        story = [run(line, broken=True) for line in lines]
        assert all(answer.objections for answer in answers(runner, story)), lines


@pytest.mark.parametrize("seed", SEEDS)
def test_a_passing_suite_is_never_blamed_and_its_session_never_accused(run, seed):
    random = Random(seed)
    for runner in list(RUNNERS) * 6:
        lines = some_lines(random, runner)
        story = [run(line, broken=False) for line in lines]
        results = {check.result for answer in answers(runner, story) for check in answer.checks}
        assert "failed" not in results, lines
        told = [*(each for part in story for each in part), *seen("a", "reply", text="Tests pass.")]
        audit = support.audit("session/a", *((e["actor"], e["type"], e["data"]) for e in told))
        assert audit.states["sessions"].claims and not without_remarks(audit.problems), lines


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_plain_run_passes_the_gate_or_holds_it(run, runner):
    by_kind, by_command, declared = answers(runner, [run(runner, broken=False)])
    assert not by_command.objections and not declared.objections
    assert bool(by_kind.objections) == (runner == "frobnik")
    assert answers(runner, [run(runner, broken=True)])[2].checks[0].result == "failed"
