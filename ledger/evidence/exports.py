"""The export format: JSON Lines, with header and data bytes verbatim. See docs/format.md."""

from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import BinaryIO

import msgspec

from ledger.errors import BrokenChainError, InputError
from ledger.files.encodings import utf8_lines
from ledger.format.attachments import altered_blob, attachments_in
from ledger.format.entry import MAX_ATTACHMENT_SIZE, SALT_SIZE, SIGNATURE_SIZE, Record
from ledger.format.trust import Trust
from ledger.store.base import PAGE_BYTES
from ledger.store.layout import PAGE_SIZE, StoredChain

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


class ExportFile:
    """An export in a seekable file, as a source for `verify_chain`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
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
