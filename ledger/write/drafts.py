"""An event before it is signed, the checks it must pass, and the receipt it earns."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import sha256
from typing import TypeVar

import msgspec

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.attachments import ATTACHMENTS_FIELD, Attachment
from ledger.format.entry import MAX_ATTACHMENT_SIZE, MAX_LABEL_LENGTH, is_label, is_type
from ledger.format.times import parse_time
from ledger.format.trust import TRUST_STREAM, TRUST_TYPES
from ledger.text import shorten
from ledger.vocabulary import payload_of
from ledger.vocabulary.base import Payload, Provenance

IMPORTED_FROM = b"imported_from"
_Shape = TypeVar("_Shape", bound=msgspec.Struct)


class Draft(msgspec.Struct, gc=False):
    type: str
    stream: str
    actor: str
    data: bytes
    id: str | None = None
    occurred_at: str | None = None
    blobs: tuple[tuple[str, bytes], ...] = ()  # Each attachment's hash and content.
    imported: bool = False


class Receipt(msgspec.Struct, frozen=True, gc=False):
    """Proof that an event is in the chain and on disk. `duplicate` marks a repeated id."""

    seq: int
    hash: str
    stream: str
    version: int
    id: str
    duplicate: bool


def make_draft(
    event_type: str,
    *,
    stream: str,
    actor: str,
    data: bytes | Mapping[str, object] | msgspec.Struct,
    id: str | None = None,
    at: str | datetime | None = None,
    attachments: Sequence[tuple[str, bytes]] = (),
) -> Draft:
    """Check all that can be checked without the ledger. `data` as bytes is JSON text."""
    if not is_type(event_type):
        raise InputError(
            f"{shorten(event_type)!r} is not a valid event type. Use up to 100 characters: "
            "lower-case words joined by dots, such as skill.call."
        )
    if stream == TRUST_STREAM or event_type in TRUST_TYPES:
        raise InputError(
            f"the stream `{TRUST_STREAM}` and its types are reserved for trust. "
            "Use `ledger key` or `ledger redact`, or choose another name."
        )
    _check_label("stream", stream)
    if id is not None:
        _check_label("id", id)
    stored = jsondata.compact(data) if isinstance(data, bytes) else jsondata.encode(data)
    if jsondata.mentions(stored, ATTACHMENTS_FIELD) and "_attachments" in jsondata.decode(stored):
        raise InputError("only the ledger sets `_attachments`. Remove it, and use --attach.")
    imported = jsondata.mentions(stored, IMPORTED_FROM) and _has_provenance(stored)
    # An import records its source as it was, faults included.
    payload = None if imported else payload_of(event_type)
    if payload and (fault := _check_fields(stored, payload, event_type).fault_in(stream)):
        raise InputError(f"bad data for {event_type}: {fault}.", code="bad-field")
    occurred_at = None if at is None else parse_time(at)
    draft = Draft(event_type, stream, actor, stored, id, occurred_at, imported=imported)
    if attachments:
        _attach(draft, attachments)
    return draft


def draft_of(payload: Payload, *, stream: str, actor: str, id: str | None = None) -> Draft:
    return make_draft(payload.TYPE, stream=stream, actor=actor, data=payload, id=id)


def trust_draft(event_type: str, actor: str, data: Mapping[str, object]) -> Draft:
    """Draft an entry of the stream `ledger`, which `make_draft` refuses."""
    return Draft(event_type, TRUST_STREAM, actor, jsondata.encode(data))


def read_attachment(path: str) -> bytes:
    """Read a file to attach, stopping as soon as it is past the limit."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_ATTACHMENT_SIZE + 1)
    except OSError as error:
        raise InputError(f"cannot attach {path} ({error.strerror}). Check the path.") from None


def _check_label(field: str, text: str) -> None:
    if not is_label(text):
        raise InputError(
            f"{shorten(text)!r} is not a valid {field}. "
            f"Use 1 to {MAX_LABEL_LENGTH} characters, with no control characters."
        )


def _has_provenance(data: bytes) -> bool:
    provenance = _check_fields(data, Provenance, "an imported event")
    return provenance.imported_from is not msgspec.UNSET


def _check_fields(data: bytes, shape: type[_Shape], what: str) -> _Shape:
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.ValidationError as error:
        fields = msgspec.structs.fields(shape)
        names = ", ".join(f.encode_name + ("" if f.required else "?") for f in fields)
        fault = str(error).replace(" - at `$.", " in the field `")
        raise InputError(
            f"bad data for {what}: {fault}. Its fields are {names} (? marks optional ones).",
            code="bad-field",
        ) from None


def _attach(draft: Draft, attachments: Sequence[tuple[str, bytes]]) -> None:
    listed = []
    blobs = {}
    for name, content in attachments:
        if len(content) > MAX_ATTACHMENT_SIZE:
            raise InputError(
                f"the attachment {name} is over the limit of 64 MiB. "
                "Compress or split it, or record only its hash."
            )
        digest = sha256(content).hexdigest()
        blobs[digest] = content
        listed.append(Attachment(name.encode(errors="replace").decode(), digest, len(content)))
    field = b'"%s":%s}' % (ATTACHMENTS_FIELD, msgspec.json.encode(listed))
    separator = b"" if draft.data == b"{}" else b","
    draft.data = draft.data[:-1] + separator + field
    draft.blobs = tuple(blobs.items())
    jsondata.check_size(draft.data)
