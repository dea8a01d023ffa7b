"""Takes a workflow step under the same rules that replay applies."""

from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from ledger.chain import Chain
from ledger.errors import ConflictError, RefusedError
from ledger.format.entry import Entry
from ledger.format.times import now
from ledger.write.drafts import Draft, Receipt
from loop_ledger.projections.audit.admission import TrustFacts, trust_facts
from loop_ledger.projections.audit.streams import (
    StreamAudit,
    audit_stream,
    events_of,
    problems_as_of,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem

_ATTEMPTS = 100


class Loaded(msgspec.Struct):
    """One stream, with every signature checked, and its audit."""

    entries: list[Entry]
    events: list[Event]
    facts: TrustFacts
    audit: StreamAudit


class Step(msgspec.Struct):
    drafts: Sequence[Draft]
    receipts: list[Receipt]  # Empty in a dry run, or if there was nothing to record.
    after: StreamAudit  # The stream as it stands with the drafts in it.
    raised: list[Problem]  # The problems that the drafts add.


def load_stream(chain: Chain, stream: str) -> Loaded:
    entries = chain.reader.stream(stream)
    events, facts = events_of(entries), trust_facts(chain.reader.known_trust)
    return Loaded(entries, events, facts, audit_stream(stream, events, facts))


def take_step(
    chain: Chain,
    stream: str,
    decide: Callable[[Loaded], Sequence[Draft]],
    *,
    dry_run: bool = False,
    refuses: Callable[[Problem], bool] = lambda problem: problem.fails,
    advice: Callable[[Loaded], str] = lambda _: "Run `ledger replay` to see where it stands.",
) -> Step:
    """Load `stream`, decide, and append at the version that was read.

    `decide` runs again after a conflict, so it must have no effects. It returns no drafts if the
    step was taken before. A step that would raise a problem that `refuses` picks is refused.
    """
    for _ in range(_ATTEMPTS):
        loaded = load_stream(chain, stream)
        step = rehearse(chain, loaded, decide(loaded))
        if broken := [problem for problem in step.raised if refuses(problem)]:
            rules = "; ".join(f"{problem.rule}: {problem.message}" for problem in broken)
            raise RefusedError(f"refused by {rules}. {advice(loaded)}", code=broken[0].rule)
        if dry_run:
            return step
        try:
            step.receipts = chain.append(step.drafts, expect={stream: len(loaded.entries)})
        except ConflictError:
            continue
        return step
    raise ConflictError(f"other writers keep changing the stream {stream}. Retry.")


def rehearse(chain: Chain, loaded: Loaded, drafts: Sequence[Draft]) -> Step:
    """Fold `drafts` onto a stream without writing them."""
    stream, events = loaded.audit.stream, list(loaded.events)
    seq, at = chain.reader.stored.size(), now()
    for draft in drafts:
        grant = chain.keyring.grant_held(draft.actor, chain.reader.known_trust)
        seq += 1
        if draft.stream == stream:
            signer = (grant.name, grant.role, grant.key)
            place = (seq, stream, len(events) + 1, draft.type)
            events.append(Event(*place, *signer, draft.occurred_at or at, draft.data))
    after = audit_stream(stream, events, loaded.facts) if drafts else loaded.audit
    known = Counter((p.rule, p.seq) for p in problems_as_of(loaded.audit, loaded.audit.clock or ""))
    raised = []
    for problem in problems_as_of(after, after.clock or ""):
        known[problem.rule, problem.seq] -= 1
        if known[problem.rule, problem.seq] < 0:
            raised.append(problem)
    return Step(drafts, [], after, raised)
