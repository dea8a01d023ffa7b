"""Tells whether a cache was made by this very code, and so by the same rules."""

import os
from functools import cache
from hashlib import sha256

import ledger
from loop_ledger import projections, queries


@cache
def source_digest() -> str:
    digest = sha256()
    for package in (ledger, projections, queries):
        for folder, subfolders, names in os.walk(package.__path__[0]):
            subfolders[:] = sorted(name for name in subfolders if name != "__pycache__")
            for name in sorted(names):
                if name.endswith(".py"):
                    with open(os.path.join(folder, name), "rb") as file:
                        digest.update(file.read())
    return digest.hexdigest()
