"""How long a query may run, and how much memory it may take."""

import re
from typing import Final

import msgspec

from ledger.errors import InputError
from ledger.text import shorten

DEFAULT_SECONDS: Final = 30.0
DEFAULT_MEMORY: Final = "1GB"
_UNITS: Final = {"M": 10**6, "G": 10**9, "MI": 1 << 20, "GI": 1 << 30}


class Limits(msgspec.Struct, frozen=True):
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
