"""Rebuilds a run from its stream, deriving each cycle from that cycle and those before it."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.common import ArchiveStored
from loop_ledger.projections.cycle import policy, rules
from loop_ledger.projections.cycle.consolidation import as_listed, consolidate
from loop_ledger.projections.cycle.decision import advance, derive
from loop_ledger.projections.cycle.facts import facts_of
from loop_ledger.projections.cycle.policy import (
    MERGED_STATUSES,
    STREAM_PREFIX,
    reason_against,
    role_order,
)
from loop_ledger.projections.cycle.rules import ROLE_NOT_HELD
from loop_ledger.projections.cycle.state import (
    Archive,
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

# The `cycle.choice` by which `ledger act` dates ArcheFlow's post-merge marker file.
MARKER_CHOICE = ("post_merge_marker", "FAILED")
_REPEATS_THAT_BREAK = 3


class CycleArchive(ArchiveStored):
    cycle: words.Ordinal | None = None


class RunReader:
    def __init__(self, stream: Stream, run: Run) -> None:
        self.run = run
        self.problems: list[Problem] = []
        self.records: defaultdict[int, CycleRecord] = defaultdict(CycleRecord)
        self.boundaries: list[tuple[Event, words.CycleBoundary]] = []
        self.number = 1
        self.merged: Event | None = None
        self.index_status: str | None = None
        self._participants = Participants(stream)
        self._started = self._budget_read = False
        self._holders: dict[str, str] = {}
        self._models: dict[str | None, str | None] = {}
        self._shadows: dict[tuple[str | None, str | None, int], int] = {}
        self._alarms: dict[str, str] = {}
        self._failures = 0
        self._spent = 0.0
        for event in stream.events:
            self._take(event)
        self._stamp(self.records[self.number])

    def _take(self, event: Event) -> None:
        shape, handle = READERS[event.type]
        data = event.read(shape)
        if shape is CycleArchive and getattr(data, "cycle", None) is None:
            return  # Any agent may archive other things here.
        if event.role == "agent" and (objection := self._objection(event)):
            self.problems.append(objection)
        elif data is None:
            self.problems.append(malformed(event))
        else:
            if (cost := getattr(data, "estimated_cost_usd", None)) is not None:
                self._spent += cost
                if shape is not words.AgentCompleted:
                    self._spend(event, data, cost)
            if handle:
                handle(self, event, data)

    def _objection(self, event: Event) -> Problem | None:
        """Until a run names its team, a reviewer's rejection must not be lost as an outsider's."""
        is_reviewer = not self._started and event.actor in policy.REVIEWERS
        return None if is_reviewer else self._participants.objection(event)

    def _spend(self, event: Event, data: Payload, usd: float | None) -> Cost:
        role = _role(event, getattr(data, "role", None))
        model = getattr(data, "model", None) or self._models.get(role)
        self.run.costs.append(cost := Cost(event, self.number, role, model, usd))
        return cost

    def _alarm(self, code: str, reason: str) -> None:
        self._alarms = {code: reason} | self._alarms  # A copy: earlier cycles keep their own.

    def _stamp(self, record: CycleRecord) -> None:
        record.budget_usd, record.spent_usd = self.run.budget_usd, self._spent
        record.alarms = self._alarms

    def start(self, event: Event, data: words.RunStarted) -> None:
        if self._started:
            return  # The terms of a run cannot be changed by starting it again.
        self._started, run = True, self.run
        run.task, run.budget_usd = data.task, run.budget_usd or data.budget_usd or None
        if not self.boundaries:  # Later, these would change what was already decided.
            run.workflow = data.workflow and data.workflow.lower()
            usual_limit = policy.LIMIT_OF.get(run.workflow or "", run.max_cycles)
            run.max_cycles = data.max_cycles or usual_limit
        self._holders = {role.lower(): name for role, name in data.reviewers.items()}
        if event.role == "agent":  # It may not replace a reviewer whose verdict it has seen.
            for _, verdict in run.verdicts:
                self._holders.pop(verdict.role, None)
        self._participants.invite(
            event, [*(data.team or policy.REVIEWERS), *data.reviewers.values()]
        )

    def budget(self, event: Event, data: words.BudgetSet) -> None:
        self.run.budget_usd = data.budget_usd or None
        if event.imported_from and not self._budget_read:
            # A config file has no date, so its first reading reaches back.
            self._budget_read = True
            for number, (boundary, _) in enumerate(self.boundaries, 1):
                if boundary.imported_from:
                    self.records[number].budget_usd = self.run.budget_usd

    def complete(self, event: Event, data: words.RunCompleted) -> None:
        self.run.completed, self.run.status = event, data.status

    def merge(self, event: Event, data: words.RunMerged) -> None:
        self.merged = self.merged or event

    def index(self, event: Event, data: words.IndexFile) -> None:
        self.index_status = data.status

    def agent_start(self, event: Event, data: words.AgentStarted) -> None:
        self._models[_role(event, data.role)] = data.model

    def agent_complete(self, event: Event, data: words.AgentCompleted) -> None:
        self._failures = 0
        estimate = data.estimated_cost_usd
        cost = self._spend(event, data, data.cost_usd if estimate is None else estimate)
        cost.duration_ms, cost.tokens = data.duration_ms, data.tokens

    def agent_fail(self, event: Event, data: words.AgentFailed) -> None:
        self._failures += 1
        if self._failures == _REPEATS_THAT_BREAK:
            self._alarm("agent-failures", f"{self._failures} agents in a row failed or timed out")

    def shadow(self, event: Event, data: words.ShadowDetected) -> None:
        role, number = _role(event, data.role), 1 if data.cycle is None else data.cycle
        key = role, data.shadow, number
        self._shadows[key] = times = self._shadows.get(key, 0) + 1
        if times == _REPEATS_THAT_BREAK:
            reason = f"{role} showed the shadow {data.shadow} {times} times in cycle {number}"
            self._alarm("shadow-repeat", reason)

    def choice(self, event: Event, data: words.ChoiceMade) -> None:
        if (data.what, data.chosen) == ("post_merge_test", "revert"):
            self._alarm("merge-reverted", "the merge was reverted after its tests failed")
        elif (data.what, data.chosen) == MARKER_CHOICE:
            self._alarm("post-merge-marker", "the post-merge test result reads FAILED")

    def verdict(self, event: Event, data: words.ReviewerVerdict) -> None:
        role = (data.role or self._role_held_by(event.sender)).lower()
        if event.role == "agent" and not self._holds(event.actor, role):
            holder = self._holders.get(role, f"an agent named {role}")
            message = f"{event.actor} gave the verdict of {role}, which only {holder} may give"
            self.problems.append(ROLE_NOT_HELD.at(event, f"{message}; it is ignored"))
            return
        verdict = verdict_of(event, role, data.verdict, data.findings)
        self.run.verdicts.append((self.number, verdict))
        verdicts = self.records[self.number].verdicts
        # Anyone can write a log line, so it never overrules what a reviewer signed.
        if not (
            event.imported_from and role in verdicts and not verdicts[role].event.imported_from
        ):
            verdicts[role] = verdict

    def _role_held_by(self, name: str) -> str:
        return next((role for role, holder in self._holders.items() if holder == name), name)

    def _holds(self, name: str, role: str) -> bool:
        return name == self._holders[role] if role in self._holders else name.lower() == role

    def downgrade(self, event: Event, data: words.FindingDowngraded) -> None:
        """Puts a signed verdict through the gate. An imported one has been through it already."""
        verdict = self.records[self.number].verdicts.get((data.role or "").lower())
        if verdict and not (event.imported_from or verdict.event.imported_from or verdict.gated):
            verdict.gated = True
            for finding in verdict.findings:
                if reason_against(finding):
                    finding.severity = policy.INFO

    def findings(self, event: Event, data: words.FindingsListed) -> None:
        self.records[(event.imported_from and data.cycle) or self.number].listed = data.findings

    def review_file(self, event: Event, data: words.ReviewFile) -> None:
        self.records[data.cycle].reviews[data.role] = event, data

    def convergence_file(self, event: Event, data: words.ConvergenceFile) -> None:
        self.records[data.cycle].convergence = data.convergence

    def fix(self, event: Event, data: words.FixApplied) -> None:
        self.run.fixes.append(Fix(event, self.number, data))

    def call_break(self, event: Event, data: words.BreakCalled) -> None:
        record = self.records[self.number]
        record.break_event, record.break_type = event, data.type

    def boundary(self, event: Event, data: words.CycleBoundary) -> None:
        self._stamp(self.records[self.number])
        self.boundaries.append((event, data))
        self.number += 1

    def go_on(self, event: Event, data: words.RunContinued) -> None:
        has_ended = data.cycle < self.number  # Leave cannot be given ahead of the escalation.
        if has_ended and (event.role in HUMANS or data.cycle not in self.run.continued):
            self.run.continued[data.cycle] = event

    def archive(self, event: Event, data: CycleArchive) -> None:
        number = data.cycle or 0
        if event.role != "agent" or number not in self.run.archives:
            self.run.archives[number] = Archive(event, number, data.path, data.files)


def verdict_of(
    event: Event, role: str, word: str | None, found: list[words.Reported]
) -> RoleVerdict:
    for finding in found:
        finding.severity = finding.severity.upper()
    return RoleVerdict(event, role, policy.approves(word), found)


def _role(event: Event, named: str | None) -> str | None:
    return named or (event.actor if event.role == "agent" else None)


_HANDLERS: dict[type[Payload], Callable[[RunReader, Event, Any], None] | None] = {
    words.RunStarted: RunReader.start,
    words.RunCompleted: RunReader.complete,
    words.RunMerged: RunReader.merge,
    words.BudgetSet: RunReader.budget,
    words.AgentStarted: RunReader.agent_start,
    words.AgentCompleted: RunReader.agent_complete,
    words.AgentFailed: RunReader.agent_fail,
    words.ShadowDetected: RunReader.shadow,
    words.ChoiceMade: RunReader.choice,
    words.ReviewerVerdict: RunReader.verdict,
    words.FindingDowngraded: RunReader.downgrade,
    words.FindingsListed: RunReader.findings,
    words.FixApplied: RunReader.fix,
    words.BreakCalled: RunReader.call_break,
    words.CycleBoundary: RunReader.boundary,
    words.RunContinued: RunReader.go_on,
    words.OtherLine: None,
    words.ReviewFile: RunReader.review_file,
    words.ConvergenceFile: RunReader.convergence_file,
    words.IndexFile: RunReader.index,
    CycleArchive: RunReader.archive,
}
READERS = {shape.TYPE: (shape, handle) for shape, handle in _HANDLERS.items()}


TYPES = frozenset(READERS)


def fold(stream: Stream) -> Folded[Run] | None:
    events = stream.events
    if all(event.type == ArchiveStored.TYPE for event in events):
        return None
    run = Run(stream.name, stream.name.removeprefix(STREAM_PREFIX), events[0], events[-1])
    # An import may meet a cycle's files after its boundary, so all is read before any is judged.
    reading = RunReader(stream, run)
    problems = reading.problems
    for number, (event, recorded) in enumerate(reading.boundaries, 1):
        record = _with_all_verdicts(reading.records[number])
        if record.listed is None:
            findings = consolidate(run, record.verdicts.values())
        else:
            findings = as_listed(record.listed)
        cycle = Cycle(number, event, recorded, record, derive(run, record, findings))
        problems += rules.judge_cycle(run, cycle)
        advance(run, cycle)
    run.open = _with_all_verdicts(reading.records[reading.number])
    problems += rules.judge_going_on(run)
    statuses = ["merged" if reading.merged else None, run.status, reading.index_status]
    claim = reading.merged or (run.completed if run.status in MERGED_STATUSES else None)
    problems += rules.judge_status(run, statuses, claim)
    run.status = "merged" if "merged" in statuses else run.status or reading.index_status
    return Folded(run, problems, facts=facts_of(run))


def _with_all_verdicts(record: CycleRecord) -> CycleRecord:
    """A role with no verdict event has that of its review file. They stand in role order."""
    verdicts = record.verdicts
    for role, (event, review) in record.reviews.items():
        if role not in verdicts:
            verdicts[role] = verdict_of(event, role, review.verdict, review.findings)
    record.verdicts = {role: verdicts[role] for role in sorted(verdicts, key=role_order)}
    return record
