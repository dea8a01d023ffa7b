"""A replay in little memory: once the chain is verified, its streams are read again and folded,
a few at a time. Of each, only its problems, its facts and what replay tells of it are kept.
"""

from array import array
from collections.abc import Iterable, Iterator
from functools import partial

import msgspec

from ledger.chain import Chain
from ledger.format.entry import Entry
from ledger.store.layout import StoredChain
from ledger.verify.rereading import reread
from ledger.verify.whole import WORTH_A_FORK, Verified
from loop_ledger.projections.audit.admission import TrustFacts, trust_facts
from loop_ledger.projections.audit.briefs import decode_brief, encode_brief
from loop_ledger.projections.audit.replay import (
    Account,
    Replay,
    RunQueries,
    accounts_in,
    judgement_of,
    unjudged_in,
    within,
)
from loop_ledger.projections.audit.streams import (
    EventsByStream,
    StreamAudit,
    audit_stream,
    audited_with,
)
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.audit.helped import helped
from loop_ledger.queries.audit.integrity import Checks

_BATCH = 1000  # Entries that are worth a helper's turn.
_PAGE = 250  # Entries whose data is held at once.


class _Folded(msgspec.Struct, array_like=True):
    briefs: list[bytes] = []
    accounts: list[Account] = []


class SeqsByStream:
    """Where each stream lies, by the chain's own headers. The store's index is not believed."""

    def __init__(self) -> None:
        self.streams: dict[str, array[int]] = {}

    def take(self, entries: Iterable[Entry]) -> None:
        streams = self.streams
        for entry in entries:
            if (seqs := streams.get(entry.header.stream)) is None:
                seqs = streams.setdefault(audited_with(entry.header.stream), array("q"))
            seqs.append(entry.header.seq)


def replay_lean(
    folder: str,
    placed: SeqsByStream,
    verified: Verified,
    checks: Checks,
    run_queries: RunQueries,
    trial: Trial | None,
) -> Replay:
    """It uses `placed` up. The audits of the result have no states."""
    with Chain(folder) as chain:
        stored = chain.reader.stored

        def events_in(stream: str) -> list[Event]:
            seqs = placed.streams.get(audited_with(stream), ())
            return _gather(stored, verified, seqs).events_in(stream)

        trust = trust_facts(verified.trust, events_in, frozenset(verified.bad_vouches))
        last = list(range(max(1, verified.size - 1), verified.size + 1))
        last_times = [entry.header.recorded_at for entry in _reread(stored, verified, last)]
    adoptions = trust.adoptions = trust.adoptions.trying(trial)
    batches = list(_batches(placed))
    audits: list[StreamAudit] = []
    accounts: list[Account] = []
    fold = partial(_fold, batches, verified, trust)
    may_fork = checks.may_fork and verified.size > WORTH_A_FORK
    with (
        helped(folder, fold, _Folded, may_fork=may_fork) as (_, helpers),
        checks.progress("Replaying", len(batches)) as advance,
    ):
        for done, folded in enumerate(helpers.map(range(len(batches))), 1):
            audits += map(decode_brief, folded.briefs)
            accounts += folded.accounts
            advance(done)
    queried = run_queries(adoptions.queries, None) if adoptions.queries else []
    judgement = judgement_of(audits, last_times, adoptions, queried)
    audits, problems = within(checks.stream, audits, judgement)
    if checks.stream is not None:
        accounts = [each for each in accounts if each.stream == audited_with(checks.stream)]
    return Replay(verified, audits, problems, unjudged_in(audits, judgement), judgement, accounts)


def _batches(placed: SeqsByStream) -> Iterator["array[int]"]:
    """Whole streams, in the order of their first entries."""
    batch = array("q")
    for seqs in placed.streams.values():
        batch += seqs
        if len(batch) >= _BATCH:
            yield batch
            batch = array("q")
    placed.streams.clear()
    yield batch


def _fold(
    batches: list["array[int]"],
    verified: Verified,
    trust: TrustFacts,
    stored: StoredChain,
    number: int,
) -> _Folded:
    folded = _Folded()
    for name, events in _gather(stored, verified, batches[number]).streams.items():
        audit = audit_stream(name, events, trust)
        folded.briefs.append(encode_brief(audit))
        folded.accounts += accounts_in(audit)
    return folded


def _gather(stored: StoredChain, verified: Verified, seqs: Iterable[int]) -> EventsByStream:
    gathered, intact = EventsByStream(), sorted(seq for seq in seqs if seq <= verified.size)
    for at in range(0, len(intact), _PAGE):
        gathered.take(_reread(stored, verified, intact[at : at + _PAGE]))
    return gathered


def _reread(stored: StoredChain, verified: Verified, seqs: list[int]) -> list[Entry]:
    records = stored.records(seqs)
    return [reread(record, seq, verified) for seq, record in zip(seqs, records, strict=True)]
