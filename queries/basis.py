"""The one test of whether a saved result is valid: in the store, in DuckDB or in a view."""

import os
from functools import cache
from hashlib import sha256
from types import ModuleType

import msgspec

from ledger import errors
from ledger.format.entry import entry_hash
from ledger.store.layout import StoredChain
from loop_ledger import projections, queries


class Basis(msgspec.Struct, frozen=True):
    """All that a result rests on. With the same basis, a history gives the same results."""

    code: str = ""  # A digest of this program, and so of its rules.
    trust: str = ""  # A digest of the redactions, the suspect keys and the adopted rules.
    size: int = 0
    head: str | None = None

    def is_start_of(self, stored: StoredChain) -> bool:
        """Says whether this code made it, from entries that the store still begins with."""
        if self.code != code_digest() or not 0 < self.size <= stored.size():
            return False
        return entry_hash(stored.records([self.size])[0]) == self.head


def code_digest() -> str:
    return source_digest(errors, projections, queries)  # One from the top of each layer.


@cache
def source_digest(*modules: ModuleType) -> str:
    """Returns a digest of the Python files in these modules' folders, and below them."""
    digest = sha256()
    for module in modules:
        for folder, subfolders, names in os.walk(os.path.dirname(str(module.__file__))):
            subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
            for name in sorted(names):
                if name.endswith(".py"):
                    with open(os.path.join(folder, name), "rb") as file:
                        digest.update(file.read())
    return digest.hexdigest()
