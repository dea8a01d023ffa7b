"""C2SP cosignatures: a witness's word that, at some time, a checkpoint was the log's newest."""

import re
import time
from datetime import UTC, datetime

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

from ledger.errors import BrokenChainError, InputError, RefusedError, UnsupportedError
from ledger.evidence.checkpoints import ML_DSA_COSIGNER, Checkpoint, Verifier
from ledger.evidence.policy import Policy, Witness
from ledger.format.public_keys import signature_holds
from ledger.format.times import stored_form

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_CLOCKS_DIFFER = 300  # Seconds.
_YEAR_10000 = 253402300800


class Cosigned(msgspec.Struct):
    checkpoint: Checkpoint
    failures: list[str]  # Why each witness that is missing from it is.


def require_witnessed(
    checkpoint: Checkpoint, policy: Policy, max_age: int | None = None, now: float | None = None
) -> str | None:
    """Return when the policy's quorum had cosigned, or None if the policy needs no witness.

    Raises BrokenChainError without that quorum, and RefusedError if it is more than `max_age`
    seconds old. Whether the checkpoint is of a given chain is for `check_checkpoint` to say.
    """
    if policy.quorum is None and max_age is not None:
        raise InputError("--max-age needs a witness's time, and the policy says `quorum none`.")
    require_listed_log(checkpoint, policy)
    times = {}
    unsupported = None
    for name, witness in policy.witnesses.items():
        if signatures := checkpoint.signatures_by(witness.verifier):
            try:
                times[name] = max(cosigned_at(checkpoint, witness, each) for each in signatures)
            except UnsupportedError as error:  # The others may make the quorum.
                unsupported = error
    if policy.quorum is None:
        return None
    if (seen := policy.quorum_time(times)) is None:
        raise unsupported or BrokenChainError(
            f"the checkpoint lacks the quorum {policy.quorum}: it is cosigned by "
            f"{', '.join(times) or 'no witness of the policy'}. "
            "`ledger checkpoint --policy` asks the witnesses.",
            code="no-quorum",
        )
    when = stored_form(datetime.fromtimestamp(seen, UTC))
    age = (time.time() if now is None else now) - seen
    if max_age is not None and age > max_age:
        raise RefusedError(
            f"the checkpoint was witnessed at {when[:19]}Z, longer ago than --max-age allows, "
            "so later entries may be missing. Get a newer one.",
            code="checkpoint-too-old",
        )
    if max_age is not None and age < -_CLOCKS_DIFFER:
        raise RefusedError(
            f"the checkpoint was witnessed at {when[:19]}Z, which is in the future, so its age "
            "is unknown. Check this machine's clock.",
            code="checkpoint-from-future",
        )
    return when


def require_listed_log(checkpoint: Checkpoint, policy: Policy) -> None:
    if not policy.logs:
        return
    if not any(checkpoint.signatures_by(log) for log in policy.logs):
        message = "the checkpoint is not signed by a `log` key of the policy. Check both files."
        raise BrokenChainError(message, code="unlisted-log")
    checkpoint.require_signed_by(policy.logs)


def cosigned_at(checkpoint: Checkpoint, witness: Witness, cosignature: bytes) -> int:
    """Check a cosignature, which is eight bytes of Unix time and a signature. Return that time."""
    seconds = int.from_bytes(cosignature[:8])
    verifier = witness.verifier
    if verifier.kind == ML_DSA_COSIGNER:
        holds = _ml_dsa_holds(checkpoint, verifier, seconds, cosignature[8:])
    else:
        message = b"cosignature/v1\ntime %d\n%s" % (seconds, checkpoint.text)
        holds = signature_holds(verifier.public_key, cosignature[8:], message)
    if not holds or seconds >= _YEAR_10000:
        fault = f"the checkpoint has a bad cosignature from {witness.name}. Get it again."
        raise BrokenChainError(fault, code="bad-cosignature")
    return seconds


def _ml_dsa_holds(
    checkpoint: Checkpoint, verifier: Verifier, seconds: int, signature: bytes
) -> bool:
    """Check a signature of C2SP's `cosigned_message`, for the subtree that is the whole tree."""
    try:
        from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

        key = MLDSA44PublicKey.from_public_bytes(verifier.public_key)
    except (ImportError, UnsupportedAlgorithm):
        raise UnsupportedError(
            f"{verifier.name} signs with ML-DSA-44, which the installed cryptography package "
            "cannot check. Run `pip install --upgrade cryptography`."
        ) from None
    name = verifier.name.encode()
    origin = checkpoint.origin.encode()
    if max(len(name), len(origin)) > 255:
        return False
    fields = [
        b"subtree/v1\n\0",
        bytes([len(name)]) + name,
        seconds.to_bytes(8),
        bytes([len(origin)]) + origin,
        (0).to_bytes(8),
        checkpoint.size.to_bytes(8),
        checkpoint.root,
    ]
    try:
        key.verify(signature, b"".join(fields))
    except InvalidSignature:
        return False
    return True


def parse_age(text: str) -> int:
    """The seconds in what a user gives as --max-age."""
    if not re.fullmatch(r"([0-9]{1,9}[smhd])+", text):
        raise InputError(f"--max-age {text} is not an age. Write it like 90s, 30m, 1h or 7d.")
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(r"(\d+)(.)", text))
