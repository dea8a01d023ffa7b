"""This chain, verified against these anchors, and judged by the rulebook.

`History` reads every byte and believes no cache. A workflow step cannot afford that, so it asks a
`ResumedHistory`. Both hand their audits to the same `Judgement`.
"""

import gc
import marshal
import os
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import islice
from typing import IO

import msgspec
from msgspec.structs import replace

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError
from ledger.files.location import require_folder
from ledger.format.entry import Entry, Record, decode_header
from ledger.format.trust import TRUST_STREAM
from ledger.store.layout import PAGE_SIZE
from ledger.verify.rereading import changed_meanwhile, reread
from ledger.verify.whole import Collect, Verified
from loop_ledger.projections.audit.replay import Replay, replay, summarize
from loop_ledger.projections.audit.streams import EventsByStream, audited_with
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.projections.team.facts import Query
from loop_ledger.queries.audit.integrity import Checks, verify
from loop_ledger.queries.audit.lean import SeqsByStream, replay_lean
from loop_ledger.queries.inputs import open_export


class History:
    """Raises on a broken chain, unless the caller asks for its `intact_part`."""

    def __init__(
        self,
        checks: Checks,
        *,
        since: int | str | None = None,
        until: int | str | None = None,
        intact_part: bool = False,
        trial: Trial | None = None,
        lean: bool = False,
    ) -> None:
        """`checks.stream`, `since` and `until` limit the replay. All of the chain is verified.

        With `lean`, the caller needs no fold's state, which lets a large ledger be replayed in
        little memory and on several cores.
        """
        self._gathered, self._since, self._until = EventsByStream(), since, until
        self._trial = trial
        self._spool: IO[bytes] | None = None  # Of an export that can be read only once.
        if checks.file is not None and (checks.file == "-" or not os.path.isfile(checks.file)):
            self._spool = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
        was_collecting = gc.isenabled()
        gc.disable()  # This makes millions of objects and no cycles.
        try:
            lean = lean and checks.file is None and since is None and until is None
            if not (lean and self._replay_lean(checks)):
                self.integrity = verify(checks, self._take)
        finally:
            if was_collecting:
                gc.enable()
        self.verified = self.integrity.verified
        if self.verified.error and not intact_part:
            raise self.verified.error
        stream = checks.stream
        is_known = stream is None or audited_with(stream) in self._gathered.streams
        if not (is_known or self.verified.error or self.replay.audits):
            raise InputError(f"there is no stream {stream!r}. `ledger log` shows the streams.")

    def _replay_lean(self, checks: Checks) -> bool:
        """False if the entries cannot be read twice alike, as when one is redacted meanwhile."""
        self.integrity = verify(checks, (placed := SeqsByStream()).take, with_data=False)
        self.verified, folder = self.integrity.verified, checks.folder or require_folder()
        with suppress(BrokenChainError):
            given = (self.verified, checks, self._run_queries, self._trial)
            self.replay = replay_lean(folder, placed, *given)
            return True
        return False

    def _take(self, entries: list[Entry]) -> None:
        self._gathered.take(entries)
        if self._spool:
            marshal.dump([(entry.header.seq, entry.record) for entry in entries], self._spool)

    @cached_property
    def replay(self) -> Replay:
        return replay(
            self._gathered,
            self.verified,
            self._run_queries,
            trial=self._trial,
            stream=self.integrity.checks.stream,
            since=self._since,
            until=self._until,
        )

    def _run_queries(self, queries: list[Query], seqs: set[int] | None) -> list[Problem | Unjudged]:
        if not self.verified.size:
            return []
        from loop_ledger.queries.sql.cache import open_temporary
        from loop_ledger.queries.sql.team_queries import closing_if_idle, run_queries

        tables = open_temporary(partial(self.read_again, seqs=seqs), self._trial)
        with closing_if_idle(tables):
            return run_queries(tables, queries)

    def read_again(self, collect: Collect, seqs: set[int] | None = None) -> Verified:
        """Stands in for a verification of the intact part. The trust entries are never left out."""
        entries = (
            entry
            for entry in self.entries()
            if seqs is None or entry.header.seq in seqs or entry.header.stream == TRUST_STREAM
        )
        while page := list(islice(entries, PAGE_SIZE)):
            collect(page)
        return replace(self.verified, error=None)

    def not_checked(self) -> list[str]:
        return [*self.integrity.not_checked(), *self.replay.not_checked]

    def summary(self, *, strict: bool = False, encoded: bool = False) -> dict[str, object]:
        """What `replay --json` prints. With `encoded`, its items stay JSON, which is smaller."""
        integrity = self.integrity.summary(self.replay.not_checked)
        fields = summarize(self.replay, msgspec.Raw if encoded else msgspec.json.decode)
        return {"ok": self.replay.passes(strict=strict), "integrity": integrity, **fields}

    def entries(self, seqs: set[int] | None = None, *, after: int = 0) -> Iterator[Entry]:
        """Read entries again, in order. Each must still be the one that was verified."""
        last = self.verified.size if seqs is None else min(self.verified.size, max(seqs, default=0))
        if last <= after:
            return
        for seq, record in self._records(seqs, after, last):
            yield reread(record, seq, self.verified)
            if seq == last:
                return
        if seqs is None:
            raise changed_meanwhile(last)

    def _records(
        self, seqs: set[int] | None, after: int, last: int
    ) -> Iterator[tuple[int, Record]]:
        checks = self.integrity.checks
        if checks.file is not None:
            found = _spooled(self._spool) if self._spool else _exported(checks.file)
            yield from (pair for pair in found if pair[0] > after and (not seqs or pair[0] in seqs))
            return
        with Chain(checks.folder) as chain:
            stored = chain.reader.stored
            if seqs is None:
                records = (record for page in stored.pages(after) for record in page)
                yield from enumerate(records, after + 1)
            else:
                wanted = sorted(seq for seq in seqs if after < seq <= last)
                yield from zip(wanted, stored.records(wanted), strict=True)

    def evidence(self, seqs: set[int]) -> dict[int, Entry]:
        """Those of these entries that can still be read as they were verified."""
        found: dict[int, Entry] = {}
        with suppress(BrokenChainError):
            found.update((entry.header.seq, entry) for entry in self.entries(seqs))
        return found


def _spooled(spool: IO[bytes]) -> Iterator[tuple[int, Record]]:
    spool.seek(0)
    with suppress(EOFError):
        while True:
            yield from marshal.load(spool)


def _exported(path: str) -> Iterator[tuple[int, Record]]:
    seq = 0
    with open_export(path) as export:
        for number, line in export.lines():
            if line.startswith(b'{"header":') and (record := export.take_line(number, line)):
                try:
                    seq = decode_header(record[0]).seq
                except ValueError:
                    raise changed_meanwhile(seq + 1) from None
                yield seq, record
