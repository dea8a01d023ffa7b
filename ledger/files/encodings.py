"""Reads text as people's tools write it: UTF-8 with or without a BOM, UTF-16 or UTF-32."""

import codecs
import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO

from ledger.errors import InputError

_BLOCK = 1 << 16


class TooLongError(InputError):
    """Reading stopped at a limit."""


def utf8_blocks(file: BinaryIO) -> Iterator[bytes]:
    """Yield the file as UTF-8 without a BOM, in at least one block. UTF-8 is not checked."""
    first = file.read(_BLOCK)
    rest = iter(partial(file.read, _BLOCK), b"")
    encoding = json.detect_encoding(first)
    if encoding.startswith("utf-8"):
        yield first.removeprefix(codecs.BOM_UTF8)
        yield from rest
        return
    texts = codecs.iterdecode(chain([first], rest), encoding)
    try:
        yield next(texts, "").encode()
        yield from map(str.encode, texts)
    except UnicodeError:
        raise InputError(f"the input is not valid {encoding.upper()}. Save it as UTF-8.") from None


def read_utf8(file: BinaryIO, limit: int, too_long: str) -> bytes:
    """Read the whole file. Past `limit` bytes, raises TooLongError with the text `too_long`."""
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
