"""Puts a recorded message into its two folders. Doing it twice sends nothing twice."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

from ledger.chain import Chain
from ledger.errors import StoreUnavailableError
from ledger.files.atomic import sync_folder, write_whole
from ledger.format.entry import Entry, is_name
from loop_ledger.commands.sources.oacp.acceptance import slot_id
from loop_ledger.commands.sources.oacp.outgoing import require_accepted
from loop_ledger.commands.sources.oacp.packets import packet_path
from loop_ledger.commands.sources.oacp.recorded import facts_of
from loop_ledger.commands.sources.oacp.workspace import (
    ARCHIVE,
    INBOX,
    OUTBOX,
    Project,
    read_bounded,
)


def deliver_newest(chain: Chain, project: Project, entries: list[Entry], sender: str) -> list[str]:
    """Finish sending the last message that `sender` recorded in a loop. Returns new paths.

    Each step does this before it records, so no older message can be left unsent.
    """
    for entry in reversed(entries):
        facts = facts_of(entry) if entry.header.actor == sender else None
        if not facts or not facts.attachments or type(to := facts.to) is not str or not is_name(to):
            continue
        name = facts.attachments[0].name
        if entry.header.id != slot_id(project, to, name) or os.path.basename(name) != name:
            continue
        # The sender's copy is written last, so it marks a delivery that is complete.
        if os.path.lexists(project.folder(sender, OUTBOX, name)):
            return []
        files = [(f.name, chain.reader.attachment(entry, f.sha256)) for f in facts.attachments]
        try:
            return _deliver(project, sender, to, [(n, c) for n, c in files if c is not None], name)
        except OSError as error:
            raise StoreUnavailableError(
                f"entry {entry.header.seq} is recorded, but its message is not delivered "
                f"({error}). Mend that, then run the same command again.",
                code="not-delivered",
            ) from None
    return []


def _deliver(
    project: Project, sender: str, recipient: str, files: list[tuple[str, bytes]], name: str
) -> list[str]:
    packets = dict(files)
    if (message := packets.pop(name, None)) is None:
        return []  # Erased on the record.
    written = [
        Path(path)
        for named, content in packets.items()
        if (path := packet_path(project, named)) and write_new(Path(path), content)
    ]
    inbox, archive = (project.folder(recipient, box, name) for box in (INBOX, ARCHIVE))
    if not inbox.exists() and not archive.exists() and write_new(inbox, message):
        written.append(inbox)
    with suppress(FileNotFoundError):  # A quick peer may have archived it.
        require_accepted(project, read_bounded(inbox), sender, recipient)
    if write_new(outbox := project.folder(sender, OUTBOX, name), message):
        written.append(outbox)
    return [str(path) for path in written]


def write_new(path: Path, content: bytes, mode: int = 0o666) -> bool:
    """Create a file whole, unless something has that name. A rename would overwrite it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{secrets.token_hex(8)}.tmp")
    write_whole(hidden, content, mode)
    try:
        os.link(hidden, path)
    except FileExistsError:
        return False
    finally:
        hidden.unlink()
    sync_folder(path.parent)
    return True
