"""How a loop goes on without the data of an erased event. Its header still says who did what.

Some events say all that matters by their type. For the others a stand-in keeps the account
readable, but the outcome is a guess, so at the redaction the loop stops for a human.
"""

from ledger.vocabulary import review
from ledger.vocabulary.base import Payload
from loop_ledger.projections.loop.inputs import SHAPES
from loop_ledger.projections.loop.state import CLOSED, ESCALATED, MERGED, Loop
from loop_ledger.projections.model.event import Event

_ERASED = "(erased)"
_SAID_BY_TYPE: dict[str, Payload] = {
    payload.TYPE: payload
    for payload in (
        review.Started(),
        review.Paused(reason=_ERASED),
        review.Escalated(reason=_ERASED),
        review.TimedOut(reason=_ERASED),
        review.Closed(_ERASED),
    )
}
_CHANGE_NO_STATE = {
    shape.TYPE
    for shape in (review.Question, review.Note, review.Merging, review.Held, review.CopiesDiffer)
}


def bridges(event: Event) -> bool:
    if event.type in _CHANGE_NO_STATE or event.type not in SHAPES:
        return True
    return event.type in _SAID_BY_TYPE and event.role != "importer"  # An import's sender is data.


def stand_in(loop: Loop, event: Event, others: list[str]) -> Payload | None:
    """`others` are the later senders in the stream, the first of whom is likely the reviewer."""
    number = loop.next_round
    match event.type:
        case review.Merged.TYPE:
            return review.Merged()
        case _ if event.role == "importer":
            return None
        case review.Requested.TYPE:
            live = loop.live[-1].message_id if loop.live else None
            return review.Requested(
                to=loop.reviewer or next((n for n in others if n != event.actor), _ERASED),
                pr=loop.pr or 0,
                branch="",
                diff_summary=_ERASED,
                round=number,
                max_rounds=loop.cap,
                supersedes_message_id=live,
            )
        case review.Feedback.TYPE:
            return review.Feedback(round=number, blocking_count=None)
        case review.Sanctioned.TYPE:
            return review.Sanctioned(_ERASED)
    return _SAID_BY_TYPE.get(event.type)


def stop_for_a_human(loop: Loop, seq: int) -> None:
    loop.approved_head, loop.closed_by_human, loop.sanction = None, False, None
    if loop.state not in (MERGED, CLOSED):
        loop.state = ESCALATED
    loop.stop = seq
