"""Runs a command as a skill, and records the call as the runtime."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from ledger.files.location import find_folder
from ledger.vocabulary.common import SkillCall
from ledger.write.drafts import make_draft
from loop_ledger.commands.record.client.client import new_token
from loop_ledger.commands.record.hooks import observations, watching
from loop_ledger.commands.record.hooks.cleaning import clean
from loop_ledger.commands.record.hooks.recording import record_or_keep
from loop_ledger.commands.record.hooks.settings import settings_or_safest
from loop_ledger.commands.record.run import process
from loop_ledger.commands.terminal import console
from loop_ledger.queries.git.asking import top_of
from loop_ledger.queries.git.identity import identity_of


def run_skill(skill: str, stream: str | None, command: Sequence[str]) -> int:
    """Bad usage stops the command from running. Trouble with the ledger never does."""
    stream = f"skill/{skill}" if stream is None else stream
    make_draft(SkillCall.TYPE, stream=stream, actor="runtime", data={"skill": skill})
    observations.check_not_the_gate(skill)
    folder, top, token = None, None, new_token()
    with suppress(OSError):  # The working directory is gone.
        folder, top = find_folder(), top_of(os.getcwd())
    before, at_start = watching.look(top) if top else (None, None)
    outcome = process.run(command)
    facts = {"skill": skill, "ok": outcome.code == 0, "duration_ms": outcome.duration_ms}
    facts |= {"command": list(command), **_ending(outcome), **outcome.digests}
    facts["acting_as"] = os.environ.get("LEDGER_AS") or None
    if top:
        facts["git"] = watching.look(top, before, " ".join(command))[1] if before else at_start
        facts |= identity_of(top)
    data = clean(facts, settings_or_safest(folder))
    seen = observations.Observation(
        SkillCall.TYPE, stream, token, observations.time_of(token), data
    )
    trouble = record_or_keep([seen], folder)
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
