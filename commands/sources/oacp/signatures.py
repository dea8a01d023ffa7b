"""Signs OACP messages and checks their signatures, with an agent's private keys and its pins.

Pins say whom an agent believes. A signature is a trailer over the raw bytes before it:

file       the prefix, then one line: auth: "<base64url of {"signatures":[...]}>"
protected  base64url of a JOSE header that names the key and the agent
signature  Ed25519 over protected, a dot, and base64url of the prefix
"""

import json
import re
from base64 import urlsafe_b64decode
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Final, Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.public_keys import (
    from_base64url,
    key_id,
    parse_public_key,
    signature_holds,
    to_base64url,
)
from ledger.keys import public_half
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.oacp.workspace import MAX_SIZE, Project, read_bounded

MAX_SIGNATURES: Final = 8
VERIFIED: Final = "verified"
UNSIGNED: Final = "unsigned"
INVALID: Final = "invalid"

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_AGENT = re.compile(rf"urn:oacp:agent:{_UUID}:([A-Za-z0-9][A-Za-z0-9._-]{{0,63}})").fullmatch
_INSTANCE = re.compile(rf"urn:uuid:{_UUID}").fullmatch
_TRAILER = re.compile(rb'auth: "([A-Za-z0-9_-]{1,16384})"\n').fullmatch
_PROTECTED = re.compile(r"[A-Za-z0-9_-]{1,4096}").fullmatch
_UNUSABLE = (OSError, ValueError, msgspec.ValidationError)


class Pin(msgspec.Struct, frozen=True):
    agent: str
    public_key: bytes | None  # None once revoked.


class SigningKey(msgspec.Struct):
    kid: str
    agent: str
    trust_domain: str
    instance_id: str
    private_key: Ed25519PrivateKey


class SignatureCheck(msgspec.Struct):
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
    """Split a file into the signed prefix, and the trailer's value if there is one."""
    start = content.rfind(b"\n", 0, -1) + 1
    trailer = _TRAILER(content, start)
    return (content[:start], trailer[1].decode()) if trailer else (content, None)


def check(
    content: bytes,
    pins: Mapping[str, Pin],
    sender: Callable[[], object],
    *,
    policy: tuple[str, str] | None = None,
) -> SignatureCheck:
    """Judge untrusted bytes. `sender` is asked who they claim to be from once a signature holds.

    For a pins file, `policy` is the project and the receiver that it must have been signed for.
    """
    if len(content) > MAX_SIZE:
        return SignatureCheck(INVALID, "it is over 1 MiB")
    prefix, trailer = split(content)
    if trailer is None:
        if content.rstrip(b" \t\r\n").rpartition(b"\n")[2].startswith(b"auth:"):
            return SignatureCheck(INVALID, "its signature line is damaged")
        return SignatureCheck(UNSIGNED)
    try:
        entries = _entries(trailer, policy)
    except (ValueError, TypeError, KeyError, InputError):
        return SignatureCheck(INVALID, "its signature is not in OACP's form")
    payload = to_base64url(prefix)
    signers = []
    failure = SignatureCheck("untrusted", "no key is pinned")
    for kid, agent, protected, signature in entries:
        if (pin := pins.get(kid)) is None:
            continue
        if pin.public_key is None:
            if failure.status != INVALID:
                failure = SignatureCheck("revoked", f"the key {kid} is revoked")
        elif pin.agent != agent:
            failure = SignatureCheck(
                INVALID, f"the key {kid} is pinned for {pin.agent}, not {agent}"
            )
        elif signature_holds(pin.public_key, signature, f"{protected}.{payload}".encode()):
            signers.append((agent, kid))
        else:
            failure = SignatureCheck(INVALID, "its signature does not match its bytes")
    if not signers:
        return failure
    claimed = sender()
    for agent, kid in signers:
        if agent == claimed:
            return SignatureCheck(VERIFIED, kid=kid)
    return SignatureCheck(
        INVALID, f"{signers[0][0]} signed it, and it does not read as being from them"
    )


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
    """Read the key id and the agent from a header that has exactly the profile's members."""
    if not _PROTECTED(protected):
        raise ValueError("not base64url")
    header: Any = jsondata.parse_strictly(urlsafe_b64decode(protected + "=="))
    kid = header["kid"]
    agent = header["oacp"]["agent"]
    instance = header["oacp"]["instance"]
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


class _Jwk(msgspec.Struct, forbid_unknown_fields=True):
    kty: Literal["OKP"]
    crv: Literal["Ed25519"]
    x: str


class _Signer(msgspec.Struct):
    agent: str
    kid: str
    jwk: _Jwk | None = None
    status: Literal["active", "revoked"] = "active"
    domain: str | None = None
    instance: str | None = None

    def pin(self) -> Pin:
        key = None if self.jwk is None else parse_public_key(self.jwk.x)
        if (key and key_id(key) != self.kid) or (key is None and self.status == "active"):
            raise ValueError(f"the key id {self.kid} is not that of its `jwk`")
        return Pin(self.agent, key if self.status == "active" else None)


class _Pins(msgspec.Struct):
    version: Literal[1]
    signers: list[_Signer] | None = None


class _Enrollment(msgspec.Struct):
    enrolled: dict[str, msgspec.Raw]


class _KeyFile(msgspec.Struct):
    x: str
    d: str
    kid: str
    agent: str
    trust_domain: str
    instance_id: str
    created_at_utc: str


def read_pins(project: Project, agent: str) -> tuple[dict[str, Pin], str | None]:
    """Return an agent's pins by key id, and any defect. A file with a defect pins nobody."""
    try:
        content = read_bounded(project.folder(agent, "trust/allowed_signers.yaml"))
        stubs = _own_stubs(project, agent) if b"auth:" in content else {}
        checked = check(content, stubs, lambda: agent, policy=(project.name, agent))
        if checked.status not in (VERIFIED, UNSIGNED):
            return {}, checked.reason
        if checked.status == UNSIGNED and _is_enrolled(project, agent):
            return {}, "their signature was removed. Check them, then run `oacp trust sign-policy`"
        return parse_pins(split(content)[0]), None
    except FileNotFoundError:
        return {}, None
    except _UNUSABLE as error:
        return {}, str(error)


def _is_enrolled(project: Project, agent: str) -> bool:
    """Whether these pins were ever signed. `oacp` notes that beside the keys."""
    try:
        content = read_bounded(project.keys / "policy_enrollment.json")
        enrolled = msgspec.json.decode(content, type=_Enrollment).enrolled
    except (FileNotFoundError, NotADirectoryError):
        return False
    except _UNUSABLE as error:
        raise ValueError(f"policy_enrollment.json cannot be read ({error})") from None
    return f"{project.name}/{agent}/allowed_signers" in enrolled


def parse_pins(text: bytes) -> dict[str, Pin]:
    signers = msgspec.convert(plain_yaml.load(text), _Pins).signers or []
    pins = {signer.kid: signer.pin() for signer in signers}
    if len(pins) != len(signers):
        raise ValueError("a key id is repeated")
    return pins


def _own_stubs(project: Project, agent: str) -> dict[str, Pin]:
    stubs = {}
    for path in project.keys.glob(f"*/{agent}/*/*.pub.json"):
        with suppress(*_UNUSABLE):
            stub = msgspec.json.decode(read_bounded(path), type=_Signer)
            stubs[stub.kid] = stub.pin()
    return stubs


def signing_keys(project: Project, agent: str) -> list[SigningKey]:
    """Read an agent's private keys, newest first.

    During a rotation a message is signed with each, so that either pin accepts it.
    """
    only = _configured_kid(project, agent)
    paths = [
        path
        for path in sorted(project.keys.glob(f"*/{agent}/*/*.json"))
        if not path.name.endswith(".pub.json") and only in (None, path.stem)
    ]
    if not paths:
        raise InputError(
            f"{project.keys} has no signing key {f'{only} ' if only else ''}for {agent}. "
            f"Run `oacp trust keygen --agent {agent}`."
        )
    keys = sorted((_read_key(path, agent) for path in paths), key=lambda k: k[0], reverse=True)
    return [key for _, key in keys[:MAX_SIGNATURES]]


def _configured_kid(project: Project, agent: str) -> str | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        config = plain_yaml.load(read_bounded(project.folder(agent, "config.yaml")))
        return str(config["signing"]["kid"] or "") or None
    return None


def _read_key(path: Path, agent: str) -> tuple[str, SigningKey]:
    for place, mode in ((path, 600), (path.parent, 700)):
        if place.stat().st_mode & 0o077:
            raise InputError(f"others have access to {place}. Run `chmod {mode}` on it.")
    try:
        file = msgspec.json.decode(read_bounded(path), type=_KeyFile)
        private_key = Ed25519PrivateKey.from_private_bytes(from_base64url(file.d))
        public_key = public_half(private_key)
        if (to_base64url(public_key), key_id(public_key), agent) != (file.x, file.kid, file.agent):
            raise ValueError("its parts do not match")
    except _UNUSABLE as error:
        message = f"{path} is not a usable key of {agent} ({error}). Restore or remove it."
        raise InputError(message) from None
    key = SigningKey(file.kid, agent, file.trust_domain, file.instance_id, private_key)
    return file.created_at_utc, key
