"""The steps between requests: `addressed`, `question`, `pause` and `head`."""

from ledger.errors import InputError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.offer import Offer, add_fingerprint
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.projections.loop.rules import ADDRESSED_UNEXPECTED
from loop_ledger.projections.loop.state import (
    Loop,
)


def addressed(at: Situation, given: arguments.Addressed, offer: Offer) -> Decision:
    loop = at.loop
    at.require_party("author")
    head, feedback = offer.head, loop.last_verdict
    if (earlier := at.newest(review.Addressed)) and earlier[1].commit_sha == head:
        # With no push, new feedback is answered at the same head, and perhaps in the same words.
        is_for_older = feedback is not None and earlier[0] < feedback.seq
        if not (loop.owes_addressed and is_for_older):
            return earlier[0]
    at.require_open()
    if feedback is None or not loop.owes_addressed or loop.live:
        raise at.refuse(ADDRESSED_UNEXPECTED.id, "no feedback is waiting for this")
    for finding in given.finding:
        _require_open_finding(loop, finding)
    has_budget = loop.budget is not None and loop.budget.files is not None
    disputed = {question.finding_id for _, question in _questions(at)}
    message = review.Addressed(
        to=loop.reviewer,
        parent_message_id=feedback.message_id,
        commit_sha=head,
        changes_summary=given.summary,
        round=feedback.round,
        touched_files=list(offer.since_verdict or ()),
        addressed_finding_ids=given.finding
        or [finding.id for finding in loop.open_findings if finding.id not in disputed],
        human_direction=loop.sanction.direction if loop.sanction else None,
        files_touched=offer.files_touched() if has_budget else None,
    )
    add_fingerprint(message, offer.fingerprint)
    return [message]


def question(at: Situation, given: arguments.Question) -> Decision:
    loop = at.loop
    for seq, asked in _questions(at):
        if (asked.finding_id, asked.body) == (given.finding, given.text):
            return seq
    at.require_open()
    if loop.last_verdict is None or loop.last_verdict.approves:
        raise at.refuse("no-feedback", "there is no feedback to dispute")
    _require_open_finding(loop, given.finding)
    message = review.Question(
        to=loop.reviewer if at.actor == loop.author else loop.author,
        parent_message_id=loop.last_verdict.message_id,
        finding_id=given.finding,
        body=given.text,
    )
    return [message]


def _questions(at: Situation) -> list[tuple[int, review.Question]]:
    """This actor's questions on the last feedback."""
    loop = at.loop
    about = loop.last_verdict.message_id if loop.last_verdict else None
    return [
        (step.seq, asked)
        for step in loop.timeline
        if step.sender == at.actor
        and (asked := at.data_at(step.seq, review.Question))
        and asked.parent_message_id == about
    ]


def _require_open_finding(loop: Loop, finding_id: str) -> None:
    known = [finding.id for finding in loop.open_findings]
    if known and finding_id not in known:
        raise InputError(f"{finding_id} is no open finding. Use one of {', '.join(known)}.")


def pause(at: Situation, given: arguments.Pause) -> Decision:
    loop = at.loop
    at.require_party("author")
    at.require_open()
    if not loop.live:
        raise at.refuse("no-request", "no request is live")
    if loop.live[-1].paused:
        return at.last_seq("paused")
    parent = loop.live[-1].message_id
    return [review.Paused(to=loop.reviewer, parent_message_id=parent, reason=given.reason)]


def head(at: Situation, live: str | None) -> Decision:
    loop = at.loop
    if not at.is_human and at.role != "runtime":
        at.require_party("author")
    at.require_open()
    if live is None:
        raise InputError(f"the remote has no branch {loop.branch}. Push it, or close the loop.")
    named_at = [step.seq for step in loop.timeline if step.head == live]
    return named_at[-1] if named_at and live == loop.head else [review.HeadSeen(live)]
