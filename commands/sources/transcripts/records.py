"""A transcript's file as records. A line that cannot be read costs only itself."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import msgspec

from ledger.files.encodings import read_utf8, split_lines

Record = dict[str, Any]
Fault = Literal["damaged", "torn", "long"]

MAX_LINE = 32 << 20
_MAX_DOCUMENT = 256 << 20
_decode = msgspec.json.Decoder().decode


def records_in(path: Path) -> Iterator[tuple[int, Record | Fault]]:
    """Each line's number and content. A `.json` file is one record."""
    with path.open("rb") as file:
        if path.suffix == ".json":
            yield 1, _parse(read_utf8(file, _MAX_DOCUMENT, "it is over 256 MiB")) or "torn"
            return
        for number, (line, is_ended) in enumerate(split_lines(file, MAX_LINE), 1):
            if line is None:
                yield number, "long"
            elif (record := _parse(line)) is not None:
                yield number, record
            elif line.strip():
                yield number, "damaged" if is_ended else "torn"


def text_in(fields: Record, name: str) -> str | None:
    return value if isinstance(value := fields.get(name), str) and value else None


def object_in(fields: Record, name: str) -> Record:
    return value if isinstance(value := fields.get(name), dict) else {}


def objects_in(fields: Record, name: str) -> list[Record]:
    value = fields.get(name)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count_in(fields: Record, name: str) -> int:
    """Raises ValueError for what is neither absent nor a count."""
    count = msgspec.convert(fields.get(name) or 0, int, strict=False)
    if not 0 <= count < 1 << 48:
        raise ValueError(name)
    return count


def said_in(fields: Record, name: str) -> str:
    """Content is a text, or a list of parts of which some are text."""
    parts = (text_in(part, "text") for part in objects_in(fields, name) if not part.get("thought"))
    return text_in(fields, name) or "\n".join(filter(None, parts))


def unpacked(value: object) -> Any:
    """Some hosts give an object as JSON text."""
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
