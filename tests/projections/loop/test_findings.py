"""What each history makes of a loop's findings."""

import pytest

from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.loop.findings import lives
from tests.support import audit

A, B, C = (letter * 40 for letter in "abc")
ROUNDING = ("P1", "cart.py", 1, "Round the total")
EVAL = ("P0", "cart.py", 2, "eval of user input")
NAMING = ("P3", None, None, "Name the constant")


def finding(number, severity, file, line, text, status="open"):
    blocking = severity in ("P0", "P1")
    fields = {"severity": severity, "file": file, "line": line, "recommendation": text}
    return fields | {"id": f"F-{number:03}", "blocking": blocking, "status": status}


def numbered(findings):
    """Number them afresh, as an OACP packet does."""
    return [finding(number, *each) for number, each in enumerate(findings, 1)]


def request(round, head):
    terms = {"to": "bob", "pr": 7, "branch": "b", "diff_summary": "d", "max_rounds": 3}
    return "alice", "review.requested", terms | {"round": round, "declared_head": head}


def feedback(round, head, *findings, **more):
    data = {"to": "alice", "round": round, "validated_head": head, "blocking_count": None}
    return "bob", "review.feedback", data | {"findings": numbered(findings)} | more


def lgtm(head, **more):
    data = {"to": "alice", "quality_gate_result": "pass", "merge_ready": True}
    return "bob", "review.lgtm", data | {"validated_head": head} | more


def addressed(head, *ids):
    data = {"to": "bob", "commit_sha": head, "changes_summary": "s", "round": 1}
    return "alice", "review.addressed", data | {"addressed_finding_ids": ids}


def question(id, sender="alice"):
    return sender, "review.question", {"body": "Why?", "finding_id": id}


FIRST = (request(1, A), feedback(1, A, ROUNDING, EVAL, NAMING, patch_id=C))


def loop_after(*steps):
    return audit("loop/p/-/7", *FIRST, *steps).states["loops"]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([], "open open open"),
        ([addressed(B), request(2, B)], "open open open"),
        ([addressed(B), request(2, B), lgtm(B)], "fixed fixed fixed"),
        ([addressed(A), request(2, A), lgtm(A)], "withdrawn withdrawn open"),
        ([addressed(B), request(2, B), lgtm(B, patch_id=C)], "withdrawn withdrawn open"),
        ([request(2, B), lgtm(B)], "fixed fixed open"),
        ([addressed(B, "F-001"), request(2, B), lgtm(B)], "fixed withdrawn open"),
        ([addressed(B, "F-001"), request(2, B), feedback(2, B)], "fixed open open"),
        (
            [addressed(B, "F-001"), request(2, B), lgtm(B, nits=[{"source": "F-003"}])],
            "fixed withdrawn nit",
        ),
        ([question("F-002")], "open disputed open"),
        ([question("F-002", "bob")], "open open open"),
        ([question("F-002"), addressed(B), request(2, B), lgtm(B)], "fixed disputed fixed"),
        (
            [question("F-002"), addressed(B), request(2, B), feedback(2, B, EVAL)],
            "fixed open fixed",
        ),
        (
            [question("F-002"), addressed(B, "F-002"), request(2, B), lgtm(B)],
            "withdrawn fixed open",
        ),
        (
            [addressed(B), request(2, B), feedback(2, B, (*EVAL, "wont_fix"), ROUNDING)],
            "open withdrawn fixed",
        ),
        (
            [addressed(B), request(2, B), feedback(2, B, escalation="reviewer_budget_exceeded")],
            "open open open",
        ),
        ([addressed(B), request(2, B), feedback(2, B, findings=None)], "open open open"),
        ([feedback(1, A, (*ROUNDING, "fixed"), EVAL, NAMING)], "open open open"),
    ],
)
def test_dispositions(steps, expected):
    assert [life.disposition for life in lives(loop_after(*steps))] == expected.split()


@pytest.mark.parametrize(
    ("again", "id"),
    [
        (("P0", "cart.py", 90, "Eval of user input"), "F-002"),
        (("P0", "cart.py", 20, "eval of the user's coupon input"), "F-002"),
        (("P0", "cart.py", 90, "eval of the user's coupon input"), "F-004"),
        (("P0", "cart.py", 2, "The coupon reaches eval as input, unchecked"), "F-002"),
        (("P0", "cart.py", 2, "A password is logged"), "F-004"),
        (("P0", "shop.py", 2, "eval of user input"), "F-004"),
        (("P1", None, None, "F-002 is there as before"), "F-002"),
        (("P1", None, None, "The fix for F-002 leaks a file"), "F-004"),
    ],
)
def test_a_finding_keeps_its_id_and_no_other_takes_it(again, id):
    loop = loop_after(addressed(B), request(2, B), feedback(2, B, again))
    assert [life.id for life in lives(loop) if life.last_round == 2] == [id]


def test_a_finding_keeps_its_first_title_its_gravest_severity_and_every_wording():
    again = ("P1", "cart.py", 9, "eval of user input, in coupons")
    life = lives(loop_after(addressed(B), request(2, B), feedback(2, B, again)))[1]
    assert (life.severity, life.line, life.title) == ("P0", 9, "eval of user input")
    assert life.body == "eval of user input\n\nRound 2: eval of user input, in coupons"


def test_the_author_names_findings_as_the_reviewer_last_did():
    new = ("P1", "tax.py", 1, "VAT is missing")
    loop = loop_after(addressed(B, "F-002"), request(2, B), feedback(2, B, new))
    names = {name: tracked.id for name, tracked in loop.pending_findings.items()}
    assert names == {"F-001": "F-004", "F-001@1": "F-001", "F-003": "F-003"}
    progress = loop.last_verdict.progress
    assert (progress.critical, progress.info, progress.resolved, progress.new) == (2, 1, 1, 1)


def test_the_fact_counts_them_and_names_the_round_of_approval():
    def fact(*steps):
        [found] = [f for f in audit("loop/p/-/7", *FIRST, *steps).facts if type(f) is LoopFact]
        return found.findings, found.approved_round

    assert fact() == ({"open": 3}, None)
    assert fact(question("F-003"), addressed(B), request(2, B), lgtm(B)) == (
        {"fixed": 2, "disputed": 1},
        2,
    )


def test_a_stored_finding_with_a_title_of_any_type_is_still_read():
    stored = feedback(1, A, findings=[finding(1, *EVAL) | {"title": 3}])
    assert len(audit("loop/p/-/7", request(1, A), stored).states["loops"].findings) == 1
