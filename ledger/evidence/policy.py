"""C2SP tlog-policy files: which logs and witnesses are trusted, and how many must cosign."""

import re

import msgspec

from ledger.errors import InputError
from ledger.evidence.checkpoints import (
    ED25519,
    ED25519_COSIGNER,
    ML_DSA_COSIGNER,
    Verifier,
    parse_verifier,
)
from ledger.files.encodings import read_utf8

_MAX_SIZE = 1 << 20
_MOST_WITNESSES = 64  # A note has room for 100 signatures.
_NO_QUORUM = "none"
_KEY_KINDS = {"log": (ED25519, ML_DSA_COSIGNER), "witness": (ED25519_COSIGNER, ML_DSA_COSIGNER)}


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
