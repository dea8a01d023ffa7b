"""The events that the importer signs, each with the file that it comes from."""

from collections.abc import Sequence

import msgspec

from ledger.vocabulary.base import Payload
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.oacp import signatures
from loop_ledger.commands.sources.oacp.acceptance import FORMAT, MessageFile


class Record(msgspec.Struct):
    """An event that is yet to be written, about one file."""

    file: MessageFile
    stream: str
    payload: Payload
    id: str
    at: str
    attachments: Sequence[tuple[str, bytes]] = ()
    stored: dict[str, object] | None = None  # For a copy of an entry: its data, written as it is.

    def draft(self, importer: str) -> Draft:
        file = self.file
        origin = {
            "format": FORMAT,
            "source": file.copy.label,
            "sha256": file.copy.sha256,
            "sender": file.sender,
            "role": "agent",
            "signature": file.checked.status,
            "kid": file.checked.kid,
        }
        data = self.stored or msgspec.to_builtins(self.payload) | {"imported_from": origin}
        masker = file.project.masker
        # A signature holds only for the exact bytes. `ledger push` looks through those.
        attachments = [
            (name, content if signatures.split(content)[1] else masker.file(content))
            for name, content in self.attachments
        ]
        return make_draft(
            self.payload.TYPE,
            stream=self.stream,
            actor=importer,
            data=masker.data(data),
            id=self.id,
            at=self.at,
            attachments=attachments,
        )
