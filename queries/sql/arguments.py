"""What a user gives with a query: its text, parameters, limits and scope. It loads no DuckDB."""

import re
import sys
from typing import BinaryIO, Final

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.text import shorten
from loop_ledger.queries.sql.table import literal

_MAX_SQL: Final = 1 << 20
DEFAULT_SECONDS: Final = 30.0
DEFAULT_MEMORY: Final = "1GB"
_UNITS: Final = {"M": 10**6, "G": 10**9, "MI": 1 << 20, "GI": 1 << 30}


class Limits(msgspec.Struct, frozen=True):
    """How long a query may run, and how much memory it may take."""

    seconds: float = DEFAULT_SECONDS
    memory: str = DEFAULT_MEMORY

    def __post_init__(self) -> None:
        if not self.seconds > 0:
            raise InputError("the time limit must be above 0. Give seconds, as in --timeout 60.")
        if self.bytes < 10**7:
            raise InputError(
                f"{shorten(self.memory)!r} is not a memory limit. Give 10MB or more, as in 4GB."
            )

    @property
    def bytes(self) -> int:
        found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([MG]I?)B?", self.memory.upper())
        return int(float(found[1]) * _UNITS[found[2]]) if found else 0

    def too_slow(self) -> str:
        return (
            f"the query was stopped at its time limit of {self.seconds:g} seconds. "
            "Narrow it, or raise --timeout."
        )

    def too_large(self) -> str:
        return (
            f"the query was stopped at its memory limit of {self.memory}. "
            "Narrow it, or raise --memory."
        )


class Scope(msgspec.Struct, frozen=True):
    """The filters of a report, which become the SQL macro `in_scope(stream, seq, time)`.

    Each bound is a seq or a stored-form time, and is itself within the scope.
    """

    stream: str | None = None
    since: int | str | None = None
    until: int | str | None = None

    def __post_init__(self) -> None:
        match self.since, self.until:
            case int(first), int(last):
                is_reversed = first > last
            case str(earliest), str(latest):
                is_reversed = earliest > latest
            case _:
                is_reversed = False
        if is_reversed:
            raise InputError("--since is after --until, so nothing could match. Swap them.")

    def macro(self) -> str:
        tests = [] if self.stream is None else [f"its_stream = {literal(self.stream)}"]
        for bound, operator in ((self.since, ">="), (self.until, "<=")):
            if isinstance(bound, int):
                tests.append(f"its_seq {operator} {bound}")
            elif bound is not None:
                tests.append(f"its_time {operator} TIMESTAMPTZ {literal(bound)}")
        body = " AND ".join(tests) or "true"
        return f"CREATE MACRO in_scope(its_stream, its_seq, its_time) AS ({body})"

    def require_used_by(self, sql: str) -> None:
        if self != Scope() and "in_scope" not in sql.lower():
            raise InputError(
                "this report would ignore --stream, --since and --until. "
                "Leave them out, or add WHERE in_scope(stream, seq, occurred_at) to it."
            )


def read_sql(path: str) -> str:
    """Reads the text of a file, or of standard input for `-`."""
    if path == "-":
        return "" if sys.stdin is None else _read(sys.stdin.buffer, "standard input")
    try:
        with open(path, "rb") as file:
            return _read(file, path)
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}). Check the path.") from None


def _read(file: BinaryIO, name: str) -> str:
    content = read_utf8(file, _MAX_SQL, f"{name} is over 1 MiB, too large for a query. Check it.")
    try:
        return content.decode().replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not valid UTF-8. Save it as UTF-8.") from None


def parse_parameters(pairs: list[str]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        name = name.removeprefix("$").lower()
        if not name or not equals:
            raise InputError(f"{shorten(pair)!r} is not a parameter. Write --param NAME=VALUE.")
        if name in parameters:
            raise InputError(f"the parameter {name} is given twice. Keep one.")
        parameters[name] = value
    return parameters
