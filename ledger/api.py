"""The public Python API."""

import os
import threading
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Self

import msgspec

from ledger.chain import Chain, acting_name
from ledger.errors import InputError
from ledger.files.location import FOLDER_NAME
from ledger.write.drafts import Draft, Receipt, make_draft, read_attachment


class _Event(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    stream: str
    data: Any = None
    id: str | None = None
    at: Any = None


class Ledger:
    """An open ledger. Threads may share one; each process opens its own."""

    def __init__(self, chain: Chain) -> None:
        self._chain: Chain | None = chain
        self._turn = threading.Lock()

    @classmethod
    def open(
        cls, path: str | os.PathLike[str] | None = None, *, passphrase: str | None = None
    ) -> Self:
        """Open the ledger at `path`, or the one that the `ledger` command would find.

        `path` is a ledger folder, or a project that has `.ledger` in it.
        """
        folder = None if path is None else os.path.abspath(path)
        if folder and os.path.isdir(inner := os.path.join(folder, FOLDER_NAME)):
            folder = inner
        return cls(Chain(folder, passphrase=passphrase))

    def emit(
        self,
        type: str,
        *,
        stream: str,
        data: Mapping[str, object] | None = None,
        actor: str | None = None,
        id: str | None = None,
        at: str | datetime | None = None,
        attach: Iterable[str | os.PathLike[str]] = (),
    ) -> Receipt:
        """Record one event, signed as `actor` (by default LEDGER_AS). It is on disk on return.

        Repeating an `id` with the same content returns the first receipt, so after a
        StoreUnavailableError it is safe to call again. `attach` names files to store with it.
        """
        paths = [attach] if isinstance(attach, str | os.PathLike) else attach
        files = [(os.path.basename(p), read_attachment(os.fspath(p))) for p in paths]
        draft = _draft(_Event(type, stream, data, id, at), acting_name(actor), files)
        with self._turn:
            return self._open_chain().append([draft])[0]

    def emit_batch(
        self, events: Iterable[Mapping[str, object]], *, actor: str | None = None
    ) -> list[Receipt]:
        """Record many events, each with `type`, `stream` and maybe `data`, `id` and `at`.

        All are checked before any is written. They are then committed in chunks, so give them
        ids if the call may have to be repeated.
        """
        name, drafts = acting_name(actor), []
        for number, event in enumerate(events, 1):
            try:
                drafts.append(_draft(msgspec.convert(event, _Event), name, []))
            except (InputError, msgspec.ValidationError) as error:
                raise InputError(f"event {number}: {error}") from None
        with self._turn:
            return [r for chunk in self._open_chain().writer.append_batch(drafts) for r in chunk]

    def verify(self) -> int:
        """Verify the whole chain and return its number of entries, or raise BrokenChainError."""
        from ledger.verify.whole import verify_chain

        with self._turn:
            return verify_chain(self._open_chain().reader.stored).require_intact().size

    def close(self) -> None:
        with self._turn:
            if self._chain is not None:
                self._chain.close()
            self._chain = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_chain(self) -> Chain:
        if self._chain is None:
            raise InputError("this Ledger is closed. Call Ledger.open() again.")
        return self._chain


def _draft(event: _Event, actor: str, files: list[tuple[str, bytes]]) -> Draft:
    data = {} if event.data is None else event.data
    for name, value, kinds, wanted in (
        ("type", event.type, str, "a string"),
        ("stream", event.stream, str, "a string"),
        ("data", data, Mapping, "a dict"),
        ("id", event.id, str | None, "a string"),
        ("at", event.at, str | datetime | None, "a string or a datetime"),
    ):
        if not isinstance(value, kinds):
            raise InputError(f"`{name}` is of type {type(value).__name__}. Pass {wanted}.")
    return make_draft(
        event.type,
        stream=event.stream,
        actor=actor,
        data=dict(data),
        id=event.id,
        at=event.at,
        attachments=files,
    )
