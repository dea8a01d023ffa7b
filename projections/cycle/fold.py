"""Rebuilds a run from its stream: sorts its events into cycles, then derives and judges each."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.common import ArchiveStored
from loop_ledger.projections import upgrades
from loop_ledger.projections.cycle import policy, rules
from loop_ledger.projections.cycle.consolidation import as_listed, consolidate
from loop_ledger.projections.cycle.decision import advance, derive
from loop_ledger.projections.cycle.facts import facts_of
from loop_ledger.projections.cycle.state import (
    Cost,
    Cycle,
    CycleRecord,
    Fix,
    RoleVerdict,
    Run,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.model.workflow import Folded, Participants, Stream, malformed

_REPEATS_THAT_BREAK = 3


def fold(stream: Stream) -> Folded[Run] | None:
    events = stream.events
    if all(event.type == ArchiveStored.TYPE for event in events):
        return None
    run = Run(stream.name, stream.name.removeprefix(policy.STREAM_PREFIX), events[0], events[-1])
    run.has_erased_boundary = any(e.type == words.CycleBoundary.TYPE for e, _ in stream.erased)
    # An import may meet a cycle's files after its boundary, so all is read before any is judged.
    reader = _RunReader(stream, run)
    problems = reader.problems
    # A cycle is read as it was when it was decided.
    older = {n for n, (_, ended) in enumerate(reader.boundaries, 1) if ended.act_version < 2}
    for number, verdict in run.verdicts:
        _settle(verdict, is_older=number in older)
    for number, (event, recorded) in enumerate(reader.boundaries, 1):
        record = _with_all_verdicts(reader.records[number])
        if record.listed is None:
            findings = consolidate(run, record.verdicts.values())
        else:
            findings = as_listed(record.listed)
        cycle = Cycle(number, event, recorded, record, derive(run, record, findings))
        problems += rules.judge_cycle(run, cycle)
        advance(run, cycle)
    run.open = _with_all_verdicts(reader.records[reader.open_cycle])
    problems += rules.judge_continuations(run)
    statuses = ["merged" if reader.merged else None, run.status, reader.index_status]
    claim = reader.merged or (run.completed if run.status in policy.MERGED_STATUSES else None)
    problems += rules.judge_status(run, statuses, claim)
    run.status = "merged" if "merged" in statuses else run.status or reader.index_status
    return Folded(run, problems, facts=facts_of(run))


def _with_all_verdicts(record: CycleRecord) -> CycleRecord:
    """Give each role with no verdict event that of its review file, and sort them by role."""
    verdicts = record.verdicts
    for role, (event, review) in record.reviews.items():
        if role not in verdicts:
            verdicts[role] = verdict_of(event, role, review.verdict, review.findings)
    record.verdicts = {role: verdicts[role] for role in sorted(verdicts, key=policy.role_order)}
    return record


def _settle(verdict: RoleVerdict, *, is_older: bool) -> None:
    """Bring a verdict's findings to one spelling, and apply any downgrade."""
    for position, finding in enumerate(verdict.findings):
        if is_older:
            upgrades.drop_later_fields(finding)
        finding.description = finding.description or finding.title or ""
        if finding.file and not finding.location:
            line = "" if finding.line is None else f":{finding.line}"
            finding.location = finding.file + line
        if verdict.gated and policy.reason_against(finding):
            verdict.downgraded[position] = finding.severity
            finding.severity = policy.INFO


def verdict_of(
    event: Event, role: str, word: str | None, findings: list[words.Reported]
) -> RoleVerdict:
    for finding in findings:
        finding.severity = finding.severity.upper()
    return RoleVerdict(event, role, policy.approves(word), findings)


class _CycleArchive(ArchiveStored):
    cycle: words.Ordinal | None = None


class _RunReader:
    """Sorts a run's events into its cycles. It judges only who may say what."""

    def __init__(self, stream: Stream, run: Run) -> None:
        self.run = run
        self.problems: list[Problem] = []
        self.records: defaultdict[int, CycleRecord] = defaultdict(CycleRecord)
        self.boundaries: list[tuple[Event, words.CycleBoundary]] = []
        self.open_cycle = 1
        self.merged: Event | None = None
        self.index_status: str | None = None
        self._participants = Participants(stream)
        self._has_started = False
        self._has_imported_budget = False
        self._model_of_role: dict[str | None, str | None] = {}
        self._shadows: Counter[tuple[str | None, str | None, int]] = Counter()
        self._alarms: dict[str, str] = {}
        self._failures_in_a_row = 0
        self._spent_usd = 0.0
        for event in stream.events:
            self._read(event)
        self._note_totals()

    def _read(self, event: Event) -> None:
        shape, handle = _READERS[event.type]
        data = event.read(shape) or upgrades.read_older_verdict(event, shape)
        if shape is _CycleArchive and getattr(data, "cycle", None) is None:
            return  # Any agent may archive other things here.
        # Until a run names its team, a reviewer's rejection must not be lost as an outsider's.
        is_early_reviewer = not self._has_started and event.actor in policy.REVIEWERS
        if not is_early_reviewer and (objection := self._participants.objection(event)):
            self.problems.append(objection)
            return
        if data is None:
            self.problems.append(malformed(event))
            return
        if (usd := getattr(data, "estimated_cost_usd", None)) is not None:
            self._spent_usd += usd
            if shape is not words.AgentCompleted:
                self._add_cost(event, data, usd)
        if handle:
            handle(self, event, data)

    def _add_cost(self, event: Event, data: Payload, usd: float | None) -> None:
        role = _role_of(event, getattr(data, "role", None))
        model = getattr(data, "model", None) or self._model_of_role.get(role)
        self.run.costs.append(Cost(event, self.open_cycle, role, model, usd))

    def _note_totals(self) -> None:
        """Note on the open cycle what the whole run has come to."""
        record = self.records[self.open_cycle]
        record.budget_usd = self.run.budget_usd
        record.spent_usd = self._spent_usd
        record.alarms = dict(self._alarms)

    def run_started(self, event: Event, data: words.RunStarted) -> None:
        if self._has_started:
            return  # The terms of a run cannot be changed by starting it again.
        self._has_started = True
        run = self.run
        run.is_archeflows = event.imported_from is not None
        run.task = data.task
        run.budget_usd = run.budget_usd or data.budget_usd or None
        if not self.boundaries:  # Later, these would change what was already decided.
            run.workflow = data.workflow and data.workflow.lower()
            usual_limit = policy.LIMIT_OF.get(run.workflow or "", run.max_cycles)
            run.max_cycles = data.max_cycles or usual_limit
        run.reviewers = {role.lower(): name for role, name in data.reviewers.items()}
        if event.role == "agent":  # It may not replace a reviewer whose verdict it has seen.
            for _, verdict in run.verdicts:
                run.reviewers.pop(verdict.role, None)
        team = data.team or policy.REVIEWERS
        self._participants.invite(event, [*team, *data.reviewers.values()])

    def budget_set(self, event: Event, data: words.BudgetSet) -> None:
        self.run.budget_usd = data.budget_usd or None
        if event.imported_from and not self._has_imported_budget:
            # A config file has no date, so its first reading reaches back.
            self._has_imported_budget = True
            for number, (boundary, _) in enumerate(self.boundaries, 1):
                if boundary.imported_from:
                    self.records[number].budget_usd = self.run.budget_usd

    def run_completed(self, event: Event, data: words.RunCompleted) -> None:
        self.run.completed = event
        self.run.status = data.status

    def run_merged(self, event: Event, data: words.RunMerged) -> None:
        self.merged = self.merged or event

    def index_file(self, event: Event, data: words.IndexFile) -> None:
        self.index_status = data.status

    def agent_started(self, event: Event, data: words.AgentStarted) -> None:
        self._model_of_role[_role_of(event, data.role)] = data.model

    def agent_completed(self, event: Event, data: words.AgentCompleted) -> None:
        self._failures_in_a_row = 0
        estimate = data.estimated_cost_usd
        self._add_cost(event, data, data.cost_usd if estimate is None else estimate)

    def agent_failed(self, event: Event, data: words.AgentFailed) -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row == _REPEATS_THAT_BREAK:
            reason = f"{_REPEATS_THAT_BREAK} agents in a row failed or timed out"
            self._alarms.setdefault("agent-failures", reason)

    def shadow_detected(self, event: Event, data: words.ShadowDetected) -> None:
        role = _role_of(event, data.role)
        number = 1 if data.cycle is None else data.cycle
        self._shadows[role, data.shadow, number] += 1
        times = self._shadows[role, data.shadow, number]
        if times == _REPEATS_THAT_BREAK:
            reason = f"{role} showed the shadow {data.shadow} {times} times in cycle {number}"
            self._alarms.setdefault("shadow-repeat", reason)

    def choice_made(self, event: Event, data: words.ChoiceMade) -> None:
        if (data.what, data.chosen) == ("post_merge_test", "revert"):
            self._alarms["merge-reverted"] = "the merge was reverted after its tests failed"
        elif (data.what, data.chosen) == policy.MARKER_CHOICE:
            self._alarms["post-merge-marker"] = "the post-merge test result reads FAILED"

    def verdict_given(self, event: Event, data: words.ReviewerVerdict) -> None:
        assigned = (role for role, name in self.run.reviewers.items() if name == event.sender)
        role = (data.role or next(assigned, event.sender)).lower()
        if event.role == "agent" and not self._holds(event.actor, role):
            holder = self.run.reviewers.get(role, f"an agent named {role}")
            message = f"{event.actor} gave the verdict of {role}, which only {holder} may give"
            self.problems.append(rules.ROLE_NOT_HELD.at(event, f"{message}; it is ignored"))
            return
        verdict = verdict_of(event, role, data.verdict, data.findings)
        verdict.judged = data.judged
        verdict.withdrawn = data.withdrawn
        self.run.verdicts.append((self.open_cycle, verdict))
        verdicts = self.records[self.open_cycle].verdicts
        # Anyone can write a log line, so it never overrules what a reviewer signed.
        has_signed = role in verdicts and not verdicts[role].event.imported_from
        if not (event.imported_from and has_signed):
            verdicts[role] = verdict

    def _holds(self, name: str, role: str) -> bool:
        if role in self.run.reviewers:
            return name == self.run.reviewers[role]
        return name.lower() == role

    def finding_downgraded(self, event: Event, data: words.FindingDowngraded) -> None:
        """Mark a signed verdict for the evidence gate. An imported one has been through it."""
        record = self.records[self.open_cycle]
        record.downgrades.append(event)
        verdict = record.verdicts.get((data.role or "").lower())
        if verdict and not (event.imported_from or verdict.event.imported_from):
            verdict.gated = True

    def findings_listed(self, event: Event, data: words.FindingsListed) -> None:
        number = data.cycle if event.imported_from and data.cycle else self.open_cycle
        self.records[number].listed = data.findings

    def review_file(self, event: Event, data: words.ReviewFile) -> None:
        self.records[data.cycle].reviews[data.role] = event, data

    def convergence_file(self, event: Event, data: words.ConvergenceFile) -> None:
        self.records[data.cycle].convergence = data.convergence

    def fix_applied(self, event: Event, data: words.FixApplied) -> None:
        self.run.fixes.append(Fix(self.open_cycle, data))

    def break_called(self, event: Event, data: words.BreakCalled) -> None:
        record = self.records[self.open_cycle]
        record.break_event = event
        record.break_type = data.type

    def cycle_ended(self, event: Event, data: words.CycleBoundary) -> None:
        self._note_totals()
        self.boundaries.append((event, data))
        self.open_cycle += 1

    def run_continued(self, event: Event, data: words.RunContinued) -> None:
        has_ended = data.cycle < self.open_cycle  # Nobody can continue ahead of the escalation.
        if has_ended and (event.role in HUMANS or data.cycle not in self.run.continued):
            self.run.continued[data.cycle] = event

    def cycle_archived(self, event: Event, data: _CycleArchive) -> None:
        number = data.cycle or 0
        if event.role != "agent" or number not in self.run.archives:
            self.run.archives[number] = event


def _role_of(event: Event, named: str | None) -> str | None:
    return named or (event.actor if event.role == "agent" else None)


_HANDLERS: dict[type[Payload], Callable[[_RunReader, Event, Any], None] | None] = {
    words.RunStarted: _RunReader.run_started,
    words.RunCompleted: _RunReader.run_completed,
    words.RunMerged: _RunReader.run_merged,
    words.BudgetSet: _RunReader.budget_set,
    words.AgentStarted: _RunReader.agent_started,
    words.AgentCompleted: _RunReader.agent_completed,
    words.AgentFailed: _RunReader.agent_failed,
    words.ShadowDetected: _RunReader.shadow_detected,
    words.ChoiceMade: _RunReader.choice_made,
    words.ReviewerVerdict: _RunReader.verdict_given,
    words.FindingDowngraded: _RunReader.finding_downgraded,
    words.FindingsListed: _RunReader.findings_listed,
    words.FixApplied: _RunReader.fix_applied,
    words.BreakCalled: _RunReader.break_called,
    words.CycleBoundary: _RunReader.cycle_ended,
    words.RunContinued: _RunReader.run_continued,
    words.OtherLine: None,  # Only its cost counts.
    words.ReviewFile: _RunReader.review_file,
    words.ConvergenceFile: _RunReader.convergence_file,
    words.IndexFile: _RunReader.index_file,
    _CycleArchive: _RunReader.cycle_archived,
}
_READERS = {shape.TYPE: (shape, handle) for shape, handle in _HANDLERS.items()}
TYPES = frozenset(_READERS)
