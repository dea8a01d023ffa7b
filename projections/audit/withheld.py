"""What a view withholds, and how a reader still gets the audit that the whole ledger gives.

The reader folds all that it is shown. For each stream with withheld data, the ledger's own machine
signs a `Remainder`: what the whole stream shows beyond that. So a remainder can add to a loop's
audit, and can take nothing from it.
"""

from collections.abc import Iterable
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from ledger.format.entry import Entry
from ledger.format.trust import TRUST_TYPES, Trust
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.rules import RULES_STREAM
from loop_ledger.projections import cycle, loop, self_review
from loop_ledger.projections.audit.admission import READ_TYPES, TrustFacts, admit, trust_facts
from loop_ledger.projections.audit.briefs import decode_brief, encode_brief
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.streams import (
    StreamAudit,
    audit_stream,
    audited_with,
    events_of,
)
from loop_ledger.projections.audit.waivers import read_waivers
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.session.workflow import WORKFLOW as SESSIONS
from loop_ledger.projections.team.adoptions import QUERY_FAILED, Adoptions, Trial
from loop_ledger.projections.team.facts import branches_of

_UNTOLD: Final = "the details are withheld, and `ledger replay` on that machine shows them"
QUERIED: Final = ""  # In place of a stream: the remainder that holds what the SQL rules gave.

# The merge gate reads none of these. An imported one is a copy of a file, with whatever that held.
_OPTIONAL: Final = (cycle.WORKFLOW.types | self_review.WORKFLOW.types) - loop.WORKFLOW.types
_NEVER_WITHHELD: Final = (READ_TYPES - _OPTIONAL) | TRUST_TYPES
_SHOWN_UNLESS_IMPORTED: Final = _OPTIONAL - {SkillCall.TYPE}
_MAY_BE_SHOWN: Final = _NEVER_WITHHELD | _SHOWN_UNLESS_IMPORTED


def is_shown(entry: Entry) -> bool:
    kind = entry.header.type
    return kind in _NEVER_WITHHELD or (kind in _SHOWN_UNLESS_IMPORTED and entry.role != "importer")


class Remainder(msgspec.Struct, omit_defaults=True):
    stream: str
    head: str  # The hash of the stream's last entry, which commits to all before it.
    brief: msgspec.Raw
    listed: dict[str, dict[str, Any]] = {}  # Its items of `replay --json`, by workflow.
    tried: bool = False  # It stands in for the other under `trial_of_latest`.


def trial_of_latest(adoptions: Adoptions) -> Trial:
    """`--rules` with the file that was adopted last. That judges the earlier entries too."""
    return Trial(replace(adoptions.held[-1], seq=0), adds=True)


class Tally(msgspec.Struct, gc=False):
    """What the headers of one stream tell."""

    first_seq: int
    head: str = ""
    first_agent: str | None = None
    withheld: int = 0
    withheld_types: set[str] = set()
    shown: list[Entry] = []


class Shown:
    """Gathers the entries of a view, in which withheld data is empty."""

    def __init__(self) -> None:
        self.streams: dict[str, Tally] = {}
        self.last_recorded: list[str] = []  # Of the last two entries.
        self.hidden: Entry | None = None  # The first that is withheld, though a view must show it.

    def take(self, entries: list[Entry]) -> None:
        streams = self.streams
        for entry in entries:
            header = entry.header
            if (tally := streams.get(header.stream)) is None:
                tally = streams.setdefault(audited_with(header.stream), Tally(header.seq))
            tally.head = entry.hash
            if entry.role == "agent" and tally.first_agent is None:
                tally.first_agent = header.actor
            if entry.data == b"":
                tally.withheld += 1
                tally.withheld_types.add(header.type)
                if header.type in _MAY_BE_SHOWN and is_shown(entry):
                    self.hidden = self.hidden or entry
            else:
                tally.shown.append(entry)
        self.last_recorded = [*self.last_recorded, *(e.header.recorded_at for e in entries[-2:])]
        del self.last_recorded[:-2]

    @property
    def withheld_types(self) -> set[str]:
        return {kind for tally in self.streams.values() for kind in tally.withheld_types}

    def trust_facts(self, trust: Trust) -> TrustFacts:
        def events_in(name: str) -> list[Event]:
            return [event for event in self._events(audited_with(name)) if event.stream == name]

        return trust_facts(trust, events_in)

    def _events(self, name: str) -> list[Event]:
        return events_of(self.streams[name].shown) if name in self.streams else []

    def audit(self, name: str, trust: TrustFacts) -> StreamAudit:
        """What the shown data tells. A workflow that lacks some of its own is not run."""
        tally, events = self.streams[name], self._events(name)
        if not tally.withheld:
            return audit_stream(name, events, trust)
        lacking = [w.types for w in WORKFLOWS if not w.types.isdisjoint(tally.withheld_types)]
        events = [event for event in events if not any(event.type in types for types in lacking)]
        if not events and name != RULES_STREAM:
            return StreamAudit(name)
        audit = audit_stream(name, [*_owner_of(name, tally), *events], trust)
        audit.waivers = read_waivers(admit(events, trust, []), trust.is_suspect)
        return audit


def _owner_of(stream: str, tally: Tally) -> Iterable[Event]:
    """A stream belongs to the first agent that wrote there, whose event may be withheld."""
    if tally.first_agent is not None:
        yield Event(0, stream, 0, "withheld", tally.first_agent, "agent", "", "", b"{}")


def remainder_of(whole: StreamAudit, shown: StreamAudit, head: str) -> Remainder:
    """A problem's message may quote a reply or a command, so it stays behind."""
    known = {(problem.rule, problem.seq, problem.message) for problem in shown.problems}
    rest = StreamAudit(
        whole.stream,
        problems=[
            replace(problem, message="")
            for problem in whole.problems
            if (problem.rule, problem.seq, problem.message) not in known
        ],
        facts=[fact for fact in whole.facts if fact not in shown.facts],
        unjudged=[item for item in whole.unjudged if item not in shown.unjudged],
    )
    if SESSIONS.name in whole.states:  # Even with no rules adopted, as a reader may bring some.
        rest.facts += [f for f in branches_of(whole.states[SESSIONS.name]) if f not in whole.facts]
    listed = {
        workflow.name: workflow.summarize(whole.states[workflow.name])
        for workflow in WORKFLOWS
        if workflow.name in whole.states.keys() - shown.states.keys()
        and workflow.lists(whole.states[workflow.name])
    }
    return Remainder(whole.stream, head, msgspec.Raw(encode_brief(rest)), listed)


def completed(shown: StreamAudit, remainder: Remainder, adoptions: Adoptions) -> StreamAudit:
    """Raises ValueError if it speaks of another stream, or for a loop. Its waivers never count."""
    rest = decode_brief(bytes(remainder.brief))
    streams = {item.stream for items in (rest.problems, rest.facts) for item in items}
    if {audited_with(stream) for stream in streams} - {shown.stream}:
        raise ValueError("it speaks of another stream")
    if loop.WORKFLOW.name in remainder.listed or any(type(f) is LoopFact for f in rest.facts):
        raise ValueError("it speaks for a review loop")
    return replace(
        shown,
        problems=shown.problems + [_explained(problem, adoptions) for problem in rest.problems],
        facts=shown.facts + rest.facts,
        unjudged=shown.unjudged + rest.unjudged,
    )


def _explained(problem: Problem, adoptions: Adoptions) -> Problem:
    """What the deed was is withheld. What a team's rule says of it is in the rules file."""
    files = (adoptions.at(problem.seq or 0), *(each.rules for each, _ in adoptions.terms()))
    said = (rule.message for file in files for rule in file.rules if rule.id == problem.rule)
    return replace(problem, message=next((f"{_UNTOLD}. {text}" for text in said), _UNTOLD))


def queried_remainder(found: list[Problem | Unjudged], head: str, *, tried: bool) -> Remainder:
    """An SQL rule's message is the adopted file's. That of a failure may quote any value."""
    problems = [item for item in found if type(item) is Problem]
    rest = StreamAudit(
        QUERIED,
        problems=[
            replace(p, message=_UNTOLD) if p.rule == QUERY_FAILED.id else p for p in problems
        ],
        unjudged=[item for item in found if type(item) is Unjudged],
    )
    return Remainder(QUERIED, head, msgspec.Raw(encode_brief(rest)), tried=tried)


def queried_in(remainder: Remainder) -> list[Problem | Unjudged]:
    rest = decode_brief(bytes(remainder.brief))
    return [*rest.problems, *rest.unjudged]
