"""What a database must offer to hold a ledger."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

# Originator, version and state: the columns of an eventsourcing recorder that we use.
Row: TypeAlias = tuple[str, int, bytes]


class Store(ABC):
    """Rows keyed by originator and version. Every method raises only `LedgerError`s."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[None]:
        """Queue for the writers' lock. It saves retries; the primary key is what bars a fork."""

    @abstractmethod
    def insert(self, rows: Sequence[Row]) -> None:
        """Add all rows or none, and return once they are on disk.

        Raises ConflictError if one exists already.
        """

    @abstractmethod
    def newest(self, originators: Collection[str]) -> dict[str, tuple[int, bytes]]:
        """The highest version, with its state, of each originator that has one."""

    @abstractmethod
    def select(self, originator: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        """Versions above `after` in order: at most `limit`, and fewer if they are large."""

    @abstractmethod
    def fetch(self, originator: str, versions: Collection[int]) -> dict[int, bytes]:
        """The state of each of these versions that exists."""

    @abstractmethod
    def erase(self, states: Mapping[tuple[str, int], bytes | None]) -> None:
        """Overwrite rows, or delete those mapped to None, and scrub what they leave behind."""

    @abstractmethod
    def changes(self) -> Iterator[None]:
        """Yield, for ever, whenever there may be new rows."""

    @abstractmethod
    def close(self) -> None: ...
