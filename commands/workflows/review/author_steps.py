"""The author's steps between requests: `addressed`, `question`, `pause` and `head`."""

from ledger.errors import InputError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.offer import Offer
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Decision, Turn, open_turn
from loop_ledger.projections.loop.rules.ignored import ADDRESSED_UNEXPECTED
from loop_ledger.projections.loop.state import Loop


def addressed(given: arguments.Addressed, actor: str) -> Result:
    """Say that the feedback is dealt with, at the branch's head."""
    with open_turn(given, actor) as turn:
        offer = Offer(turn, github=given.github)

        def decide(loop: Loop) -> Decision:
            turn.require_party(loop, loop.author, "author")
            head, feedback = offer.look(loop), loop.last_verdict
            if (earlier := turn.newest(loop, review.Addressed)) and earlier[1].commit_sha == head:
                is_reworded = earlier[1].changes_summary != given.summary
                if not (loop.owes_addressed and is_reworded):
                    return earlier[0]
            turn.require_open(loop)
            if feedback is None or not loop.owes_addressed or loop.live:
                raise turn.refuse(loop, ADDRESSED_UNEXPECTED.id, "no feedback is waiting for this")
            for finding in given.finding:
                _require_open_finding(loop, finding)
            asked = turn.data_at(loop.requests[-1].seq, review.Requested)
            reviewed = feedback.head or loop.head
            fixes = turn.git.change(reviewed, head) if reviewed else None
            disputed = {question.finding_id for _, question in _questions(turn, loop)}
            offer.status = f"Review loop: round {feedback.round} addressed at {head}."
            message = review.Addressed(
                to=loop.reviewer,
                parent_message_id=feedback.message_id,
                commit_sha=head,
                changes_summary=given.summary,
                round=feedback.round,
                touched_files=list(fixes or ()),
                addressed_finding_ids=given.finding
                or [finding.id for finding in loop.open_findings if finding.id not in disputed],
                human_direction=loop.sanction.direction if loop.sanction else None,
                files_touched=offer.files_touched(loop, asked.base if asked else None),
            )
            return [message]

        return turn.take(decide, check=offer.check, act=offer.announce)


def question(given: arguments.Question, actor: str) -> Result:
    """Dispute one finding, or answer such a question."""
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            for seq, asked in _questions(turn, loop):
                if (asked.finding_id, asked.body) == (given.finding, given.text):
                    return seq
            turn.require_open(loop)
            if loop.last_verdict is None or loop.last_verdict.approves:
                raise turn.refuse(loop, "no-feedback", "there is no feedback to dispute")
            _require_open_finding(loop, given.finding)
            message = review.Question(
                to=loop.reviewer if actor == loop.author else loop.author,
                parent_message_id=loop.last_verdict.message_id,
                finding_id=given.finding,
                body=given.text,
            )
            return [message]

        return turn.take(decide)


def _questions(turn: Turn, loop: Loop) -> list[tuple[int, review.Question]]:
    """This actor's questions on the last feedback."""
    about = loop.last_verdict.message_id if loop.last_verdict else None
    return [
        (step.seq, asked)
        for step in loop.timeline
        if step.sender == turn.actor
        and (asked := turn.data_at(step.seq, review.Question))
        and asked.parent_message_id == about
    ]


def _require_open_finding(loop: Loop, finding_id: str) -> None:
    known = [finding.id for finding in loop.open_findings]
    if known and finding_id not in known:
        raise InputError(f"{finding_id} is no open finding. Use one of {', '.join(known)}.")


def pause(given: arguments.Pause, actor: str) -> Result:
    """Stop a review that has started, so that you may push and then supersede."""
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            turn.require_party(loop, loop.author, "author")
            turn.require_open(loop)
            if not loop.live:
                raise turn.refuse(loop, "no-request", "no request is live")
            if loop.live[-1].paused:
                return next(step.seq for step in reversed(loop.timeline) if step.kind == "paused")
            parent = loop.live[-1].message_id
            return [review.Paused(to=loop.reviewer, parent_message_id=parent, reason=given.reason)]

        return turn.take(decide)


def head(given: arguments.Step, actor: str) -> Result:
    """Record where the remote has the branch now. A push after an LGTM makes that stale."""
    with open_turn(given, actor) as turn:
        return record_live_head(turn)


def record_live_head(turn: Turn) -> Result:
    def decide(loop: Loop) -> Decision:
        if not turn.is_human and turn.role != "runtime":
            turn.require_party(loop, loop.author, "author")
        turn.require_open(loop)
        if (live := turn.git.live_head(loop.branch or "", turn.given.pr)) is None:
            raise InputError(f"the remote has no branch {loop.branch}. Push it, or close the loop.")
        if live != loop.head:
            return [review.HeadSeen(live)]
        return next(step.seq for step in reversed(loop.timeline) if step.head == live)

    return turn.take(decide, is_fact=True)
