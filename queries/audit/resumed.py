"""The history as a workflow step needs it: judged as replay would, at a cost that does not grow.

A stream is read with every signature checked, and folded afresh. What other streams say of its
subjects comes from saved briefs, which are brought up to date first.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import TypeVar

import msgspec

from ledger.chain import Chain
from ledger.format.entry import entry_hash, read_header
from ledger.format.times import now
from ledger.verify.whole import WORTH_A_FORK
from ledger.vocabulary.session import STREAM_PREFIX
from ledger.write.drafts import Draft
from loop_ledger.projections.audit.judgement import Judgement, with_neighbours
from loop_ledger.projections.audit.rulebook import JUDGED_TYPES, WITNESS_TYPES
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross import deadlines
from loop_ledger.projections.loop.facts import LoopFact, pull_subject
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.team.adoptions import Adoptions
from loop_ledger.queries.audit.changes import changes_after
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks, require_remembered_head
from loop_ledger.queries.audit.saved import Mark, SavedState, discard_saved
from loop_ledger.queries.audit.stream import (
    Loaded,
    Step,
    load_stream,
    newly_raised,
    read_trust,
    rehearse,
)
from loop_ledger.queries.source_digest import source_digest

_Result = TypeVar("_Result")
_MANY_STREAMS = 300  # From here on, one pass over the chain beats checking each signature.


class ResumedHistory:
    """Raises at once if the ledger is not the one that this user last verified."""

    def __init__(self, chain: Chain) -> None:
        require_remembered_head(chain)
        self.chain = chain
        self._saved: SavedState | None = None
        self._folder: str | None = chain.folder
        self._queried: tuple[int, list[Problem | Unjudged]] = (0, [])  # At that size.

    def load(self, stream: str) -> Loaded:
        return load_stream(self.chain, stream)

    def streams_under(self, name: str) -> list[str]:
        """The streams that have a fact with this subject or list."""
        return self._ask(lambda saved: saved.streams_under(name))

    def judge(self, audits: Sequence[StreamAudit], *, drafted_at: str | None = None) -> Judgement:
        """Right for the streams of `audits`, and for the merge of their pull requests."""
        adoptions = read_trust(self.chain).adoptions
        queried = self._run_queries(adoptions)
        if not any(audit.is_judged_with_others for audit in audits):
            return Judgement(audits, "", adoptions, queried)

        def neighbours(saved: SavedState) -> tuple[list[StreamAudit], str]:
            near = with_neighbours(audits, saved.briefs_under)
            facts = (fact for audit in near for fact in audit.facts if fact.IS_JUDGED)
            reaches = [seq for fact in facts if (seq := fact.witnessed_since()) is not None]
            if adoptions.held and any(_meets_the_gate(f) for a in audits for f in a.facts):
                reaches.append(adoptions.held[0].seq)
            if reaches and saved.unread_since(min(reaches)):
                with saved.changing():
                    self._fold(saved, saved.unread_since(min(reaches)))
                near = with_neighbours(audits, saved.briefs_under)
            return [*saved.briefs_under([pull_subject(None)]), *near], saved.clock()

        near, clock = self._ask(neighbours)
        clock = max(clock, *(audit.clock or "" for audit in audits))
        times = self._last_recorded()
        if drafted_at:
            times = [times[-1], drafted_at]
        return Judgement(near, deadlines.present(clock, times), adoptions, queried)

    def rehearse(self, loaded: Loaded, drafts: Sequence[Draft]) -> Step:
        """What replay would say if `drafts` were written now."""
        step, stream = rehearse(self.chain, loaded, drafts), loaded.audit.stream
        if drafts:
            before = self.judge([loaded.audit]).problems_of(stream)
            after = self.judge([step.after], drafted_at=now()).problems_of(stream)
            step.raised = newly_raised(before, after)
        return step

    def _run_queries(self, adoptions: Adoptions) -> list[Problem | Unjudged]:
        """They see what is recorded, so no step can be rehearsed against them."""
        if adoptions.queries and self._queried[0] != (size := self.chain.reader.stored.size()):
            from loop_ledger.queries.sql.team_queries import run_on_cache

            self._queried = (size, run_on_cache(self.chain, adoptions.queries))
        return self._queried[1]

    def _last_recorded(self) -> list[str]:
        stored = self.chain.reader.stored
        seqs = list(range(1, stored.size() + 1)[-2:])
        records = zip(seqs, stored.records(seqs), strict=True)
        return [read_header(record[0], seq).recorded_at for seq, record in records]

    def _ask(self, question: Callable[[SavedState], _Result]) -> _Result:
        try:
            self._saved = self._saved or SavedState(self._folder)
            self._catch_up(self._saved)
            return question(self._saved)
        except (sqlite3.Error, msgspec.DecodeError) as error:
            if self._folder is None:
                raise
            if not isinstance(error, sqlite3.OperationalError):  # Damaged, not just out of reach.
                with suppress(OSError):
                    discard_saved(self._folder)
            self._saved = self._folder = None
            return self._ask(question)

    def _catch_up(self, saved: SavedState) -> None:
        if saved.mark == self._present():
            return
        with saved.changing():
            present, mark = self._present(), saved.mark
            is_prefix = 0 < mark.size <= present.size and self._hash_at(mark.size) == mark.head
            if mark.basis != present.basis or not is_prefix:
                saved.clear()
                mark = Mark()
            judged, witnesses = [], {}
            changes = changes_after(self.chain.reader.stored, mark.size, present.size)
            for stream, change in changes.items():
                if change.types & JUDGED_TYPES:
                    judged.append(stream)
                elif change.types & WITNESS_TYPES or stream.startswith(STREAM_PREFIX):
                    witnesses[stream] = change.last_seq
                elif saved.has_brief(stream):  # As with a waiver.
                    judged.append(stream)
            saved.put_off(witnesses)
            self._fold(saved, judged)
            saved.mark = present

    def _fold(self, saved: SavedState, streams: list[str]) -> None:
        audits: Iterable[StreamAudit] = (self.load(stream).audit for stream in streams)
        if len(streams) > _MANY_STREAMS or self._are_much_of_the_chain(streams):
            audits = History(Checks(folder=self.chain.folder), lean=True).replay.audits
        saved.save(audits)

    def _are_much_of_the_chain(self, streams: list[str]) -> bool:
        stored = self.chain.reader.stored
        entries = sum(len(stored.seqs_of(stream)) for stream in streams)
        return entries > max(WORTH_A_FORK, stored.size() // 3)

    def _present(self) -> Mark:
        size, trust = self.chain.reader.stored.size(), read_trust(self.chain)
        doubts = msgspec.json.encode([trust.redactions, trust.suspects, trust.adoptions.basis])
        return Mark(
            sha256(doubts + source_digest().encode()).hexdigest(), size, self._hash_at(size)
        )

    def _hash_at(self, seq: int) -> str:
        return entry_hash(self.chain.reader.stored.records([seq])[0])


def _meets_the_gate(fact: Fact) -> bool:
    """Until then, no step needs to know what was done on a loop's branch."""
    if type(fact) is not LoopFact:
        return False
    return fact.merge is not None or any(standing.approved_head for standing in fact.standings)
