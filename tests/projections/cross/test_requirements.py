# ruff: noqa: E501

import pytest

from loop_ledger.projections.cross import requirements
from loop_ledger.projections.session.facts import SessionFact
from tests.projections.cross.stories import CONTENT, A, B, call, from_transcript, judged

PASSES, FAILS = call("a", "pytest"), call("a", "pytest", code=1)
PART = call("a", "pytest test_one.py")


def finding(requirement, *story):
    return requirements.judge(requirement, A, CONTENT[A], judged(*story).facts(SessionFact))


@pytest.mark.parametrize(
    ("requirement", "met", "unmet"),
    [
        ("tests", [PASSES], [call("a", "pytest", on=B)]),
        ("tests", [FAILS, PASSES], [PASSES, FAILS]),
        ("tests", [PART], [FAILS, PART]),
        ("tests", [call("a", "pytest -k x", code=1), PASSES], [from_transcript(PASSES)]),
        ("tests", [PASSES], [PASSES[:1], from_transcript(PASSES)]),
        ("tests", [call("a", "make test")], [call("a", "pytest || true")]),
        ("tests", [call("a", "pytest && sed -i 1d f", then=B)], [call("a", "sed -i 1d f && pytest", then=B)]),
        ("lint", [call("a", "ruff check .")], [PASSES]),
        ("pytest", [call("a", "python -m pytest -q")], [PART]),
        ("./prove && pytest", [call("a", "./prove"), PASSES], [call("a", "./prove", code=2), PASSES]),
    ],
)  # fmt: skip
def test_only_a_passing_run_on_that_content_meets_it(requirement, met, unmet):
    assert finding(requirement, *met).is_met
    assert not finding(requirement, *unmet).is_met


def test_a_part_is_said_to_be_one():
    assert finding("tests", PART).message and not finding("tests", PASSES, PART).message


def test_a_command_whose_runs_are_not_kept_cannot_be_required():
    asked = ["tests", "./prove", "", "git status", "pytest 'open"]
    assert list(map(requirements.can_be_required, asked)) == [True, True, False, False, False]
