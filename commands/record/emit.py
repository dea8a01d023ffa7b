"""`ledger emit`: records through the server when it is up, and else writes directly.

A served call pays for every import, so what only a direct write needs is imported there.
"""

import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence

from ledger.errors import InputError, LedgerError, StoreUnavailableError
from ledger.files.location import find_folder
from loop_ledger.commands.record import client, wire
from loop_ledger.commands.terminal import console

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import BinaryIO

_PATIENCE = 10.0
_BYTES_A_SECOND = 1 << 20  # The slowest that a large batch should go.
# Enough for the server to see that data is too long, even in UTF-32.
_MAX_DATA_READ = 33 << 20
# How a direct write fails for someone who is meant to go through the server.
_SHUT_OUT = frozenset({"no-ledger", "no-private-key", "store-unavailable"})
_MAYBE_RECORDED = ("no-answer", "store-unavailable")
_FLAGS = {"--stream": "stream", "--as": "actor", "--data": "data", "--id": "id", "--at": "at"}


class EmitArguments:
    type: str | None = None
    stream: str | None = None
    actor: str | None = None
    data: str | None = None
    id: str | None = None
    at: str | None = None
    attach: Sequence[str] = ()
    batch = False


def parse_arguments(words: list[str]) -> EmitArguments | None:
    """Read the usual command lines without Typer. Returns None for any other, and for a mistake."""
    given = EmitArguments()
    rest = iter(words)
    for word in rest:
        flag, equals, attached = word.partition("=")
        if word == "--batch":
            given.batch = True
        elif not word.startswith("-") and given.type is None:
            given.type = word
        elif (value := attached if equals else next(rest, None)) is None:
            return None
        elif flag == "--attach":
            given.attach = [*given.attach, value]
        elif flag in _FLAGS and getattr(given, _FLAGS[flag]) is None:
            setattr(given, _FLAGS[flag], value)
        else:
            return None
    return given


def emit(given: EmitArguments) -> int:
    for hint in record(given, _print_receipts):
        console.warn(hint)
    return 0


def _print_receipts(lines: bytes) -> None:
    try:
        console.write(lines)
    except BrokenPipeError:
        raise
    except OSError as error:
        console.abandon_output()
        raise StoreUnavailableError(
            f"recorded, but the receipt could not be printed ({error.strerror}). "
            "See `ledger log`, and repeat only events that have an id."
        ) from None


def record(given: EmitArguments, write: Callable[[bytes], object]) -> list[str]:
    """Pass receipt lines to `write` as their events reach the disk, and return any hints."""
    _check_usage(given)
    actor = given.actor or os.environ.get("LEDGER_AS") or _ask_for_actor()
    source = _standard_input() if given.data is None else io.BytesIO(os.fsencode(given.data))
    files: Iterable[tuple[str, bytes]] = _attachments(given.attach) if given.attach else ()
    folder = find_folder()
    token = None
    reply = None
    if folder and client.has_socket(folder):
        content = source.read(wire.MAX_REQUEST + 1 if given.batch else _MAX_DATA_READ)
        files = list(files)
        token = client.new_token()
        patience = _PATIENCE + len(content) / _BYTES_A_SECOND
        reply = client.ask(folder, _request(given, actor, token, content, files), patience)
        if reply.code not in client.NOT_SERVED or reply.output:
            write(reply.output)
            if reply.exit_code:
                raise reply.error()
            return reply.messages
        source = io.BufferedReader(_Rejoined(content, source))
    console.collect_rarely()
    try:
        return _write_directly(given, actor, source, files, write, token)
    except LedgerError as error:
        if folder and error.code in _SHUT_OUT and client.is_foreign(folder):
            error = reply.error() if reply else client.no_server(folder)
        if reply and reply.code in _MAYBE_RECORDED and not given.batch and given.id is None:
            error.message += f" The server may have recorded it: retry with --id {token}."
        raise error from None


def _write_directly(
    given: EmitArguments,
    actor: str,
    source: "BinaryIO",
    files: Iterable[tuple[str, bytes]],
    write: Callable[[bytes], object],
    token: str | None,
) -> list[str]:
    """Write to the store. `token` is that of a request which a server may have committed."""
    from ledger.chain import Chain
    from ledger.write.drafts import make_draft
    from loop_ledger.commands.record import direct

    with Chain() as chain:
        if given.batch:
            drafts = direct.read_batch(source, actor)
        else:
            draft = make_draft(
                given.type or "",
                stream=given.stream or "",
                actor=actor,
                data=direct.read_data(source),
                id=given.id,
                at=given.at,
                attachments=list(files),
            )
            drafts = [draft]
        ours = direct.give_ids(drafts, token) if token else ()
        for receipts in chain.writer.append_batch(drafts):
            write(direct.receipt_lines(receipts, ours))
    return direct.spelling_hints(drafts)


def _request(
    given: EmitArguments,
    actor: str,
    token: str,
    content: bytes,
    files: Iterable[tuple[str, bytes]],
) -> list[bytes | None]:
    if given.batch:
        return [b"batch", token.encode(), wire.to_field(actor), content]
    labels = map(wire.to_field, (token, actor, given.type, given.stream, given.id, given.at))
    attached = [field for name, body in files for field in (wire.to_field(name), body)]
    return [b"emit", *labels, content, *attached]


def _check_usage(given: EmitArguments) -> None:
    if given.batch:
        if given.attach or {given.type, given.stream, given.data, given.id, given.at} != {None}:
            raise InputError(
                "--batch takes only --as. Put type, stream, data, id and at in each input line."
            )
    elif given.type is None or given.stream is None:
        raise InputError(
            f"missing {'the event type' if given.type is None else '--stream'}. "
            "Use `ledger emit TYPE --stream S --as NAME`, or see `ledger emit --help`."
        )


def _ask_for_actor() -> str:
    from ledger.chain import acting_name

    return acting_name(None)


def _attachments(paths: Sequence[str]) -> Iterable[tuple[str, bytes]]:
    from ledger.write.drafts import read_attachment

    return ((os.path.basename(path), read_attachment(path)) for path in paths)


def _standard_input() -> "BinaryIO":
    """Take a terminal for empty input, so that an agent that forgot --data does not hang."""
    return io.BytesIO() if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer


class _Rejoined(io.RawIOBase):
    """Input that the server did not take: what was read of it, then the rest."""

    def __init__(self, start: bytes, rest: "BinaryIO") -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "bytearray | memoryview") -> int:  # type: ignore[override]
        block = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(block)] = block
        return len(block)
