"""One stream, read through the store's index with every signature checked, and folded."""

from collections import Counter
from collections.abc import Sequence

import msgspec

from ledger.chain import Chain
from ledger.format.entry import Entry
from ledger.format.times import now
from ledger.write.drafts import Draft, Receipt
from loop_ledger.projections.audit.admission import TrustFacts, trust_facts
from loop_ledger.projections.audit.streams import StreamAudit, audit_stream, events_of
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem


class Loaded(msgspec.Struct):
    entries: list[Entry]
    events: list[Event]
    facts: TrustFacts
    audit: StreamAudit


class Step(msgspec.Struct):
    drafts: Sequence[Draft]
    receipts: list[Receipt]  # Empty in a dry run, or if there was nothing to record.
    after: StreamAudit  # The stream as it stands with the drafts in it.
    raised: list[Problem]  # The problems that the drafts add.


def read_trust(chain: Chain) -> TrustFacts:
    return trust_facts(chain.reader.trust(), lambda name: events_of(chain.reader.stream(name)))


def load_stream(chain: Chain, stream: str) -> Loaded:
    entries = chain.reader.stream(stream)
    events = events_of(entries)
    facts = read_trust(chain)
    return Loaded(entries, events, facts, audit_stream(stream, events, facts))


def rehearse(chain: Chain, loaded: Loaded, drafts: Sequence[Draft]) -> Step:
    """Fold `drafts` onto a stream without writing them. This runs no rule over several streams."""
    stream = loaded.audit.stream
    events = list(loaded.events)
    seq = max([chain.reader.stored.size(), *(event.seq for event in events[-1:])])
    at = now()
    for draft in drafts:
        grant = chain.keyring.grant_held(draft.actor, chain.reader.known_trust)
        seq += 1
        if draft.stream == stream:
            signer = (grant.name, grant.role, grant.key)
            place = (seq, stream, len(events) + 1, draft.type)
            events.append(Event(*place, *signer, draft.occurred_at or at, draft.data, at))
    after = audit_stream(stream, events, loaded.facts) if drafts else loaded.audit
    return Step(drafts, [], after, newly_raised(loaded.audit.problems, after.problems))


def newly_raised(before: list[Problem], after: list[Problem]) -> list[Problem]:
    known = Counter((problem.rule, problem.seq) for problem in before)
    raised = []
    for problem in after:
        known[problem.rule, problem.seq] -= 1
        if known[problem.rule, problem.seq] < 0:
            raised.append(problem)
    return raised
