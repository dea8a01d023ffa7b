"""Where a history comes from: a ledger or an export. A team's views are in `queries.remote`."""

import os
import tempfile
import weakref
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_left
from collections.abc import Sequence

from ledger.chain import Chain
from ledger.errors import InputError, StoreUnavailableError
from ledger.files.location import require_folder
from ledger.format.entry import Entry, Record
from ledger.store.layout import pack, unpack
from ledger.verify.chain import Position
from ledger.verify.entry_checks import WITHHELD
from ledger.verify.whole import Collect
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.replay import Account
from loop_ledger.projections.audit.streams import StreamAudit, audit_stream
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem, Unjudged
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.projections.team.facts import Query
from loop_ledger.queries.audit.connections import Connections
from loop_ledger.queries.audit.integrity import Checks, Integrity, verify


class Source(ABC):
    """Entries that are verified once, and then read again a stream at a time.

    The last four methods are for a view, which brings signed results in place of some data.
    """

    def __init__(self, checks: Checks) -> None:
        self.checks = checks

    @abstractmethod
    def verify(self, start: Position, collect: Collect) -> Integrity:
        """Verifies every byte after `start`. Of what `collect` gets, only the headers count."""

    @abstractmethod
    def records(self, seqs: Sequence[int]) -> list[Record]:
        """Reads these entries again, unchecked. A forked worker may call it."""

    def blob(self, digest: str) -> bytes | None:
        """Reads an attachment, unchecked. A forked worker may call it."""
        return None

    def close(self) -> None:  # noqa: B027
        """Lets go of any connection. The source stays usable."""

    def accept(self, trial: Trial | None, trust: TrustFacts) -> Trial | None:
        """Returns the rules file that is to be tried on this source."""
        return trial

    def audit(self, stream: str, events: list[Event], trust: TrustFacts) -> StreamAudit:
        return audit_stream(stream, events, trust)

    def withheld_accounts(self, stream: str, first_seq: int) -> list[Account]:
        return []

    def answer(self, queries: list[Query]) -> tuple[list[Problem | Unjudged], list[Query]]:
        """Returns what is known of these SQL rules, and those that remain to be run."""
        return [], queries


def source_of(checks: Checks) -> Source:
    return LedgerSource(checks) if checks.file is None else ExportSource(checks)


class LedgerSource(Source):
    def __init__(self, checks: Checks) -> None:
        super().__init__(checks)
        self._connections = Connections(checks.folder or require_folder(), may_fork=checks.may_fork)

    def verify(self, start: Position, collect: Collect) -> Integrity:
        return verify(self.checks, collect, with_data=False)

    def records(self, seqs: Sequence[int]) -> list[Record]:
        return self._connections.stored().records(list(seqs))

    def blob(self, digest: str) -> bytes | None:
        return self._connections.stored().unchecked_blob(digest)

    def close(self) -> None:
        self._connections.close()


class ResumedSource(LedgerSource):
    """An open ledger that is verified from a saved position. It takes no anchors."""

    def __init__(self, chain: Chain, checks: Checks) -> None:
        self.checks = checks
        self._connections = Connections(chain.folder, may_fork=checks.may_fork, lent=chain)

    def verify(self, start: Position, collect: Collect) -> Integrity:
        verified = self._connections.verify(collect, self.checks.progress, start)
        return Integrity(verified, self.checks)


class ExportSource(Source):
    def __init__(self, checks: Checks) -> None:
        super().__init__(checks)
        self._spool = Spool()

    def verify(self, start: Position, collect: Collect) -> Integrity:
        def take(entries: list[Entry]) -> None:
            self._spool.add(entries)
            collect(entries)

        return verify(self.checks, take, keep_blob=self._spool.add_blob)

    def records(self, seqs: Sequence[int]) -> list[Record]:
        return self._spool.records(seqs)

    def blob(self, digest: str) -> bytes | None:
        return self._spool.blob(digest)


class Spool:
    """Keeps the records of a source that can only be read in order, in a file that has no name."""

    def __init__(self) -> None:
        try:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, self._file.raw.close)
        self._seqs = array("q")
        self._starts = array("q")
        self._ends = array("q")
        self._is_withheld = bytearray()
        self._blobs: dict[str, tuple[int, int]] = {}  # Where each starts and ends.

    def add(self, entries: list[Entry]) -> None:
        packed = [pack(entry.record) for entry in entries]
        offset = self._append(b"".join(packed))
        for entry, record in zip(entries, packed, strict=True):
            self._seqs.append(entry.header.seq)
            self._starts.append(offset)
            offset += len(record)
            self._ends.append(offset)
            self._is_withheld.append(entry.record[2] is WITHHELD)

    def add_blob(self, digest: str, content: bytes) -> None:
        start = self._append(content)
        self._blobs[digest] = (start, start + len(content))

    def records(self, seqs: Sequence[int]) -> list[Record]:
        found = []
        for seq in seqs:
            at = bisect_left(self._seqs, seq)
            record = unpack(self._read(self._starts[at], self._ends[at]))
            found.append((record[0], record[1], WITHHELD) if self._is_withheld[at] else record)
        return found

    def blob(self, digest: str) -> bytes | None:
        return self._read(*self._blobs[digest]) if digest in self._blobs else None

    def _append(self, content: bytes) -> int:
        """Writes at the end, and says where that was."""
        start = self._file.tell()
        try:
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise _no_room(error) from None
        return start

    def _read(self, start: int, end: int) -> bytes:
        return os.pread(self._file.fileno(), end - start, start)


def withheld_error(purpose: str, names: str) -> InputError:
    return InputError(
        f"{purpose} needs data that the ledger of {names} withholds. Run it on that machine, or "
        "push from there with --with-sessions.",
        code="withheld",
    )


def _no_room(error: OSError) -> StoreUnavailableError:
    return StoreUnavailableError(
        f"cannot write a temporary file ({error.strerror}). Free some space, or set TMPDIR."
    )
