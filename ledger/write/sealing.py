"""Turns drafts into signed entries, given the ends of the chain that they extend."""

import os
import time
from hashlib import sha256

import msgspec

from ledger.format.entry import SALT_SIZE, SIGNING_PREFIX, VERSION, Header, Record, encode_header
from ledger.keys.keyring import Signer
from ledger.write.drafts import Draft


class Ends(msgspec.Struct):
    """What the next entry links to: the head, and the ends of the streams and keys looked up."""

    size: int = 0
    head: str | None = None
    versions: dict[str, int] = {}
    newest_by_key: dict[str, str | None] = {}


def new_id() -> str:
    """A random id that starts with the time, so that the id index grows at one end."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"


def seal(draft: Draft, id: str, signer: Signer, ends: Ends, now: str) -> tuple[Header, Record]:
    """Sign `draft` as the next entry, and move `ends` past it."""
    key, stream = signer.grant.key, draft.stream
    body = os.urandom(SALT_SIZE) + draft.data
    header = Header(
        actor=draft.actor,
        digest=sha256(body).hexdigest(),
        id=id,
        key=key,
        occurred_at=draft.occurred_at or now,
        own=ends.newest_by_key[key],
        prev=ends.head,
        recorded_at=now,
        seq=ends.size + 1,
        stream=stream,
        type=draft.type,
        v=VERSION,
        version=ends.versions[stream] + 1,
    )
    raw = encode_header(header)
    signature = signer.private_key.sign(SIGNING_PREFIX + raw)
    ends.size, ends.versions[stream] = header.seq, header.version
    ends.head = ends.newest_by_key[key] = sha256(b"\0" + raw + signature).hexdigest()
    return header, (raw, signature, body)
