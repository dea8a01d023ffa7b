"""Sets up the ledger folder for `ledger init`."""

from functools import partial

from ledger.anchors import HeadMemory
from ledger.chain import Chain
from ledger.creation import check_new_folder, create_folder, holds_ledger, write_first_entries
from ledger.location import folder_to_create
from ledger.passphrase import ask_new


def initialize(*, origin: str | None, lock_owner_key: bool) -> list[str]:
    """Create the ledger unless it exists, and return what to tell the user."""
    check_new_folder(folder := folder_to_create())
    created = False
    if not holds_ledger(folder):
        passphrase = ask_new("owner") if lock_owner_key else None
        fill = partial(write_first_entries, origin=origin, passphrase=passphrase)
        created = create_folder(folder, fill)
    if not created:
        return describe_ledger(folder, f"{folder} already holds a ledger. Nothing was changed.")
    lines = describe_ledger(folder, f"Created a ledger in {folder}")
    return [*lines, "Next, give each agent a key: `ledger key add NAME --role agent`."]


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
