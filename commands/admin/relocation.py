"""Copies of a whole ledger: backup, restore, and the move to PostgreSQL."""

import os
import shutil
from contextlib import ExitStack, closing, suppress

from ledger.chain import Chain, folder_for_writing
from ledger.errors import InputError, RefusedError
from ledger.evidence.anchors import HeadMemory, KnownHead, check_known_head
from ledger.evidence.extracts import is_extract
from ledger.files.atomic import sync_folder, write_whole
from ledger.files.location import folder_to_create, holds_ledger, require_folder
from ledger.store import DATABASE_FILE, DEFAULT_WAIT, URL_FILE, open_postgres, url_of
from ledger.store.base import Store
from ledger.store.layout import StoredChain
from ledger.store.sqlite import SQLiteStore
from ledger.verify.whole import Verified
from ledger.write.copying import Copyable, RestorableExport, copy_chain
from ledger.write.creation import check_new_folder, create_folder
from loop_ledger.commands.masking.settings import SETTINGS_FILE
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.integrity import Checks, verify_intact
from loop_ledger.queries.inputs import open_seekable

MOVED_FILE = DATABASE_FILE + ".moved"


def back_up(target: str) -> list[str]:
    target, folder = os.path.abspath(target), os.path.realpath(require_folder())
    if os.path.commonpath([os.path.realpath(target), folder]) == folder:
        raise InputError(f"{target} is inside the ledger's own folder. Choose another place.")
    with Chain() as chain:
        known = HeadMemory(folder).recall()
        verified = _copy_to_new_folder(chain.reader.stored, target, None, known)
        _copy_settings(chain.folder, target)
    return [
        f"Copied {verified.size:,} verified entries to {target}",
        f"  head  {verified.head}",
        "Private keys are not part of a backup. `ledger restore` takes this folder.",
    ]


def restore(path: str, url: str | None) -> list[str]:
    """`path` is an export or a backup."""
    folder = folder_to_create()
    with ExitStack() as stack:
        source: Copyable
        if os.path.isdir(path):
            source = stack.enter_context(Chain(os.path.abspath(path))).reader.stored
        else:
            source = export = RestorableExport(stack.enter_context(open_seekable(path)))
            if is_extract(export):
                raise InputError(f"{path} holds only one stream. Restore a whole export.")
        verified = _copy_to_new_folder(source, folder, url)
    if os.path.isdir(path):
        _copy_settings(path, folder)
    lines = [f"Restored {verified.size:,} entries to {folder}", f"  head  {verified.head}"]
    known = HeadMemory(folder).recall()
    if known and verified.hash_at(known.size) != known.head:
        lines.append(
            f"This is not the history of {known.size:,} entries that was last verified here. "
            "To accept it, run `ledger verify --accept-restore`. Checkpoints of the entries that "
            "are gone will be inconsistent with it, and a witness that saw one will refuse it."
        )
    return lines


def _copy_settings(source: str, target: str) -> None:
    """Without its settings, a team that records only digests would start to record content."""
    with suppress(FileNotFoundError):
        shutil.copy2(os.path.join(source, SETTINGS_FILE), target)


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

    if holds_ledger(folder) or not create_folder(folder, fill, url, join=False):
        if url is None or holds_ledger(folder):
            raise RefusedError(
                f"{folder} already holds a ledger. Move it aside, or choose another."
            )
        raise RefusedError(
            "that database already holds a ledger. Choose another. If an interrupted restore "
            "filled it, finish with `ledger init --join --db URL`."
        )
    return copied[0]


def move_to_postgres(url: str) -> list[str]:
    """Safe to repeat after a crash: it goes on from whatever the database holds."""
    folder = folder_for_writing(require_folder())
    if (current := url_of(folder)) not in (None, url):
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
    return [
        f"The ledger is now in {url}, with {verified.size:,} entries",
        f"  head  {verified.head}",
        f"Other machines join with `ledger init --db`. You may delete {folder}/{MOVED_FILE}.",
    ]
