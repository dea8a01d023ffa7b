"""The steps' decisions, as pure functions: a loop and what was gathered in, events out."""

import pytest

from ledger.errors import LedgerError
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import author, human, reviewer
from loop_ledger.commands.workflows.review.decisions.situation import Offer, Situation
from loop_ledger.commands.workflows.review.findings_file import Report
from tests.projections.loop.histories import (
    APPROVED,
    STREAM,
    A,
    B,
    R,
    addressed,
    feedback,
    finding,
    lgtm,
    loop_of,
    replacement,
    request,
    sanction,
    step,
)
from tests.support import ROLES, events

CLOSED = [*R, step("hana", "closed", resolution="abandoned")]
SAID = feedback(validated_head=A, findings=[finding(id="F-001")])


def at(actor, *steps):
    return Situation(
        loop=loop_of(*steps),
        events=events(STREAM, *steps),
        actor=actor,
        role=ROLES.get(actor, "agent"),
        time="2026-01-15T10:00:00.000000Z",
        parties=frozenset({"alice", "bob", "carol"}),
    )


def offer(head=A):
    return Offer(branch="work", head=head, repo="acme/shop", base="main", change={"cart.py": 1})


def give_feedback(situation, *written):
    report = Report()
    for text in written:
        report.add(text)
    return reviewer.feedback(situation, arguments.Feedback(pr=7), reviewer.Reviewed(report, A))


def give_sanction(situation, **given):
    return human.sanction(situation, arguments.Sanction(pr=7, scope="Go on", **given))


@pytest.mark.parametrize(
    ("decide", "code"),
    [
        (
            lambda: author.request(at("alice", *CLOSED), arguments.Request(pr=7), offer(), 7),
            "loop.after-close",
        ),
        (
            lambda: author.request(
                at("alice", *R), arguments.Request(pr=7, to="carol"), offer(), 7
            ),
            "loop.wrong-actor",
        ),
        (lambda: give_sanction(at("alice", *CLOSED)), "role-not-allowed"),
        (lambda: give_sanction(at("hana", *R)), "not-stopped"),
        (lambda: give_sanction(at("hana", *R), reviewer="bob"), "not-stopped"),
        (lambda: give_sanction(at("hana", *R), reviewer="alice"), "loop.wrong-actor"),
        (lambda: give_sanction(at("hana", *R), reviewer="nobody"), "bad-input"),
        (lambda: give_sanction(at("hana", *APPROVED, step("hana", "merged"))), "loop.after-close"),
        (lambda: give_feedback(at("carol", *APPROVED), "P0: Bad"), "loop.wrong-actor"),
        (
            lambda: human.close(at("bob", *R), arguments.Close(pr=7, reason="x")),
            "loop.wrong-actor",
        ),
    ],
)
def test_a_refusal_has_its_code(decide, code):
    with pytest.raises(LedgerError) as caught:
        decide()
    assert caught.value.code == code


def test_a_human_reopens_a_loop_or_replaces_a_party():
    assert [event.TYPE for event in give_sanction(at("hana", *CLOSED))] == ["review.sanctioned"]
    assert give_sanction(at("hana", *R), reviewer="carol")[0].reviewer == "carol"


def test_the_same_feedback_is_a_retry_and_a_further_finding_is_added():
    assert give_feedback(at("bob", *R, SAID), "P1: Mend it") == 2
    [more] = give_feedback(at("bob", *R, SAID), "P0: Worse")
    assert [(f.id, f.severity) for f in more.findings] == [("F-001", "P1"), ("F-002", "P0")]
    assert more.blocking_count == 2


def test_old_words_after_an_approval_are_no_retry():
    approved = at("bob", *R, SAID, addressed(head=A), request(2), lgtm())
    [withdrawal] = give_feedback(approved, "P1: Mend it")
    assert (withdrawal.round, withdrawal.escalation) == (2, "max_rounds_exceeded")


def test_a_replacement_that_is_owed_is_no_retry():
    given, replaced = arguments.Supersede(pr=7, reason="A new head"), [*R, replacement()]
    assert author.supersede(at("alice", *replaced), given, offer(B), False) == 2
    paused = at("alice", *replaced, step("alice", "paused", reason="Wait"))
    assert author.supersede(paused, given, offer(B), False)[0].supersedes_message_id == "seq-2"


def test_new_feedback_can_be_addressed_in_the_same_words_at_the_same_head():
    first = [*R, SAID, addressed(head=A)]
    given = arguments.Addressed(pr=7, summary="x")
    assert author.addressed(at("alice", *first), given, offer()) == 3
    second = at("alice", *first, request(2), feedback(2), sanction())
    assert author.addressed(second, given, offer())[0].round == 2
