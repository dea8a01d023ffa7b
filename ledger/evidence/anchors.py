"""What is kept outside a chain, to show whether it was cut, rewritten or replaced.

That is its root key, a checkpoint, and two heads in the user's own folder: the last that was
verified, and the last that each key signed, so that a key never signs two histories.
"""

import os
from contextlib import suppress
from typing import TypeVar

import msgspec

from ledger.errors import BrokenChainError, InputError, RefusedError
from ledger.evidence.checkpoints import Checkpoint, parse_checkpoint, sign_checkpoint, verifiers_at
from ledger.files.atomic import write_whole
from ledger.files.location import current_place, former_place, keys_folder, known_head_file
from ledger.format.entry import entry_hash
from ledger.format.merkle import Tree
from ledger.keys import Signer
from ledger.store.layout import StoredChain
from ledger.verify.whole import Verified

_ACCEPT = "If you restored or replaced it on purpose, run `ledger verify --accept-restore`."

WOULD_FORK = "would-fork"

_Head = TypeVar("_Head")


def check_root(verified: Verified, root_key: str) -> None:
    if verified.trust.root_key != root_key:
        message = (
            f"this is another ledger: its root key is {verified.trust.root_key}, not {root_key}"
        )
        raise BrokenChainError(message, code="wrong-root", seq=1)


def check_checkpoint(verified: Verified, checkpoint: Checkpoint) -> None:
    """Check a whole chain, verified from its start, against a checkpoint."""
    if checkpoint.origin != verified.trust.origin:
        message = f"the checkpoint is of the log {checkpoint.origin}, not {verified.trust.origin}"
        raise BrokenChainError(message, code="wrong-origin")
    if checkpoint.size > verified.size:
        raise BrokenChainError(
            f"the tail was cut: the checkpoint covers {checkpoint.size} entries, "
            f"and only {verified.size} are here",
            code="cut-short",
            seq=verified.size + 1,
        )
    checkpoint.require_signed_by(verifiers_at(verified.trust, checkpoint.size))
    if Tree(verified.leaves).root(checkpoint.size) != checkpoint.root:
        message = f"history was rewritten: entries 1 to {checkpoint.size} are not the checkpoint's"
        raise BrokenChainError(message, code="rewritten")


class KnownHead(msgspec.Struct):
    folder: str
    root_key: str
    size: int
    head: str


class HeadMemory:
    """What this user last verified in a ledger folder, kept outside it, as ssh remembers hosts."""

    def __init__(self, folder: str) -> None:
        self._folder = current_place(folder)
        self.path = known_head_file(self._folder)

    def recall(self) -> KnownHead | None:
        """Return the head. Ask before verifying: another process may remember more meanwhile."""
        known = _read_head(self.path)
        if known is None and (former := former_place(self._folder)):
            return _read_head(known_head_file(former))
        return known

    def remember(self, verified: Verified, *, even_if_shorter: bool = False) -> bool:
        """Keep the verified head. Returns False if there is nowhere to write it."""
        label = os.fsencode(os.path.realpath(self._folder)).decode(errors="replace")
        head = KnownHead(label, verified.trust.root_key, verified.size, verified.head or "")
        with suppress(InputError):
            known = self.recall()
            if known and (known == head or (known.size > head.size and not even_if_shorter)):
                return True
        return _save(self.path, head)


def _read_head(path: str) -> KnownHead | None:
    mend = "Check the ledger against a checkpoint, then run `ledger verify --accept-restore`."
    return _load(path, KnownHead, "the remembered head", mend)


def _load(path: str, shape: type[_Head], what: str, mend: str) -> _Head | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=shape)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {what} in {path} ({error}). {mend}") from None


def _save(path: str, head: msgspec.Struct) -> bool:
    """Return False if there is nowhere to write, as in CI, where the keys may be read-only."""
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        write_whole(path, msgspec.json.encode(head), 0o600)
    except OSError:
        return False
    return True


def check_known_head(verified: Verified, known: KnownHead) -> None:
    """Raise BrokenChainError unless the verified chain extends the remembered head."""
    if known.root_key != verified.trust.root_key:
        raise _changed(f"was replaced: its root key was {known.root_key}", "replaced", 1)
    if known.size > verified.size:
        fault = f"was rolled back: it had {known.size} entries, and now has {verified.size}"
        raise _changed(fault, "rolled-back", verified.size + 1)
    if verified.hash_at(known.size) != known.head:
        raise _changed(f"was rewritten at or before entry {known.size}", "rewritten", None)


def _changed(fault: str, code: str, seq: int | None) -> BrokenChainError:
    message = f"since it was last verified here, this ledger {fault}. {_ACCEPT}"
    return BrokenChainError(message, code=code, seq=seq)


def check_extract(own: Checkpoint, given: Checkpoint) -> None:
    """Compare the checkpoint inside a stream's export with one that the user holds."""
    if given.origin == own.origin and given.size != own.size:
        raise InputError(
            f"this export is proved against a checkpoint of {own.size} entries, and yours covers "
            f"{given.size}. Ask for `ledger export --stream S --checkpoint FILE` with your file."
        )
    if (given.origin, given.root) != (own.origin, own.root):
        raise BrokenChainError("this export is not of the checkpoint's history", code="rewritten")


class _SignedHead(msgspec.Struct):
    size: int
    head: str | None


def new_checkpoint(
    verified: Verified, tree: Tree, signer: Signer, stored: StoredChain
) -> Checkpoint:
    """Sign a checkpoint of all that was verified in `stored`, unless that would be a fork."""
    path = os.path.join(keys_folder(), "signed-heads", signer.grant.key + ".json")
    mend = "Check the ledger against its newest checkpoint, then delete that file."
    last = _load(path, _SignedHead, "what this key signed last,", mend)
    if last and _hash_at(last.size, verified, stored) != last.head:
        raise RefusedError(
            f"the key of {signer.grant.name} has signed a checkpoint of {last.size} entries that "
            "this history does not extend, and a second would be inconsistent with it. After a "
            f"restore, sign with a new key: `ledger key rotate {signer.grant.name}`.",
            code=WOULD_FORK,
        )
    origin = verified.trust.origin
    size = verified.size
    try:
        checkpoint = parse_checkpoint(sign_checkpoint(origin, size, tree.root(size), signer))
    except ValueError:
        raise InputError(f"the log's name, {origin!r}, cannot stand in a checkpoint.") from None
    if last is None or last.size < size:
        _save(path, _SignedHead(size, verified.head))
    return checkpoint


def _hash_at(seq: int, verified: Verified, stored: StoredChain) -> str:
    if verified.size < seq <= stored.size():  # Someone else signed, since this was verified.
        return entry_hash(stored.records([seq])[0])
    return verified.hash_at(seq)
