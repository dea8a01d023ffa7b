"""How a hook that observes by itself gets its ruling."""

import msgspec

from loop_ledger.commands.record import client
from loop_ledger.commands.record.hooks.bearings import GUARD_SECONDS, PATIENCE
from loop_ledger.commands.record.hooks.guard.judge import Judge
from loop_ledger.commands.record.hooks.guard.questions import Question, Ruling


def ruling_on(folder: str, tried: client.Reply | None, question: Question) -> Ruling:
    """The server's folds are warm, and only it can read another user's ledger."""
    if tried is None and client.has_socket(folder):
        request: list[bytes | None] = [b"judge", msgspec.json.encode(question)]
        tried = client.ask(folder, request, PATIENCE + GUARD_SECONDS)
        if tried.exit_code == 0:
            return msgspec.json.decode(tried.output, type=Ruling)
    if not (question.call or question.is_stop):
        return Ruling()
    # A server that does not answer has used up most of the time that a host gives a hook.
    is_late = tried is not None and tried.code == "no-answer"
    return Judge(folder).rule(question, PATIENCE if is_late else GUARD_SECONDS)
