"""Runs the folds. Each stream is judged from its own events and the trust facts alone."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from ledger.format.entry import Entry
from ledger.format.jsondata import mentions
from ledger.format.trust import TRUST_STREAM
from loop_ledger.projections.audit.admission import READ_TYPES, TrustFacts, admit
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS, apply_waivers
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.model.workflow import Stream


class StreamAudit(msgspec.Struct):
    stream: str
    states: dict[str, Any]  # By workflow name.
    problems: list[Problem]  # Time rules included, due or not: see `problems_as_of`.
    clock: str | None = None


def audited_with(stream: str) -> str:
    """The stream whose audit takes in the events of `stream`: nearly always itself."""
    return TRUST_STREAM if stream == TRUST_WAIVERS else stream


class History:
    """Events by stream, gathered from entries."""

    def __init__(self) -> None:
        self.streams: dict[str, list[Event]] = {}
        self._shared: dict[str, str] = {}

    def take(self, entries: Iterable[Entry]) -> None:
        streams, share = self.streams, self._shared.setdefault
        for entry in entries:
            header, raw = entry.header, entry.data
            if raw and header.type not in READ_TYPES and not mentions(raw, b"imported_from"):
                raw = b"{}"  # No rule will read it.
            event = Event(
                header.seq,
                stream := share(header.stream, header.stream),
                header.version,
                share(header.type, header.type),
                share(header.actor, header.actor),
                entry.role,
                share(header.key, header.key),
                header.occurred_at,
                raw,
            )
            if (events := streams.get(stream)) is None:
                events = streams.setdefault(audited_with(stream), [])
            events.append(event)

    def keep(self, wanted: Callable[[Event], bool]) -> None:
        kept = {name: list(filter(wanted, events)) for name, events in self.streams.items()}
        self.streams = {name: events for name, events in kept.items() if events}


def events_of(entries: Iterable[Entry]) -> list[Event]:
    """The events of one stream's entries."""
    (history := History()).take(entries)
    return [event for events in history.streams.values() for event in events]


def audit_stream(name: str, events: list[Event], facts: TrustFacts) -> StreamAudit:
    audit = StreamAudit(name, {}, [])
    admitted = admit(events, facts, audit.problems)
    first_agent = next((event.actor for event in events if event.role == "agent"), None)
    types = {event.type for event in admitted}
    for workflow in WORKFLOWS:
        if types.isdisjoint(workflow.types):
            continue
        read = [event for event in admitted if event.type in workflow.types]
        if folded := workflow.fold(Stream(name, read, first_agent)):
            audit.states[workflow.name] = folded.state
            audit.problems += folded.problems
            audit.clock = max(audit.clock or "", folded.clock or "") or None
    if audit.problems:
        audit.problems.sort(key=lambda problem: (problem.seq is None, problem.seq))
        apply_waivers(audit.problems, admitted, facts)
    return audit


def newest_clock(audits: Iterable[StreamAudit]) -> str:
    return max((audit.clock or "" for audit in audits), default="")


def problems_as_of(audit: StreamAudit, as_of: str) -> list[Problem]:
    return [problem for problem in audit.problems if problem.due is None or problem.due < as_of]
