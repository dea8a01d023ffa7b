"""The first stage: each stream is folded from its own events and the trust facts alone."""

from collections.abc import Iterable, Iterator
from functools import cache, reduce
from operator import or_
from typing import Any

import msgspec

from ledger.format.entry import Entry
from ledger.format.jsondata import mentions
from ledger.format.trust import TRUST_STREAM
from ledger.vocabulary import may_write
from ledger.vocabulary.common import (
    RULES_STREAM,
    ArchiveStored,
    MessageSent,
    ProblemWaived,
    RulesAdopted,
    VerdictGiven,
)
from loop_ledger.projections.audit.admission import READ_TYPES, TrustFacts, admit
from loop_ledger.projections.audit.rulebook import FACTS, WORKFLOWS
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS, Waiver, read_waivers
from loop_ledger.projections.cross.conduct import signed_by_humans
from loop_ledger.projections.cross.requirements import head_waivers
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.model.workflow import Folded, Stream, Workflow
from loop_ledger.projections.session.fold import WORKFLOW as SESSIONS
from loop_ledger.projections.team.adoptions import Adoptions, void_adoptions
from loop_ledger.projections.team.facts import Adopted
from loop_ledger.projections.team.watch import fold_session

_PAST_AN_ERASURE = "Runs and loops that cannot be judged between an erased entry and its redaction"
# No rule reads the last three, but each has an SQL table.
_KEPT_TYPES = READ_TYPES | {ArchiveStored.TYPE, MessageSent.TYPE, VerdictGiven.TYPE}
_CONDENSERS = {
    event_type: workflow.condense
    for workflow in WORKFLOWS
    if workflow.condense
    for event_type in workflow.types - READ_TYPES
}


class StreamAudit(msgspec.Struct, omit_defaults=True):
    """What one stream shows by itself. Only a `Judgement` says which problems stand.

    Without its states it is called a brief. Briefs are saved, and pushed as JSON.
    """

    stream: str
    states: dict[str, Any] = {}  # By workflow name.
    problems: list[Problem] = []  # Deadlines included, due or not.
    clock: str | None = None
    facts: list[Fact] = []
    waivers: list[Waiver] = []
    unjudged: list[Unjudged] = []

    @property
    def is_judged_with_others(self) -> bool:
        return any(fact.IS_JUDGED for fact in self.facts)


Folds = Iterator[tuple[StreamAudit, list[Event]]]  # Some streams, each with its states.


def brief_of(audit: StreamAudit) -> StreamAudit:
    return msgspec.structs.replace(audit, states={})


@cache
def brief_type() -> type[StreamAudit]:
    """Returns the type to decode a brief as, which knows every kind of fact."""
    facts: Any = list.__class_getitem__(reduce(or_, FACTS))
    typed: Any = msgspec.defstruct("Brief", [("facts", facts, [])], bases=(StreamAudit,))
    return typed  # type: ignore[no-any-return]


def audited_with(stream: str) -> str:
    """Names the stream whose audit takes in the events of `stream`: nearly always itself."""
    return TRUST_STREAM if stream == TRUST_WAIVERS else stream


def events_of(entries: Iterable[Entry]) -> list[Event]:
    """Turns entries into what a fold sees. Of their data, only what is read later is kept."""
    events = []
    for entry in entries:
        header = entry.header
        event = Event(
            header.seq,
            header.stream,
            header.version,
            header.type,
            header.actor,
            entry.role,
            header.key,
            header.occurred_at,
            entry.data,
            header.recorded_at,
        )
        if event.raw and event.type not in _KEPT_TYPES:
            if condense := _CONDENSERS.get(event.type):
                condense(event)
            elif not mentions(event.raw, b"imported_from"):
                event.raw = b"{}"
        events.append(event)
    return events


def audit_stream(name: str, events: list[Event], trust: TrustFacts) -> StreamAudit:
    """Folds one stream with every workflow that reads any of its events."""
    audit = StreamAudit(name)
    admitted = admit(events, trust, audit.problems)
    erased = [] if admitted is events else erased_among(events, trust)
    first_agent = next((event.actor for event in events if event.role == "agent"), None)
    types = {event.type for event in admitted}.union(event.type for event, _ in erased)
    for workflow in WORKFLOWS:
        if types.isdisjoint(workflow.types):
            continue
        read = [event for event in admitted if event.type in workflow.types]
        gone = [(event, seq) for event, seq in erased if event.type in workflow.types]
        stream = Stream(name, read, first_agent, gone)
        if folded := _fold(workflow, stream, trust.adoptions):
            if gone:
                _withhold_guesses(workflow, stream, folded)
            audit.states[workflow.name] = folded.state
            audit.problems += folded.problems
            audit.facts += folded.facts
            audit.unjudged += folded.unjudged
            audit.clock = max(audit.clock or "", folded.clock or "") or None
    audit.facts += signed_by_humans(name, admitted)
    if ProblemWaived.TYPE in types:
        audit.facts += head_waivers(admitted, trust.is_suspect)
    if name == RULES_STREAM or RulesAdopted.TYPE in types:
        audit.problems += void_adoptions(events, trust.adoptions)
    if name == RULES_STREAM:
        audit.facts.append(Adopted(stream=name))
    # A problem of a whole run is judged where the run began, which no later entry can move.
    trust.adoptions.raise_severities(audit.problems, events[0].seq if events else 0)
    if audit.problems or audit.facts or trust.adoptions.queries:
        audit.waivers = read_waivers(admitted, trust.is_suspect)
    if undated := [problem for problem in audit.problems if problem.at is None]:
        times = {event.seq: event.occurred_at for event in events}
        for problem in undated:
            problem.at = times.get(problem.seq or 0, events[-1].occurred_at)
    return audit


def _fold(workflow: Workflow[Any], stream: Stream, adoptions: Adoptions) -> Folded[Any] | None:
    return fold_session(stream, adoptions) if workflow is SESSIONS else workflow.fold(stream)


def erased_among(events: list[Event], trust: TrustFacts) -> list[tuple[Event, int]]:
    """Returns the header of each redacted event, with the seq of its redaction."""
    return [
        (msgspec.structs.replace(event, raw=None, note=None, imported_from=None), redaction.seq)
        for event in events
        if (redaction := trust.redactions.get(event.seq)) and may_write(event.role, event.type)
    ]


def _withhold_guesses(workflow: Workflow[Any], stream: Stream, folded: Folded[Any]) -> None:
    """Drops the problems that an erased entry could explain, so that erasing accuses nobody.

    Whoever acts after the redaction can see the gap, and is judged again.
    """
    # An imported event may belong anywhere in its stream's order.
    gaps = [
        (0 if event.role == "importer" else event.seq, redacted_at)
        for event, redacted_at in stream.erased
        if not workflow.bridges(event)
    ]
    if gaps:
        folded.unjudged.append(Unjudged.at(stream.name, _PAST_AN_ERASURE, [gaps[0][1]]))
        folded.problems = [
            problem
            for problem in folded.problems
            if problem.seq is not None and not any(a <= problem.seq < b for a, b in gaps)
        ]
