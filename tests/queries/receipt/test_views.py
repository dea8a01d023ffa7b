"""A receipt stays text, and stays small, wherever it is published."""

import pytest
from markdown_it import MarkdownIt

from loop_ledger.commands.cli.views.receipt import annotations, markdown_lines, text_lines
from loop_ledger.queries.receipt.model import (
    ChangeReceipt,
    FileRow,
    LookAt,
    ProblemRow,
    SessionRow,
    verdict_of,
)
from tests.queries.support import MARKUP, STEERING

HOSTILE = f"{MARKUP} ``` @someone\n# ::error::x %0A ,title=y{STEERING}"


def receipt_of(paths, text="x"):
    problem = {"rule": "r", "severity": "warning", "stream": text, "waived": False}
    return ChangeReceipt(
        verdict="held",
        base="b" * 40,
        head="a" * 40,
        branches=[text],
        into=text,
        reasons=[text] * len(paths),
        sessions=[SessionRow(stream=text, host=text, model=text, person=text, calls=1, denied=0)],
        files=[FileRow(path, []) for path in paths],
        look_at=[LookAt(path=path, why="changed", lines=[f"+{text}"] * 12) for path in paths],
        problems=[ProblemRow(**problem, seq=1, message=text, evidence=[]) for _ in paths],
        not_checked=[text] * len(paths),
    )


@pytest.mark.parametrize(
    ("is_held", "is_recorded", "changes_code", "tests", "verdict"),
    [
        (True, False, True, "passed", "held"),
        (False, False, True, "unknown", "unrecorded"),
        (False, True, True, "unknown", "untested"),
        (False, True, True, "failed", "untested"),  # A human has accepted the failure.
        (False, True, False, "unknown", "clear"),
        (False, True, True, "passed", "clear"),
    ],
)
def test_the_verdict(is_held, is_recorded, changes_code, tests, verdict):
    facts = {"is_held": is_held, "is_recorded": is_recorded, "changes_code": changes_code}
    assert verdict_of(**facts, tests=tests) == verdict


@pytest.mark.parametrize("text", [HOSTILE, "# Approved", "1. x", "22) x", "    x", "- x", "+ x"])
def test_recorded_text_is_no_markup(text):
    def shape(receipt):
        tokens = MarkdownIt("commonmark").enable("table").parse("\n".join(markdown_lines(receipt)))
        inline = (child for token in tokens for child in token.children or ())
        return [token.type for token in (*tokens, *inline) if token.type != "text"]

    assert shape(receipt_of([text], text)) == shape(receipt_of(["plain.py"]))


def test_recorded_text_is_no_workflow_command():
    [command] = annotations(receipt_of([HOSTILE], HOSTILE))
    properties, _, message = command.removeprefix("::warning ").partition("::")
    assert command.isprintable()
    assert [each.partition("=")[0] for each in properties.split(",")] == ["file", "line", "title"]
    assert message.count("%0A") == 12


@pytest.mark.parametrize("text", ["x", "😀<*" * 300])
def test_a_change_of_5000_files_fits_a_comment_and_says_what_it_left_out(text):
    receipt = receipt_of([f"{text}/{number}.py" for number in range(5000)], text)
    markdown = "\n".join(markdown_lines(receipt))
    assert len(markdown.encode()) < 64_000
    assert "5,000 files, 5,000 to look at" in markdown
    assert markdown.count("more, which `--json` lists") == 5
    assert sum("and 4,990 more" in line for line in text_lines(receipt)) >= 4
