"""The Act phase, from the reviews to the archive.

One append to the ledger decides a cycle. The working files and the log's lines then follow from
what was recorded, the log last, so a run that was killed is finished by the next.
"""

import os
from contextlib import nullcontext
from pathlib import Path

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.files.location import project_of
from ledger.store import DEFAULT_WAIT
from ledger.store.lock import FileLock
from ledger.text import shorten
from ledger.vocabulary.common import ArchiveStored
from ledger.vocabulary.cycle import LogFile
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.archeflow.artifacts import archive_listing
from loop_ledger.commands.sources.archeflow.catch_up import CatchUp, Shared
from loop_ledger.commands.sources.archeflow.folder import (
    FEEDBACK_NAME,
    RunFolder,
    find_run,
    is_run_id,
)
from loop_ledger.commands.sources.archeflow.log_writing import append_lines, check_appendable
from loop_ledger.commands.sources.archeflow.review import Review
from loop_ledger.commands.workflows.cycle import intake, stops
from loop_ledger.commands.workflows.cycle.filing import Filing
from loop_ledger.commands.workflows.cycle.report import ActResult
from loop_ledger.commands.workflows.cycle.ruling import ruling_drafts
from loop_ledger.commands.workflows.steps import take_step
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross.late_edits import EDITED_AFTER_VERDICT
from loop_ledger.projections.cycle import WORKFLOW, rules
from loop_ledger.projections.cycle.policy import STREAM_PREFIX
from loop_ledger.projections.cycle.state import Run
from loop_ledger.projections.model.trust_rules import SOURCE_CHANGED
from loop_ledger.projections.model.workflow import MALFORMED, NOT_A_PARTICIPANT
from loop_ledger.queries.audit.stream import Loaded, Step, load_stream, rehearse

_IGNORING = (NOT_A_PARTICIPANT.id, rules.ROLE_NOT_HELD.id, MALFORMED.id)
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
    start: Path | None = None,
) -> ActResult:
    """Decide the run's open cycle, signing as `actor`. With no new review, repeat the last answer.

    `go_on` decides nothing: it prepares the next cycle after an escalation. The run's
    `.archeflow/` folder, if it has one, is looked for from `start`, by default the working folder.
    """
    if not is_run_id(run_id := run_id.removeprefix(STREAM_PREFIX)):
        raise InputError(
            f"{shorten(run_id)!r} is not a run id. Use letters, digits, dots, dashes and "
            "underscores, as in 2026-09-01-login."
        )
    project = project_of(chain.folder) or os.path.dirname(chain.folder)
    folder = find_run(run_id, start or Path.cwd(), Path(project))
    lock = FileLock(os.path.join(chain.folder, "act.lock"), DEFAULT_WAIT)
    with lock if folder and not dry_run else nullcontext():
        return _Act(chain, STREAM_PREFIX + run_id, actor, folder, go_on).perform(dry_run=dry_run)


class _Act:
    def __init__(
        self, chain: Chain, stream: str, actor: str, folder: RunFolder | None, go_on: bool
    ) -> None:
        self._chain, self._stream, self._actor = chain, stream, actor
        self._folder, self._go_on = folder, go_on
        # What the latest call of `_decide` found.
        self._notices: list[str] = []
        self._filing: Filing | None = None
        self._is_new = False

    def perform(self, *, dry_run: bool) -> ActResult:
        step = self._step(dry_run=dry_run)
        if self._folder and not dry_run:
            self._finish(self._folder)
        run: Run = step.after.states[WORKFLOW.name]
        cycle = run.cycles[-1]
        problems = [problem for problem in step.after.problems if problem.seq == cycle.event.seq]
        problems += [p for p in step.raised if p.rule == rules.CONTINUED_WITHOUT_HUMAN.id]
        is_archived = cycle.number in run.archives
        decision = cycle.recorded_decision or cycle.derived.decision
        is_due = is_archived or cycle.number in run.continued or decision == "cycle_back"
        goes_on = self._go_on or (is_due and decision == cycle.derived.decision)
        path = None
        if self._folder and (self._filing or is_archived) and goes_on:
            path = os.path.relpath(self._folder.artifacts / FEEDBACK_NAME)
        return ActResult(run, problems, self._notices, self._is_new, goes_on, dry_run, path)

    def _step(self, *, dry_run: bool) -> Step:
        return take_step(
            self._chain,
            self._stream,
            self._decide,
            dry_run=dry_run,
            refuses=lambda problem: problem.rule in _ADVICE,
            advice=lambda problem: _ADVICE[problem.rule],
        )

    def _decide(self, loaded: Loaded) -> list[Draft]:
        self._notices, self._filing, self._is_new = [], None, False
        stops.refuse_erased_stops(loaded.events)
        caught = self._catch_up(self._folder, loaded) if self._folder else None
        drafts = list(caught.drafts) if caught else []
        audit = rehearse(self._chain, loaded, drafts).after
        run = _run_in(audit)
        cycles = run.cycles if run else []
        new, old = intake.open_reviews(caught, cycles) if caught else ([], [])
        self._notices += intake.misnamed_reviews(self._folder) if self._folder else []
        unfinished = bool(caught and caught.unwritten and cycles)
        self._note_ignored(audit, cycles[-1].event.seq if cycles else 0)
        if self._go_on or unfinished or not (new or (run and run.open.verdicts)):
            self._take_up(loaded, run, [*new, *old], unfinished=unfinished)
            return drafts + self._going_on(run) if self._go_on else drafts
        drafts += self._going_on(run)
        self._notices += [f"{r.path.name}: an earlier cycle judged it; it is left out" for r in old]
        if caught:
            drafts += self._evidence(caught, new, run)
        elif any(event.type == LogFile.TYPE for event in loaded.events):
            raise InputError(
                f"{self._stream} has an .archeflow folder, and it is not here. Run this in the "
                "project that holds it, with LEDGER_DIR set if the ledger is elsewhere."
            )
        drafts += self._ruling(loaded, drafts, new)
        run = self._checked(rehearse(self._chain, loaded, drafts), len(cycles) + 1)
        self._is_new = True
        if run:
            self._plan(run, [*new, *old], results=True)
        return drafts

    def _going_on(self, run: Run | None) -> list[Draft]:
        signer = self._chain.keyring.grant_held(self._actor, self._chain.reader.known_trust)
        return stops.going_on_drafts(run, signer, is_asked=self._go_on)

    def _catch_up(self, folder: RunFolder, loaded: Loaded) -> CatchUp:
        shared = Shared(folder)
        caught = CatchUp(folder, shared, loaded, self._chain.name_with_role("importer"))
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
            if problem.rule in _IGNORING and (problem.seq or 0) > since
        ]

    def _take_up(
        self, loaded: Loaded, run: Run | None, reviews: list[Review], *, unfinished: bool
    ) -> None:
        """There is nothing to decide, so the last cycle is the one to finish and to report."""
        if run is None or not run.cycles:
            raise self._nothing_to_decide()
        last = run.cycles[-1]
        if self._go_on and last.recorded_decision not in ("escalate", "cycle_back"):
            raise RefusedError(
                f"refused by {rules.CONTINUED_AFTER_STOP.id}: cycle {last.number} did not "
                "escalate, so the run may not go on. Start a new run.",
                code=rules.CONTINUED_AFTER_STOP.id,
            )
        is_archived = (before := _run_in(loaded.audit)) and last.number in before.archives
        is_due = self._go_on and last.recorded_decision == "escalate" and not is_archived
        if unfinished or is_due:
            self._plan(run, reviews, results=unfinished)

    def _nothing_to_decide(self) -> InputError:
        how = f"Record one with `ledger emit cycle.verdict --stream {self._stream}`"
        if self._folder:
            how = f"Write one to {self._folder.artifacts / 'check-guardian.md'}"
        ignored = f" that counts ({self._notices[-1]})" if self._notices else ""
        message = f"{self._stream} has no review{ignored}. {how}, or check the run id."
        return InputError(message, code="no-reviews")

    def _evidence(self, caught: CatchUp, reviews: list[Review], run: Run | None) -> list[Draft]:
        number, given = (len(run.cycles) + 1, run.open.verdicts) if run else (1, {})
        drafts = caught.budget() + intake.marker_drafts(caught)
        for review in reviews:
            drafts += intake.review_drafts(
                caught, review, number, given.get(review.role), self._notices
            )
        return drafts

    def _ruling(self, loaded: Loaded, drafts: list[Draft], reviews: list[Review]) -> list[Draft]:
        def run_with(more: list[Draft]) -> Run:
            run: Run = rehearse(self._chain, loaded, drafts + more).after.states[WORKFLOW.name]
            return run

        run = run_with([])
        if downgrades := intake.gate_drafts(run.open, self._stream, self._actor, self._notices):
            run = run_with(downgrades)
        return downgrades + ruling_drafts(run, reviews, self._actor)

    def _checked(self, step: Step, number: int) -> Run | None:
        """The run with cycle `number` decided, unless the actor is an outsider to it."""
        run = _run_in(step.after)
        if run is None or len(run.cycles) < number:
            return None
        for problem in step.raised:
            is_ours = problem.seq == run.cycles[-1].event.seq and problem.rule not in _NOT_OUR_DOING
            if is_ours and problem.fails:
                message = f"refused by {problem.rule}: {problem.message}. Start a new run."
                raise RefusedError(message, code=problem.rule)
        return run

    def _plan(self, run: Run, reviews: list[Review], *, results: bool) -> None:
        if self._folder:
            self._filing = Filing(self._folder, run.cycles[-1], reviews)
            if results:
                self._filing.plan_results()
            if self._go_on or run.cycles[-1].recorded_decision == "cycle_back":
                self._filing.plan_archive()

    def _finish(self, folder: RunFolder) -> None:
        if self._filing:
            self._filing.carry_out()
        shared, importer = Shared(folder), self._chain.name_with_role("importer")
        loaded = load_stream(self._chain, self._stream)
        if unwritten := CatchUp(folder, shared, loaded, importer).unwritten:
            append_lines(folder, unwritten)

        def close(loaded: Loaded) -> list[Draft]:
            return self._archives(folder, loaded) + CatchUp(folder, shared, loaded, importer).drafts

        take_step(self._chain, self._stream, close, refuses=lambda _: False)

    def _archives(self, folder: RunFolder, loaded: Loaded) -> list[Draft]:
        """For each of our own cycles whose archive is filled, and not yet signed for."""
        run: Run = loaded.audit.states[WORKFLOW.name]
        return [
            make_draft(ArchiveStored.TYPE, stream=self._stream, actor=self._actor, data=listing)
            for cycle in run.cycles
            if not (cycle.event.imported_from or cycle.number in run.archives)
            and (cycle.recorded_decision == "cycle_back" or self._go_on)
            and (listing := archive_listing(folder, cycle.number))
        ]


def _run_in(audit: StreamAudit) -> Run | None:
    return audit.states.get(WORKFLOW.name)
