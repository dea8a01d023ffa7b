"""The calls that skip Typer must do just what Typer would have made of them."""

import os
import re
import subprocess
import sys

import pytest

from tests.support import LEDGER

THROUGH_TYPER = (
    "import sys; from loop_ledger.commands import cli; "
    "from loop_ledger.commands.terminal import console; "
    "sys.exit(console.exit_code_of(lambda: cli.run(sys.argv[1:])))"
)
REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}


@pytest.mark.parametrize(
    "call",
    [
        "skill self-review-impl-security",
        "emit x --stream=s --as bob --id 1 --at 2026-01-15T09:30Z --attach export --data {}",
        "emit --batch --as bob",
    ],
)
def test_a_shortcut_answers_as_the_full_command_line_does(project, call):
    project.run("export", "-o", "export")
    quick, full = (
        subprocess.run(
            [sys.executable, *start, *call.split()], input="", capture_output=True, text=True
        )
        for start in (["-X", "importtime", LEDGER], ["-c", THROUGH_TYPER])
    )
    assert " typer" not in quick.stderr
    again = quick.stdout.replace('"duplicate":false', '"duplicate":true')
    assert (quick.returncode, again) == (full.returncode, full.stdout)


@pytest.mark.parametrize(
    ("call", "code"), [("emit --help", 0), ("emit x --bogus", 2), ("skill", 2)]
)
def test_other_calls_are_left_to_typer(project, call, code):
    env = {"PYTHONPROFILEIMPORTTIME": "1"}
    assert " typer" in project.run(*call.split(), env=env, code=code).err


def test_closed_standard_streams_are_no_fault(project):
    project.run("emit", "x", "--stream", "s", "--as", "bob", preexec_fn=lambda: os.closerange(0, 2))
    assert len(project.log()) == 7


def test_a_closed_pipe_is_not_taken_for_a_violation(project):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([LEDGER, "log"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_receipt_that_cannot_be_printed_does_not_invite_a_second_event(project):
    words = [LEDGER, "emit", "x", "--stream", "s", "--as", "bob", "--data", "{}"]
    with open("/dev/full", "wb") as full:
        done = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 4 and done.stderr.count("\n") == 1
    assert "recorded, but" in done.stderr and len(project.log()) == 7


@pytest.mark.parametrize("call", ["-h", "emit -h", "hook -h", "review status --help"])
def test_help_shows_a_switch_without_a_value(empty, call):
    shown = empty.run(*call.split()).out
    assert "Usage: ledger" in shown and "bool" not in shown


def test_help_groups_the_commands_by_task(empty):
    shown = empty.run("--help").out
    # A panel's title, or the first word of a row in it.
    words = [title or name for title, name in re.findall(r"(?m)^(?:╭─ (.+?) ─|│ (\w\S*))", shown)]
    assert " ".join(words) == (
        "Options Set up setup init guide key "
        "Record emit import serve mcp check run hook "
        "Run a workflow act skill verdict schema review "
        "Audit receipt replay verify commits waive rules "
        "Look and query log show report session search sql "
        "Give evidence export checkpoint prove check-proof push allow "
        "Maintain doctor redact backup restore move recover"
    )


def test_every_command_takes_a_date_as_that_whole_day(project):
    for at in ("2031-01-01T23:59:59Z", "2031-01-02T00:00:00Z", "2031-01-03T00:00:00Z"):
        project.emit("gate.review", f"gate/IMPL-{at[9]}", "alice", REVIEW, at=at)
    day = ("--since", "2031-01-02", "--until", "2031-01-02")
    assert [entry["seq"] for entry in project.run("log", "--json", *day).json_lines] == [8]
    assert len(project.run("report", "self-reviews", "--json", *day).json) == 1
    assert len(project.replay(*day[2:])["gates"]) == 2
    assert "not a seq, a date" in project.run("log", "--until", "soon", code=2).err
    assert "disagree" in project.run("sql", "--json", "--format", "csv", "FROM keys", code=2).err
