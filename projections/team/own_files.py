"""`except_own`: whether a session removes a file that it made itself, as to try something out."""

from loop_ledger.projections.session.state import Call, Session
from loop_ledger.projections.team.deeds import Deeds


def is_own(path: str, removal: Call, session: Session) -> bool:
    """The first call to name it wrote it whole. An older file would have been read or run first."""
    name = path.rpartition("/")[2]
    naming = (
        call
        for call in session.calls
        if call.outcome != "denied"
        and (name in (call.command or "") or any(each.endswith(name) for each in call.paths))
    )
    return path in Deeds(next(naming, removal), session.top).written_whole
