"""Turns a program's values into a draft, and a verified entry into an `Event`."""

import os
import warnings
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar, Protocol, TypeAlias

import msgspec

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.results import Event
from ledger.vocabulary import likely_meant
from ledger.write.drafts import Draft, make_draft, read_attachment
from loop_ledger.commands.api.arguments import PathLike, path_of, require


class Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


Data: TypeAlias = Mapping[str, object] | msgspec.Struct | Dataclass
Attachment: TypeAlias = PathLike | tuple[str, bytes]


class NewEvent(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    stream: str
    data: Any = None
    id: str | None = None
    at: Any = None


def draft_of(event: NewEvent, actor: str, attach: Iterable[Attachment]) -> Draft:
    require("type", event.type, str, "a string")
    require("stream", event.stream, str, "a string")
    require("id", event.id, str | None, "a string")
    require("at", event.at, str | datetime | None, "a string or a datetime")
    data = {} if event.data is None else event.data
    if isinstance(data, Mapping):
        data = dict(data)
    elif not hasattr(data, "__dataclass_fields__"):
        require("data", data, msgspec.Struct, "a dict, a dataclass or a msgspec.Struct")
    draft = make_draft(
        event.type,
        stream=event.stream,
        actor=actor,
        data=data,
        id=event.id,
        at=event.at,
        attachments=_attachments(attach) if attach else (),
    )
    jsondata.require_json_types(data)
    if meant := likely_meant(event.type):
        warnings.warn(f"no rule reads {event.type}. Did you mean {meant}?", stacklevel=3)
    return draft


def _attachments(attach: Iterable[Attachment]) -> list[tuple[str, bytes]]:
    if isinstance(attach, str | os.PathLike):
        attach = [attach]
    require("attach", attach, Iterable, "a list")
    return [_attachment(item) for item in attach]


def _attachment(item: object) -> tuple[str, bytes]:
    match item:
        case str() | os.PathLike():
            path = path_of("attach", item)
            return os.path.basename(path), read_attachment(path)
        case (str(name), bytes() | bytearray() | memoryview() as content) if name:
            return name, bytes(content)
    raise InputError('`attach` takes paths, and pairs such as [("log.txt", b"...")]. Correct it.')


def event_of(entry: Entry, ledger: str | None = None) -> Event:
    header = entry.header
    return Event(
        seq=header.seq,
        recorded_at=header.recorded_at,
        occurred_at=header.occurred_at,
        stream=header.stream,
        version=header.version,
        type=header.type,
        actor=header.actor,
        role=entry.role,
        key=header.key,
        id=header.id,
        hash=entry.hash,
        data=jsondata.decode(entry.data) if entry.data else None,
        ledger=ledger,
    )
