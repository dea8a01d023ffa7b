"""What all typed events share."""

from typing import Annotated, ClassVar, Final

import msgspec

HUMANS: Final = frozenset({"owner", "human"})
ANYONE: Final = HUMANS | {"agent", "runtime", "importer"}

Text = Annotated[str, msgspec.Meta(min_length=1)]
Amount = Annotated[float, msgspec.Meta(ge=0)]
Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]


class Payload(msgspec.Struct, omit_defaults=True, gc=False):
    """The data of one event type. Fields beyond those declared are kept, and not checked.

    A struct checks shape only. Whether the values obey a workflow is for replay to judge.
    """

    TYPE: ClassVar[str]
    ROLES: ClassVar[frozenset[str]] = ANYONE
    MISTAKEN_FOR: ClassVar[tuple[str, ...]] = ()  # Names that earn a "did you mean" hint.

    def fault_in(self, stream: str) -> str | None:
        """Say why a value of the right type can mean nothing in this stream."""
        return None


class ImportedFrom(msgspec.Struct, omit_defaults=True, gc=False):
    """The field `imported_from`, by which an importer speaks for someone else.

    Replay takes the sender and the role from it. An imported event records its source as it was, so
    its other fields are not checked.
    """

    format: Text  # Such as `oacp`, `archeflow` or `research-runner`.
    sha256: str | None = None  # The digest of the source file, as it was read.
    sender: str | None = None  # Who the source says wrote it.
    role: str | None = None
    signature: str | None = None  # The result of the source's own signature check.
    source: str | None = None  # The file's name within what was imported.
    position: int | None = None  # The line in that file.


class Provenance(msgspec.Struct, gc=False):
    imported_from: ImportedFrom | msgspec.UnsetType = msgspec.UNSET
