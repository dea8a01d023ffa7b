"""An agent's pins, which say whom it believes, and its private keys."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import InputError
from ledger.format.public_keys import from_base64url, key_id, parse_public_key, to_base64url
from ledger.keys.keyring import public_half
from loop_ledger.commands.sources.oacp import plain_yaml, signatures
from loop_ledger.commands.sources.oacp.signatures import Pin, SigningKey
from loop_ledger.commands.sources.oacp.workspace import Project, read_bounded

_UNUSABLE = (OSError, ValueError, msgspec.ValidationError)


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
    """An agent's pins by key id. A file with any defect pins nobody; the defect comes second."""
    try:
        content = read_bounded(project.folder(agent, "trust/allowed_signers.yaml"))
        stubs = _own_stubs(project, agent) if b"auth:" in content else {}
        checked = signatures.check(content, stubs, lambda: agent, policy=(project.name, agent))
        if checked.status not in (signatures.VERIFIED, signatures.UNSIGNED):
            return {}, checked.reason
        if checked.status == signatures.UNSIGNED and _is_enrolled(project, agent):
            return {}, "their signature was removed. Check them, then run `oacp trust sign-policy`"
        return parse_pins(signatures.split(content)[0]), None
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
    """Newest first. During a rotation a message is signed with each, so either pin accepts it."""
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
    return [key for _, key in keys[: signatures.MAX_SIGNATURES]]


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
