"""`ledger recover`: starts a successor to a damaged ledger, and keeps that one as it is."""

import os
import shutil
from contextlib import suppress
from functools import partial
from itertools import count

from ledger.chain import Chain, folder_for_writing
from ledger.errors import BrokenChainError, InputError, RefusedError
from ledger.evidence.anchors import HeadMemory
from ledger.files import spool
from ledger.files.atomic import sync_folder
from ledger.files.location import MOVED_FROM_FILE, holds_ledger, require_folder
from ledger.keys.passphrase import ask_new
from ledger.store import url_of
from ledger.verify.whole import verify_chain
from ledger.write.creation import check_new_folder, create_folder, write_first_entries
from loop_ledger.commands.admin.initializing import describe_ledger
from loop_ledger.commands.masking.settings import SETTINGS_FILE
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.integrity import Checks, verify


def recover(*, target: str | None, url: str | None, lock_owner_key: bool) -> list[str]:
    """With no `target`, the successor takes the old folder's name, so agents need no change."""
    folder = os.path.realpath(require_folder())
    verified = verify(Checks(progress=progress)).verified
    if not isinstance(error := verified.error, BrokenChainError):
        verified.require_intact()
        raise RefusedError("this ledger is intact, so there is nothing to recover from.")
    if url_of(folder) and url is None and target is None:
        raise InputError(
            "this ledger is shared, so say where its successor goes: pass --db with an empty "
            "database, which the other machines then join, or --to for a local one."
        )
    if target is None:  # Or the damaged ledger would be left in the working tree.
        folder = os.path.realpath(folder_for_writing(require_folder()))
    known = HeadMemory(folder).recall()
    if known and (error.code in ("replaced", "rewritten") or not verified.size):
        root_key, size, head = known.root_key, known.size, known.head  # Nothing here is good.
    else:
        root_key, size, head = verified.trust.root_key, verified.size, verified.head or ""
    predecessor = {"root_key": root_key or None, "seq": size, "head": head or None}
    successor = os.path.abspath(target) if target else _unused_name(folder + "-new")
    check_new_folder(successor)
    fill = partial(
        write_first_entries,
        passphrase=ask_new("owner") if lock_owner_key else None,
        further={"predecessor": predecessor | {"error": error.code}},
    )
    if holds_ledger(successor) or not create_folder(successor, fill, url, join=False):
        if target is None:
            shutil.rmtree(successor)
        raise RefusedError(f"{url or successor} already holds a ledger. Choose another place.")
    _carry_over(folder, successor)
    kept = folder
    if target is None:
        with suppress(FileNotFoundError):
            shutil.copy2(os.path.join(folder, MOVED_FROM_FILE), successor)
        os.rename(folder, kept := _unused_name(folder + "-broken"))
        os.rename(successor, successor := folder)
        sync_folder(os.path.dirname(folder))
    with Chain(successor) as chain:
        HeadMemory(successor).remember(verify_chain(chain.reader.stored), even_if_shorter=True)
    # A revocation may lie past the damage, so no old key is carried over.
    names = {grant.name: grant.role for grant in verified.trust.active.values()}
    return [
        *describe_ledger(successor, f"Started a successor in {url or successor}"),
        f"Its first entry names the last good head: entry {size}, {head or 'none'}",
        f"The damaged ledger is unchanged, in {kept}",
        *([f"Point agents at the successor with LEDGER_DIR={successor}"] if target else []),
        *(
            f"Grant again, if still wanted: ledger key add {name} --role {role}"
            for name, role in names.items()
            if name not in ("owner", "runtime", "importer")
        ),
    ]


def _carry_over(folder: str, successor: str) -> None:
    """Without its settings, a team that records only digests would start to record content."""
    with suppress(FileNotFoundError):
        shutil.copy2(os.path.join(folder, SETTINGS_FILE), successor)
    with suppress(FileNotFoundError):
        shutil.copytree(spool.in_ledger(folder), spool.in_ledger(successor))


def _unused_name(stem: str) -> str:
    return next(name for n in count(1) if not os.path.lexists(name := f"{stem}-{n}"))
