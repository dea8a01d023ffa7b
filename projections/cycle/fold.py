"""Rebuilds a run from its stream, deriving each cycle from that cycle and those before it."""

from ledger.vocabulary.common import ArchiveStored
from loop_ledger.projections.cycle import rules
from loop_ledger.projections.cycle.consolidation import as_listed, consolidate
from loop_ledger.projections.cycle.decision import advance, derive
from loop_ledger.projections.cycle.facts import facts_of
from loop_ledger.projections.cycle.policy import MERGED_STATUSES, STREAM_PREFIX, role_order
from loop_ledger.projections.cycle.reading import READERS, Reading, verdict_of
from loop_ledger.projections.cycle.state import Cycle, Record, Run
from loop_ledger.projections.model.workflow import Folded, Stream

TYPES = frozenset(READERS)


def fold(stream: Stream) -> Folded[Run] | None:
    events = stream.events
    if all(event.type == ArchiveStored.TYPE for event in events):
        return None
    run = Run(stream.name, stream.name.removeprefix(STREAM_PREFIX), events[0], events[-1])
    # An import may meet a cycle's files after its boundary, so all is read before any is judged.
    reading = Reading(stream, run)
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


def _with_all_verdicts(record: Record) -> Record:
    """A role with no verdict event has that of its review file. They stand in role order."""
    verdicts = record.verdicts
    for role, (event, review) in record.reviews.items():
        if role not in verdicts:
            verdicts[role] = verdict_of(event, role, review.verdict, review.findings)
    record.verdicts = {role: verdicts[role] for role in sorted(verdicts, key=role_order)}
    return record
