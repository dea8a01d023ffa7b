"""How data lists attachments, and the check that each is whole or was erased on the record."""

from collections.abc import Callable

import msgspec

from ledger.errors import BrokenChainError
from ledger.format import jsondata
from ledger.format.trust import Trust

ATTACHMENTS_FIELD = b"_attachments"


class Attachment(msgspec.Struct):
    name: str
    sha256: str
    size: int


class _Listing(msgspec.Struct):
    attachments: list[Attachment] = msgspec.field(name="_attachments", default=[])


def attachments_in(data: bytes | None) -> list[Attachment]:
    """What `data` lists as attached. Raises ValueError if the list is malformed."""
    if data is None or not jsondata.mentions(data, ATTACHMENTS_FIELD):
        return []
    return msgspec.json.decode(data, type=_Listing).attachments


class AttachmentCheck:
    def __init__(self, blob_size: Callable[[str], int | None]) -> None:
        """`blob_size` returns None for an absent blob, and raises for an altered one."""
        self._blob_size = blob_size
        self._sizes: dict[str, int] = {}
        self._absent: list[tuple[int, str]] = []

    def take(self, seq: int, data: bytes) -> None:
        try:
            listed = attachments_in(data)
        except ValueError as error:
            raise _bad_listing(seq, f"is malformed ({error})") from None
        for attachment in listed:
            size = self._sizes.get(attachment.sha256)
            if size is None:
                size = self._blob_size(attachment.sha256)
            if size is None:
                self._absent.append((seq, attachment.sha256))
            elif size != attachment.size:
                raise _bad_listing(seq, f"gives the wrong size for {attachment.sha256}")
            else:
                self._sizes[attachment.sha256] = size

    def excuse_absent(self) -> None:
        self._absent.clear()

    def first_unexplained(self, trust: Trust) -> BrokenChainError | None:
        for seq, digest in self._absent:
            if seq not in trust.redactions and trust.blobs_erased_at.get(digest, 0) < seq:
                return missing_blob(digest, seq)
        return None


def missing_blob(digest: str, seq: int | None) -> BrokenChainError:
    message = f"the attachment {digest} of entry {seq} is gone, and no redaction accounts for it"
    return BrokenChainError(message, code="missing-attachment", seq=seq)


def altered_blob(digest: str) -> BrokenChainError:
    message = f"the attachment {digest} was changed: it does not match its hash"
    return BrokenChainError(message, code="bad-attachment")


def _bad_listing(seq: int, fault: str) -> BrokenChainError:
    message = f"the list of attachments in entry {seq} {fault}"
    return BrokenChainError(message, code="bad-attachment", seq=seq)
