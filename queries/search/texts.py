"""Picks out the texts of an entry that people, agents and tools wrote, and says what each is."""

import io
from collections.abc import Iterator
from typing import Final, NamedTuple

from ledger.errors import InputError
from ledger.files.encodings import utf8_blocks
from ledger.format import jsondata
from ledger.format.attachments import attachments_in
from ledger.format.entry import Entry
from ledger.vocabulary import session
from loop_ledger.projections.session.fold import TYPES as SESSION_TYPES
from loop_ledger.queries.audit.history import History

_KIND_OF_FIELD: Final = {
    "command": "command",
    "input": "input",
    "paths": "input",
    "output": "output",
    "output_tail": "output",
    "failed_ids": "output",
    "findings": "finding",
    "nits": "finding",
}
_KIND_OF_WORDS: Final = {  # Of `text` and `reason`, by event type.
    session.Prompt.TYPE: "prompt",
    session.Reply.TYPE: "reply",
    session.SubagentStopped.TYPE: "reply",
    session.ToolFailed.TYPE: "output",
    session.TaskEnded.TYPE: "output",
}
# The other fields of an observed event are labels, such as its branch, which its neighbours share.
# A call's `input` repeats its command, so that comes first.
_OBSERVED: Final = (*_KIND_OF_FIELD, "text", "reason", "skill")
_BOOKKEEPING: Final = ("imported_from", "_attachments")


class Text(NamedTuple):
    kind: str
    field: str  # The field of the data that holds it, or the attachment's name.
    text: str


def is_observed(entry: Entry) -> bool:
    """Says whether a hook, a wrapper or a transcript told of this."""
    return entry.header.type in SESSION_TYPES and entry.role in ("runtime", "importer")


def texts_of(entry: Entry, history: History) -> Iterator[Text]:
    """Yields the strings in the data, but no keys, and then the attachments that are text."""
    if not entry.data:  # It is erased, or withheld.
        return
    data = jsondata.decode(entry.data)
    for field in _OBSERVED if is_observed(entry) else data:
        if field in data and field not in _BOOKKEEPING:
            kind = _kind_of(entry.header.type, field)
            strings = _strings_in(data[field])
            if kind == "command":  # `ledger run` records it as a list of words.
                strings = [" ".join(strings)]
            for text in strings:
                yield Text(kind, field, text)
    for attached in attachments_in(entry.data):
        if content := _as_text(history.attachment(entry, attached.sha256) or b""):
            yield Text("attachment", attached.name, content)


def _kind_of(event_type: str, field: str) -> str:
    if field in ("text", "reason"):
        return _KIND_OF_WORDS.get(event_type, "other")
    return _KIND_OF_FIELD.get(field, "other")


def _strings_in(value: object) -> list[str]:
    strings = []
    pending = [value]
    for item in pending:
        if isinstance(item, str):
            strings.append(item)
        elif isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item
    return strings


def _as_text(content: bytes) -> str | None:
    """As for git, a zero byte marks a file as binary."""
    try:
        content = b"".join(utf8_blocks(io.BytesIO(content)))
    except InputError:
        return None
    return None if b"\0" in content else content.decode(errors="replace")
