"""Puts a session in the order, and in the words, in which a person would read it."""

from collections.abc import Iterator
from typing import NamedTuple

from loop_ledger.projections.session.checks import Check
from loop_ledger.projections.session.paths import from_top
from loop_ledger.projections.session.state import Call, Said, Session


class Turn(NamedTuple):
    prompt: Said | None  # None for what came before the first.
    steps: list[Call | Said]  # Calls and replies.


def turns_of(session: Session) -> list[Turn]:
    turns = [Turn(None, []), *(Turn(prompt, []) for prompt in session.prompts)]
    replies = session.replies[::-1]
    turn = 0
    for number, call in enumerate([*session.calls, None]):
        while replies and replies[-1].after_calls <= number:
            reply = replies.pop()
            turns[min(reply.turn, len(turns) - 1)].steps.append(reply)
        while turn < len(session.prompts) and session.prompts[turn].after_calls <= number:
            turn += 1
        if call is not None:
            turns[turn].steps.append(call)
    return turns if turns[0].steps else turns[1:]


def subject_of(call: Call, top: str | None) -> str:
    """Say in one line what the call worked on."""
    if call.command:
        return one_line(call.command.removeprefix(f"cd {top} && "))
    if call.paths:
        return ", ".join(from_top(path, call.where.cwd or "", top) for path in call.paths)
    return one_line(call.about)


def ending_of(call: Call) -> str:
    """Say how the call ended, unless all is well."""
    if call.outcome == "failed":
        return f"exit {call.exit_code}" if call.exit_code else "failed"
    if call.outcome == "unknown":
        return "in background" if call.background else "no result"
    if call.outcome == "denied":
        return "denied"
    failed = [check.kind for check in call.checks if check.result == "failed"]
    return f"{failed[0]} failed" if failed else ""


def checks_of(session: Session) -> Iterator[tuple[Call, Check]]:
    return ((call, check) for call in session.calls for check in call.checks)


def one_line(text: str) -> str:
    return " ".join(text.split())
