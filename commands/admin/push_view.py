"""Makes the files of a view from the local ledger, while it is verified."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from ledger.chain import Chain
from ledger.errors import ConflictError
from ledger.evidence.views import ATTACHMENTS, EntryFiles, Manifest, briefs_file
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.verify.entry_checks import WITHHELD, checked_data
from ledger.vocabulary.common import SecretAllowed
from loop_ledger.commands.admin.secrets import SecretScan
from loop_ledger.projections.audit.period import Period
from loop_ledger.projections.audit.streams import Folds, audited_with
from loop_ledger.projections.audit.withheld import (
    QUERIED,
    Remainder,
    is_shown,
    queried_remainder,
    remainders_of,
    trial_of_latest,
)
from loop_ledger.projections.team.rules import BadRulesError
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.audit.sources import LedgerSource

Write = Callable[[str, bytes], None]  # A file's name and content.


class Outgoing:
    """Writes the entries and attachments at once.

    Nothing may be sent until `refuse_secrets` has returned. `pushed` is what the remote holds,
    which is not looked through again.
    """

    def __init__(
        self,
        chain: Chain,
        checks: Checks,
        write: Write,
        pushed: Manifest | None,
        *,
        with_sessions: bool,
    ) -> None:
        self.withheld = 0
        self._stored = chain.reader.stored
        self._write = write
        self._with_sessions = with_sessions
        self._secrets = SecretScan(chain)
        self._scanned = pushed.size if pushed and pushed.with_sessions >= with_sessions else 0
        self._redacted = set(chain.reader.trust().redactions)
        self._files = EntryFiles()
        self._partial_streams: dict[str, None] = {}  # Those with withheld data.
        self._attached: dict[str, list[int]] = {}  # The entries that list each attachment.
        self.history = History(LedgerSource(checks), watch=self._take).require_intact()
        if chain.reader.trust().redactions.keys() != self._redacted:
            raise ConflictError("an entry was redacted during the push. Push again.")
        for name, content in self._files.finish():
            write(name, content)
        self._write_attachments()
        basis = self.history.basis
        self.basis = sha256(f"{basis.code} {basis.trust}".encode()).hexdigest()

    def briefs(self, earlier: list[bytes]) -> dict[str, bytes]:
        """Returns the files of briefs. A stream that has not grown keeps its `earlier` lines."""
        history = self.history
        seqs = {stream: history.seqs_of(stream) for stream in self._partial_streams}
        heads = {stream: history.hash_at(own[-1]) for stream, own in seqs.items()}
        if heads and history.trust.adoptions.queries:
            heads[QUERIED] = history.hash_at(history.verified.size)
        lines: dict[str, list[bytes]] = {stream: [] for stream in heads}
        for line in earlier:
            old = msgspec.json.decode(line, type=Remainder)
            if heads.get(old.stream) == old.head:
                lines[old.stream].append(line)
        grown = [stream for stream in seqs if not lines[stream]]
        for batch in history.fold_in_workers(grown, self._encode_remainders):
            for stream, line in batch:
                lines[stream].append(line)
                self._secrets.check_brief(line, partial(history.entries, seqs[stream]))
        if lines.get(QUERIED) == []:
            lines[QUERIED] += map(msgspec.json.encode, self._queried(heads[QUERIED]))
        files: dict[str, list[bytes]] = {}
        for stream, own in lines.items():
            first_seq = 1 if stream == QUERIED else seqs[stream][0]
            files.setdefault(briefs_file(first_seq), []).extend(own)
        return {name: b"\n".join([*files[name], b""]) for name in sorted(files)}

    def refuse_secrets(self) -> None:
        """Raises if a secret would be sent. Call this after `briefs`."""
        self._secrets.refuse_unless_allowed(self.history.trust)

    def _encode_remainders(self, folds: Folds) -> list[tuple[str, bytes]]:
        history = self.history
        return [
            (audit.stream, msgspec.json.encode(remainder))
            for audit, events in folds
            for remainder in remainders_of(
                audit, events, history.trust, history.hash_at(events[-1].seq)
            )
        ]

    def _queried(self, head: str) -> Iterator[Remainder]:
        """Runs the SQL rules on new tables, since anyone with the files can edit a cache."""
        history = self.history
        yield queried_remainder(history.queried, head, tried=False)
        trial = trial_of_latest(history.trust.adoptions)
        with closing(LedgerSource(history.source.checks)) as source, suppress(BadRulesError):
            tried = History(source, trial=trial, period=Period(until=history.verified.size))
            yield queried_remainder(tried.require_intact().queried, head, tried=True)

    def _take(self, entries: list[Entry]) -> None:
        """Writes a page of entries as the view has them. Only their headers have been read."""
        whole = self._with_data(each for each in entries if self._needs_data(each))
        self._secrets.note_allowances(list(whole.values()))
        as_sent = [self._as_sent(whole.get(entry.header.seq, entry)) for entry in entries]
        for entry in as_sent:
            if entry.header.seq > self._scanned:
                self._secrets.check_entry(entry)
        for name, content in self._files.add([entry.record for entry in as_sent]):
            self._write(name, content)

    def _is_sent(self, entry: Entry) -> bool:
        return self._with_sessions or is_shown(entry.header.type, entry.role)

    def _needs_data(self, entry: Entry) -> bool:
        return self._is_sent(entry) or entry.header.type == SecretAllowed.TYPE

    def _with_data(self, entries: Iterable[Entry]) -> dict[int, Entry]:
        by_seq = {entry.header.seq: entry for entry in entries}
        for seq, (_, _, body) in zip(by_seq, self._stored.records(list(by_seq)), strict=True):
            entry = by_seq[seq]
            data = checked_data(entry.header, body)
            by_seq[seq] = replace(entry, data=data, record=(entry.record[0], entry.record[1], body))
        return by_seq

    def _as_sent(self, entry: Entry) -> Entry:
        header, signature, _ = entry.record
        if not self._is_sent(entry):
            self.withheld += 1
            self._partial_streams[audited_with(entry.header.stream)] = None
            return Entry(entry.header, entry.hash, entry.role, b"", (header, signature, WITHHELD))
        if entry.header.seq in self._redacted:  # Even if its erasure has not finished.
            return Entry(entry.header, entry.hash, entry.role, None, (header, signature, b""))
        if self._with_sessions:
            for attachment in attachments_in(entry.data):
                self._attached.setdefault(attachment.sha256, []).append(entry.header.seq)
        return entry

    def _write_attachments(self) -> None:
        erased_at = self.history.keys.blobs_erased_at
        for digest, seqs in self._attached.items():
            kept = [seq for seq in seqs if seq > erased_at.get(digest, 0)]
            if kept and (blob := self._stored.blob(digest)) is not None:
                self._write(ATTACHMENTS + digest, blob)
                if kept[0] > self._scanned:
                    self._secrets.check_attachment(blob, kept)
