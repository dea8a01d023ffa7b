"""Checks what a program passes to the library, so that each mistake is a `LedgerError`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, SupportsIndex, TypeAlias

from ledger.errors import InputError, StoreUnavailableError

PathLike: TypeAlias = str | os.PathLike[str]


def require(name: str, value: object, kinds: Any, wanted: str) -> None:
    if not isinstance(value, kinds) or isinstance(value, bool):
        raise InputError(f"`{name}` is of type {type(value).__name__}. Pass {wanted}.")


def require_texts(**optional: object) -> None:
    for name, value in optional.items():
        require(name, value, str | None, "a string")


def seq_of(name: str, value: int) -> int:
    """Take any whole number, such as one out of a data frame."""
    require(name, value, SupportsIndex, "a seq")
    return max(int(value), 0)


def path_of(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or "\0" in path:
        raise InputError(f"`{name}` is no path. Pass a string or a pathlib.Path.")
    return path


def texts_of(name: str, value: object) -> list[str]:
    """Take one string, or several."""
    texts: list[Any] = list(value) if isinstance(value, list | tuple | set) else [value]
    for text in texts:
        require(name, text, str, "a list of strings")
    return texts


@contextmanager
def translating_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreUnavailableError(
            f"{error}. Check the path, its permissions and free space, then retry."
        ) from error
