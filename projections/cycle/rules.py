"""The `cycle.*` rules, which compare what a cycle recorded with what is derived for it."""

from collections.abc import Iterator
from itertools import product, zip_longest

from ledger.vocabulary.base import HUMANS
from ledger.vocabulary.cycle import ClaimedConvergence, Reported
from loop_ledger.projections.cycle import policy
from loop_ledger.projections.cycle.decision import ACTION_OF_STATUS, lack_of_approval, listing
from loop_ledger.projections.cycle.policy import (
    CRITICAL,
    GUARDIAN,
    INFO,
    UNKNOWN_FILE,
    split_location,
)
from loop_ledger.projections.cycle.state import Convergence, Cycle, Run
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

DECISION_MISMATCH = Rule("cycle.decision-mismatch", VIOLATION)
"""The boundary's decision is not the one that the rules give."""
EXIT_CONDITION_MISMATCH = Rule("cycle.exit-condition-mismatch", VIOLATION)
"""Its exit condition is not the one that the rules give."""
MERGE_WITH_CRITICAL = Rule("cycle.merge-with-critical", VIOLATION)
"""It says `merge`, and the cycle has a CRITICAL finding."""
MERGE_WITHOUT_APPROVAL = Rule("cycle.merge-without-approval", VIOLATION)
"""It says `merge`, and a reviewer did not approve or the Guardian is missing."""
CONVERGENCE_MISMATCH = Rule("cycle.convergence-mismatch", VIOLATION)
"""From cycle 2, the boundary or the convergence file claims a value that the findings do not bear
out.
"""
BREAK_MISSED = Rule("cycle.break-missed", VIOLATION)
"""A break trigger holds, and the cycle records no break."""
BREAK_UNFOUNDED = Rule("cycle.break-unfounded", VIOLATION)
"""The cycle records a break with no trigger, or calls a soft one hard or a hard one soft."""
CRITICAL_DROPPED = Rule("cycle.critical-dropped", VIOLATION)
"""A verdict reports a CRITICAL, and the merged findings have none with the file and category that
it names. An imported verdict is checked only if it names both.
"""
CONTINUED_AFTER_STOP = Rule("cycle.continued-after-stop", VIOLATION)
"""The cycle follows a `stop` or a `merge`."""
OVER_LIMIT = Rule("cycle.over-limit", VIOLATION)
"""The cycle is past the run's limit, and does not follow an `escalate`."""
NUMBER_MISMATCH = Rule("cycle.number-mismatch", VIOLATION)
"""The boundary's `cycle` is not its position among the boundaries."""
STATUS_MISMATCH = Rule("cycle.status-mismatch", VIOLATION)
"""The run is `merged` or `awaiting_merge`, and its last boundary decided otherwise, or a reviewer
objected in a cycle that never ended. Outside imports, also if there is no boundary, or the last has
no decision and the rules do not give `merge`.
"""
ROLE_NOT_HELD = Rule("cycle.role-not-held", VIOLATION)
"""An agent gives the verdict of a role that is not its own. It is reported at the verdict, which is
ignored.
"""
COUNT_MISMATCH = Rule("cycle.count-mismatch", WARNING)
"""The boundary miscounts the findings of some severity."""
CYCLES_OPEN_MISMATCH = Rule("cycle.cycles-open-mismatch", WARNING)
"""A finding's `cycles_open` is not the number of cycles in a row that have listed it."""
ROUTE_MISMATCH = Rule("cycle.route-mismatch", WARNING)
"""A finding from one reviewer, in a category of that reviewer's own, goes to the wrong agent."""
UNGATED_FINDING = Rule("cycle.ungated-finding", WARNING)
"""A review file is unreadable, or has a CRITICAL or WARNING without evidence."""
REVIEWER_MISSING = Rule("cycle.reviewer-missing", WARNING)
"""A reviewer of the workflow gave no verdict. A Guardian who finds nothing above INFO is enough,
except in the first cycle of `thorough` and after `fast` has become `standard`.
"""
REJECTED_WITHOUT_CRITICAL = Rule("cycle.rejected-without-critical", WARNING)
"""A reviewer does not approve, though no CRITICAL is open."""
BREAK_BLOCKS_APPROVAL = Rule("cycle.break-blocks-approval", WARNING)
"""Only a soft break keeps the cycle from merging."""
INCOMPLETE_RECORD = Rule("cycle.incomplete-record", WARNING)
"""The cycle has no list of merged findings, its boundary has no known decision, or it merged on an
approval that the review file contradicts.
"""
CONTINUED_WITHOUT_HUMAN = Rule("cycle.continued-without-human", WARNING)
"""The runtime or an agent, and no human, went on after an `escalate`. It is reported at the
`cycle.continued`, or else at the next boundary.
"""

_Faults = Iterator[tuple[Rule, str]]
_KNOWN_WORDS = {"status": tuple(ACTION_OF_STATUS), "action": tuple(ACTION_OF_STATUS.values())}


def judge_cycle(run: Run, cycle: Cycle) -> list[Problem]:
    """Judge a cycle against the run before it. Its problems stand at its boundary."""
    return [
        rule.at(cycle.event, f"cycle {cycle.number} {fault}")
        for faults in (
            _decision_faults(cycle),
            _sequence_faults(run, cycle),
            _break_faults(cycle),
            _count_faults(cycle),
            _findings_faults(cycle),
            _review_faults(run, cycle),
        )
        for rule, fault in faults
    ]


def judge_status(run: Run, statuses: list[str | None], claim: Event | None) -> Iterator[Problem]:
    """Judge a run that is said to have merged.

    `statuses` come from its events and the index of runs. `claim` is the event that says so.
    """
    claimed = next((status for status in statuses if status in policy.MERGED_STATUSES), None)
    if claimed and run.cycles and (last := run.cycles[-1]).recorded_decision not in (None, "merge"):
        message = f"the run's status is {claimed}, but its last cycle recorded"
        yield STATUS_MISMATCH.at(last.event, f"{message} {last.recorded_decision}; expected merge")
    elif claim and (fault := _why_undecided(run, claim)):
        yield STATUS_MISMATCH.at(claim, f"the run's status is {claimed}, but {fault}")


def judge_continuations(run: Run) -> Iterator[Problem]:
    """Judge who went on after each escalation: by saying so, or else by ending the next cycle."""
    for cycle, following in zip_longest(run.cycles, run.cycles[1:]):
        if cycle.recorded_decision != "escalate":
            continue
        event = run.continued.get(cycle.number)
        # ArcheFlow's logs do not say who went on.
        if following and not following.event.imported_from and not run.has_continued(cycle.number):
            event = following.event
        if event and event.role not in HUMANS:
            message = f"cycle {cycle.number} escalated, and {event.actor} went on, not a human"
            yield CONTINUED_WITHOUT_HUMAN.at(event, message)


def _why_undecided(run: Run, claim: Event) -> str | None:
    """Say why no decision backs a merge. Leaving one out must not get round the rules."""
    objectors = [
        role
        for role, verdict in run.open.verdicts.items()
        if verdict.event.seq < claim.seq and verdict.objects
    ]
    if objectors:
        return f"{listing(objectors)} objected in cycle {len(run.cycles) + 1}, which never ended"
    if claim.imported_from:
        return None  # Old logs record no decisions.
    if not run.cycles:
        return "no cycle was decided"
    if (last := run.cycles[-1]).recorded_decision is None and last.derived.decision != "merge":
        return f"its last cycle recorded no decision, and the rules give {last.derived.decision}"
    return None


def _criticals(findings: list[Reported]) -> list[Reported]:
    return [finding for finding in findings if finding.severity == CRITICAL]


def _decision_faults(cycle: Cycle) -> _Faults:
    derived = cycle.derived
    decision = cycle.recorded_decision
    if decision not in (None, derived.decision):
        fault = f"recorded {decision}; the rules give {derived.decision} ({derived.reason})"
        yield DECISION_MISMATCH, fault
    condition = cycle.recorded.exit_condition
    if condition != derived.exit_condition and condition in policy.EXIT_CONDITIONS:
        fault = f"recorded the exit condition {condition}; the rules give {derived.exit_condition}"
        yield EXIT_CONDITION_MISMATCH, fault
    if decision == "merge":
        if critical := [f.id for f in derived.findings if f.severity == CRITICAL]:
            yield MERGE_WITH_CRITICAL, f"recorded merge with a CRITICAL open: {listing(critical)}"
        if faults := lack_of_approval(cycle.record):
            yield MERGE_WITHOUT_APPROVAL, f"recorded merge, though {', and '.join(faults)}"
    lacking = []
    if cycle.record.listed is None:
        lacking.append("no findings file")
    if decision is None:
        lacking.append("no readable decision")
    if decision == "merge" and derived.approvable:
        lacking += [
            f"an approval that the review file of {role} does not bear out"
            for role, (_, review) in sorted(cycle.record.reviews.items())
            if review.verdict == "REJECTED" or _criticals(review.findings)
        ]
    if lacking:
        yield INCOMPLETE_RECORD, f"has {' and '.join(lacking)}"


def _sequence_faults(run: Run, cycle: Cycle) -> _Faults:
    before = run.cycles[-1].recorded_decision if run.cycles else None
    if before in ("stop", "merge"):
        yield CONTINUED_AFTER_STOP, f"follows a {before}; expected the run to end there"
    if cycle.number > run.max_cycles and before != "escalate":
        yield OVER_LIMIT, f"is past the limit of {run.max_cycles}"
    if cycle.recorded.cycle not in (None, cycle.number):
        yield NUMBER_MISMATCH, f"is recorded as cycle {cycle.recorded.cycle:g}"


def _break_faults(cycle: Cycle) -> _Faults:
    derived = cycle.derived
    record = cycle.record
    if record.break_event is None:
        if derived.triggers:
            yield BREAK_MISSED, f"recorded no break; the rules give a {derived.reason}"
    elif not derived.triggers:
        yield BREAK_UNFOUNDED, "recorded a break, but no trigger holds"
    elif record.break_type in ("hard", "soft") and record.break_type != derived.break_type:
        fault = f"recorded a {record.break_type} break; the rules give a {derived.reason}"
        yield BREAK_UNFOUNDED, fault
    if derived.break_type == "soft" and derived.approvable:
        yield BREAK_BLOCKS_APPROVAL, f"was approved, and is stopped by a {derived.reason}"


def _count_faults(cycle: Cycle) -> _Faults:
    recorded = cycle.recorded
    wrong = [
        f"{name} {claimed:g} (expected {count})"
        for name, count in cycle.derived.counts.items()
        if (claimed := getattr(recorded, name)) not in (None, count)
    ]
    if wrong:
        yield COUNT_MISMATCH, f"counted {', '.join(wrong)}"
    if derived := cycle.derived.convergence:
        claims = (cycle.record.convergence, recorded.convergence)
        if wrong := [fault for claim in claims for fault in _differences(claim, derived)]:
            yield CONVERGENCE_MISMATCH, f"recorded {', '.join(dict.fromkeys(wrong))}"


def _differences(claim: ClaimedConvergence | float | None, derived: Convergence) -> Iterator[str]:
    if claim is None:
        return
    if not isinstance(claim, ClaimedConvergence):
        claim = ClaimedConvergence(claim)
    for name in claim.__struct_fields__:
        claimed = getattr(claim, name)
        expected = getattr(derived, name)
        if claimed not in (None, expected) and claimed in _KNOWN_WORDS.get(name, (claimed,)):
            shown = claimed if isinstance(claimed, str) else f"{claimed:g}"
            yield f"{name} {shown} (expected {expected})"


def _findings_faults(cycle: Cycle) -> _Faults:
    if (listed := cycle.record.listed) is None:
        return
    findings = cycle.derived.findings
    if dropped := list(_dropped_criticals(cycle)):
        yield CRITICAL_DROPPED, f"left a CRITICAL out of its findings: {listing(dropped)}"
    ages = {finding.id: finding.cycles_open for finding in findings}
    misaged = [
        f"{entry.cycles_open:g} for {entry.id} (expected {ages[entry.id]})"
        for entry in listed
        if entry.cycles_open not in (None, ages[entry.id])
    ]
    if misaged:
        yield CYCLES_OPEN_MISMATCH, f"gives cycles_open {listing(misaged)}"
    misrouted = [
        f"{finding.id} to {finding.routes_to} (expected {expected})"
        for finding in findings
        if len(finding.source) == 1
        and (expected := policy.FIXED_ROUTES.get((finding.source[0], finding.category)))
        and finding.routes_to != expected
        and finding.routes_to in (policy.CREATOR, policy.MAKER)
    ]
    if misrouted:
        yield ROUTE_MISMATCH, f"routes {listing(misrouted)}"


def _dropped_criticals(cycle: Cycle) -> Iterator[str]:
    """Name the CRITICALs that a verdict has and the findings file lacks.

    A signed one must be listed, whatever it leaves unsaid. A log abridges its verdicts, so there
    only those with a file and a category are checked.
    """
    kept: set[tuple[str | None, str | None]] = set()
    kept_ids = set()
    for finding in cycle.derived.findings:
        if finding.severity == CRITICAL:
            kept_ids.add(finding.id)
            kept.update(product((finding.file, None), (finding.category, None)))
    for verdict in cycle.record.verdicts.values():
        for given in _criticals(verdict.findings):
            written = split_location(given.location)[0]
            file = None if written == UNKNOWN_FILE else written
            category = (given.category or "").strip().lower() or None
            is_checked = (file and category) or not verdict.event.imported_from
            if is_checked and (file, category) not in kept and given.id not in kept_ids:
                place = f"{written} ({category})" if category else written
                yield f"{verdict.role}'s in {place}"


def _review_faults(run: Run, cycle: Cycle) -> _Faults:
    verdicts = cycle.record.verdicts
    ungated = [
        f"{role}'s {'is unreadable' if review.unreadable else 'has a finding without evidence'}"
        for role, (_, review) in sorted(cycle.record.reviews.items())
        if review.unreadable or review.ungated
    ]
    if ungated:
        yield UNGATED_FINDING, f"has a review that did not pass the gate: {listing(ungated)}"
    if missing := [role for role in _reviewers_due(run, cycle) if role not in verdicts]:
        yield REVIEWER_MISSING, f"has no verdict from {', '.join(missing)}"
    against = [role for role, verdict in verdicts.items() if not verdict.approves]
    if against and not any(f.severity == CRITICAL for f in cycle.derived.findings):
        yield REJECTED_WITHOUT_CRITICAL, f"has no CRITICAL, yet {listing(against)} did not approve"


def _reviewers_due(run: Run, cycle: Cycle) -> tuple[str, ...]:
    if run.escalated:
        return policy.REVIEWERS_OF["standard"]
    guardian = cycle.record.verdicts.get(GUARDIAN)
    is_clean = guardian and all(finding.severity == INFO for finding in guardian.findings)
    if is_clean and (run.workflow, cycle.number) != ("thorough", 1):
        return (GUARDIAN,)
    return policy.REVIEWERS_OF.get(run.workflow or "", (GUARDIAN,))
