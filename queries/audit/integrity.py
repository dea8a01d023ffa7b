"""Verifies a ledger or an export against everything that the user knows from elsewhere."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing

import msgspec

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError, StoreUnavailableError, UnsupportedError
from ledger.evidence import anchors
from ledger.evidence.checkpoints import Checkpoint
from ledger.evidence.exports import ExportFile, Extract, KeepBlob, is_extract
from ledger.evidence.policy import Policy, parse_age, read_policy, require_witnessed
from ledger.files.location import require_folder
from ledger.format.entry import entry_hash
from ledger.format.trust import Trust
from ledger.store.layout import MEND_INDEX
from ledger.verify.whole import Collect, Verified, verify_chain
from loop_ledger.queries import unrecorded
from loop_ledger.queries.audit.connections import Connections
from loop_ledger.queries.inputs import open_export, read_checkpoint
from loop_ledger.queries.progress import Progress, silent


class Checks(msgspec.Struct):
    """What to verify, and against what. With no `file`, it is the local ledger."""

    file: str | None = None
    root: str | None = None
    checkpoint: str | Checkpoint | None = None  # A string is a file's name.
    stream: str | None = None  # The one stream that the caller is asking about.
    every_signature: bool = False
    accept_restore: bool = False
    policy: str | Policy | None = None  # Whose cosignatures it needs. A string is a file's name.
    max_age: str | None = None  # Of those cosignatures, such as "1h".
    folder: str | None = None  # Of the ledger. By default, the one that the command finds.
    may_fork: bool = True  # False inside another's program.
    progress: Progress = silent


class Integrity(msgspec.Struct):
    """A verification, and what it was compared with."""

    verified: Verified
    checks: Checks
    checkpoint_size: int | None = None
    witnessed_at: str | None = None  # When the policy's quorum saw that checkpoint.
    remembered_size: int | None = None  # How much of the ledger this user had verified before.
    has_unrecorded: bool = False
    index_lags: bool = False

    @property
    def exit_code(self) -> int:
        return self.verified.error.exit_code if self.verified.error else 0

    def not_checked(self, not_judged: Sequence[str] = ()) -> list[str]:
        """Returns the lines of "Not checked". Missing anchors are the usual case, and come last."""
        notes = []
        if self.index_lags:
            notes.append(f"The writers' indexes are damaged, so do not write. {MEND_INDEX}")
        if self.has_unrecorded:
            notes.append("Hook events are waiting to be recorded. Run `ledger hook flush`.")
        if earlier := self.verified.trust.predecessor:
            notes.append(
                f"This ledger succeeds a damaged one (root key {earlier.get('root_key')}, good up "
                f"to entry {earlier.get('seq')}), whose history is not part of this result."
            )
        if self.verified.only_stream is not None:
            notes.append(
                "This is the export of one stream. It cannot show whether later entries of that "
                "stream, or later revocations, were left out."
            )
        elif self.checkpoint_size is None and self.checks.checkpoint is not None:
            notes.append("The checkpoint was not compared, since the chain does not verify.")
        unanchored = " ".join(self._missing_anchors())
        return [*notes, *not_judged, *([unanchored] if unanchored else [])]

    def _missing_anchors(self) -> Iterator[str]:
        has_checkpoint = self.checks.checkpoint is not None
        if self.checks.root is None and not has_checkpoint:
            where = " on another machine" if self.remembered_size else ""
            yield f"The root key is not pinned (--root), so a ledger made afresh would pass{where}."
        if self.verified.only_stream is not None:
            return
        if self.checkpoint_size is None and not has_checkpoint:
            seen = f" after entry {self.remembered_size}" if self.remembered_size else ""
            yield f"With no --checkpoint, a cut tail{seen} would not show."
        elif self.checkpoint_size is not None and self.checkpoint_size < self.verified.size:
            yield f"A cut after entry {self.checkpoint_size}, the checkpoint, would not show."

    def summary(self, not_judged: Sequence[str] = ()) -> dict[str, object]:
        """Returns the object `integrity` of the JSON output."""
        verified = self.verified
        error = verified.error
        return {
            "ok": error is None,
            "events": verified.size if verified.entries_held is None else verified.entries_held,
            "head": verified.head,
            "root_key": verified.trust.root_key or None,
            "root_pinned": self.checks.root is not None,
            "checkpoint_size": self.checkpoint_size,
            "witnessed_at": self.witnessed_at,
            "only_stream": verified.only_stream,
            "predecessor": verified.trust.predecessor,
            "not_checked": self.not_checked(not_judged),
            "error": error and {"code": error.code, "seq": error.seq, "message": error.message},
        }


def partial_export_note(stream: str) -> str:
    return (
        f"this export holds only the stream {stream}, and may lack its newest entries. For the "
        "whole history, ask for a whole export."
    )


def verify(
    checks: Checks,
    collect: Collect | None = None,
    *,
    with_data: bool = True,
    keep_blob: KeepBlob | None = None,
) -> Integrity:
    """Verifies from the first entry. Broken integrity is a result here, in `verified.error`.

    Without `with_data`, only the headers that `collect` gets can be relied on. Every byte is
    checked all the same. `keep_blob` gets the attachments of an export. A checkpoint older than
    `max_age` raises RefusedError.
    """
    if checks.root is not None and not re.fullmatch(r"[\w-]{43}", checks.root, re.ASCII):
        raise InputError("--root takes a key id of 43 characters. `ledger key list` shows it.")
    named = checks.checkpoint
    checkpoint = read_checkpoint(named) if isinstance(named, str) else named
    policy = read_policy(checks.policy) if isinstance(checks.policy, str) else checks.policy
    max_age = None if checks.max_age is None else parse_age(checks.max_age)
    if policy is not None and checkpoint is None:
        raise InputError("--policy judges a checkpoint's cosignatures. Add --checkpoint FILE.")
    if policy is None and max_age is not None:
        raise InputError("--max-age goes by the time that witnesses give. Add --policy FILE.")
    if checks.file is None:
        with_data = with_data and collect is not None
        integrity = _verify_ledger(checks, checkpoint, collect, with_data=with_data)
    else:
        integrity = _verify_export(checks.file, checks, checkpoint, collect, keep_blob)
    if policy is not None and checkpoint is not None and integrity.verified.error is None:
        try:
            integrity.witnessed_at = require_witnessed(checkpoint, policy, max_age)
        except BrokenChainError as error:
            integrity.verified.fail(error)
    return integrity


def _verify_export(
    file: str,
    checks: Checks,
    checkpoint: Checkpoint | None,
    collect: Collect | None,
    keep_blob: KeepBlob | None,
) -> Integrity:
    with open_export(file, keep_blob) as export, checks.progress("Verifying", None) as advance:
        if is_extract(export):
            extract = Extract(export)
            verified = extract.verify(collect)
            if checkpoint and checks.stream != extract.stream and not verified.error:
                # Or anyone could hand over a part, where a checkpoint is meant to demand it all.
                raise InputError(
                    f"{checks.file} holds only the stream {extract.stream}, not all that the "
                    "checkpoint covers. Ask for a whole export. `verify` and `replay` accept "
                    "this part with --stream."
                )
            _refuse_stowaways(export, verified)
            return _anchored(Integrity(verified, checks), checkpoint, own=extract.checkpoint)
        verified = verify_chain(
            export, collect=collect, every_signature=checks.every_signature, progress=advance
        )
    _refuse_stowaways(export, verified)
    return _anchored(Integrity(verified, checks), checkpoint)


def _refuse_stowaways(export: ExportFile, verified: Verified) -> None:
    if not verified.error and (error := export.stowaway_error(verified.trust)):
        verified.fail(error)


def verify_intact(collect: Collect | None = None, checks: Checks | None = None) -> Verified:
    """Verify the local ledger for a command that cannot go on with a broken one."""
    verified = verify(checks or Checks(), collect).verified
    verified.require_intact()
    return verified


def require_remembered_head(chain: Chain) -> None:
    """Raises if the ledger is not the one that this user last verified. For readers that resume."""
    if (known := anchors.HeadMemory(chain.folder).recall()) is None:
        return
    stored = chain.reader.stored
    is_there = known.size <= stored.size()
    if not is_there or entry_hash(stored.records([known.size])[0]) != known.head:
        verify_intact(checks=Checks(folder=chain.folder, may_fork=False))  # It names the fault.


def _verify_ledger(
    checks: Checks, checkpoint: Checkpoint | None, collect: Collect | None, *, with_data: bool
) -> Integrity:
    folder = checks.folder or require_folder()
    memory = anchors.HeadMemory(folder)
    known = None if checks.accept_restore else memory.recall()
    index_lags = is_standby = False
    try:
        with closing(Connections(folder, may_fork=checks.may_fork)) as connections:
            verified = connections.verify(
                collect,
                checks.progress,
                with_data=with_data,
                every_signature=checks.every_signature,
            )
            chain = connections.chain()
            is_standby = chain.store.is_standby()
            if collect is None and verified.error is None:  # A replay is of the chain alone.
                stored = chain.reader.stored
                index_lags = stored.has_lagging_index(verified.versions, verified.newest_seqs)
    except BrokenChainError as error:  # The store would not even open.
        verified = Verified(size=0, head=None, trust=Trust(), error=error)
    integrity = _anchored(Integrity(verified, checks), checkpoint, known=known)
    if is_standby and verified.error and verified.error.code in ("rolled-back", "cut-short"):
        raise StoreUnavailableError(
            f"this standby has only {verified.size} entries, fewer than were seen before, so it "
            "may be behind. Retry, or verify on the primary.",
            code="standby-behind",
        )
    integrity.index_lags = index_lags
    if unrecorded.has_unrecorded(folder):
        integrity.has_unrecorded = bool(unrecorded.waiting_for(folder))
    if verified.error is None:
        memory.remember(verified, even_if_shorter=checks.accept_restore)
    return integrity


def _anchored(
    integrity: Integrity,
    checkpoint: Checkpoint | None,
    *,
    known: anchors.KnownHead | None = None,
    own: Checkpoint | None = None,
) -> Integrity:
    """Compare a chain with the outside. `own` is the checkpoint inside a stream's export."""
    verified = integrity.verified
    root = integrity.checks.root
    try:
        if root is not None and verified.size:
            anchors.check_root(verified, root)
        if verified.error is not None and not isinstance(verified.error, UnsupportedError):
            return integrity
        if verified.error is None and own is not None:
            anchors.check_extract(own, checkpoint or own)
            integrity.checkpoint_size = own.size
        elif checkpoint and (verified.error is None or checkpoint.size <= verified.size):
            anchors.check_checkpoint(verified, checkpoint)
            integrity.checkpoint_size = checkpoint.size
        if known and (verified.error is None or known.size <= verified.size):
            anchors.check_known_head(verified, known)
            integrity.remembered_size = known.size
    except BrokenChainError as error:
        verified.fail(error)
    return integrity
