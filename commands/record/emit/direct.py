"""Records events by writing to the store from this process. The server uses the same steps."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import BinaryIO

import msgspec

from ledger.chain import Chain
from ledger.files.encodings import read_utf8
from ledger.format.entry import MAX_DATA_SIZE
from ledger.vocabulary import likely_meant
from ledger.write.drafts import Draft, Receipt, make_draft
from loop_ledger.commands.record.emit.arguments import EmitArguments
from loop_ledger.commands.terminal import console

# Whitespace does not count towards the limit on data, so pretty-printed input gets some room.
MAX_INPUT = 8 * MAX_DATA_SIZE
TOO_LONG = "data is over the limit of 1 MiB. Store large content with --attach."

_encode_lines = msgspec.json.Encoder().encode_lines


def record(
    given: EmitArguments,
    actor: str,
    source: BinaryIO,
    files: Iterable[tuple[str, bytes]],
    write: Callable[[bytes], object],
    token: str | None,
) -> list[str]:
    """`token` is that of a request which a server may have committed without answering."""
    with Chain() as chain:
        if given.batch:
            from loop_ledger.commands.record.emit.batch import read_batch

            drafts = read_batch(source, actor)
        else:
            drafts = [single_draft(given, actor, source, files)]
        ours = give_ids(drafts, token) if token else ()
        for receipts in chain.writer.append_batch(drafts):
            write(receipt_lines(receipts, ours))
    return spelling_hints(drafts)


def single_draft(
    given: EmitArguments, actor: str, source: BinaryIO, files: Iterable[tuple[str, bytes]]
) -> Draft:
    return make_draft(
        given.type or "",
        stream=given.stream or "",
        actor=actor,
        data=read_utf8(source, MAX_INPUT, TOO_LONG).strip() or b"{}",
        id=given.id,
        at=given.at,
        attachments=list(files),
    )


def give_ids(drafts: Sequence[Draft], token: str) -> set[str]:
    """Give each draft that has no id one that follows from `token`, and return those."""
    first, ours = int(token, 16), set()
    for number, draft in enumerate(drafts):
        if draft.id is None:
            draft.id = f"{first + number:032x}"
            ours.add(draft.id)
    return ours


def receipt_lines(receipts: Sequence[Receipt], ours: Collection[str] = ()) -> bytes:
    """An id in `ours` was made for this call, so to the caller its event is no duplicate."""
    if ours:
        receipts = [
            msgspec.structs.replace(r, duplicate=False) if r.duplicate and r.id in ours else r
            for r in receipts
        ]
    return console.safe_json(_encode_lines(receipts))


def spelling_hints(drafts: Iterable[Draft]) -> list[str]:
    return [
        f"recorded {event_type}, which no rule reads. Did you mean {meant}?"
        for event_type in sorted({draft.type for draft in drafts})
        if (meant := likely_meant(event_type))
    ]
