"""Tells whether a cache was made by this very code, and so by the same rules."""

import os
from functools import cache
from hashlib import sha256

from ledger import errors
from loop_ledger import projections, queries


@cache
def source_digest() -> str:
    digest = sha256()
    for module in (errors, projections, queries):  # One from the top of each layer.
        for folder, subfolders, names in os.walk(os.path.dirname(str(module.__file__))):
            subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
            for name in sorted(names):
                if name.endswith(".py"):
                    with open(os.path.join(folder, name), "rb") as file:
                        digest.update(file.read())
    return digest.hexdigest()
