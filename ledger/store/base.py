"""What a database must offer to hold a ledger."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

# Originator, version and state: the columns of an eventsourcing recorder that we use.
Row: TypeAlias = tuple[str, int, bytes]
Newest: TypeAlias = dict[str, tuple[int, bytes]]

PAGE_BYTES = 8 << 20


class Store(ABC):
    """Rows keyed by originator and version. Every method raises only `LedgerError`s."""

    @abstractmethod
    def writing(self, originators: Collection[str] = ()) -> AbstractContextManager[Newest]:
        """Queue for the writers' lock, then yield `newest(originators)`.

        The lock is good for one `insert` or `erase`. It only saves retries: the primary key is
        what bars a fork.
        """

    @abstractmethod
    def insert(self, rows: Sequence[Row]) -> None:
        """Add all rows or none, and return once they are on disk.

        Raises ConflictError if one exists already.
        """

    @abstractmethod
    def newest(self, originators: Collection[str]) -> Newest:
        """The highest version, with its state, of each originator that has one."""

    @abstractmethod
    def select(self, originator: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        """Versions above `after` in order: at most `limit`, and fewer if they are large."""

    @abstractmethod
    def fetch(self, originator: str, versions: Collection[int]) -> dict[int, bytes]:
        """The state of each of these versions that exists."""

    @abstractmethod
    def require_erasing(self) -> None:
        """Raise now if `erase` would be refused later."""

    @abstractmethod
    def erase(self, states: Mapping[tuple[str, int], bytes | None]) -> None:
        """Overwrite rows, or delete those mapped to None, and scrub what they leave behind."""

    @abstractmethod
    def changes(self) -> Iterator[None]:
        """Yield, for ever, whenever there may be new rows."""

    def is_standby(self) -> bool:
        """Whether this is a copy that follows another database, and so may be behind it."""
        return False

    def before_fork(self) -> None:  # noqa: B027
        """Let go of what a child must not inherit. The store stays usable."""

    @abstractmethod
    def close(self) -> None: ...
