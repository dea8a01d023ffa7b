"""Makes the checkpoints, proofs and exports that are handed to outsiders, and checks a proof."""

from contextlib import suppress
from typing import Literal

import msgspec

from ledger.chain import Chain
from ledger.errors import BrokenChainError, InputError, RefusedError, UnsupportedError
from ledger.evidence.anchors import WOULD_FORK, check_checkpoint, new_checkpoint
from ledger.evidence.checkpoints import (
    Checkpoint,
    ConsistencyProof,
    InclusionProof,
    parse_proof,
    parse_verifier,
    prove_consistency,
    prove_inclusion,
)
from ledger.evidence.exports import export_lines, extract_lines
from ledger.evidence.policy import Cosigned, Policy
from ledger.format.attachments import attachments_in
from ledger.format.entry import SIGNATURE_SIZE, Entry, Header, Record, decode_header, read_header
from ledger.format.merkle import Tree
from ledger.format.trust import TRUST_STREAM
from ledger.verify.entry_checks import checked_data
from ledger.verify.whole import Verified
from loop_ledger.commands.terminal.outputs import in_blocks, write_output
from loop_ledger.commands.terminal.progress import progress
from loop_ledger.queries.audit.integrity import Checks, verify_intact
from loop_ledger.queries.inputs import open_export, read_checkpoint, read_note


class ProvedEntry(msgspec.Struct):
    checkpoint: Checkpoint
    header: Header
    has_data: bool  # Its data was given, and matches.
    kind: Literal["entry"] = "entry"


class ProvedGrowth(msgspec.Struct):
    checkpoint: Checkpoint
    old_size: int
    kind: Literal["growth"] = "growth"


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
    verified = verify_intact(checks=Checks(progress=progress))
    tree = Tree(verified.leaves)
    checkpoint = _checkpoint(verified, tree, checkpoint_file)
    if not 1 <= seq <= checkpoint.size:
        raise InputError(
            f"the checkpoint has no entry {seq}. Choose one from 1 to {checkpoint.size}."
        )
    with Chain() as chain:
        return str(prove_inclusion(tree, seq, chain.reader.stored.records([seq])[0], checkpoint))


def consistency_proof(old_file: str, checkpoint_file: str | None) -> str:
    verified = verify_intact(checks=Checks(progress=progress))
    tree = Tree(verified.leaves)
    old = _checkpoint(verified, tree, old_file)
    new = _checkpoint(verified, tree, checkpoint_file)
    if old.size > new.size:
        raise InputError("the checkpoint given as --from is the newer one. Swap the two.")
    return str(prove_consistency(tree, old, new))


def export_ledger(output: str | None) -> None:
    """Export the whole ledger. A broken one is written out too, before its error is raised."""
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

    verified = verify_intact(collect, Checks(progress=progress))
    tree = Tree(verified.leaves)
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
    """Read the checkpoint in `file` and check it against this history, or else sign a new one."""
    if file is not None:
        checkpoint = read_checkpoint(file)
        check_checkpoint(verified, checkpoint)
        return checkpoint
    with Chain() as chain:
        signer = chain.keyring.signer(chain.name_with_role("runtime"), verified.trust)
        return new_checkpoint(verified, tree, signer, chain.reader.stored)


def check_proof(
    path: str, keys: list[str], *, old_file: str | None, entry_file: str | None
) -> ProvedEntry | ProvedGrowth:
    """Check a proof offline, with nothing but verifier keys. Raises BrokenChainError."""
    verifiers = [parse_verifier(key) for key in keys]
    try:
        proof = parse_proof(read_note(path))
    except ValueError as error:
        raise InputError(
            f"{path} is not a proof ({error}). Pass what `ledger prove` wrote."
        ) from None
    checkpoint = proof.checkpoint
    checkpoint.require_signed_by(verifiers)
    if isinstance(proof, ConsistencyProof):
        if old_file is None or entry_file is not None:
            raise InputError(
                "this is a consistency proof. Pass just the old checkpoint, as --from."
            )
        old = read_checkpoint(old_file)
        old.require_signed_by(verifiers)
        proof.require_holds(old)
        return ProvedGrowth(checkpoint, old.size)
    if old_file is not None:
        raise InputError("this is an inclusion proof. Leave out --from.")
    record = _entry_of(proof, entry_file)
    proof.require_holds(record[0] + record[1])
    header = read_header(record[0], proof.index + 1)
    return ProvedEntry(checkpoint, header, has_data=checked_data(header, record[2]) is not None)


def _entry_of(proof: InclusionProof, entry_file: str | None) -> Record:
    if entry_file is None:
        if proof.leaf is None:
            raise InputError(
                "this proof does not carry its entry. Pass an export of it as --entry."
            )
        return proof.leaf[:-SIGNATURE_SIZE], proof.leaf[-SIGNATURE_SIZE:], b""
    with open_export(entry_file) as export:
        for number, line in export.lines():
            if line.startswith(b'{"header":') and (record := export.take_line(number, line)):
                with suppress(ValueError):
                    if decode_header(record[0]).seq == proof.index + 1:
                        return record
    raise InputError(f"{entry_file} has no entry {proof.index + 1}. Pass an export that holds it.")
