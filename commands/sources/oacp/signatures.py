"""OACP's signature trailer, over raw bytes.

file       the prefix, then one line: auth: "<base64url of {"signatures":[...]}>"
protected  base64url of a JOSE header that names the key and the agent
signature  Ed25519 over protected, a dot, and base64url of the prefix
"""

import json
import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Final

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.public_keys import from_base64url, signature_holds, to_base64url

MAX_SIZE: Final = 1 << 20
MAX_SIGNATURES: Final = 8
VERIFIED: Final = "verified"
UNSIGNED: Final = "unsigned"
INVALID: Final = "invalid"

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_AGENT = re.compile(rf"urn:oacp:agent:{_UUID}:([A-Za-z0-9][A-Za-z0-9._-]{{0,63}})").fullmatch
_INSTANCE = re.compile(rf"urn:uuid:{_UUID}").fullmatch
_TRAILER = re.compile(rb'auth: "([A-Za-z0-9_-]{1,16384})"\n').fullmatch
_PROTECTED = re.compile(r"[A-Za-z0-9_-]{1,4096}").fullmatch


class Pin(msgspec.Struct, frozen=True):
    agent: str
    public_key: bytes | None  # None once revoked.


class SigningKey(msgspec.Struct):
    kid: str
    agent: str
    trust_domain: str
    instance_id: str
    private_key: Ed25519PrivateKey


class Checked(msgspec.Struct):
    status: str  # verified, unsigned, untrusted, revoked or invalid.
    reason: str | None = None
    kid: str | None = None


def sign(prefix: bytes, keys: Sequence[SigningKey]) -> bytes:
    signatures = []
    for key in keys:
        agent = f"urn:oacp:agent:{key.trust_domain}:{key.agent}"
        protected = to_base64url(_cjson(_header(key.kid, agent, f"urn:uuid:{key.instance_id}")))
        signature = key.private_key.sign(f"{protected}.{to_base64url(prefix)}".encode())
        signatures.append({"protected": protected, "signature": to_base64url(signature)})
    return prefix + f'auth: "{to_base64url(_cjson({"signatures": signatures}))}"\n'.encode()


def split(content: bytes) -> tuple[bytes, str | None]:
    """The signed prefix, and the trailer's value if there is one."""
    start = content.rfind(b"\n", 0, -1) + 1
    trailer = _TRAILER(content, start)
    return (content[:start], trailer[1].decode()) if trailer else (content, None)


def check(
    content: bytes,
    pins: Mapping[str, Pin],
    sender: Callable[[], object],
    *,
    policy: tuple[str, str] | None = None,
) -> Checked:
    """Judge untrusted bytes. `sender` is asked who they claim to be from once a signature holds.

    For a pins file, `policy` is the project and the receiver that it must have been signed for.
    """
    if len(content) > MAX_SIZE:
        return Checked(INVALID, "it is over 1 MiB")
    prefix, trailer = split(content)
    if trailer is None:
        if content.rstrip(b" \t\r\n").rpartition(b"\n")[2].startswith(b"auth:"):
            return Checked(INVALID, "its signature line is damaged")
        return Checked(UNSIGNED)
    try:
        entries = _entries(trailer, policy)
    except (ValueError, TypeError, KeyError, InputError):
        return Checked(INVALID, "its signature is not in OACP's form")
    payload, signers, failure = to_base64url(prefix), [], Checked("untrusted", "no key is pinned")
    for kid, agent, protected, signature in entries:
        if (pin := pins.get(kid)) is None:
            continue
        if pin.public_key is None:
            if failure.status != INVALID:
                failure = Checked("revoked", f"the key {kid} is revoked")
        elif pin.agent != agent:
            failure = Checked(INVALID, f"the key {kid} is pinned for {pin.agent}, not {agent}")
        elif signature_holds(pin.public_key, signature, f"{protected}.{payload}".encode()):
            signers.append((agent, kid))
        else:
            failure = Checked(INVALID, "its signature does not match its bytes")
    if not signers:
        return failure
    claimed = sender()
    for agent, kid in signers:
        if agent == claimed:
            return Checked(VERIFIED, kid=kid)
    return Checked(INVALID, f"{signers[0][0]} signed it, and it does not read as being from them")


def _entries(trailer: str, policy: tuple[str, str] | None) -> list[tuple[str, str, str, bytes]]:
    raw = from_base64url(trailer)
    listed = _Signatures.decode(raw).signatures
    if not 1 <= len(listed) <= MAX_SIGNATURES or _cjson({"signatures": listed}) != raw:
        raise ValueError("not canonical")
    if any(entry.keys() != {"protected", "signature"} for entry in listed):
        raise ValueError("other members")
    return [
        (
            *_signer(entry["protected"], policy),
            entry["protected"],
            from_base64url(entry["signature"]),
        )
        for entry in listed
    ]


class _Trailer(msgspec.Struct, forbid_unknown_fields=True):
    signatures: list[dict[str, str]]


_Signatures = msgspec.json.Decoder(_Trailer)


@lru_cache(maxsize=256)
def _signer(protected: str, policy: tuple[str, str] | None) -> tuple[str, str]:
    """The key id and agent in a header that has exactly the profile's members."""
    if not _PROTECTED(protected):
        raise ValueError("not base64url")
    header: Any = jsondata.parse_strictly(urlsafe_b64decode(protected + "=="))
    kid, agent, instance = header["kid"], header["oacp"]["agent"], header["oacp"]["instance"]
    named = _AGENT(agent)
    if not named or not _INSTANCE(instance) or header != _header(kid, agent, instance, policy):
        raise ValueError("another profile")
    if type(kid) is not str or len(from_base64url(kid)) != 32:
        raise ValueError("not a key id")
    return kid, named[1]


def _header(
    kid: str, agent: str, instance: str, policy: tuple[str, str] | None = None
) -> dict[str, object]:
    kind = "policy" if policy else "message"
    claim: dict[str, object] = {
        "agent": agent,
        "domain": f"urn:oacp:{kind}:v1",
        "instance": instance,
        "scheme": "raw-prefix-v1",
    }
    if policy:
        claim["policy"] = {"project": policy[0], "receiver": policy[1], "kind": "allowed_signers"}
    return {"alg": "EdDSA", "crit": ["oacp"], "kid": kid, "oacp": claim, "typ": f"oacp-{kind}+yaml"}


def _cjson(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
