"""Reads SQL and its parameters from the user."""

import sys
from typing import BinaryIO

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.text import shorten

_MAX_SQL = 1 << 20


def read_sql(path: str) -> str:
    """The text of a file, or of standard input for `-`."""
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
        if not (name := name.removeprefix("$").lower()) or not equals:
            raise InputError(f"{shorten(pair)!r} is not a parameter. Write --param NAME=VALUE.")
        if name in parameters:
            raise InputError(f"the parameter {name} is given twice. Keep one.")
        parameters[name] = value
    return parameters
