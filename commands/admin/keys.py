"""The life of keys: making, granting, rotating and revoking them."""

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.evidence.checkpoints import Verifier
from ledger.format.entry import is_name
from ledger.format.public_keys import key_id, parse_public_key, to_base64url
from ledger.format.trust import GRANTED, REVOKED, ROLES, Grant
from ledger.keys import ask_new_passphrase, public_half
from ledger.vocabulary.base import HUMANS
from ledger.write.drafts import Draft, trust_draft


class KeySummary(msgspec.Struct):
    """One row of `ledger key list`."""

    name: str
    role: str
    key: str
    public_key: str
    granted_seq: int
    revoked_seq: int | None
    suspect_since: int | None
    held_here: bool
    verifier_key: str | None


def owner_name(chain: Chain, given: str | None) -> str:
    """Return the owner who signs: the `given` one, or one whose key is on this machine."""
    name = given or chain.name_with_role("owner")
    if (role := chain.keyring.grant_held(name, chain.reader.trust()).role) != "owner":
        raise RefusedError(
            f"only an owner may do this, and {name} is {role}. Pass an owner to --as."
        )
    return name


def new_key(chain: Chain, name: str, *, locked: bool) -> bytes:
    """Make a private key on this machine, and return its public half."""
    _check_name(name)
    key = Ed25519PrivateKey.generate()
    chain.keyring.save(name, key, ask_new_passphrase(name) if locked else None)
    return public_half(key)


def add_key(
    chain: Chain, name: str, role: str, *, owner: str, public_key: str | None, locked: bool
) -> tuple[Grant, bool]:
    """Grant a key. The flag is False if `name` had that key, or one on this machine, already."""
    _check_name(name)
    if role not in ROLES:
        raise InputError(f"there is no role {role!r}. Choose one of {', '.join(ROLES)}.")
    if locked and (public_key or role not in HUMANS):
        raise InputError("--passphrase is for a new key of an owner or a human. Leave it out.")
    trust = chain.reader.trust()
    if (held := trust.keys_of(name)) and held[0].role != role:
        raise RefusedError(f"{name} has the role {held[0].role} for good. Choose another name.")
    given = None if public_key is None else _parse(public_key)
    for grant in held:
        is_same = grant.public_key == given if given else chain.keyring.holds(grant)
        if is_same and grant.key in trust.active:
            if locked and not chain.keyring.is_locked(grant):
                raise RefusedError(
                    f"{name} has a key. Run `ledger key rotate {name} --passphrase`."
                )
            return grant, False
    _require_grantable(chain, owner, role)
    public = given or new_key(chain, name, locked=locked)
    chain.append([_grant_draft(owner, name, role, public)])
    return chain.reader.trust().grants[key_id(public)], True


def rotate_key(
    chain: Chain, which: str, *, owner: str, public_key: str | None, locked: bool
) -> tuple[Grant, Grant]:
    """Grant a new key and revoke the old one in one commit. Returns the old and the new."""
    old = find_key(chain, which)
    if old.revoked_seq is not None:
        raise RefusedError(
            f"that key is revoked. Run `ledger key add {old.name} --role {old.role}`."
        )
    if public_key is None and not chain.keyring.holds(old):
        raise InputError(
            f"that key of {old.name} is on another machine. Run `ledger key new {old.name}` there, "
            "and pass its output here as --public-key."
        )
    if locked and (public_key or old.role not in HUMANS):
        raise InputError("--passphrase is for a new key of an owner or a human. Leave it out.")
    _require_grantable(chain, owner, old.role)
    if public_key is None:
        public = new_key(chain, old.name, locked=locked or chain.keyring.is_locked(old))
    else:
        public = _parse(public_key)
    revocation = trust_draft(REVOKED, owner, {"key": old.key, "reason": "rotated"})
    chain.append([_grant_draft(owner, old.name, old.role, public), revocation])
    return old, chain.reader.trust().grants[key_id(public)]


def revoke_key(chain: Chain, which: str, *, owner: str, reason: str, since: int | None) -> Grant:
    grant = find_key(chain, which)
    if since is not None and not 1 <= since <= chain.reader.stored.size() + 1:
        raise InputError(f"there is no entry {since}. Pass --since a seq from `ledger log`.")
    widens = since is not None and not grant.is_suspect_at(since)
    if grant.revoked_seq is None or widens:
        data: dict[str, object] = {"key": grant.key, "reason": reason}
        if since is not None:
            data["since"] = since
        chain.append([trust_draft(REVOKED, owner, data)])
    return chain.reader.trust().grants[grant.key]


def find_key(chain: Chain, which: str) -> Grant:
    """Look a key up by its id, or by a name that has only one valid key."""
    trust = chain.reader.trust()
    if which in trust.grants:
        return trust.grants[which]
    held = trust.keys_of(which)
    candidates = [grant for grant in held if grant.key in trust.active] or held[:1]
    if not candidates:
        raise InputError(f"there is no key or name {which!r}. See `ledger key list`.")
    if len(candidates) > 1:
        ids = ", ".join(grant.key for grant in candidates)
        raise InputError(f"{which} has several keys. Name one of them: {ids}.")
    return candidates[0]


def summarize_key(chain: Chain, grant: Grant) -> KeySummary:
    verifier = Verifier(chain.reader.known_trust.origin, grant.public_key)
    return KeySummary(
        name=grant.name,
        role=grant.role,
        key=grant.key,
        public_key=to_base64url(grant.public_key),
        granted_seq=grant.granted_seq,
        revoked_seq=grant.revoked_seq,
        suspect_since=grant.suspect_since,
        held_here=chain.keyring.holds(grant),
        verifier_key=str(verifier) if grant.role == "runtime" else None,
    )


def _require_grantable(chain: Chain, owner: str, role: str) -> None:
    """Fail before a key is made for nothing."""
    chain.keyring.signer(owner, chain.reader.trust())
    if role in HUMANS:
        chain.writer.require_a_person(GRANTED, owner)


def _grant_draft(owner: str, name: str, role: str, public_key: bytes) -> Draft:
    data = {"name": name, "role": role, "public_key": to_base64url(public_key)}
    return trust_draft(GRANTED, owner, data)


def _parse(public_key: str) -> bytes:
    try:
        return parse_public_key(public_key.strip())
    except ValueError as error:
        raise InputError(f"{error}. Pass what `ledger key new` printed.") from None


def _check_name(name: str) -> None:
    if not is_name(name):
        raise InputError(
            f"{name!r} is not a valid name. Use up to 64 letters, digits, dots, hyphens and "
            "underscores, starting with a letter or digit."
        )
