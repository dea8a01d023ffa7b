"""A run that waits for a person goes on only on record, and erasing a stop does not lift it."""

from ledger.errors import RefusedError
from ledger.format.trust import Grant
from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import HUMANS
from ledger.write.drafts import Draft, make_draft
from loop_ledger.projections.cycle.rules import CONTINUED_WITHOUT_HUMAN
from loop_ledger.projections.cycle.state import Run
from loop_ledger.projections.model.event import Event


def going_on_drafts(run: Run | None, signer: Grant, *, is_asked: bool) -> list[Draft]:
    """Says who goes on after an escalation, by `--continue` or by deciding the next cycle."""
    if run is None or not run.cycles or (last := run.cycles[-1]).recorded_decision != "escalate":
        return []
    before = run.continued.get(last.number)
    is_human = signer.role in HUMANS
    # Runs that went on before the choice was recorded have only their archive to show for it.
    has_gone_on = before is not None or last.number in run.archives
    if has_gone_on and not is_asked:
        return []
    if not is_human and signer.role != "runtime":
        raise RefusedError(
            f"cycle {last.number} escalated, so a person must decide, and {signer.name} is no "
            f"human. Ask one to run `ledger act {run.run_id} --continue --as THEIR-NAME`.",
            code=CONTINUED_WITHOUT_HUMAN.id,
        )
    if has_gone_on and not (is_human and (before is None or before.role not in HUMANS)):
        return []
    data = {"cycle": last.number}
    return [make_draft(words.RunContinued.TYPE, stream=run.stream, actor=signer.name, data=data)]


def refuse_erased_stops(events: list[Event]) -> None:
    """An erased boundary may have been a stop, and an erased verdict a rejection."""
    erased: dict[str, Event] = {}  # By signer: verdicts of the open cycle that nothing replaced.
    for event in events:
        if event.type == words.CycleBoundary.TYPE:
            if event.raw is None:
                raise _erased(event, "ended a cycle", "Start a new run")
            erased.clear()
        elif event.type == words.ReviewerVerdict.TYPE and event.role != "importer":
            erased.pop(event.actor, None)
            if event.raw is None:
                erased[event.actor] = event
    for actor, event in erased.items():
        raise _erased(event, "was a verdict", f"Have {actor} give it again, or start a new run")


def _erased(event: Event, what: str, advice: str) -> RefusedError:
    return RefusedError(
        f"entry {event.seq} {what} and is erased, so it may have stopped the run. {advice}.",
        code="erased-stop",
    )
