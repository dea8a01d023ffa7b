"""The first stage: each stream is folded from its own events and the trust facts alone."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ledger.format.entry import Entry
from ledger.format.jsondata import mentions
from ledger.format.trust import TRUST_STREAM
from ledger.vocabulary import may_write
from ledger.vocabulary.rules import RULES_STREAM, RulesAdopted
from loop_ledger.projections.audit.admission import READ_TYPES, TrustFacts, admit
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS, Waiver, read_waivers
from loop_ledger.projections.cross.separation import signed_by_humans
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.model.workflow import Folded, Stream, Workflow
from loop_ledger.projections.session.workflow import WORKFLOW as SESSIONS
from loop_ledger.projections.team.adoptions import Adoptions, void_adoptions
from loop_ledger.projections.team.facts import Adopted
from loop_ledger.projections.team.watching import fold_session

_PAST_AN_ERASURE = "Runs and loops that cannot be judged between an erased entry and its redaction"
_CONDENSERS = {
    event_type: workflow.condense
    for workflow in WORKFLOWS
    if workflow.condense
    for event_type in workflow.types - READ_TYPES
}


class StreamAudit(msgspec.Struct, omit_defaults=True):
    """What one stream shows by itself. Only a `Judgement` says which problems stand."""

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


def audited_with(stream: str) -> str:
    """The stream whose audit takes in the events of `stream`: nearly always itself."""
    return TRUST_STREAM if stream == TRUST_WAIVERS else stream


class EventsByStream:
    """Gathers entries, and keeps only the data that a rule reads, or whose type is in `keep`."""

    def __init__(self, keep: Iterable[str] = ()) -> None:
        self._kept_types = READ_TYPES.union(keep)
        self.streams: dict[str, list[Event]] = {}
        self._shared: dict[str, str] = {}

    def take(self, entries: Iterable[Entry]) -> None:
        streams, share = self.streams, self._shared.setdefault
        for entry in entries:
            header, raw = entry.header, entry.data
            condense = None
            if raw and header.type not in self._kept_types:
                condense = _CONDENSERS.get(header.type)
                if not condense and not mentions(raw, b"imported_from"):
                    raw = b"{}"  # No rule will read it.
            occurred_at = header.occurred_at
            event = Event(
                header.seq,
                stream := share(header.stream, header.stream),
                header.version,
                share(header.type, header.type),
                share(header.actor, header.actor),
                entry.role,
                share(header.key, header.key),
                occurred_at,
                raw,
                occurred_at if header.recorded_at == occurred_at else header.recorded_at,
            )
            if condense:
                condense(event)
            if (events := streams.get(stream)) is None:
                events = streams.setdefault(audited_with(stream), [])
            events.append(event)
            # Of a condensed event, replay needs this time only if it is one of the last two.
            if condense and len(events) > 2 and events[-3].note is not None:
                events[-3].recorded_at = None

    def events_in(self, stream: str) -> list[Event]:
        return [e for e in self.streams.get(audited_with(stream), ()) if e.stream == stream]

    def keep(self, wanted: Callable[[Event], bool]) -> None:
        kept = {name: list(filter(wanted, events)) for name, events in self.streams.items()}
        self.streams = {name: events for name, events in kept.items() if events}


def events_of(entries: Iterable[Entry]) -> list[Event]:
    """The events of one stream's entries."""
    (gathered := EventsByStream()).take(entries)
    return [event for events in gathered.streams.values() for event in events]


def audit_stream(name: str, events: list[Event], trust: TrustFacts) -> StreamAudit:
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
    if name == RULES_STREAM or RulesAdopted.TYPE in types:
        audit.problems += void_adoptions(events, trust.adoptions)
    if name == RULES_STREAM:
        audit.facts.append(Adopted(stream=name, queries=trust.adoptions.queries))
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
    return [
        (msgspec.structs.replace(event, raw=None, note=None, imported_from=None), redaction.seq)
        for event in events
        if (redaction := trust.redactions.get(event.seq)) and may_write(event.role, event.type)
    ]


def _withhold_guesses(workflow: Workflow[Any], stream: Stream, folded: Folded[Any]) -> None:
    """Erasing an entry accuses nobody else. Whoever acts after the redaction can see the gap."""
    # An imported event may belong anywhere in its stream's order.
    gaps = [
        (0 if event.role == "importer" else event.seq, redacted_at)
        for event, redacted_at in stream.erased
        if not workflow.bridges(event)
    ]
    if gaps:
        folded.unjudged.append(Unjudged(stream.name, _PAST_AN_ERASURE))
        folded.problems = [
            problem
            for problem in folded.problems
            if problem.seq is not None and not any(a <= problem.seq < b for a, b in gaps)
        ]
