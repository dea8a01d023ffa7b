"""Runs a step: checks its arguments, and takes turns until no other writer gets in between."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from ledger.chain import Chain
from ledger.errors import ConflictError, InputError, RefusedError
from ledger.text import storable
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.findings_file import read_report
from loop_ledger.commands.workflows.review.merge_orders import call_off_if_held
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.commands.workflows.steps import ATTEMPTS
from loop_ledger.queries.audit.resumed import ResumedHistory


def run_step(step: Callable[[Turn, Any], Result], given: arguments.Step, actor: str) -> Result:
    """If another writer gets to the loop first, the step starts again from what is there now."""
    for name in given.__struct_fields__:
        values = value if isinstance(value := getattr(given, name), list) else [value]
        flag, texts = "--" + name.replace("_", "-"), [v for v in values if isinstance(v, str)]
        if any(not text.strip() for text in texts):
            raise InputError(f"{flag} is empty. Give it some text.")
        if any(storable(text) != text for text in texts):
            raise InputError(f"{flag} is not UTF-8. Convert it.")
    read_once = cache(read_report)  # Standard input cannot be read again.
    with Chain() as chain:
        for _ in range(ATTEMPTS):
            with suppress(ConflictError):
                return _take(step, Turn(ResumedHistory(chain), given, actor, read_once))
    raise ConflictError(f"other writers keep changing the loop of PR {given.pr}. Retry.")


def _take(step: Callable[[Turn, Any], Result], turn: Turn) -> Result:
    given = turn.given
    if given.dry_run:
        return step(turn, given)
    try:
        result = step(turn, given)
    except RefusedError as error:
        is_merge = isinstance(given, arguments.Merge)
        if is_merge and (note := call_off_if_held(turn.judged, turn.git, given.repo)):
            raise RefusedError(f"{error.message} {note}", code=error.code) from None
        raise
    if note := call_off_if_held(turn.judged, turn.git, given.repo):
        result["notes"].append(note)
    return result
