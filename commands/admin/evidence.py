"""Checkpoints, proofs and exports: what is handed to someone outside."""

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError, RefusedError, UnsupportedError
from ledger.evidence.anchors import WOULD_FORK, check_checkpoint, new_checkpoint
from ledger.evidence.checkpoints import Checkpoint
from ledger.evidence.cosignatures import Cosigned
from ledger.evidence.exports import export_lines
from ledger.evidence.extracts import extract_lines
from ledger.evidence.policy import Policy
from ledger.evidence.proofs import prove_consistency, prove_inclusion
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.format.merkle import Tree
from ledger.format.trust import TRUST_STREAM
from ledger.verify.whole import Verified
from loop_ledger.commands.terminal.outputs import in_blocks, write_output
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.integrity import Checks, verify_intact
from loop_ledger.queries.inputs import read_checkpoint


def take_checkpoint(verified: Verified, policy: Policy | None = None) -> Cosigned:
    """Sign a checkpoint of the local ledger, and have the policy's witnesses cosign it."""
    tree = Tree(verified.leaves)
    if policy is None:
        return Cosigned(_checkpoint(verified, tree, None), [])
    from ledger.evidence.witnesses import cosign

    try:
        checkpoint = _checkpoint(verified, tree, None)
    except RefusedError as error:
        if error.code != WOULD_FORK:
            raise
        # Witnesses follow the log and not its key, so a new key would be no way on.
        message = "this history does not extend the checkpoint that was last signed here"
        raise BrokenChainError(message, code=WOULD_FORK) from None
    with Chain() as chain:
        return cosign(checkpoint, tree, policy, chain.reader.stored.size)


def inclusion_proof(seq: int, checkpoint_file: str | None) -> str:
    tree = Tree((verified := verify_intact(checks=Checks(progress=progress))).leaves)
    checkpoint = _checkpoint(verified, tree, checkpoint_file)
    if not 1 <= seq <= checkpoint.size:
        raise InputError(
            f"the checkpoint has no entry {seq}. Choose one from 1 to {checkpoint.size}."
        )
    with Chain() as chain:
        return str(prove_inclusion(tree, seq, chain.reader.stored.records([seq])[0], checkpoint))


def consistency_proof(old_file: str, checkpoint_file: str | None) -> str:
    tree = Tree((verified := verify_intact(checks=Checks(progress=progress))).leaves)
    old, new = (_checkpoint(verified, tree, file) for file in (old_file, checkpoint_file))
    if old.size > new.size:
        raise InputError("the checkpoint given as --from is the newer one. Swap the two.")
    return str(prove_consistency(tree, old, new))


def export_ledger(output: str | None) -> None:
    """A broken ledger is written out too, as evidence, before its error is raised."""
    with Chain() as chain:
        try:
            trust = chain.reader.trust()
        except (BrokenChainError, UnsupportedError):
            trust = chain.reader.known_trust
        stored = chain.reader.stored
        write_output(output, in_blocks(export_lines(stored.numbered(), stored, trust)))
    verify_intact(checks=Checks(progress=progress))


def export_stream(stream: str, output: str | None, checkpoint_file: str | None) -> None:
    found: list[tuple[int, str]] = []

    def collect(entries: list[Entry]) -> None:
        headers = (entry.header for entry in entries)
        found.extend((h.seq, h.stream) for h in headers if h.stream in (stream, TRUST_STREAM))

    tree = Tree((verified := verify_intact(collect, Checks(progress=progress))).leaves)
    checkpoint = _checkpoint(verified, tree, checkpoint_file)
    covered = {seq: name for seq, name in found if seq <= checkpoint.size}
    if stream not in covered.values():
        raise InputError(
            f"there is no stream {stream!r} to export. `ledger log` shows the streams."
        )
    with Chain() as chain:
        _require_redactions_covered(chain, stream, checkpoint)
        lines = extract_lines(stream, list(covered), chain.reader.stored, verified, checkpoint)
        write_output(output, in_blocks(lines))


def _require_redactions_covered(chain: Chain, stream: str, checkpoint: Checkpoint) -> None:
    """Data that was erased after the checkpoint would look stolen to whoever verifies."""
    trust = chain.reader.trust()
    for entry in chain.reader.stream(stream):  # This checks each signature, as a stranger will.
        erased_at = [trust.blobs_erased_at.get(a.sha256, 0) for a in attachments_in(entry.data)]
        if redaction := trust.redactions.get(entry.header.seq):
            erased_at.append(redaction.seq)
        if entry.header.seq <= checkpoint.size < max(erased_at, default=0):
            raise InputError(
                f"entry {entry.header.seq} was redacted after that checkpoint. Use a newer one."
            )


def _checkpoint(verified: Verified, tree: Tree, file: str | None) -> Checkpoint:
    """The checkpoint in `file`, once it is shown to be of this history. Else a new one."""
    if file is not None:
        check_checkpoint(verified, checkpoint := read_checkpoint(file))
        return checkpoint
    with Chain() as chain:
        signer = chain.keyring.signer(chain.name_with_role("runtime"), verified.trust)
        return new_checkpoint(verified, tree, signer, chain.reader.stored)
