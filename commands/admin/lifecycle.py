"""The life of a whole ledger: init, backup, restore, the move to PostgreSQL, and recovery."""

import os
import shutil
from contextlib import ExitStack, closing, suppress
from functools import partial
from itertools import count
from typing import Literal

import msgspec

from ledger.chain import Chain, folder_for_writing
from ledger.errors import BrokenChainError, InputError, RefusedError
from ledger.evidence.anchors import HeadMemory, KnownHead, check_known_head
from ledger.evidence.exports import is_extract
from ledger.files.atomic import sync_folder, write_whole
from ledger.files.location import (
    DATABASE_FILE,
    MOVED_FROM_FILE,
    URL_FILE,
    folder_to_create,
    holds_ledger,
    require_folder,
)
from ledger.keys import ask_new_passphrase
from ledger.store import DEFAULT_WAIT, open_postgres, url_of
from ledger.store.base import Store
from ledger.store.layout import StoredChain
from ledger.store.sqlite import SQLiteStore
from ledger.verify.whole import Verified, verify_chain
from ledger.write.creation import (
    FIRST_NAMES,
    check_new_folder,
    create_folder,
    join_database,
    write_first_entries,
)
from ledger.write.maintenance import Copyable, RestorableExport, copy_chain
from loop_ledger.commands.masking.settings import SETTINGS_FILE
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries import unrecorded
from loop_ledger.queries.audit.integrity import Checks, verify, verify_intact
from loop_ledger.queries.inputs import open_seekable

BROKEN_SUFFIX = "-broken"
MOVED_FILE = DATABASE_FILE + ".moved"

Outcome = Literal["created", "joined", "existed"]


class Initialized(msgspec.Struct):
    outcome: Outcome
    folder: str
    root_key: str
    keys_folder: str
    replaces_another: bool  # Another ledger was verified in this folder before.


class Copied(msgspec.Struct):
    folder: str
    verified: Verified
    lacks: KnownHead | None = None  # The head last verified there, if the copy does not hold it.


class Predecessor(msgspec.Struct):
    """The last good head of a damaged ledger, as its successor's first entry names it."""

    root_key: str | None
    seq: int
    head: str | None
    error: str


class Recovered(msgspec.Struct):
    successor: Initialized
    predecessor: Predecessor
    damaged_folder: str
    roles_to_grant: dict[str, str]  # By name. A revocation may lie past the damage.


def initialize(
    *, origin: str | None, lock_owner_key: bool, url: str | None = None, join_only: bool = False
) -> Initialized:
    """Create a ledger, or join the one at `url`. An existing ledger is left as it is."""
    if join_only and (url is None or origin is not None or lock_owner_key):
        raise InputError("--join goes with --db URL alone, since it creates no ledger and no key.")
    folder = folder_to_create()
    check_new_folder(folder)
    if holds_ledger(folder):
        _require_same_store(folder, url)
        return _describe(folder, "existed")
    if join_only and url is not None:
        join_database(folder, url)
        return _describe(folder, "joined")
    passphrase = ask_new_passphrase("owner") if lock_owner_key else None
    fill = partial(write_first_entries, origin=origin, passphrase=passphrase)
    if create_folder(folder, fill, url):
        return _describe(folder, "created")
    return _describe(folder, "existed" if url is None else "joined")


def _require_same_store(folder: str, url: str | None) -> None:
    current = url_of(folder)
    if url in (None, current):
        return
    if current:
        message = f"{folder} already belongs to the ledger in {current}. Use another folder."
    else:
        message = f"{folder} already holds a ledger. To take it along, run `ledger move --db`."
    raise RefusedError(message)


def _describe(folder: str, outcome: Outcome) -> Initialized:
    known = HeadMemory(folder).recall()
    with Chain(folder) as chain:
        root_key = chain.reader.trust().root_key
        replaces_another = known is not None and known.root_key != root_key
        return Initialized(outcome, folder, root_key, chain.keyring.folder, replaces_another)


def back_up(target: str) -> Copied:
    """Make a verified copy in a new folder, while others may go on writing."""
    target = os.path.abspath(target)
    folder = os.path.realpath(require_folder())
    if os.path.commonpath([os.path.realpath(target), folder]) == folder:
        raise InputError(f"{target} is inside the ledger's own folder. Choose another place.")
    with Chain() as chain:
        known = HeadMemory(folder).recall()
        verified = _copy_to_new_folder(chain.reader.stored, target, None, known)
        _copy_settings(chain.folder, target)
    return Copied(target, verified)


def restore(path: str, url: str | None) -> Copied:
    """Build a ledger from the export or backup at `path`."""
    folder = folder_to_create()
    with ExitStack() as stack:
        if os.path.isdir(path):
            backup = stack.enter_context(Chain(os.path.abspath(path)))
            verified = _copy_to_new_folder(backup.reader.stored, folder, url)
            _copy_settings(backup.folder, folder)
        else:
            export = RestorableExport(stack.enter_context(open_seekable(path)))
            if is_extract(export):
                raise InputError(f"{path} holds only one stream. Restore a whole export.")
            verified = _copy_to_new_folder(export, folder, url)
    known = HeadMemory(folder).recall()
    if known and verified.hash_at(known.size) != known.head:
        return Copied(folder, verified, lacks=known)
    return Copied(folder, verified)


def _copy_to_new_folder(
    source: Copyable, folder: str, url: str | None, known: KnownHead | None = None
) -> Verified:
    check_new_folder(folder)
    copied: list[Verified] = []

    def fill(store: Store) -> None:
        with progress("Copying") as advance:
            copied.append(copy_chain(source, store, advance))
        if known:
            check_known_head(copied[0], known)

    if not holds_ledger(folder) and create_folder(folder, fill, url, join=False):
        return copied[0]
    if url is None or holds_ledger(folder):
        raise RefusedError(f"{folder} already holds a ledger. Move it aside, or choose another.")
    raise RefusedError(
        "that database already holds a ledger. Choose another. If an interrupted restore "
        "filled it, finish with `ledger init --join --db URL`."
    )


def _copy_settings(source: str, target: str) -> None:
    """Without its settings, a team that records only digests would start to record content."""
    with suppress(FileNotFoundError):
        shutil.copy2(os.path.join(source, SETTINGS_FILE), target)


def move_to_postgres(url: str) -> Copied:
    """Move the ledger into a database. After a crash, it goes on from what the database holds."""
    folder = folder_for_writing(require_folder())
    current = url_of(folder)
    if current not in (None, url):
        raise RefusedError(
            f"this ledger is in {current} already. To copy it, use `ledger backup`, "
            "then `ledger restore --db`."
        )
    path = os.path.join(folder, DATABASE_FILE)
    if current is None:
        verify_intact(checks=Checks(progress=progress))
        with (
            closing(open_postgres(url, create=True)) as database,
            closing(SQLiteStore(path, DEFAULT_WAIT)) as local,
            local.writing(),  # Writers wait, then find that the ledger has moved.
        ):
            with database.loading(), progress("Copying") as advance:
                copy_chain(StoredChain(local), database, advance)
            local.empty_log()
            write_whole(os.path.join(folder, URL_FILE), url.encode() + b"\n")
    verified = verify_intact(checks=Checks(progress=progress))
    if os.path.exists(path):
        os.rename(path, os.path.join(folder, MOVED_FILE))
        sync_folder(folder)
    return Copied(folder, verified)


def recover(*, target: str | None, url: str | None, lock_owner_key: bool) -> Recovered:
    """Start a successor to a damaged ledger, and keep that one as it is.

    With no `target`, the successor takes the old folder's name, so agents need no change.
    """
    folder = require_folder()
    verified = verify(Checks(progress=progress)).verified
    if not isinstance(verified.error, BrokenChainError):
        verified.require_intact()
        raise RefusedError("this ledger is intact, so there is nothing to recover from.")
    if url_of(folder) and url is None and target is None:
        raise InputError(
            "this ledger is shared, so say where its successor goes: pass --db with an empty "
            "database, which the other machines then join, or --to for a local one."
        )
    if target is None:  # Or the damaged ledger would be left in the working tree.
        folder = folder_for_writing(folder)
    folder = os.path.realpath(folder)
    predecessor = _last_good_head(verified, verified.error.code, HeadMemory(folder).recall())
    successor = os.path.abspath(target) if target else _unused_name(folder + "-new")
    check_new_folder(successor)
    passphrase = ask_new_passphrase("owner") if lock_owner_key else None
    fill = partial(write_first_entries, passphrase=passphrase, further={"predecessor": predecessor})
    if holds_ledger(successor) or not create_folder(successor, fill, url, join=False):
        if target is None:
            shutil.rmtree(successor)
        raise RefusedError(f"{url or successor} already holds a ledger. Choose another place.")
    _copy_settings(folder, successor)
    with suppress(FileNotFoundError):
        shutil.copytree(unrecorded.in_ledger(folder), unrecorded.in_ledger(successor))
    damaged = folder
    if target is None:
        damaged = _replace_folder(folder, successor)
        successor = folder
    with Chain(successor) as chain:
        HeadMemory(successor).remember(verify_chain(chain.reader.stored), even_if_shorter=True)
    grants = verified.trust.active.values()
    roles = {grant.name: grant.role for grant in grants if grant.name not in FIRST_NAMES}
    return Recovered(_describe(successor, "created"), predecessor, damaged, roles)


def _last_good_head(verified: Verified, code: str, known: KnownHead | None) -> Predecessor:
    if known and (code in ("replaced", "rewritten") or not verified.size):  # Nothing here is good.
        return Predecessor(known.root_key or None, known.size, known.head or None, code)
    return Predecessor(verified.trust.root_key or None, verified.size, verified.head or None, code)


def _replace_folder(folder: str, successor: str) -> str:
    """Give `successor` the name of `folder`, and return that one's new name."""
    with suppress(FileNotFoundError):
        shutil.copy2(os.path.join(folder, MOVED_FROM_FILE), successor)
    aside = _unused_name(folder + BROKEN_SUFFIX)
    os.rename(folder, aside)
    os.rename(successor, folder)
    sync_folder(os.path.dirname(folder))
    return aside


def _unused_name(stem: str) -> str:
    names = (f"{stem}-{number}" for number in count(1))
    return next(name for name in names if not os.path.lexists(name))
