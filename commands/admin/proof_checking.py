"""Checks a proof offline, with nothing but verifier keys."""

from contextlib import suppress

from ledger.errors import InputError
from ledger.evidence.checkpoints import parse_verifier
from ledger.evidence.proofs import ConsistencyProof, InclusionProof, parse_proof
from ledger.format.entry import SIGNATURE_SIZE, Record, decode_header, read_header
from ledger.verify.entry_checks import checked_data
from loop_ledger.queries.inputs import open_export, read_checkpoint, read_note


def check_proof(
    path: str, keys: list[str], *, old_file: str | None, entry_file: str | None
) -> list[str]:
    """Return what the proof shows, or raise BrokenChainError."""
    verifiers = [parse_verifier(key) for key in keys]
    try:
        proof = parse_proof(read_note(path))
    except ValueError as error:
        raise InputError(
            f"{path} is not a proof ({error}). Pass what `ledger prove` wrote."
        ) from None
    checkpoint = proof.checkpoint
    checkpoint.require_signed_by(verifiers)
    log = f"the first {checkpoint.size:,} entries of {checkpoint.origin}"
    if isinstance(proof, ConsistencyProof):
        if old_file is None or entry_file is not None:
            raise InputError(
                "this is a consistency proof. Pass just the old checkpoint, as --from."
            )
        (old := read_checkpoint(old_file)).require_signed_by(verifiers)
        proof.require_holds(old)
        return [f"Proof holds: {log} begin with the {old.size:,} of the old checkpoint."]
    if old_file is not None:
        raise InputError("this is an inclusion proof. Leave out --from.")
    record = _entry_of(proof, entry_file)
    proof.require_holds(record[0] + record[1])
    header = read_header(record[0], proof.index + 1)
    has_data = checked_data(header, record[2]) is not None
    return [
        f"Proof holds: entry {header.seq} is among {log}.",
        f"  {header.type} by {header.actor} in {header.stream}, recorded {header.recorded_at}",
        "  Its data matches." if has_data else "  Its data was not checked: pass it as --entry.",
    ]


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
