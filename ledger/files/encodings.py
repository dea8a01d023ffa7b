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


def utf8_lines(file: BinaryIO, limit: int, too_long: str) -> Iterator[bytes]:
    """Lines without their LF or CRLF. No other character ends a line."""
    pending = bytearray()
    for block in utf8_blocks(file):
        first, *others = block.split(b"\n")
        pending += first
        if len(pending) > limit:
            raise TooLongError(too_long)
        if others:
            lines = [bytes(pending), *others]
            pending = bytearray(lines.pop())
            for line in lines:
                yield line.removesuffix(b"\r")
    if pending:
        yield bytes(pending).removesuffix(b"\r")
