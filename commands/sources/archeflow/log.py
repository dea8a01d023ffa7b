"""Reads a JSON Lines file of ArcheFlow's: a run's log, or the index of runs."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec

from ledger.errors import InputError
from ledger.format.times import parse_time
from loop_ledger.commands.sources.archeflow.folder import as_text, as_utf8
from loop_ledger.commands.sources.archeflow.spellings import Fields, parse_json


class Line(msgspec.Struct):
    number: int
    fields: Fields
    at: str | None  # Its own time, else that of the line before.


class Log:
    """`required` names the text field without which an object is no line of this file."""

    def __init__(self, path: Path, content: bytes, required: str = "type") -> None:
        self.content = content
        self.lines: list[Line] = []
        self.bad: list[int] = []
        self._raw = as_utf8(path, content).split(b"\n")
        at = None
        for number, raw in enumerate(self._raw, 1):
            fields = None
            with suppress(ValueError):
                fields = parse_json(as_text(raw))
            if isinstance(fields, dict) and isinstance(fields.get(required), str):
                at = _time_of(fields.get("ts")) or at
                self.lines.append(Line(number, fields, at))
            elif raw.strip():
                self.bad.append(number)

    @property
    def settled(self) -> int:
        """The lines up to the last good one. What follows may still be being written."""
        return self.lines[-1].number if self.lines else 0

    def digest(self, count: int) -> str:
        return sha256(b"\n".join(raw.strip() for raw in self._raw[:count])).hexdigest()

    def faults(self) -> list[str]:
        skipped = [str(number) for number in self.bad if number < self.settled]
        faults = []
        if skipped:
            shown = ", ".join(skipped[:10]) + " and more" * (len(skipped) > 10)
            faults.append(f"has lines that are not events, which were skipped: {shown}")
        if torn := [number for number in self.bad if number > self.settled]:
            faults.append(f"is torn or unreadable from line {torn[0]} on, which was skipped")
        return faults


def _time_of(written: object) -> str | None:
    if isinstance(written, str):
        for zone in ("", "Z"):  # The format says that times are in UTC.
            with suppress(InputError):
                return parse_time(written + zone)
    return None
