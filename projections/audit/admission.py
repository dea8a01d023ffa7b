"""Which events a fold may believe: the `trust.*` and `import.*` rules."""

from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ledger.format import jsondata
from ledger.format.trust import Grant, Redaction, Trust
from ledger.vocabulary import may_write
from ledger.vocabulary.base import Provenance
from ledger.vocabulary.common import (
    RULES_STREAM,
    CallAllowed,
    ProblemWaived,
    RulesAdopted,
    SourceChanged,
)
from loop_ledger.projections.audit.rulebook import WORKFLOWS
from loop_ledger.projections.audit.waivers import TRUST_WAIVERS, Waiver, read_waivers
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import WARNING, Problem
from loop_ledger.projections.model.trust_rules import (
    BAD_VOUCH,
    REDACTED,
    ROLE_NOT_ALLOWED,
    SOURCE_CHANGED,
    SUSPECT_KEY,
)
from loop_ledger.projections.model.workflow import malformed
from loop_ledger.projections.team.adoptions import NO_ADOPTIONS, Adoptions, Doubt, read_adoptions

# Not a session's: to erase a secret from one is routine, and its fold counts the gap.
READ_TYPES = frozenset(
    {SourceChanged.TYPE, ProblemWaived.TYPE, RulesAdopted.TYPE, CallAllowed.TYPE}
).union(*(workflow.types for workflow in WORKFLOWS if workflow.condense is None))


class TrustFacts(msgspec.Struct):
    """What the rest of the chain says about a stream's entries."""

    redactions: dict[int, Redaction] = {}
    suspects: dict[str, Grant] = {}
    bad_vouches: frozenset[int] = frozenset()
    adoptions: Adoptions = msgspec.field(default_factory=lambda: NO_ADOPTIONS)

    def digest(self) -> str:
        """Sums up all of this that a saved audit rests on."""
        doubts = [self.redactions, self.suspects, self.adoptions.basis]
        return sha256(msgspec.json.encode(doubts)).hexdigest()

    def is_suspect(self, event: Event) -> bool:
        grant = self.suspects.get(event.key)
        return grant is not None and event.seq >= (grant.suspect_since or 0)

    def doubt_of(self, event: Event) -> Doubt | None:
        if redaction := self.redactions.get(event.seq):
            return Doubt(f"entry {redaction.seq} erased them", redaction.seq)
        if self.is_suspect(event):
            return Doubt("the key is suspect", self.suspects[event.key].suspected_at)
        return None


def trust_facts(
    trust: Trust,
    events_in: Callable[[str], list[Event]],
    bad_vouches: frozenset[int] = frozenset(),
) -> TrustFacts:
    """Works out the doubts about keys and entries, and the rules that were adopted.

    `events_in` reads a stream: that of the team's rules and, once a key is suspect, the waivers.
    """
    facts = TrustFacts(trust.redactions, suspect_keys(trust), bad_vouches)
    events = events_in(TRUST_WAIVERS) if facts.suspects else []
    for _ in events:  # Accepting one grant may make that key's own waivers count.
        accepted = [
            waiver
            for waiver in read_waivers(admit(events, facts, []), facts.is_suspect)
            if waiver.rule == SUSPECT_KEY.id
        ]
        if (suspects := suspect_keys(trust, accepted)) == facts.suspects:
            break
        facts.suspects = suspects
    facts.adoptions = read_adoptions(events_in(RULES_STREAM), facts.doubt_of)
    return facts


def suspect_keys(trust: Trust, accepted: Sequence[Waiver] = ()) -> dict[str, Grant]:
    """Returns the keys revoked with `since`, and those that they granted, unless accepted."""
    suspects = {key: grant for key, grant in trust.grants.items() if grant.suspect_since}
    if not suspects:
        return suspects
    signers = {header.seq: header.key for header, _ in trust.entries}
    for key, grant in list(trust.grants.items())[1:]:
        seq = grant.granted_seq
        granter = suspects.get(signers[grant.granted_seq])
        if granter is None or seq < (granter.suspect_since or 0):
            continue
        if not any(waiver.covers(seq) and waiver.seq > granter.suspected_at for waiver in accepted):
            suspects[key] = replace(
                grant,
                suspect_since=seq,
                suspected_at=granter.suspected_at,
                revoke_reason=f"a suspect key of {granter.name} granted it",
            )
    return suspects


def admit(events: list[Event], facts: TrustFacts, problems: list[Problem]) -> list[Event]:
    """Return the events that count, with `imported_from` filled in, and add to `problems`."""
    if _are_plain(events, facts):
        return events
    admitted = []
    has_doubts = facts.suspects or facts.bad_vouches
    for event in events:
        if has_doubts:
            problems += _doubts(event, facts)
        if event.raw is None or event.seq in facts.redactions:
            problems.append(_redacted(event, facts.redactions.get(event.seq)))
        elif not may_write(event.role, event.type):
            problems.append(_not_allowed(event, event.type))
        elif jsondata.mentions(event.raw, b"imported_from") and (fault := _read_origin(event)):
            problems.append(fault)
        else:
            admitted.append(event)
            if event.type == SourceChanged.TYPE:
                problems.append(_source_changed(event))
    return admitted


def _are_plain(events: list[Event], facts: TrustFacts) -> bool:
    """Says quickly whether no rule here could apply, as is so for most streams."""
    raws = [event.raw for event in events if event.raw]
    kinds = {(event.role, event.type) for event in events}
    return (
        len(raws) == len(events)
        and not (facts.suspects or facts.bad_vouches)
        and not (facts.redactions and any(event.seq in facts.redactions for event in events))
        and not jsondata.mentions(b"".join(raws), b"imported_from")
        and all(may_write(role, kind) and kind != SourceChanged.TYPE for role, kind in kinds)
    )


def _read_origin(event: Event) -> Problem | None:
    provenance = event.read(Provenance)
    if provenance is not None and provenance.imported_from is msgspec.UNSET:
        return None
    if event.role != "importer":
        return _not_allowed(event, "`imported_from`")
    if provenance is None:
        return malformed(event)
    event.imported_from = provenance.imported_from or None
    return None


def _doubts(event: Event, facts: TrustFacts) -> list[Problem]:
    doubts = []
    if event.seq in facts.bad_vouches:
        message = f"the signature is bad, yet a later entry by {event.actor} vouches for it"
        doubts.append(BAD_VOUCH.at(event, message))
    if facts.is_suspect(event):
        grant = facts.suspects[event.key]
        message = (
            f"signed by a key of {event.actor} that is suspect from entry {grant.suspect_since} "
            f"on ({grant.revoke_reason})"
        )
        suspect = SUSPECT_KEY.at(event, message)
        suspect.raised_by = grant.suspected_at
        doubts.append(suspect)
    return doubts


def _redacted(event: Event, redaction: Redaction | None) -> Problem:
    how = f"redacted by entry {redaction.seq} ({redaction.reason})" if redaction else "erased"
    problem = REDACTED.at(event, f"this {event.type} was {how}")
    problem.raised_by = redaction.seq if redaction else 0
    if event.type in READ_TYPES:
        problem.message += ", so the rules cannot read it"
    else:
        problem.severity = WARNING
    return problem


def _not_allowed(event: Event, what: str) -> Problem:
    message = f"{event.actor} has the role {event.role}, which may not write {what}; it is ignored"
    return ROLE_NOT_ALLOWED.at(event, message)


def _source_changed(event: Event) -> Problem:
    if (changed := event.read(SourceChanged)) is None:
        return malformed(event)
    detail = f": {changed.detail}" if changed.detail else ""
    message = f"{changed.source} is not as it was imported before ({changed.change}){detail}"
    return SOURCE_CHANGED.at(event, message)
