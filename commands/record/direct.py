"""The steps of writing to the store that `emit`, hooks and the server share."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import BinaryIO

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.files.encodings import TooLongError, read_utf8, utf8_lines
from ledger.format import jsondata
from ledger.format.entry import MAX_DATA_SIZE
from ledger.format.trust import Grant
from ledger.keys import Keyring
from ledger.store import DEFAULT_WAIT
from ledger.vocabulary import likely_meant
from ledger.write.drafts import Draft, Receipt, make_draft
from loop_ledger.commands.terminal import console

# Whitespace does not count towards the limit on data, so pretty-printed input gets some room.
_MAX_TEXT = 8 * MAX_DATA_SIZE
_DATA_TOO_LONG = "data is over the limit of 1 MiB. Store large content with --attach."
_EVENT_TOO_LONG = (
    "an event is over the limit of 1 MiB. Put one event on each line, and attach large files."
)
_FORM = 'Each event is {"type": ..., "stream": ..., "data": {...}}, maybe with "id" and "at".'


def read_data(source: BinaryIO) -> bytes:
    """Read the data of one event. Empty input stands for an empty object."""
    return read_utf8(source, _MAX_TEXT, _DATA_TOO_LONG).strip() or b"{}"


def give_ids(drafts: Sequence[Draft], token: str) -> set[str]:
    """Give each draft that has no id one that follows from `token`, and return those."""
    first = int(token, 16)
    ours = set()
    for number, draft in enumerate(drafts):
        if draft.id is None:
            draft.id = f"{first + number:032x}"
            ours.add(draft.id)
    return ours


def receipt_lines(receipts: Sequence[Receipt], ours: Collection[str] = ()) -> bytes:
    """Encode receipts as JSON Lines. An id in `ours` was made for this call, so is no duplicate."""
    if ours:
        receipts = [
            msgspec.structs.replace(r, duplicate=False) if r.duplicate and r.id in ours else r
            for r in receipts
        ]
    return console.safe_json(_encoder.encode_lines(receipts))


def spelling_hints(drafts: Iterable[Draft]) -> list[str]:
    return [
        f"recorded {event_type}, which no rule reads. Did you mean {meant}?"
        for event_type in sorted({draft.type for draft in drafts})
        if (meant := likely_meant(event_type))
    ]


class _BatchEvent(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    type: str
    stream: str
    data: msgspec.Raw = msgspec.Raw()
    id: str | None = None
    at: str | None = None


_decode = msgspec.json.Decoder(_BatchEvent).decode
_encoder = msgspec.json.Encoder()


def read_batch(file: BinaryIO, actor: str) -> list[Draft]:
    """Read the input of `emit --batch`: JSON Lines, or the same objects pretty-printed."""
    drafts = []
    lines = enumerate(utf8_lines(file, _MAX_TEXT, _EVENT_TOO_LONG), 1)
    number = 0
    try:
        for number, line in lines:  # noqa: B007 (the handler reports it)
            try:
                item = _decode(line)
                # Text that is no longer than its own re-encoding cannot hold a field twice.
                items = (
                    [item] if len(line) <= len(_encoder.encode(item)) else _read_slowly(line, lines)
                )
            except (ValueError, RecursionError):
                items = _read_slowly(line, lines)
            for item in items:
                data = bytes(item.data) or b"{}"
                drafts.append(
                    make_draft(
                        item.type,
                        stream=item.stream,
                        actor=actor,
                        data=data,
                        id=item.id,
                        at=item.at,
                    )
                )
    except InputError as error:
        where = f"after line {number}" if isinstance(error, TooLongError) else f"line {number}"
        raise InputError(
            f"{where}: {error.message} Nothing was written.", code=error.code
        ) from None
    return drafts


def _read_slowly(line: bytes, lines: Iterator[tuple[int, bytes]]) -> list[_BatchEvent]:
    """Read the value that starts on `line`, however many lines it takes: an event, or an array."""
    try:  # Spaces after colons and commas are the usual reason to be here.
        tight = msgspec.json.format(line, indent=-1)
        item = _decode(tight)
        if len(tight) <= len(_encoder.encode(item)):
            return [item]
    except (ValueError, RecursionError):
        pass
    text = bytearray(line.removeprefix(b"\xef\xbb\xbf"))  # Joined files each bring their BOM.
    depth = jsondata.nesting(line)[0]
    while depth > 0 and (following := next(lines, None)):
        text += b"\n" + following[1]
        depth += jsondata.nesting(following[1])[0]
        if len(text) > _MAX_TEXT:
            raise TooLongError(_EVENT_TOO_LONG)
    if not text.strip():
        return []
    is_array = isinstance(jsondata.parse_strictly(bytes(text)), list)
    try:
        return msgspec.json.decode(text, type=list[_BatchEvent]) if is_array else [_decode(text)]
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. {_FORM}") from None


class _UnattendedKeyring(Keyring):
    """A keyring that unlocks no key, since a passphrase is there to keep agents from it."""

    def load(self, grant: Grant) -> Ed25519PrivateKey:
        if os.access(self.path_of(grant.name, grant.key), os.R_OK) and self.is_locked(grant):
            raise RefusedError(
                f"the key of {grant.name} has a passphrase, so only a person can sign with it. "
                "Run the command in a terminal, as the user who holds that key.",
                code="passphrase-needed",
            )
        return super().load(grant)


def open_unattended(folder: str, wait: float = DEFAULT_WAIT) -> Chain:
    """Open a chain that never asks for a passphrase."""
    chain = Chain(folder, wait=wait)
    try:
        chain.keyring = _UnattendedKeyring(chain.reader.trust().root_key)
    except BaseException:
        chain.close()
        raise
    return chain
