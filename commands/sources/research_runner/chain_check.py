"""The checks that research-runner's `audit-verify-chain` makes, with its reason codes."""

import re
from hashlib import sha256
from typing import Any

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from ledger.format.public_keys import signature_holds
from loop_ledger.commands.sources.research_runner import javascript

_KINDS = {
    "runtime": "skill_call llm_call",
    "agent": "self_review self_review_exhausted gap_loop review_received review_emitted "
    "redqueen_decisions",
    "workflow": "artifact_written state_transition human_gate rail_decision",
}
ORIGIN_OF_KIND = {kind: origin for origin, kinds in _KINDS.items() for kind in kinds.split()}


class CheckedChain(msgspec.Struct):
    lines: list[dict[str, Any]]  # Those whose hashes and links hold.
    reason: str | None  # The first failure.

    def hash_of(self, line_number: int) -> str | None:
        within = 0 < line_number <= len(self.lines)
        return self.lines[line_number - 1]["event_hash"] if within else None


def check_chain(content: bytes, keys: dict[str, bytes]) -> CheckedChain:
    """`keys` maps each epoch, as JavaScript prints its number, to its public key."""
    lines: list[dict[str, Any]] = []
    texts = content.decode(errors="replace").split("\n")
    for number, text in enumerate((t for t in texts if t.strip(javascript.WHITESPACE)), 1):
        try:
            line = javascript.parse(text)
            fault = _line_fault(line, number, lines[-1]["event_hash"] if lines else None)
        except (ValueError, RecursionError):
            fault = "bad-jsonl"
        if fault:
            return CheckedChain(lines, f"{fault}-line-{number}")
        lines.append(line)
    return CheckedChain(lines, _signature_fault(lines, keys))


def epoch_of(line: dict[str, Any]) -> str | None:
    """The epoch that signed a sound line, or None for a workflow's line."""
    return javascript.number(line["signer_epoch"]) if "signer_epoch" in line else None


def parse_pem(pem: bytes) -> bytes | None:
    try:
        key = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        return None
    return key.public_bytes_raw() if isinstance(key, Ed25519PublicKey) else None


def _line_fault(line: Any, number: int, previous: str | None) -> str | None:
    if not isinstance(line, dict) or type(id := line.get("event_id")) is not float or id != number:
        return "event-id-mismatch"
    if line.get("prev_event_hash", "absent") != previous:
        return "prev-hash-mismatch"
    if not isinstance(line.get("event_hash"), str):
        return "missing-event-hash"
    if _hash(line) != line["event_hash"]:
        return "forged-hash"
    kind, payload = line.get("event_kind"), line.get("payload")
    if not isinstance(kind, str) or (origin := ORIGIN_OF_KIND.get(kind)) is None:
        return "unknown-event-kind"
    if not isinstance(payload, dict) or payload.get("emitted_by") != origin:
        return "origin-kind-mismatch"
    is_signed = isinstance(line.get("signature"), str) and line["signature"]
    if origin == "workflow":
        if is_signed:
            return "workflow-event-with-signature"
        return "workflow-event-with-signer-epoch" if "signer_epoch" in line else None
    if not is_signed:
        return "unsigned-agent-event"
    return None if type(line.get("signer_epoch")) is float else "missing-signer-epoch"


def _hash(line: dict[str, Any]) -> str:
    blanked = line | {"event_hash": "", "signature": ""}
    if not isinstance(line.get("signature"), str):
        del blanked["signature"]
    return sha256(javascript.stringify(blanked, sort_keys=True).encode()).hexdigest()


def _signature_fault(lines: list[dict[str, Any]], keys: dict[str, bytes]) -> str | None:
    for number, line in enumerate(lines, 1):
        if (epoch := epoch_of(line)) is None:
            continue
        if not keys:
            return "public-key-missing"
        if epoch not in keys:
            return f"pub-key-missing-for-epoch-{epoch}-line-{number}"
        # Node reads hex up to the first character that is not hex, and so must we, to agree.
        digits = re.match(r"(?:[0-9a-fA-F]{2})*", line["signature"])
        signature = bytes.fromhex(digits[0] if digits else "")
        if not signature_holds(keys[epoch], signature, line["event_hash"].encode()):
            return f"signature-mismatch-line-{number}"
    return None
