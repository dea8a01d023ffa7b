"""The team file: which ledgers count, and under which names."""

import re
import tomllib
from typing import Final

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.format.entry import is_name
from ledger.text import shorten
from loop_ledger.projections.team.rules import TABLES
from loop_ledger.queries.git.transport import is_ref
from loop_ledger.queries.inputs import open_input

_LARGEST: Final = 1 << 20


class Member(msgspec.Struct, frozen=True):
    name: str
    root: str
    ref: str

    def line(self) -> str:
        """Its line of the team file."""
        name = f'"{self.name}"' if "." in self.name else self.name
        if self.ref == default_ref(self.root):
            return f'{name} = "{self.root}"'
        return f'{name} = {{ root = "{self.root}", ref = "{self.ref}" }}'


class _Placed(msgspec.Struct, forbid_unknown_fields=True):
    root: str
    ref: str


class _File(msgspec.Struct):
    """It may be the rules file too."""

    ledgers: dict[str, object]


def default_ref(root: str) -> str:
    return f"refs/ledger/{root}"


def read_roster(path: str) -> list[Member]:
    with open_input(path) as file:
        content = read_utf8(file, _LARGEST, f"{path} is too large to be a team file.")
    try:
        return parse_roster(content.decode())
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not a team file: {error}. Under [ledgers], it has the line that "
            "`ledger push` prints for each person.",
            code="bad-team-file",
        ) from None


def parse_roster(text: str) -> list[Member]:
    members: list[Member] = []
    document = tomllib.loads(text)
    for key in document.keys() - set(TABLES):  # Such as a ledger's line above `[ledgers]`.
        raise ValueError(f"`{shorten(key)}` is not a known key")
    for name, value in msgspec.convert(document, _File).ledgers.items():
        member = _member(name, value)
        for earlier in members:
            if member.root == earlier.root or member.ref == earlier.ref:
                raise ValueError(f"{earlier.name} and {name} have the same root key or ref")
        members.append(member)
    if not members:
        raise ValueError("it lists no ledger")
    return members


def _member(name: str, value: object) -> Member:
    if not is_name(name):
        raise ValueError(f"the name {name!r} has more than letters, digits, `.`, `_` and `-`")
    if isinstance(value, str):
        value = {"root": value.strip(), "ref": default_ref(value.strip())}
    try:
        placed = msgspec.convert(value, _Placed)
    except msgspec.ValidationError as error:
        raise ValueError(f"the line of {name} is wrong ({error})") from None
    if not re.fullmatch(r"[\w-]{43}", placed.root, re.ASCII):
        raise ValueError(f"the root key of {name} is not a key id of 43 characters")
    if not is_ref(placed.ref):
        raise ValueError(f"the ref of {name} is not a whole name, such as refs/heads/audit")
    return Member(name, placed.root, placed.ref)
