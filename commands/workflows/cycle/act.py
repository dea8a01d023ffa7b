"""Decides a cycle, from its reviews to its archive.

One append to the ledger decides a cycle. The working files and the log's lines then follow from
what was recorded, the log last, so a run that was killed is finished by the next.
"""

import os
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.files.location import project_of
from ledger.store import DEFAULT_WAIT
from ledger.store.lock import FileLock
from ledger.text import shorten, storable
from ledger.vocabulary.common import ArchiveStored
from ledger.vocabulary.cycle import CycleBoundary, LogFile, ReviewerVerdict
from ledger.vocabulary.judged import Judged
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.archeflow.folder import (
    FEEDBACK_NAME,
    RunFolder,
    find_run,
    is_run_id,
)
from loop_ledger.commands.sources.archeflow.formats import archive_listing
from loop_ledger.commands.sources.archeflow.importer import RunImport, SharedFiles
from loop_ledger.commands.sources.archeflow.log import append_lines, check_appendable
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.workflows.cycle.awaited import require_all_heard
from loop_ledger.commands.workflows.cycle.drafts import (
    continuation_drafts,
    decision_drafts,
    downgrade_drafts,
    marker_drafts,
    review_drafts,
)
from loop_ledger.commands.workflows.cycle.result import ActResult
from loop_ledger.commands.workflows.cycle.working_files import (
    FileChanges,
    find_reviews,
    misnamed_reviews,
    refuse_unheard_objections,
    was_judged_in,
)
from loop_ledger.commands.workflows.judged import judged_commit, judged_now
from loop_ledger.commands.workflows.steps import take_step
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross.conduct import EDITED_AFTER_VERDICT
from loop_ledger.projections.cycle import WORKFLOW, rules
from loop_ledger.projections.cycle.policy import STREAM_PREFIX
from loop_ledger.projections.cycle.state import Cycle, Run
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.trust_rules import SOURCE_CHANGED
from loop_ledger.projections.model.workflow import MALFORMED, NOT_A_PARTICIPANT
from loop_ledger.queries.audit.stream import Loaded, Step, load_stream, rehearse

_IGNORED_EVENT_RULES = (NOT_A_PARTICIPANT.id, rules.ROLE_NOT_HELD.id, MALFORMED.id)
# These blame what others recorded before, and no decision could avoid them.
_NOT_OUR_DOING = (rules.BREAK_UNFOUNDED.id, rules.STATUS_MISMATCH.id)
_ADVICE = {
    NOT_A_PARTICIPANT.id: "Leave out --as, or sign as one of the run's team.",
    EDITED_AFTER_VERDICT.id: "Have every reviewer look again, or undo the change.",
}


def decide_cycle(
    chain: Chain,
    run_id: str,
    *,
    actor: str,
    dry_run: bool = False,
    go_on: bool = False,
    commit: str | None = None,
) -> ActResult:
    """Decide the run's open cycle, signing as `actor`. With no new review, repeat the last answer.

    `go_on` decides nothing: it prepares the next cycle after an escalation. The run's
    `.archeflow/` folder, if it has one, is looked for from the working folder.
    The decision is about `commit`, or else about the working tree there.
    """
    run_id = run_id.removeprefix(STREAM_PREFIX)
    if not is_run_id(run_id):
        raise InputError(
            f"{shorten(run_id)!r} is not a run id. Use letters, digits, dots, dashes and "
            "underscores, as in 2026-09-01-login."
        )
    project = project_of(chain.folder) or os.path.dirname(chain.folder)
    folder = find_run(run_id, Path.cwd(), Path(project))
    judge = cache(lambda: judged_commit(commit) if commit else judged_now())
    lock = FileLock(os.path.join(chain.folder, "act.lock"), DEFAULT_WAIT)
    with lock if folder and not dry_run else nullcontext():
        act = _Act(chain, STREAM_PREFIX + run_id, actor, folder, judge, go_on, dry_run)
        result = act.perform()
        # Reviews may have come since the cycle whose files were only now put in order.
        return act.perform() if act.was_interrupted and not (dry_run or go_on) else result


class _Act:
    """One call of `ledger act`."""

    def __init__(
        self,
        chain: Chain,
        stream: str,
        actor: str,
        folder: RunFolder | None,
        judge: Callable[[], Judged | None],
        go_on: bool,
        dry_run: bool,
    ) -> None:
        self._chain = chain
        self._stream = stream
        self._actor = actor
        self._folder = folder
        self._judge = judge
        self._go_on = go_on
        self._dry_run = dry_run
        # What the latest call of `_decide` found. It runs again after a conflict.
        self._notices: list[str] = []
        self._changes: FileChanges | None = None
        self._is_new = False
        self.was_interrupted = False

    def perform(self) -> ActResult:
        dry_run = self._dry_run
        step = take_step(
            self._chain,
            self._stream,
            self._decide,
            dry_run=dry_run,
            refuses=lambda problem: problem.rule in _ADVICE,
            advice=lambda problem: _ADVICE[problem.rule],
        )
        if self._folder and not dry_run:
            self._update_files(self._folder)
        run: Run = step.after.states[WORKFLOW.name]
        cycle = run.cycles[-1]
        problems = [problem for problem in step.after.problems if problem.seq == cycle.event.seq]
        problems += [p for p in step.raised if p.rule == rules.CONTINUED_WITHOUT_HUMAN.id]
        is_archived = cycle.number in run.archives
        decision = cycle.recorded_decision or cycle.derived.decision
        has_next_cycle = is_archived or cycle.number in run.continued or decision == "cycle_back"
        goes_on = self._go_on or (has_next_cycle and decision == cycle.derived.decision)
        path = None
        if self._folder and (self._changes or is_archived) and goes_on:
            path = os.path.relpath(self._folder.artifacts / FEEDBACK_NAME)
        return ActResult(run, problems, self._notices, self._is_new, goes_on, dry_run, path)

    def _decide(self, loaded: Loaded) -> list[Draft]:
        """Draft all that this call records, and plan its changes to the files."""
        self._notices = []
        self._changes = None
        self._is_new = False
        _refuse_erased_stops(loaded.events)
        caught = self._catch_up(self._folder, loaded) if self._folder else None
        drafts = list(caught.drafts) if caught else []
        audit = rehearse(self._chain, loaded, drafts).after
        run: Run | None = audit.states.get(WORKFLOW.name)
        cycles = run.cycles if run else []
        new, old = find_reviews(caught, cycles) if caught else ([], [])
        for path in misnamed_reviews(self._folder) if self._folder else ():
            name = storable(path.name)
            self._notices.append(f"{name}: it is not read, since only check-ROLE.md is a review")
        self._note_ignored(audit, cycles[-1].event.seq if cycles else 0)

        was_interrupted = bool(caught and caught.unwritten and cycles)
        has_reviews = new or (run and run.open.verdicts)
        if was_interrupted and self._dry_run:  # It has no files to put in order first.
            unjudged = [review for review in new if not was_judged_in(cycles[-1], review)]
            was_interrupted = not (unjudged or (run and run.open.verdicts))
        self.was_interrupted = was_interrupted
        if self._go_on or was_interrupted or not has_reviews:
            self._finish_last_cycle(loaded, run, [*new, *old], was_interrupted=was_interrupted)
            return drafts + self._continuation(run) if self._go_on else drafts

        drafts += self._continuation(run)
        self._notices += [f"{r.path.name}: an earlier cycle judged it; it is left out" for r in old]
        if caught:
            drafts += self._drafts_from_files(caught, new, run)
        elif any(event.type == LogFile.TYPE for event in loaded.events):
            raise InputError(
                f"{self._stream} has an .archeflow folder, and it is not here. Run this in the "
                "project that holds it, with LEDGER_DIR set if the ledger is elsewhere."
            )
        run = self._run_with(loaded, drafts)
        if downgrades := downgrade_drafts(run.open, self._stream, self._actor, self._notices):
            drafts += downgrades
            run = self._run_with(loaded, drafts)
        drafts += decision_drafts(run, new, self._actor, self._judge())

        step = rehearse(self._chain, loaded, drafts)
        decided: Run = step.after.states[WORKFLOW.name]
        # If an outsider signed the boundary, it is ignored, and `take_step` refuses the drafts.
        if len(decided.cycles) > len(cycles):
            cycle = decided.cycles[-1]
            _refuse_violations(step, cycle)
            require_all_heard(decided, cycle)
            if self._folder and cycle.recorded_decision == "merge":
                refuse_unheard_objections(self._folder, cycle)
            self._plan_changes(cycle, [*new, *old], with_results=True)
        self._is_new = True
        return drafts

    def _run_with(self, loaded: Loaded, drafts: list[Draft]) -> Run:
        run: Run = rehearse(self._chain, loaded, drafts).after.states[WORKFLOW.name]
        return run

    def _continuation(self, run: Run | None) -> list[Draft]:
        signer = self._chain.keyring.grant_held(self._actor, self._chain.reader.known_trust)
        return continuation_drafts(run, signer, is_asked=self._go_on)

    def _catch_up(self, folder: RunFolder, loaded: Loaded) -> RunImport:
        """Read what the run's folder has gained, as `ledger import` would."""
        shared = SharedFiles(folder)
        caught = RunImport(folder, shared, loaded, self._chain.name_with_role("importer"))
        for fault in (*shared.faults, *caught.faults):
            # Deciding without the budget or the log could miss a break.
            if fault.path == folder.config or (caught.log is None and fault.path != folder.index):
                raise fault
            self._notices.append(f"{folder.name_of(fault.path)}: {fault.fault}")
        if caught.change or (caught.log is None and caught.readings):
            how = caught.change[1] if caught.change else "it is gone"
            raise RefusedError(
                f"refused by {SOURCE_CHANGED.id}: {folder.log} is not as it was read before "
                f"({how}). Put it back; the ledger has a copy attached to its cycle.file.log.",
                code=SOURCE_CHANGED.id,
            )
        check_appendable(folder, caught.log.content if caught.log else b"")
        return caught

    def _note_ignored(self, audit: StreamAudit, since: int) -> None:
        self._notices += [
            f"entry {problem.seq}: {problem.message}"
            for problem in audit.problems
            if problem.rule in _IGNORED_EVENT_RULES and (problem.seq or 0) > since
        ]

    def _finish_last_cycle(
        self, loaded: Loaded, run: Run | None, reviews: list[Review], *, was_interrupted: bool
    ) -> None:
        """With nothing to decide, plan whatever files the last cycle still lacks."""
        if run is None or not run.cycles:
            raise self._nothing_to_decide()
        last = run.cycles[-1]
        if self._go_on and last.recorded_decision not in ("escalate", "cycle_back"):
            raise RefusedError(
                f"refused by {rules.CONTINUED_AFTER_STOP.id}: cycle {last.number} did not "
                "escalate, so the run may not go on. Start a new run.",
                code=rules.CONTINUED_AFTER_STOP.id,
            )
        before: Run | None = loaded.audit.states.get(WORKFLOW.name)
        is_archived = before is not None and last.number in before.archives
        needs_archive = self._go_on and last.recorded_decision == "escalate" and not is_archived
        if was_interrupted or needs_archive:
            self._plan_changes(last, reviews, with_results=was_interrupted)

    def _nothing_to_decide(self) -> InputError:
        how = f"Record one with `ledger emit cycle.verdict --stream {self._stream}`"
        if self._folder:
            how = f"Write one to {self._folder.artifacts / 'check-guardian.md'}"
        ignored = f" that counts ({self._notices[-1]})" if self._notices else ""
        message = f"{self._stream} has no review{ignored}. {how}, or check the run id."
        return InputError(message, code="no-reviews")

    def _drafts_from_files(
        self, caught: RunImport, reviews: list[Review], run: Run | None
    ) -> list[Draft]:
        number = len(run.cycles) + 1 if run else 1
        drafts = caught.budget() + marker_drafts(caught)
        for review in reviews:
            given = run.open.verdicts.get(review.role) if run else None
            drafts += review_drafts(caught, review, number, given, self._notices)
        return drafts

    def _plan_changes(self, cycle: Cycle, reviews: list[Review], *, with_results: bool) -> None:
        if self._folder:
            self._changes = FileChanges(self._folder, cycle, reviews)
            if with_results:
                self._changes.plan_results()
            if self._go_on or cycle.recorded_decision == "cycle_back":
                self._changes.plan_archive()

    def _update_files(self, folder: RunFolder) -> None:
        """Change the working files, add to the log, and record the archive and the longer log."""
        if self._changes:
            self._changes.carry_out()
        shared = SharedFiles(folder)
        importer = self._chain.name_with_role("importer")
        loaded = load_stream(self._chain, self._stream)
        if unwritten := RunImport(folder, shared, loaded, importer).unwritten:
            append_lines(folder, unwritten)

        def close(loaded: Loaded) -> list[Draft]:
            return (
                self._archives(folder, loaded) + RunImport(folder, shared, loaded, importer).drafts
            )

        take_step(self._chain, self._stream, close, refuses=lambda _: False)

    def _archives(self, folder: RunFolder, loaded: Loaded) -> list[Draft]:
        """Draft the record of each archive that we have filled, and not yet signed for."""
        run: Run = loaded.audit.states[WORKFLOW.name]
        return [
            make_draft(ArchiveStored.TYPE, stream=self._stream, actor=self._actor, data=listing)
            for cycle in run.cycles
            if not (cycle.event.imported_from or cycle.number in run.archives)
            and (cycle.recorded_decision == "cycle_back" or self._go_on)
            and (listing := archive_listing(folder, cycle.number))
        ]


def _refuse_violations(step: Step, cycle: Cycle) -> None:
    for problem in step.raised:
        if problem.fails and problem.seq == cycle.event.seq and problem.rule not in _NOT_OUR_DOING:
            message = f"refused by {problem.rule}: {problem.message}. Start a new run."
            raise RefusedError(message, code=problem.rule)


def _refuse_erased_stops(events: list[Event]) -> None:
    """Refuse a run with an erased boundary, which may have been a stop, or an erased verdict."""
    erased: dict[str, Event] = {}  # By signer: verdicts of the open cycle that nothing replaced.
    for event in events:
        if event.type == CycleBoundary.TYPE:
            if event.raw is None:
                raise _erased_stop(event, "ended a cycle", "Start a new run")
            erased.clear()
        elif event.type == ReviewerVerdict.TYPE and event.role != "importer":
            erased.pop(event.actor, None)
            if event.raw is None:
                erased[event.actor] = event
    for actor, event in erased.items():
        advice = f"Have {actor} give it again, or start a new run"
        raise _erased_stop(event, "was a verdict", advice)


def _erased_stop(event: Event, what: str, advice: str) -> RefusedError:
    return RefusedError(
        f"entry {event.seq} {what} and is erased, so it may have stopped the run. {advice}.",
        code="erased-stop",
    )
