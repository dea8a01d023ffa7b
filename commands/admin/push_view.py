"""Makes the files of a view from the local ledger, while it is verified."""

from collections.abc import Callable, Iterator
from hashlib import sha256

import msgspec

from ledger.chain import Chain
from ledger.errors import ConflictError
from ledger.evidence.views.layout import ATTACHMENTS, WITHHELD, EntryFiles, briefs_file
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.store.layout import PAGE_SIZE
from loop_ledger.projections.audit.streams import EventsByStream, audit_stream, audited_with
from loop_ledger.projections.audit.withheld import (
    Remainder,
    Shown,
    is_shown,
    queried_remainder,
    remainder_of,
)
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks, verify
from loop_ledger.queries.source_digest import source_digest

Write = Callable[[str, bytes], None]  # A file's name and content.


class Outgoing(History):
    """Writes the entries and attachments at once. Nothing may be sent unless this returns."""

    def __init__(self, chain: Chain, checks: Checks, write: Write, *, with_sessions: bool) -> None:
        self._chain, self._write, self._with_sessions = chain, write, with_sessions
        self._spool = self._trial = None
        self._redacted = set(chain.reader.trust().redactions)
        self._files, self._shown = EntryFiles(), Shown()
        self._seqs: dict[str, list[int]] = {}
        self._attached: dict[str, int] = {}  # The last entry to list each.
        self.integrity = verify(checks, self._take)
        self.verified = self.integrity.verified
        trust = self.verified.require_intact().trust
        if trust.redactions.keys() != self._redacted:
            raise ConflictError("an entry was redacted during the push. Push again.")
        for name, content in self._files.finish():
            write(name, content)
        for digest, seq in self._attached.items():
            is_kept = trust.blobs_erased_at.get(digest, 0) < seq
            if is_kept and (blob := chain.reader.stored.blob(digest)) is not None:
                write(ATTACHMENTS + digest, blob)
        facts = self._trust = self._shown.trust_facts(trust)
        basis = [facts.redactions, facts.suspects, facts.adoptions.basis, source_digest()]
        self.basis = sha256(msgspec.json.encode(basis)).hexdigest()
        self.withheld = sum(tally.withheld for tally in self._shown.streams.values())

    def briefs(self, earlier: list[bytes]) -> dict[str, bytes]:
        """By file. `earlier` are lines on the same basis: a stream that has not grown keeps its."""
        tallies = {name: tally for name, tally in self._shown.streams.items() if tally.withheld}
        lines = {}
        for line in earlier:
            old = msgspec.json.decode(line, type=Remainder)
            if old.stream in tallies and tallies[old.stream].head == old.head:
                lines[old.stream] = line
        for remainder in self._remainders([name for name in tallies if name not in lines]):
            lines[remainder.stream] = msgspec.json.encode(remainder)
        files: dict[str, list[bytes]] = {}
        for name, tally in tallies.items():
            files.setdefault(briefs_file(tally.first_seq), []).append(lines[name] + b"\n")
        if tallies and self._trust.adoptions.queries:
            files.setdefault(briefs_file(1), []).append(
                msgspec.json.encode(self._queried()) + b"\n"
            )
        return {name: b"".join(files[name]) for name in sorted(files)}

    def _queried(self) -> Remainder:
        from loop_ledger.queries.sql.team_queries import run_on_cache

        queries, size = self._trust.adoptions.queries, self.verified.size
        found = run_on_cache(self._chain, queries)
        if self._chain.reader.stored.size() != size:  # The cache may have seen later entries.
            found = self._run_queries(queries, None)
        return queried_remainder(found, self.verified.hash_at(size))

    def _remainders(self, streams: list[str]) -> Iterator[Remainder]:
        seqs = sorted(seq for name in streams for seq in self._seqs[name])
        gathered, step = EventsByStream(), 10 * PAGE_SIZE
        for start in range(0, len(seqs), step):
            gathered.take(self.entries(set(seqs[start : start + step])))
        for name in streams:
            whole = audit_stream(name, gathered.streams.pop(name), self._trust)
            shown = self._shown.audit(name, self._trust)
            yield remainder_of(whole, shown, self._shown.streams[name].head)

    def _take(self, entries: list[Entry]) -> None:
        as_sent = [self._as_sent(entry) for entry in entries]
        for name, content in self._files.add([entry.record for entry in as_sent]):
            self._write(name, content)
        if not self._with_sessions:
            self._shown.take(as_sent)
            for entry in entries:
                self._seqs.setdefault(audited_with(entry.header.stream), []).append(
                    entry.header.seq
                )

    def _as_sent(self, entry: Entry) -> Entry:
        header, signature, _ = entry.record
        if not (self._with_sessions or is_shown(entry)):
            return Entry(entry.header, entry.hash, entry.role, b"", (header, signature, WITHHELD))
        if entry.header.seq in self._redacted:  # Even if its erasure has not finished.
            return Entry(entry.header, entry.hash, entry.role, None, (header, signature, b""))
        if self._with_sessions:
            listed = (attachment.sha256 for attachment in attachments_in(entry.data))
            self._attached.update(dict.fromkeys(listed, entry.header.seq))
        return entry
