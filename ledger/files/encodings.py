"""Reads text as people's tools write it: UTF-8 with or without a BOM, UTF-16 or UTF-32."""

import codecs
import json
from collections.abc import Iterator
from typing import BinaryIO

from ledger.errors import InputError

_BLOCK = 1 << 16


class TooLongError(InputError):
    """Reading stopped at a limit."""


def utf8_blocks(file: BinaryIO) -> Iterator[bytes]:
    """The file as UTF-8 without a BOM. Bytes that claim to be UTF-8 pass through unchecked."""
    block = file.read(_BLOCK)
    if (encoding := json.detect_encoding(block)).startswith("utf-8"):
        yield block.removeprefix(codecs.BOM_UTF8)
        while block := file.read(_BLOCK):
            yield block
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        while block:
            yield decoder.decode(block).encode()
            block = file.read(_BLOCK)
        decoder.decode(b"", final=True)
    except UnicodeError:
        raise InputError(f"the input is not valid {encoding.upper()}. Save it as UTF-8.") from None


def read_utf8(file: BinaryIO, limit: int, too_long: str) -> bytes:
    content = bytearray()
    for block in utf8_blocks(file):
        content += block
        if len(content) > limit:
            raise TooLongError(too_long)
    return bytes(content)


def split_lines(file: BinaryIO, limit: int) -> Iterator[tuple[bytes | None, bool]]:
    """Yield each line without its LF, and whether it had one. No other character ends a line.

    A line is given as None as soon as it passes `limit` bytes, and the rest of it is skipped.
    """
    pending: bytearray | None = bytearray()
    for block in utf8_blocks(file):
        first, *others = block.split(b"\n")
        if pending is not None:
            pending += first
            if len(pending) > limit:
                pending = None
                yield None, False
        if others:
            if pending is not None:
                yield bytes(pending), True
            pending = bytearray(others.pop())
            for line in others:
                yield line, True
    if pending:
        yield bytes(pending), False


def utf8_lines(file: BinaryIO, limit: int, too_long: str) -> Iterator[bytes]:
    """Yield each line without its LF or CRLF. Raises TooLongError at one over `limit` bytes."""
    for line, _ in split_lines(file, limit):
        if line is None:
            raise TooLongError(too_long)
        yield line.removesuffix(b"\r")
