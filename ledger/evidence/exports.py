"""Writes and reads exports: JSON Lines, with header and data bytes verbatim. See docs/format.md.

An extract is the export of one stream: its entries and the trust entries, each proved to be in the
log. Its first line is {"extract":<stream>,"checkpoint":<note>}, and each entry is followed by the
line {"proof":<seq>,"path":[<base64 hashes>]}.
"""

from binascii import a2b_base64, b2a_base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import BinaryIO

import msgspec

from ledger.errors import BrokenChainError, InputError, LedgerError
from ledger.evidence.checkpoints import Checkpoint, parse_checkpoint, parse_hash, verifiers_at
from ledger.files.encodings import utf8_lines
from ledger.format.attachments import AttachmentCheck, altered_blob, attachments_in
from ledger.format.entry import (
    MAX_ATTACHMENT_SIZE,
    SALT_SIZE,
    SIGNATURE_SIZE,
    Entry,
    Record,
    decode_header,
    entry_hash,
    read_header,
)
from ledger.format.merkle import Tree, inclusion_holds
from ledger.format.public_keys import to_base64
from ledger.format.trust import Trust
from ledger.store.base import PAGE_BYTES
from ledger.store.layout import PAGE_SIZE, StoredChain
from ledger.verify import entry_checks
from ledger.verify.whole import Collect, Verified

_MAX_LINE = MAX_ATTACHMENT_SIZE * 4 // 3 + 1024


class _EntryLine(msgspec.Struct, gc=False):
    header: msgspec.Raw
    sig: bytes
    salt: bytes | None
    data: msgspec.Raw


class _BlobLine(msgspec.Struct):
    blob: str
    bytes: str


_decode_entry_line = msgspec.json.Decoder(_EntryLine).decode


def entry_line(record: Record) -> bytes:
    header, signature, body = record
    start = b'{"header":%s,"sig":"%s"' % (header, b2a_base64(signature, newline=False))
    if not body:
        return start + b',"salt":null,"data":null}'
    salt = b2a_base64(body[:SALT_SIZE], newline=False)
    return b'%s,"salt":"%s","data":%s}' % (start, salt, body[SALT_SIZE:])


def blob_line(digest: str, content: bytes) -> bytes:
    return b'{"blob":"%s","bytes":"%s"}' % (digest.encode(), b2a_base64(content, newline=False))


def export_lines(
    records: Iterable[tuple[int, Record]], stored: StoredChain, trust: Trust
) -> Iterator[bytes]:
    """A line for each numbered record, with each attachment before its first use.

    What `trust` redacts is left out, even if its erasure has not finished.
    """
    written: set[str] = set()
    for seq, record in records:
        if seq in trust.redactions:
            record = (record[0], record[1], b"")
        with suppress(ValueError, RecursionError):  # Damage is exported as it is, as evidence.
            for digest in (item.sha256 for item in attachments_in(record[2][SALT_SIZE:])):
                wanted = digest not in written and trust.blobs_erased_at.get(digest, 0) < seq
                if wanted and (content := stored.unchecked_blob(digest)) is not None:
                    written.add(digest)
                    yield blob_line(digest, content)
        yield entry_line(record)


def parse_entry_line(line: bytes) -> Record:
    """Read an entry. Raises ValueError unless it is spelled exactly as `entry_line` spells it.

    A looser reading would let a line show one thing to us and another to `jq`.
    """
    try:
        parsed = _decode_entry_line(line)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    body = parsed.salt + bytes(parsed.data) if parsed.salt else b""
    record = (bytes(parsed.header), parsed.sig, body)
    if len(parsed.sig) != SIGNATURE_SIZE or entry_line(record) != line:
        raise ValueError("it was reformatted or edited")
    return record


def parse_blob_line(line: bytes) -> tuple[str, bytes]:
    parsed = msgspec.json.decode(line, type=_BlobLine)
    content = a2b_base64(parsed.bytes)
    if blob_line(parsed.blob, content) != line:
        raise ValueError("it was reformatted or edited")
    if sha256(content).hexdigest() != parsed.blob:
        raise altered_blob(parsed.blob)
    return parsed.blob, content


def bad_line(number: int, error: Exception) -> BrokenChainError:
    return BrokenChainError(f"line {number} is not a line of an export: {error}", code="bad-line")


KeepBlob = Callable[[str, bytes], None]  # Takes an attachment, after its hash.


class ExportFile:
    """An export in a seekable file, as a source for `verify_chain`."""

    def __init__(self, file: BinaryIO, keep_blob: KeepBlob | None = None) -> None:
        self._file = file
        self._keep_blob = keep_blob
        self._blob_sizes: dict[str, int] = {}
        self._unlisted: set[str] = set()  # Blobs that no entry has asked for.

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Each line that is not blank, with its number."""
        self._file.seek(0)
        number = 0
        try:
            for number, line in enumerate(utf8_lines(self._file, _MAX_LINE, "it is too long"), 1):
                if line and not line.isspace():
                    yield number, line
        except InputError as error:
            raise bad_line(number + 1, error) from None

    def pages(self, after: int = 0) -> Iterator[list[Record]]:
        page: list[Record] = []
        size = 0
        try:
            for number, line in self.lines():
                is_blob = line[2:3] == b"b"  # It ends a page, so that no earlier entry can use it.
                if page and (len(page) == PAGE_SIZE or size > PAGE_BYTES or is_blob):
                    yield page
                    page = []
                    size = 0
                record = self.take_line(number, line)
                if record and after:
                    after -= 1
                elif record:
                    page.append(record)
                    size += len(line)
        except BrokenChainError:
            yield page
            raise
        yield page

    def take_line(self, number: int, line: bytes) -> Record | None:
        """Return an entry's record, or take note of a blob."""
        try:
            if not line.startswith(b'{"blob":'):
                return parse_entry_line(line)
            self.take_blob(*parse_blob_line(line))
        except (ValueError, RecursionError) as error:
            raise bad_line(number, error) from None
        return None

    def take_blob(self, digest: str, content: bytes) -> None:
        if digest not in self._blob_sizes:
            self._unlisted.add(digest)
            if self._keep_blob:
                self._keep_blob(digest, content)
        self._blob_sizes[digest] = len(content)

    def blob_size(self, digest: str) -> int | None:
        self._unlisted.discard(digest)
        return self._blob_sizes.get(digest)

    def stowaway_error(self, trust: Trust) -> BrokenChainError | None:
        """After a walk, find an attachment that no entry lists, and so no signature covers."""
        if stray := self._unlisted - trust.blobs_erased_at.keys():
            message = f"the export holds an attachment that no entry lists: {min(stray)}"
            return BrokenChainError(message, code="bad-attachment")
        return None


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
