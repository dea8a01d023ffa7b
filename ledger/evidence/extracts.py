"""The export of one stream: its entries and the trust entries, each proved to be in the log.

The first line is {"extract":<stream>,"checkpoint":<note>}. Each entry is followed by the line
{"proof":<seq>,"path":[<base64 hashes>]}.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ledger.errors import BrokenChainError, LedgerError
from ledger.evidence.checkpoints import Checkpoint, parse_checkpoint, parse_hash, verifiers_at
from ledger.evidence.exports import ExportFile, bad_line, export_lines
from ledger.format.attachments import AttachmentCheck
from ledger.format.entry import Entry, Record, decode_header, entry_hash, read_header
from ledger.format.merkle import Tree, inclusion_holds
from ledger.format.public_keys import to_base64
from ledger.format.trust import Trust
from ledger.store.layout import StoredChain
from ledger.verify import entry_checks
from ledger.verify.whole import Collect, Verified


class _Opening(msgspec.Struct, forbid_unknown_fields=True):
    extract: str
    checkpoint: str


class _Proof(msgspec.Struct, forbid_unknown_fields=True):
    proof: int
    path: list[str]


def extract_lines(
    stream: str, seqs: list[int], stored: StoredChain, verified: Verified, checkpoint: Checkpoint
) -> Iterator[bytes]:
    """Export `seqs`: the entries of `stream`, and the trust entries, that `checkpoint` covers."""
    yield msgspec.json.encode(_Opening(stream, checkpoint.note))
    tree = Tree(verified.leaves)
    unproved = iter(seqs)
    records = ((seq, stored.records([seq])[0]) for seq in seqs)
    for line in export_lines(records, stored, verified.trust):
        yield line
        if line.startswith(b'{"header":'):
            seq = next(unproved)
            path = tree.prove_inclusion(seq - 1, checkpoint.size)
            yield msgspec.json.encode(_Proof(seq, [to_base64(node) for node in path]))


def is_extract(export: ExportFile) -> bool:
    with suppress(BrokenChainError):
        return next(export.lines(), (0, b""))[1].startswith(b'{"extract":')
    return False


class Extract:
    """Verifies the export of one stream. Nothing vouches here, so every signature is checked."""

    def __init__(self, export: ExportFile) -> None:
        self._export = export
        self._trust = Trust()
        self._entries: list[Entry] = []
        self._attachments = AttachmentCheck(export.blob_size)
        self._version = 0
        self._seq: int | None = None  # Of the entry being checked.
        self.stream = ""
        self.checkpoint: Checkpoint | None = None

    def verify(self, collect: Collect | None = None) -> Verified:
        error: LedgerError | None = None
        try:
            self._read()
        except LedgerError as fault:
            error = fault
            error.seq = error.seq or self._seq
        entries = [e for e in self._entries if error is None or e.header.seq < (error.seq or 0)]
        if collect:
            collect(entries)
        last = entries[-1] if entries else None
        size = last.header.seq if last else 0
        return Verified(
            size=size,
            head=last.hash if last else None,
            trust=self._trust.until(size),
            error=error,
            only_stream=self.stream,
            entries_held=len(entries),
        )

    def _read(self) -> None:
        lines = self._export.lines()
        number, line = next(lines)
        try:
            opening = msgspec.json.decode(line, type=_Opening)
            self.stream = opening.extract
            checkpoint = parse_checkpoint(opening.checkpoint)
            self.checkpoint = checkpoint
            for number, line in lines:
                self._seq = None
                if record := self._export.take_line(number, line):
                    seq = decode_header(record[0]).seq
                    self._seq = seq
                    number, line = next(lines, (number + 1, b""))
                    self._take(record, seq, msgspec.json.decode(line, type=_Proof), checkpoint)
        except (ValueError, RecursionError) as error:
            raise bad_line(number, error) from None
        self._seq = None
        self._finish(checkpoint)

    def _take(self, record: Record, seq: int, proof: _Proof, checkpoint: Checkpoint) -> None:
        if self._entries and seq <= self._entries[-1].header.seq:
            raise BrokenChainError(f"entry {seq} is repeated or out of order", code="bad-seq")
        digest = entry_hash(record)
        path = [parse_hash(node) for node in proof.path]
        leaf = bytes.fromhex(digest)
        if proof.proof != seq or not inclusion_holds(
            leaf, seq - 1, checkpoint.size, path, checkpoint.root
        ):
            message = f"the proof of entry {seq} does not lead to the checkpoint"
            raise BrokenChainError(message, code="bad-proof")
        header = read_header(record[0], seq)
        if entry_checks.is_trust_entry(header):
            entry_checks.extend_trust(self._trust, record, seq)
        elif header.stream != self.stream:
            raise BrokenChainError(f"entry {seq} is of another stream", code="bad-line")
        elif header.version != self._version + 1:
            raise entry_checks.bad_version(header, self._version + 1)
        elif not self._trust.signer_of(header).signed(record):
            raise entry_checks.bad_signature(seq)
        if header.stream == self.stream:
            self._version += 1
        if (data := entry_checks.checked_data(header, record[2])) is not None:
            self._attachments.take(seq, data)
        self._entries.append(
            Entry(header, digest, self._trust.grants[header.key].role, data, record)
        )

    def _finish(self, checkpoint: Checkpoint) -> None:
        if not self._version:
            raise BrokenChainError(f"there is no entry of the stream {self.stream}", code="empty")
        checkpoint.require_signed_by(verifiers_at(self._trust, checkpoint.size))
        for entry in self._entries:
            if entry.data is None and entry.header.seq not in self._trust.redactions:
                raise entry_checks.erased_silently(entry.header.seq)
        if missing := self._attachments.first_unexplained(self._trust):
            raise missing
