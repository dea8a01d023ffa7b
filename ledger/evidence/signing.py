"""Signs checkpoints. One key never signs two that contradict each other."""

import os
from contextlib import suppress

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.evidence.checkpoints import Checkpoint, parse_checkpoint, sign_checkpoint
from ledger.files.atomic import write_whole
from ledger.files.location import keys_folder
from ledger.format.entry import entry_hash
from ledger.format.merkle import Tree
from ledger.keys.keyring import Signer
from ledger.store.layout import StoredChain
from ledger.verify.whole import Verified

WOULD_FORK = "would-fork"


class _Signed(msgspec.Struct):
    size: int
    head: str | None


def new_checkpoint(
    verified: Verified, tree: Tree, signer: Signer, stored: StoredChain
) -> Checkpoint:
    """A checkpoint of all that was verified in `stored`."""
    path = os.path.join(keys_folder(), "signed-heads", signer.grant.key + ".json")
    last = _last_signed(path)
    if last and _hash_at(last.size, verified, stored) != last.head:
        raise RefusedError(
            f"the key of {signer.grant.name} has signed a checkpoint of {last.size} entries that "
            "this history does not extend, and a second would be inconsistent with it. After a "
            f"restore, sign with a new key: `ledger key rotate {signer.grant.name}`.",
            code=WOULD_FORK,
        )
    origin, size = verified.trust.origin, verified.size
    try:
        checkpoint = parse_checkpoint(sign_checkpoint(origin, size, tree.root(size), signer))
    except ValueError:
        raise InputError(f"the log's name, {origin!r}, cannot stand in a checkpoint.") from None
    if last is None or last.size < size:
        with suppress(OSError):  # As in CI, where the keys may be mounted read-only.
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            write_whole(path, msgspec.json.encode(_Signed(size, verified.head)), 0o600)
    return checkpoint


def _last_signed(path: str) -> _Signed | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=_Signed)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read what this key signed last, in {path} ({error}). "
            "Check the ledger against its newest checkpoint, then delete that file."
        ) from None


def _hash_at(seq: int, verified: Verified, stored: StoredChain) -> str:
    if verified.size < seq <= stored.size():  # Someone else signed, since this was verified.
        return entry_hash(stored.records([seq])[0])
    return verified.hash_at(seq)
