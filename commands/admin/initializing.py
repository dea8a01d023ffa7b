"""Sets up the ledger folder for `ledger init`."""

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.evidence.anchors import HeadMemory
from ledger.files.location import folder_to_create, holds_ledger
from ledger.keys.passphrase import ask_new
from ledger.store import url_of
from ledger.store.base import Store
from ledger.write.creation import (
    check_new_folder,
    create_folder,
    join_database,
    write_first_entries,
)


def initialize(
    *, origin: str | None, lock_owner_key: bool, url: str | None = None, join_only: bool = False
) -> list[str]:
    """Create the ledger unless it exists, and return what to tell the user."""
    if join_only and (url is None or origin is not None or lock_owner_key):
        raise InputError("--join goes with --db URL alone, since it creates no ledger and no key.")
    check_new_folder(folder := folder_to_create())
    existing = f"{folder} already holds a ledger. Nothing was changed."
    if holds_ledger(folder):
        if url not in (None, current := url_of(folder)):
            raise RefusedError(
                f"{folder} already belongs to the ledger in {current}. Use another folder."
                if current
                else f"{folder} already holds a ledger. To take it along, run `ledger move --db`."
            )
        return describe_ledger(folder, existing)

    def fill(store: Store) -> None:
        write_first_entries(store, origin=origin, passphrase=passphrase)

    passphrase = ask_new("owner") if lock_owner_key else None
    if join_only and url is not None:
        join_database(folder, url)
    elif create_folder(folder, fill, url):
        lines = describe_ledger(folder, f"Created a ledger in {url or folder}")
        return [*lines, "Next, give each agent a key: `ledger key add NAME --role agent`."]
    if url is None:
        return describe_ledger(folder, existing)
    return [
        *describe_ledger(folder, f"Joined the ledger in {url}"),
        "Compare the root key with an owner's. Then make this machine's keys with "
        "`ledger key new NAME`, for each agent and for runtime, and have an owner grant them.",
    ]


def describe_ledger(folder: str, heading: str) -> list[str]:
    with Chain(folder) as chain:
        root_key = chain.reader.trust().root_key
        lines = [heading, f"  root key      {root_key}", f"  private keys  {chain.keyring.folder}"]
    if (known := HeadMemory(folder).recall()) and known.root_key != root_key:
        lines.append(
            "Another ledger was verified in this folder before. "
            "To accept this one in its place, run `ledger verify --accept-restore`."
        )
    return lines
