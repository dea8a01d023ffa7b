"""What a fold sees of an entry."""

import builtins
from functools import cache
from typing import Any, TypeVar

import msgspec

from ledger.format import jsondata
from ledger.vocabulary.base import ImportedFrom

_Shape = TypeVar("_Shape")


class Event(msgspec.Struct, gc=False):
    """Kept small, since a replay holds one for every entry."""

    seq: int
    stream: str
    version: int
    type: str
    actor: str
    role: str
    key: str
    occurred_at: str
    raw: bytes | None  # None once erased.
    recorded_at: str | None = None  # None for a draft.
    imported_from: ImportedFrom | None = None
    note: object = None  # What `Workflow.condense` kept in place of the data.

    @property
    def sender(self) -> str:
        """Who is speaking: the signer, or whoever an importer speaks for."""
        return (self.imported_from and self.imported_from.sender) or self.actor

    @property
    def sender_role(self) -> str:
        return (self.imported_from and self.imported_from.role) or self.role

    @property
    def happened_by(self) -> str:
        """A caller may claim any time, but nothing happens after it is recorded."""
        return min(self.occurred_at, self.recorded_at or self.occurred_at)

    def read(self, shape: builtins.type[_Shape]) -> _Shape | None:
        """The data as `shape`, or None if it does not fit."""
        try:
            data: _Shape = _decoder(shape).decode(self.raw or b"{}")  # type: ignore[arg-type]
        except msgspec.ValidationError:
            try:  # An overridden duplicate key, or a huge number, need not spoil the rest.
                data = msgspec.convert(self.fields(), shape)
            except msgspec.ValidationError:
                return None
        return data

    def fields(self) -> dict[str, Any]:
        """The data as a dict, whatever its shape."""
        return jsondata.decode(self.raw or b"{}")


@cache
def _decoder(shape: type) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(shape)
