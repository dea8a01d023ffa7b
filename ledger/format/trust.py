"""Who may sign: the rules of the stream `ledger`. No files, and no signature checks."""

from typing import Final, TypeVar

import msgspec

from ledger.errors import BrokenChainError, InputError, UnsupportedError
from ledger.format import jsondata
from ledger.format.entry import SIGNING_PREFIX, Header, Record, is_name
from ledger.format.public_keys import key_id, parse_public_key, signature_holds

TRUST_STREAM: Final = "ledger"
CREATED: Final = "ledger.created"
GRANTED: Final = "key.granted"
REVOKED: Final = "key.revoked"
REDACTED: Final = "ledger.redacted"
TRUST_TYPES: Final = frozenset({CREATED, GRANTED, REVOKED, REDACTED})
ROLES: Final = ("owner", "human", "agent", "runtime", "importer")

_Data = TypeVar("_Data")


class _Created(msgspec.Struct):
    origin: str
    public_key: str
    predecessor: object = None


class _Granted(msgspec.Struct):
    name: str
    role: str
    public_key: str
    alg: str = "Ed25519"


class _Revoked(msgspec.Struct):
    key: str
    reason: str
    since: int | None = None


class _Redacted(msgspec.Struct):
    seq: int
    reason: str
    blobs: list[str] | None = None


class Grant(msgspec.Struct):
    key: str
    name: str
    role: str
    public_key: bytes
    granted_seq: int
    revoked_seq: int | None = None
    revoke_reason: str | None = None
    suspect_since: int | None = None
    suspected_at: int = 0  # The seq of the revocation that set `suspect_since`.

    def is_suspect_at(self, seq: int) -> bool:
        return self.suspect_since is not None and self.suspect_since <= seq

    def signed(self, record: Record) -> bool:
        return signature_holds(self.public_key, record[1], SIGNING_PREFIX + record[0])


class Redaction(msgspec.Struct):
    seq: int  # Of the redaction itself.
    target: int
    reason: str
    blobs: list[str]


class Trust:
    """The keys and redactions after some prefix of the stream `ledger`."""

    def __init__(self) -> None:
        self.origin = ""
        self.root_key = ""
        self.predecessor: dict[str, object] | None = None  # The damaged ledger that this follows.
        self.grants: dict[str, Grant] = {}
        self.active: dict[str, Grant] = {}
        self.redactions: dict[int, Redaction] = {}  # By the seq of the erased entry.
        self.blobs_erased_at: dict[str, int] = {}
        self.entries: list[tuple[Header, bytes]] = []

    def until(self, seq: int) -> "Trust":
        """A copy, as trust stood just after entry `seq`."""
        earlier = Trust()
        for header, data in self.entries:
            if header.seq <= seq:
                earlier.apply(header, data)
        return earlier

    def keys_of(self, name: str) -> list[Grant]:
        """Every key that `name` has held, newest first."""
        return [grant for grant in reversed(self.grants.values()) if grant.name == name]

    def signer_of(self, header: Header) -> Grant:
        """The grant that lets this header's key sign under its name at its position."""
        grant = self.grants.get(header.key)
        if grant is None or grant.granted_seq >= header.seq > 1:
            raise _broken(header, "unknown-key", f"is signed by {header.key}, a key never granted")
        if grant.revoked_seq is not None and grant.revoked_seq < header.seq:
            fault = f"is signed by a key of {grant.name} that entry {grant.revoked_seq} revoked"
            raise _broken(header, "revoked-key", fault)
        if grant.name != header.actor:
            fault = f"claims to be from {header.actor}, but its key belongs to {grant.name}"
            raise _broken(header, "wrong-actor", fault)
        return grant

    def apply(self, header: Header, data: bytes) -> None:
        """Take in one trust entry. If it breaks a rule, raise and change nothing."""
        if header.stream != TRUST_STREAM:
            raise _bad_trust(header, f"this belongs in the stream `{TRUST_STREAM}`")
        if (header.type == CREATED) != (header.seq == 1):
            raise _bad_trust(header, f"entry 1, and no other, must be `{CREATED}`")
        if header.seq == 1:
            self._create(header, _read(header, data, _Created))
        elif self.signer_of(header).role != "owner":
            raise _bad_trust(header, f"only an owner may sign it, and {header.actor} is not one")
        elif header.type == GRANTED:
            self._grant(header, _read(header, data, _Granted))
        elif header.type == REVOKED:
            self._revoke(header, _read(header, data, _Revoked))
        elif header.type == REDACTED:
            self._redact(header, _read(header, data, _Redacted))
        else:
            raise _unsupported(header, f"the trust type `{header.type}`")
        self.entries.append((header, data))

    def _create(self, header: Header, created: _Created) -> None:
        public_key = _public_key(header, created.public_key)
        if header.key != key_id(public_key) or header.actor != "owner":
            raise _bad_trust(header, "it must be signed by the key that it names, as `owner`")
        self.origin = created.origin
        self.root_key = header.key
        self.predecessor = created.predecessor if isinstance(created.predecessor, dict) else None
        self._add(Grant(header.key, "owner", "owner", public_key, header.seq))

    def _grant(self, header: Header, granted: _Granted) -> None:
        if granted.alg != "Ed25519":
            raise _unsupported(header, f"the algorithm `{granted.alg}`")
        if granted.role not in ROLES:
            raise _unsupported(header, f"the role `{granted.role}`")
        if not is_name(granted.name):
            raise _bad_trust(header, f"{granted.name!r} is not a valid name")
        public_key = _public_key(header, granted.public_key)
        key = key_id(public_key)
        if earlier := self.grants.get(key):
            raise _bad_trust(header, f"this key was granted before, to {earlier.name}")
        if (held := self.keys_of(granted.name)) and held[0].role != granted.role:
            raise _bad_trust(header, f"{granted.name} already has the role {held[0].role}")
        self._add(Grant(key, granted.name, granted.role, public_key, header.seq))

    def _add(self, grant: Grant) -> None:
        self.grants[grant.key] = self.active[grant.key] = grant

    def _revoke(self, header: Header, revoked: _Revoked) -> None:
        grant = self.grants.get(revoked.key)
        if grant is None:
            raise _bad_trust(header, f"the key {revoked.key} was never granted")
        if not any(g.role == "owner" and g is not grant for g in self.active.values()):
            raise _bad_trust(header, "the last owner key cannot be revoked")
        if revoked.since is not None and revoked.since < 1:
            raise _bad_trust(header, "`since` must be 1 or more")
        # A leak may come to light after a rotation, so a second revocation can widen `since`.
        if self.active.pop(grant.key, None):
            grant.revoked_seq = header.seq
        grant.revoke_reason = revoked.reason
        if revoked.since is not None and not grant.is_suspect_at(revoked.since):
            grant.suspect_since = revoked.since
            grant.suspected_at = header.seq

    def _redact(self, header: Header, redacted: _Redacted) -> None:
        if not 1 <= redacted.seq < header.seq:
            raise _bad_trust(header, f"there is no earlier entry {redacted.seq}")
        if any(earlier.seq == redacted.seq for earlier, _ in self.entries):
            raise _bad_trust(header, f"entry {redacted.seq} is a trust entry, which must stay")
        redaction = Redaction(header.seq, redacted.seq, redacted.reason, redacted.blobs or [])
        self.redactions.setdefault(redacted.seq, redaction)
        self.blobs_erased_at.update(dict.fromkeys(redaction.blobs, header.seq))


def _read(header: Header, data: bytes, shape: type[_Data]) -> _Data:
    try:
        return msgspec.convert(jsondata.parse_strictly(data), shape)
    except (InputError, msgspec.ValidationError) as error:
        raise _bad_trust(header, f"its data is invalid ({error})") from None


def _public_key(header: Header, text: str) -> bytes:
    try:
        return parse_public_key(text)
    except ValueError as error:
        raise _bad_trust(header, str(error)) from None


class TrustRuleError(BrokenChainError):
    """Keeps the bare reason, so that a writer can refuse the same entry in its own words."""

    reason = ""


def _bad_trust(header: Header, reason: str) -> TrustRuleError:
    message = f"entry {header.seq} ({header.type}) breaks a trust rule: {reason}"
    error = TrustRuleError(message, code="bad-trust", seq=header.seq)
    error.reason = reason
    return error


def _broken(header: Header, code: str, fault: str) -> BrokenChainError:
    return BrokenChainError(f"entry {header.seq} {fault}", code=code, seq=header.seq)


def _unsupported(header: Header, what: str) -> UnsupportedError:
    message = f"entry {header.seq} uses {what}, which this release does not know. Upgrade ledger."
    return UnsupportedError(message, seq=header.seq)
