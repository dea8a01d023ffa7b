"""An approval that nobody acted on before its `expires_at` approves nothing.

Only approvals lapse: feedback and escalations count however late they are read.
"""

from collections.abc import Iterable

from ledger.errors import InputError
from ledger.format.times import now, parse_time
from loop_ledger.commands.sources.oacp.acceptance import MessageFile
from loop_ledger.commands.sources.oacp.workspace import ARCHIVE

EXPIRED = "expired"


def why_expired(file: MessageFile, others: Iterable[MessageFile], *, was_held: bool) -> str | None:
    """`was_held` is for one that was found expired before, which archiving does not undo."""
    if file.content.kind != "review_lgtm" or not (given := file.envelope.text("expires_at")):
        return None
    try:
        expires_at = parse_time(given)
    except InputError:
        return "its `expires_at` is not a time, so it may have expired"
    if not was_held and file.time < expires_at:
        # The time of a move to the archive is unknown, and what cannot be known accuses nobody.
        if now() < expires_at or file.copy.box == ARCHIVE:
            return None
        for other in others:
            is_answer = (other.sender, other.content.pr) == (file.recipient, file.content.pr)
            if is_answer and file.time < other.time <= expires_at:
                return None
    return f"it expired at {given}, so ask for the approval again"
