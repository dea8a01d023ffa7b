"""Files that were read before their request, which alone says what repository they are about.

An entry cannot leave its stream. So it is recorded again in the right one, and `review.refiled`
tells replay to pass over the first record.
"""

from collections.abc import Iterator

import msgspec

from ledger.format import jsondata
from ledger.format.entry import Entry
from ledger.vocabulary.base import Payload
from ledger.vocabulary.common import ArchiveStored, MessageSent
from ledger.vocabulary.review import Refiled
from loop_ledger.commands.sources.oacp.acceptance import MessageFile
from loop_ledger.commands.sources.oacp.incoming import translate
from loop_ledger.commands.sources.oacp.recorded import AGAIN, Recorded
from loop_ledger.commands.sources.oacp.records import Record
from loop_ledger.projections.loop.inputs import SHAPES

_SHAPES: dict[str, type[Payload]] = SHAPES | {ArchiveStored.TYPE: ArchiveStored}


def refile(file: MessageFile, stream: str, recorded: Recorded) -> Iterator[Record]:
    """Each copy comes before its marker, so an import that is killed between them loses nothing."""
    slots = [recorded.entry(file, what) for what in ("mismatch", "archive", "feedback", "message")]
    for entry in [*recorded.series(file, "held"), *filter(None, slots)]:
        header = entry.header
        if entry.role == "importer" and entry.data is not None and header.stream != stream:
            yield _copy(file, entry, stream, recorded)
            marker = Refiled(header.seq, stream)
            yield Record(file, header.stream, marker, f"{header.id}/left", header.occurred_at)


def _copy(file: MessageFile, entry: Entry, stream: str, recorded: Recorded) -> Record:
    data = jsondata.decode(entry.data or b"{}")
    data.pop("_attachments", None)
    payload: Payload
    if entry.header.type == MessageSent.TYPE:  # Talk, from before there was a loop to be about.
        payload = translate(file.content)
        data = msgspec.to_builtins(payload) | {"imported_from": data["imported_from"]}
    else:
        payload = msgspec.convert(data, _SHAPES[entry.header.type])
    id, at = entry.header.id + AGAIN, entry.header.occurred_at
    return Record(file, stream, payload, id, at, recorded.attachments(entry), data)
