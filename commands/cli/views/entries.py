"""An entry as a line, a page or JSON."""

import msgspec

from ledger.format.attachments import attachments_in
from ledger.format.entry import SHOWN_FIELDS, Entry
from ledger.format.trust import Trust
from ledger.text import shorten
from loop_ledger.commands.cli.views.gists import gist_of
from loop_ledger.commands.terminal import console


def as_json(entry: Entry) -> bytes:
    """The columns of the SQL table `events`, with the data as it is stored."""
    header = entry.header
    fields = {name: getattr(header, name) for name in SHOWN_FIELDS}
    fields |= {"role": entry.role, "hash": entry.hash, "data": msgspec.Raw(entry.data or b"null")}
    return console.safe_json(msgspec.json.encode(fields))


def as_line(entry: Entry) -> str:
    header = entry.header
    data = "(redacted)" if entry.data is None else shorten(gist_of(header.type, entry.data))
    when = header.occurred_at[:19] + "Z"
    return f"{header.seq:>5}  {when}  {header.stream}  {header.type}  {header.actor}  {data}"


def as_page(entry: Entry, trust: Trust) -> list[str]:
    header = entry.header
    lines = [
        f"Entry {header.seq}: {header.type} (signature checked)",
        f"  stream    {header.stream}, version {header.version}",
        f"  actor     {header.actor} ({entry.role}), key {header.key}",
        f"  occurred  {header.occurred_at}",
        f"  recorded  {header.recorded_at}",
        f"  id        {header.id}",
        f"  hash      {entry.hash}",
    ]
    if entry.data is None:
        redaction = trust.redactions[header.seq]
        return [*lines, f"Redacted by entry {redaction.seq}: {redaction.reason}"]
    lines += msgspec.json.format(entry.data, indent=2).decode().split("\n")
    if attachments_in(entry.data):
        lines.append(
            f"Get an attachment with `ledger show {header.seq} --attachment NAME -o FILE`."
        )
    return lines
