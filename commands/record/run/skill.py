"""Runs a command as a skill, and records the call as the runtime."""

import signal
from collections.abc import Sequence
from contextlib import suppress

from ledger.files.location import find_folder
from ledger.vocabulary.common import SkillCall
from ledger.write.drafts import make_draft
from loop_ledger.commands.record.client.client import new_token
from loop_ledger.commands.record.hooks import observations
from loop_ledger.commands.record.hooks.cleaning import clean
from loop_ledger.commands.record.hooks.recording import record_or_keep
from loop_ledger.commands.record.hooks.settings import settings_or_safest
from loop_ledger.commands.record.run import process
from loop_ledger.commands.terminal import console


def run_skill(skill: str, stream: str | None, command: Sequence[str]) -> int:
    """Bad usage stops the command from running. Trouble with the ledger never does."""
    stream = f"skill/{skill}" if stream is None else stream
    make_draft(SkillCall.TYPE, stream=stream, actor="runtime", data={"skill": skill})
    observations.check_not_the_gate(skill)
    folder, token = None, new_token()
    with suppress(OSError):  # The working directory is gone.
        folder = find_folder()
    outcome = process.run(command)
    facts = {"skill": skill, "ok": outcome.code == 0, "duration_ms": outcome.duration_ms}
    facts |= {"command": list(command), **_ending(outcome), **outcome.digests}
    data = clean(facts, settings_or_safest(folder))
    seen = observations.Observation(
        SkillCall.TYPE, stream, token, observations.time_of(token), data
    )
    try:
        trouble = record_or_keep(seen, folder)
    except OSError as error:
        trouble = f"this call could be neither recorded nor kept ({error}). Run `ledger doctor`."
    with suppress(OSError):
        if outcome.failure:
            console.warn(f"cannot run {command[0]!r} ({outcome.failure}). Check the command.")
        if outcome.lost_output:
            console.warn(f"output was lost ({outcome.lost_output}). Check where it goes.")
        if trouble:
            console.warn(trouble)
    return process.end_as(outcome.code)


def _ending(outcome: process.Outcome) -> dict[str, object]:
    if outcome.code < 0:
        return {"signal": -outcome.code, "reason": signal.strsignal(-outcome.code)}
    reason = outcome.failure or outcome.lost_output
    reason = reason or (f"exit code {outcome.code}" if outcome.code else None)
    return {"exit_code": outcome.code, "reason": reason}
