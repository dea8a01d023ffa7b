"""Reads the input of `ledger emit --batch`: JSON Lines, or the same objects pretty-printed."""

from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import TooLongError, utf8_lines
from ledger.format import jsondata
from ledger.format.entry import MAX_DATA_SIZE
from ledger.write.drafts import Draft, make_draft

_MAX_TEXT = 8 * MAX_DATA_SIZE
_TOO_LONG = (
    "an event is over the limit of 1 MiB. Put one event on each line, and attach large files."
)
_FORM = 'Each event is {"type": ..., "stream": ..., "data": {...}}, maybe with "id" and "at".'


class _Item(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    type: str
    stream: str
    data: msgspec.Raw = msgspec.Raw()
    id: str | None = None
    at: str | None = None


_decode = msgspec.json.Decoder(_Item).decode
_encode = msgspec.json.Encoder().encode


def read_batch(file: BinaryIO, actor: str) -> list[Draft]:
    drafts = []
    lines = enumerate(utf8_lines(file, _MAX_TEXT, _TOO_LONG), 1)
    number = 0
    try:
        for number, line in lines:  # noqa: B007 (the handler reports it)
            try:
                item = _decode(line)
                # Text that is no longer than its own re-encoding cannot hold a field twice.
                items = [item] if len(line) <= len(_encode(item)) else _read_slowly(line, lines)
            except (ValueError, RecursionError):
                items = _read_slowly(line, lines)
            for item in items:
                data = bytes(item.data) or b"{}"
                drafts.append(
                    make_draft(
                        item.type,
                        stream=item.stream,
                        actor=actor,
                        data=data,
                        id=item.id,
                        at=item.at,
                    )
                )
    except InputError as error:
        where = f"after line {number}" if isinstance(error, TooLongError) else f"line {number}"
        raise InputError(
            f"{where}: {error.message} Nothing was written.", code=error.code
        ) from None
    return drafts


def _read_slowly(line: bytes, lines: Iterator[tuple[int, bytes]]) -> list[_Item]:
    """Read the value that starts on `line`, however many lines it takes: an event, or an array."""
    try:  # Spaces after colons and commas are the usual reason to be here.
        item = _decode(tight := msgspec.json.format(line, indent=-1))
        if len(tight) <= len(_encode(item)):
            return [item]
    except (ValueError, RecursionError):
        pass
    text = bytearray(line.removeprefix(b"\xef\xbb\xbf"))  # Joined files each bring their BOM.
    depth = jsondata.nesting(line)[0]
    while depth > 0 and (following := next(lines, None)):
        text += b"\n" + following[1]
        depth += jsondata.nesting(following[1])[0]
        if len(text) > _MAX_TEXT:
            raise TooLongError(_TOO_LONG)
    if not text.strip():
        return []
    is_array = isinstance(jsondata.parse_strictly(bytes(text)), list)
    try:
        return msgspec.json.decode(text, type=list[_Item]) if is_array else [_decode(text)]
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. {_FORM}") from None
