"""Records events by writing to the store from this process."""

import io
import os
import sys
from typing import BinaryIO

import msgspec

from ledger.chain import Chain, acting_name
from ledger.drafts import Draft, make_draft, read_attachment
from ledger.encodings import read_utf8
from ledger.errors import InputError
from ledger.format import MAX_DATA_SIZE
from ledger.vocabulary import likely_meant
from loop_ledger.commands import console
from loop_ledger.commands.emit.arguments import EmitArguments

# Whitespace does not count towards the limit on data, so pretty-printed input gets some room.
MAX_INPUT = 8 * MAX_DATA_SIZE
TOO_LONG = "data is over the limit of 1 MiB. Store large content with --attach."


def emit(arguments: EmitArguments) -> int:
    _check_usage(arguments)
    actor = acting_name(arguments.actor)
    with Chain() as chain:
        if arguments.batch:
            from loop_ledger.commands.emit.batch import read_batch

            drafts = read_batch(_standard_input(), actor)
        else:
            drafts = [_single_draft(arguments, actor)]
        for receipts in chain.writer.append_batch(drafts):
            console.write(console.safe_json(msgspec.json.Encoder().encode_lines(receipts)))
    for event_type in sorted({draft.type for draft in drafts}):
        if meant := likely_meant(event_type):
            console.warn(f"recorded {event_type}, which no rule reads. Did you mean {meant}?")
    return 0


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


def _single_draft(given: EmitArguments, actor: str) -> Draft:
    source = _standard_input() if given.data is None else io.BytesIO(os.fsencode(given.data))
    return make_draft(
        given.type or "",
        stream=given.stream or "",
        actor=actor,
        data=read_utf8(source, MAX_INPUT, TOO_LONG).strip() or b"{}",
        id=given.id,
        at=given.at,
        attachments=[(os.path.basename(path), read_attachment(path)) for path in given.attach],
    )


def _standard_input() -> BinaryIO:
    """A terminal counts as empty, so that an agent that forgot --data does not hang."""
    return io.BytesIO() if sys.stdin is None or sys.stdin.isatty() else sys.stdin.buffer
