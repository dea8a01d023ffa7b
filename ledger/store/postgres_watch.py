"""Waits for new entries in PostgreSQL, with the recorder's subscription."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from eventsourcing.postgres import PostgresApplicationRecorder
from psycopg.rows import DictRow

from ledger.errors import StoreUnavailableError
from ledger.store.postgres_connection import Datastore

# A commit can fall between the subscription's first read and its LISTEN, and notify nobody.
_LOOK_ANYWAY_SECONDS = 5.0


class _PerThread(Datastore):
    """A subscription listens in one thread and reads in another, so each gets a connection."""

    def __init__(self, url: str, wait: float) -> None:
        self.lent: dict[int, Datastore] = {}
        super().__init__(url, wait)
        self.schema = self.lent[threading.get_ident()].schema

    @contextmanager
    def get_connection(self) -> Iterator[psycopg.Connection[DictRow]]:
        if (thread := threading.get_ident()) not in self.lent:
            self.lent[thread] = Datastore(self._url, self._wait)
        with self.lent[thread].get_connection() as connection:
            yield connection

    def close(self) -> None:
        for datastore in self.lent.values():
            datastore.close()


def watch(url: str, wait: float, table: str) -> Iterator[None]:
    datastore = _PerThread(url, wait)
    recorder = PostgresApplicationRecorder(datastore, events_table_name=table)
    moved, ended = threading.Event(), threading.Event()
    try:
        with recorder.subscribe(gt=recorder.max_notification_id(), topics=["key"]) as subscription:

            def relay() -> None:
                try:
                    for _ in subscription:
                        moved.set()
                except Exception:  # Reported by the caller's thread, below.
                    pass
                ended.set()
                moved.set()

            threading.Thread(target=relay, daemon=True).start()
            while not ended.is_set():
                moved.clear()
                yield
                moved.wait(_LOOK_ANYWAY_SECONDS)
    finally:
        datastore.close()
    raise StoreUnavailableError(f"the connection to {url} was lost. Follow the log again.")
