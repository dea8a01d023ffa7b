"""Reads the JSON records in a host's files. A line that cannot be read costs only itself."""

import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Literal, cast

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import read_utf8, split_lines

Record = dict[str, Any]
Fault = Literal["damaged", "torn", "long"]

MAX_LINE = 32 << 20
_MAX_DOCUMENT = 256 << 20
_FIRST_LOOK = 256 << 10
_LAST_LOOK = 16 << 20
_decode = msgspec.json.Decoder().decode


def records_in(path: Path) -> Iterator[tuple[int, int, Record | Fault]]:
    """Yield each line's number, size and content. A `.json` file is one record."""
    with _unpacked(path) if path.suffix == ".zst" else path.open("rb") as file:
        if path.suffix == ".json":
            whole = read_utf8(file, _MAX_DOCUMENT, "it is over 256 MiB")
            yield 1, len(whole), _parse(whole) or "torn"
            return
        for number, (line, is_ended) in enumerate(split_lines(file, MAX_LINE), 1):
            if line is None:
                yield number, 0, "long"
            elif (record := _parse(line)) is not None:
                yield number, len(line), record
            elif line.strip():
                yield number, 0, "damaged" if is_ended else "torn"


@contextmanager
def _unpacked(path: Path) -> Iterator[BinaryIO]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.open(path) as file:
            yield cast(BinaryIO, file)
    except (zstd.ZstdError, EOFError) as error:
        raise InputError(f"it is not whole Zstandard data ({error})") from None


def last_records_with(path: str | None, word: str, *, is_recent: bool = False) -> Iterator[Record]:
    """Yield the records near a file's end that hold `word`, newest first."""
    if not path:
        return
    wanted = word.encode(errors="replace")
    done = 0
    for size in (_FIRST_LOOK, _LAST_LOOK):
        end = end_of_file(path, size)
        for line in reversed(end[: len(end) - done].split(b"\n")):
            if wanted in line and (record := _parse(line)):
                yield record
        if len(end) < size or is_recent:
            return
        # This look began inside a line, which the next one reads whole.
        done = len(end.partition(b"\n")[2])


def end_of_file(path: str, size: int) -> bytes:
    """The last bytes of a regular file. Nothing, if it is anything else or cannot be read."""
    with suppress(OSError, ValueError):
        found = os.stat(path)
        if stat.S_ISREG(found.st_mode):
            with open(path, "rb") as file:
                file.seek(max(found.st_size - size, 0))
                return file.read(size)
    return b""


def text_in(fields: Record, name: str) -> str | None:
    value = fields.get(name)
    return value if isinstance(value, str) and value else None


def object_in(fields: Record, name: str) -> Record:
    value = fields.get(name)
    return value if isinstance(value, dict) else {}


def objects_in(fields: Record, name: str) -> list[Record]:
    value = fields.get(name)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count_in(fields: Record, name: str) -> int:
    """Raises ValueError for what is neither absent nor a count."""
    count = msgspec.convert(fields.get(name) or 0, int, strict=False)
    if not 0 <= count < 1 << 48:
        raise ValueError(name)
    return count


def content_in(fields: Record, name: str) -> str:
    """The text of a field that is a text, or a list of parts of which some are text."""
    parts = (text_in(part, "text") for part in objects_in(fields, name) if not part.get("thought"))
    return text_in(fields, name) or "\n".join(filter(None, parts))


def unpacked(value: object) -> Any:
    """Decode an object that a host gave as JSON text. Any other value stays as it is."""
    if isinstance(value, str) and value.startswith("{"):
        record = _parse(value.encode(errors="replace"))
        return value if record is None else record
    return value


def _parse(line: bytes) -> Record | None:
    try:
        try:
            record = _decode(line)
        except ValueError:  # JavaScript writes half a surrogate pair where it cut a text.
            record = json.loads(line.decode(errors="replace"), strict=False)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None
