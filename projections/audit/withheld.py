"""What a view withholds, and how a reader still gets the audit that the whole ledger gives.

The reader folds all that it is shown. For each stream with withheld data, the ledger's own machine
signs a `Remainder`: what the whole stream shows beyond that. So a remainder can add to a loop's
audit, and can take nothing from it.
"""

from collections.abc import Iterator
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from ledger.format.trust import TRUST_TYPES
from ledger.vocabulary.common import RULES_STREAM, SkillCall
from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections import cycle, loop, self_review
from loop_ledger.projections.audit.admission import READ_TYPES, TrustFacts, admit
from loop_ledger.projections.audit.rulebook import RULES, WORKFLOWS
from loop_ledger.projections.audit.streams import (
    StreamAudit,
    audit_stream,
    audited_with,
    brief_type,
)
from loop_ledger.projections.audit.waivers import read_waivers
from loop_ledger.projections.loop.facts import LoopFact
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.session.fold import WORKFLOW as SESSIONS
from loop_ledger.projections.team.adoptions import QUERY_FAILED, Adoptions, Trial
from loop_ledger.projections.team.facts import branches_of
from loop_ledger.projections.team.rules import PREFIX as TEAM_PREFIX

_UNTOLD: Final = "the details are withheld, and `ledger replay` on that machine shows them"
QUERIED: Final = ""  # In place of a stream: the remainder that holds what the SQL rules gave.

# The merge gate reads none of these. An imported one is a copy of a file, with whatever that held.
_OPTIONAL: Final = (cycle.WORKFLOW.types | self_review.WORKFLOW.types) - loop.WORKFLOW.types
_NEVER_WITHHELD: Final = (READ_TYPES - _OPTIONAL) | TRUST_TYPES
_SHOWN_UNLESS_IMPORTED: Final = _OPTIONAL - {SkillCall.TYPE}


def is_shown(event_type: str, role: str) -> bool:
    """Says whether every view must show the data of such an entry."""
    if event_type in _SHOWN_UNLESS_IMPORTED:
        return role != "importer"
    return event_type in _NEVER_WITHHELD


class Remainder(msgspec.Struct, omit_defaults=True):
    """A signed line of a view: what a whole stream shows beyond its shown part."""

    stream: str
    head: str  # The hash of the stream's last entry, which commits to all before it.
    brief: msgspec.Raw
    listed: dict[str, dict[str, Any]] = {}  # Its items of `replay --json`, by workflow.
    tried: bool = False  # It stands in for the other under `trial_of_latest`.


def trial_of_latest(adoptions: Adoptions) -> Trial:
    """Returns what `--rules` does with the file adopted last: it judges earlier entries too."""
    return Trial(replace(adoptions.held[-1], seq=0), adds=True)


def withholds(events: list[Event]) -> bool:
    """Says whether the data of any of these events is withheld, which leaves it empty."""
    return any(event.raw == b"" for event in events)


def _as_pushed(events: list[Event]) -> list[Event]:
    """Returns the events as the reader of a view will get them."""
    return [e if is_shown(e.type, e.role) else replace(e, raw=b"", note=None) for e in events]


def audit_shown(name: str, events: list[Event], trust: TrustFacts) -> StreamAudit:
    """Folds the shown part of a stream. A workflow that lacks some of its own data is not run."""
    withheld_types = {event.type for event in events if event.raw == b""}
    lacking = withheld_types.union(*(w.types for w in WORKFLOWS if w.types & withheld_types))
    shown = [event for event in events if event.type not in lacking]
    if not shown and name != RULES_STREAM:
        return StreamAudit(name)
    # A stream belongs to the first agent that wrote there, whose event may be withheld.
    agents = [event.actor for event in events if event.role == "agent"]
    owner = [Event(0, name, 0, "withheld", actor, "agent", "", "", b"{}") for actor in agents[:1]]
    audit = audit_stream(name, owner + shown, trust)
    audit.waivers = read_waivers(admit(shown, trust, []), trust.is_suspect)
    return audit


def remainders_of(
    whole: StreamAudit, events: list[Event], trust: TrustFacts, head: str
) -> Iterator[Remainder]:
    """Yields what a push signs of a stream: its remainder, and any under `trial_of_latest`."""
    stream = whole.stream
    pushed = _as_pushed(events)
    plain = _remainder_of(whole, audit_shown(stream, pushed, trust), head)
    yield plain
    adoptions = trust.adoptions
    if adoptions.held and events[0].seq < adoptions.held[-1].seq:
        trust = replace(trust, adoptions=adoptions.trying(trial_of_latest(adoptions)))
        whole = audit_stream(stream, events, trust)
        tried = _remainder_of(whole, audit_shown(stream, pushed, trust), head)
        if tried != plain:
            yield replace(tried, tried=True)


def _remainder_of(whole: StreamAudit, shown: StreamAudit, head: str) -> Remainder:
    """Returns what `whole` adds. A message may quote a reply or a command, so it stays behind."""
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
    return Remainder(whole.stream, head, msgspec.Raw(msgspec.json.encode(rest)), listed)


def completed(shown: StreamAudit, remainder: Remainder, adoptions: Adoptions) -> StreamAudit:
    """Adds a remainder, without its waivers, to the audit of the shown part.

    Raises ValueError if it speaks of another stream, or for a loop.
    """
    rest = msgspec.json.decode(remainder.brief, type=brief_type())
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
    gist = _gist_of(problem, adoptions)
    return replace(problem, message=f"{gist} ({_UNTOLD})" if gist else _UNTOLD)


def public_message(problem: Problem, adoptions: Adoptions) -> str:
    """Returns a message that quotes no session, and is the same from a ledger and from its view."""
    is_of_session = problem.rule.startswith(("session.", TEAM_PREFIX))
    if is_of_session or problem.stream.startswith(STREAM_PREFIX) or problem.rule == QUERY_FAILED.id:
        return _gist_of(problem, adoptions) or "`ledger replay` on its machine shows the details"
    return problem.message


def _gist_of(problem: Problem, adoptions: Adoptions) -> str:
    """Says what a problem is, from its rule and the files that it names alone."""
    files = (adoptions.at(problem.seq or 0), *(each.rules for each, _ in adoptions.terms()))
    said = (rule.message for file in files for rule in file.rules if rule.id == problem.rule)
    gist = RULES[problem.rule].gist if problem.rule in RULES else next(said, "")
    gist = gist.removesuffix(".")
    return f"{gist}: {', '.join(problem.paths)}" if gist and problem.paths else gist


def queried_remainder(found: list[Problem | Unjudged], head: str, *, tried: bool) -> Remainder:
    """Packs what the SQL rules gave. The message of a failure may quote any value, so it stays."""
    problems = [item for item in found if type(item) is Problem]
    rest = StreamAudit(
        QUERIED,
        problems=[
            replace(p, message=_UNTOLD) if p.rule == QUERY_FAILED.id else p for p in problems
        ],
        unjudged=[item for item in found if type(item) is Unjudged],
    )
    return Remainder(QUERIED, head, msgspec.Raw(msgspec.json.encode(rest)), tried=tried)


def queried_in(remainder: Remainder) -> list[Problem | Unjudged]:
    rest = msgspec.json.decode(remainder.brief, type=brief_type())
    return [*rest.problems, *rest.unjudged]
