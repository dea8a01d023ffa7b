"""Things kept outside a chain that show whether it was cut, rewritten or replaced."""

import os
from contextlib import suppress
from hashlib import sha256

import msgspec

from ledger.errors import BrokenChainError, InputError
from ledger.evidence.checkpoints import Checkpoint, verifiers_at
from ledger.files.atomic import write_whole
from ledger.files.location import current_place, former_place, keys_folder
from ledger.format.merkle import Tree
from ledger.verify.whole import Verified

_ACCEPT = "If you restored or replaced it on purpose, run `ledger verify --accept-restore`."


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
        self.path = _head_file(self._folder)

    def recall(self) -> KnownHead | None:
        """Call this before verifying: someone else may verify, and remember more, meanwhile."""
        known = _read_head(self.path)
        if known is None and (former := former_place(self._folder)):
            return _read_head(_head_file(former))
        return known

    def remember(self, verified: Verified, *, even_if_shorter: bool = False) -> bool:
        """Returns False if there is nowhere to write, as in a read-only home."""
        label = os.fsencode(os.path.realpath(self._folder)).decode(errors="replace")
        head = KnownHead(label, verified.trust.root_key, verified.size, verified.head or "")
        with suppress(InputError):
            known = self.recall()
            if known and (known == head or (known.size > head.size and not even_if_shorter)):
                return True
        try:
            os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
            write_whole(self.path, msgspec.json.encode(head), 0o600)
        except OSError:
            return False
        return True


def _head_file(folder: str) -> str:
    name = sha256(os.fsencode(os.path.realpath(folder))).hexdigest()
    return os.path.join(keys_folder(), "known-heads", name + ".json")


def _read_head(path: str) -> KnownHead | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(), type=KnownHead)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read the remembered head in {path} ({error}). "
            "Check the ledger against a checkpoint, then run `ledger verify --accept-restore`."
        ) from None


def check_known_head(verified: Verified, known: KnownHead) -> None:
    if known.root_key != verified.trust.root_key:
        fault, code, seq = f"was replaced: its root key was {known.root_key}", "replaced", 1
    elif known.size > verified.size:
        fault = f"was rolled back: it had {known.size} entries, and now has {verified.size}"
        code, seq = "rolled-back", verified.size + 1
    elif verified.hash_at(known.size) != known.head:
        fault, code, seq = f"was rewritten at or before entry {known.size}", "rewritten", None
    else:
        return
    message = f"since it was last verified here, this ledger {fault}. {_ACCEPT}"
    raise BrokenChainError(message, code=code, seq=seq)


def check_extract(own: Checkpoint, given: Checkpoint) -> None:
    """Compare the checkpoint inside a stream's export with one that the user holds."""
    if given.origin == own.origin and given.size != own.size:
        raise InputError(
            f"this export is proved against a checkpoint of {own.size} entries, and yours covers "
            f"{given.size}. Ask for `ledger export --stream S --checkpoint FILE` with your file."
        )
    if (given.origin, given.root) != (own.origin, own.root):
        raise BrokenChainError("this export is not of the checkpoint's history", code="rewritten")
