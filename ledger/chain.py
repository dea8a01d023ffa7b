"""An open ledger, as the commands use it: its store, reader, keys and writer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import ClassVar, Self
from weakref import WeakSet

from ledger.errors import InputError
from ledger.files.location import (
    FOLDER_NAME,
    chosen,
    current_place,
    folder_in_git,
    moved_from,
    require_folder,
)
from ledger.keys import Keyring
from ledger.store import DEFAULT_WAIT, open_store
from ledger.verify.reader import Reader
from ledger.write.drafts import Draft, Receipt
from ledger.write.writer import Writer


class Chain:
    """An open ledger, for one thread at a time. Reading needs no private key."""

    still_open: ClassVar["WeakSet[Chain]"] = WeakSet()  # In this process.

    def __init__(
        self,
        folder: str | None = None,
        *,
        wait: float = DEFAULT_WAIT,
        passphrase: str | None = None,
    ) -> None:
        self._folder = folder or require_folder()
        self._wait = wait
        self.store = open_store(self._folder, wait)
        self.reader = Reader(self.store)
        self._passphrase = passphrase or chosen.passphrase
        self.is_for_another = False  # A server sets this: it writes what other processes ask for.
        self.still_open.add(self)

    @property
    def folder(self) -> str:
        """Any writer may move a ledger into git's folder, so do not keep this for long."""
        self._folder = current_place(self._folder)
        return self._folder

    @cached_property
    def keyring(self) -> Keyring:
        return Keyring(self.reader.trust().root_key, self._passphrase)

    @cached_property
    def writer(self) -> Writer:
        folder_for_writing(self.folder, self._wait)
        return Writer(self.store, self.reader, self.keyring, is_for_another=self.is_for_another)

    def append(
        self, drafts: Sequence[Draft], expect: Mapping[str, int] | None = None
    ) -> list[Receipt]:
        return self.writer.append(drafts, expect)

    def name_with_role(self, role: str) -> str:
        """The name to sign with as `role` on this machine: by preference, the role's own name."""
        active = self.reader.trust().active.values()
        names = [g.name for g in active if g.role == role and self.keyring.holds(g)]
        if not names:
            raise InputError(
                f"this needs a key with the role {role}, and {self.keyring.folder} has none. "
                f"Point LEDGER_KEYS at one, or make one with `ledger key new {role}`.",
                code="no-private-key",
            )
        return role if role in names else names[0]

    def close(self) -> None:
        self.store.close()
        self.still_open.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def working_on(folder: str | None, passphrase: str | None = None) -> Iterator[None]:
    """Have every use case that this thread calls find this ledger, and unlock its keys."""
    earlier = chosen.folder, chosen.passphrase
    chosen.folder = folder
    chosen.passphrase = passphrase
    try:
        yield
    finally:
        chosen.folder, chosen.passphrase = earlier


def folder_for_writing(folder: str, wait: float = DEFAULT_WAIT) -> str:
    """Move a `.ledger` at the top of a working tree into git's folder, and say where it is."""
    top, name = os.path.split(folder)
    target = folder_in_git(top) if name == FOLDER_NAME else None
    former = moved_from(folder)
    if target is None and not (former and os.path.isdir(former)):
        return folder
    # Few writes need these, and they are slow to import.
    from ledger.store.folder import clear_former_place, move_into_git

    if target is not None:
        move_into_git(folder, target, wait)
    folder = current_place(folder)
    clear_former_place(folder)
    return folder


def acting_name(given: str | None) -> str:
    """The signer named by `--as`, else by LEDGER_AS."""
    if name := given or os.environ.get("LEDGER_AS"):
        return name
    raise InputError(
        "say who signs this: pass --as NAME, or set LEDGER_AS. `ledger key list` shows the names.",
        code="no-actor",
    )
