"""The files of a view, and the lines of its entries."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Final, Protocol

import msgspec

from ledger.evidence.views.manifest import bad_view
from ledger.format.entry import MAX_ATTACHMENT_SIZE, SALT_SIZE, SIGNATURE_SIZE, Record
from ledger.verify.entry_checks import WITHHELD

MANIFEST: Final = "manifest"
ENTRIES: Final = "entries/"
BRIEFS: Final = "briefs/"
ATTACHMENTS: Final = "attachments/"
MOST_FILES: Final = 1_000_000

# A file ends at a round seq, or once it is large. So a push rewrites only the last one.
_FILE_ENTRIES: Final = 500
_FILE_BYTES: Final = 4 << 20
_GROUP_ENTRIES: Final = 100_000
_LARGEST: Final = {
    MANIFEST: 1 << 20,
    ENTRIES + r"\d{6}/\d{12}": 2 * _FILE_BYTES,
    BRIEFS + r"\d{6}/\d{12}": MAX_ATTACHMENT_SIZE,
    ATTACHMENTS + "[0-9a-f]{64}": MAX_ATTACHMENT_SIZE,
}
_NULL: Final = msgspec.Raw(b"null")
_ABSENT: Final = msgspec.Raw()


class Files(Protocol):
    @property
    def sizes(self) -> Mapping[str, int]: ...

    def read(self, names: Sequence[str]) -> Iterator[bytes]: ...


class _Line(msgspec.Struct, omit_defaults=True, gc=False, rename={"sig": "signature"}):
    """Spelled unlike an export's, or the first file would pass for a shorter ledger."""

    header: msgspec.Raw
    sig: bytes
    salt: bytes | msgspec.UnsetType | None = msgspec.UNSET
    data: msgspec.Raw = _ABSENT


_decode_lines = msgspec.json.Decoder(_Line).decode_lines
_encoder = msgspec.json.Encoder()


def require_known_file(name: str, size: int) -> None:
    for pattern, largest in _LARGEST.items():
        if re.fullmatch(pattern, name, re.ASCII):
            if size > largest:
                raise bad_view(f"{name} is too large")
            return
    raise bad_view(f"it holds {name[:100]!r}, which is no file of a view")


def names_under(folder: str, files: Files) -> list[str]:
    return sorted(name for name in files.sizes if name.startswith(folder))


def briefs_file(first_seq: int) -> str:
    return _numbered(BRIEFS, first_seq - (first_seq - 1) % _FILE_ENTRIES)


def _numbered(folder: str, seq: int) -> str:
    return f"{folder}{seq // _GROUP_ENTRIES:06}/{seq:012}"


class EntryFiles:
    """Takes a chain's records in order, and gives each file's name and content once it is full."""

    def __init__(self) -> None:
        self._lines: list[_Line] = []
        self._seq = self._bytes = 0

    def add(self, records: Sequence[Record]) -> Iterator[tuple[str, bytes]]:
        for record in records:
            self._lines.append(_line_of(record))
            self._seq += 1
            self._bytes += len(record[2])
            if self._seq % _FILE_ENTRIES == 0 or self._bytes > _FILE_BYTES:
                yield from self.finish()

    def finish(self) -> Iterator[tuple[str, bytes]]:
        if lines := self._lines:
            self._lines, self._bytes = [], 0
            yield _numbered(ENTRIES, self._seq - len(lines) + 1), _encoder.encode_lines(lines)


def _line_of(record: Record) -> _Line:
    header, signature, body = record
    if body is WITHHELD:
        return _Line(msgspec.Raw(header), signature)
    if not body:
        return _Line(msgspec.Raw(header), signature, None, _NULL)
    return _Line(msgspec.Raw(header), signature, body[:SALT_SIZE], msgspec.Raw(body[SALT_SIZE:]))


def records_in(content: bytes) -> list[Record]:
    """Raises ValueError unless each line is spelled exactly as `EntryFiles` spells it."""
    lines = _decode_lines(content)
    if not lines or _encoder.encode_lines(lines) != content:
        raise ValueError("it was reformatted or edited")
    if {len(line.sig) for line in lines} != {SIGNATURE_SIZE}:
        raise ValueError("a signature has the wrong length")
    unset = msgspec.UNSET
    return [
        (
            bytes(line.header),
            line.sig,
            WITHHELD if line.salt is unset and line.data is _ABSENT else _body_of(line),
        )
        for line in lines
    ]


def _body_of(line: _Line) -> bytes:
    if line.salt is None and line.data == _NULL:
        return b""
    if type(line.salt) is not bytes or len(line.salt) != SALT_SIZE:
        raise ValueError("a salt is missing, or has the wrong length")
    return line.salt + bytes(line.data)
