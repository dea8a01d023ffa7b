"""Reads a C2SP tlog-policy file, and checks a checkpoint's cosignatures against it.

A policy says which logs and witnesses are trusted, and how many must cosign. A cosignature is a
witness's word that, at some time, a checkpoint was the log's newest.
"""

import re
import time
from datetime import UTC, datetime

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

from ledger.errors import BrokenChainError, InputError, RefusedError, UnsupportedError
from ledger.evidence.checkpoints import (
    ED25519,
    ED25519_COSIGNER,
    ML_DSA_COSIGNER,
    Checkpoint,
    Verifier,
    parse_verifier,
)
from ledger.files.encodings import read_utf8
from ledger.format.public_keys import signature_holds
from ledger.format.times import stored_form

_MAX_SIZE = 1 << 20
_MOST_WITNESSES = 64  # A note has room for 100 signatures.
_NO_QUORUM = "none"
_KEY_KINDS = {"log": (ED25519, ML_DSA_COSIGNER), "witness": (ED25519_COSIGNER, ML_DSA_COSIGNER)}

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_CLOCKS_DIFFER = 300  # Seconds.
_YEAR_10000 = 253402300800


class Witness(msgspec.Struct, frozen=True):
    name: str
    verifier: Verifier
    url: str | None


class Group(msgspec.Struct, frozen=True):
    needs: int
    members: list[str]


class Policy(msgspec.Struct):
    logs: list[Verifier] = []  # With none, any key that the ledger lets sign checkpoints will do.
    witnesses: dict[str, Witness] = {}
    groups: dict[str, Group] = {}  # Each comes after its members.
    quorum: str | None = None  # A witness or a group. None if no cosignature is needed.

    def quorum_time(self, cosigned_at: dict[str, int]) -> int | None:
        """The latest time at or after which a whole quorum cosigned, or None if there is none."""
        times = dict(cosigned_at)
        for name, group in self.groups.items():
            newest_first = sorted((times[m] for m in group.members if m in times), reverse=True)
            if len(newest_first) >= group.needs:
                times[name] = newest_first[group.needs - 1]
        return times.get(self.quorum or "")


def read_policy(path: str) -> Policy:
    try:
        with open(path, "rb") as file:
            content = read_utf8(file, _MAX_SIZE, f"{path} is too large to be a policy.")
    except OSError as error:
        raise InputError(f"cannot read {path} ({error.strerror}). Check the path.") from None
    return parse_policy(content, path)


def parse_policy(content: bytes, source: str) -> Policy:
    policy = Policy()
    has_quorum = False
    for number, line in enumerate(content.splitlines(), 1):
        try:
            match [word.decode(errors="surrogateescape") for word in line.split()]:
                case []:
                    pass
                case [first, *_] if first.startswith("#"):
                    pass
                case ["log", key] | ["log", key, _]:
                    policy.logs.append(_new_key(key, "log", policy.logs))
                case ["witness", name, key, *url] if len(url) <= 1:
                    _add_witness(policy, name, key, url[0] if url else None)
                case ["group", name, needs, *members] if members:
                    _add_group(policy, name, needs, members)
                case ["quorum", name]:
                    if has_quorum:
                        raise ValueError("it is a second `quorum`. Join the two in a group")
                    if name != _NO_QUORUM:
                        policy.quorum = _defined(policy, name)
                    has_quorum = True
                case _:
                    raise ValueError(
                        "write `log KEY`, `witness NAME KEY [URL]`, `group NAME all|any|K NAMES` "
                        "or `quorum NAME`, and give a comment a line of its own"
                    )
        except ValueError as error:
            raise InputError(f"{source}, line {number}: {error}.", code="bad-policy") from None
    if not has_quorum:
        raise InputError(f"{source} has no `quorum` line. Add one at its end.", code="bad-policy")
    return policy


def _add_witness(policy: Policy, name: str, key: str, url: str | None) -> None:
    if len(policy.witnesses) == _MOST_WITNESSES:
        raise ValueError(f"a policy may name at most {_MOST_WITNESSES} witnesses")
    if url is not None and not re.match("https?://[^/]", url):
        raise ValueError("a witness's URL starts with https:// or http://")
    verifier = _new_key(key, "witness", [w.verifier for w in policy.witnesses.values()])
    policy.witnesses[_new_name(policy, name)] = Witness(name, verifier, url)


def _add_group(policy: Policy, name: str, needs: str, members: list[str]) -> None:
    counts = {str(n): n for n in range(1, len(members) + 1)}
    counts |= {"any": 1, "all": len(members)}
    if needs not in counts:
        raise ValueError(f"a group needs `all`, `any` or a number from 1 to {len(members)}")
    listed = [member for group in policy.groups.values() for member in group.members]
    for member in members:
        if _defined(policy, member) in listed:
            raise ValueError(f"{member} is in a group already, and would count twice")
        listed.append(member)
    policy.groups[_new_name(policy, name)] = Group(counts[needs], members)


def _new_key(text: str, holder: str, earlier: list[Verifier]) -> Verifier:
    try:
        verifier = parse_verifier(text, _KEY_KINDS[holder])
    except (InputError, UnicodeError):
        raise ValueError(
            f"that is not a {holder}'s Ed25519 or ML-DSA-44 key. Copy it whole, as NAME+ID+KEY"
        ) from None
    if any(other.public_key == verifier.public_key for other in earlier):
        raise ValueError("that key is listed twice")
    return verifier


def _new_name(policy: Policy, name: str) -> str:
    if name == _NO_QUORUM or name in policy.witnesses or name in policy.groups:
        raise ValueError(f"the name {name} is taken")
    return name


def _defined(policy: Policy, name: str) -> str:
    if name not in policy.witnesses and name not in policy.groups:
        raise ValueError(f"no earlier line defines {name}")
    return name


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
        key = MLDSA44PublicKey.from_public_bytes(verifier.public_key)
    except UnsupportedAlgorithm:  # It was built with an older OpenSSL.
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
