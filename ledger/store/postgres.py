"""The store for many machines: one PostgreSQL table, through eventsourcing's recorders."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import PostgresAggregateRecorder, PostgresApplicationRecorder
from psycopg.rows import tuple_row

from ledger.errors import ConflictError, InputError, LedgerError, StoreUnavailableError
from ledger.store.base import PAGE_BYTES, Newest, Row, Store
from ledger.store.postgres_connection import CHANGE_ROLE, TABLE, ConnectionLostError, Datastore
from ledger.store.postgres_watch import watch

_RECONNECT_SECONDS = 5.0
_STANDBY_POLL_SECONDS = 0.5
_STATE = "coalesce(state, '')"
_NEWEST = f"""
SELECT name, originator_version, {_STATE} FROM unnest({{names}}) AS name, LATERAL (
    SELECT originator_version, state FROM {TABLE} WHERE originator_id = name
    ORDER BY originator_version DESC LIMIT 1
) AS newest"""
# One lookup for each version. With `= ANY`, a prepared plan takes the chain for an originator of
# average size, which is an index row or two, and reads all of it.
_FETCH = f"""
SELECT wanted, {_STATE} FROM unnest(%s::bigint[]) AS wanted, LATERAL (
    SELECT state FROM {TABLE} WHERE originator_id = %s AND originator_version = wanted LIMIT 1
) AS found"""
_SELECT = f"""
SELECT originator_version, {_STATE} FROM (
    SELECT *, sum(octet_length(state)) OVER (
        ORDER BY originator_version ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    ) AS bytes_before
    FROM {TABLE} WHERE originator_id = %s AND originator_version > %s
    ORDER BY originator_version LIMIT %s
) AS page WHERE coalesce(bytes_before, 0) <= {PAGE_BYTES} ORDER BY originator_version"""
_OLDER_READERS = """
SELECT count(*) FROM (
    SELECT unnest(ARRAY[backend_xmin, backend_xid]) AS needs FROM pg_stat_activity
    WHERE coalesce(datname, current_database()) = current_database()
    UNION ALL SELECT xmin FROM pg_replication_slots
) AS reader WHERE age(needs) >= age(%s::text::xid)"""
# The recorder's own table lock needs the right to update, which writers should not have. So they
# queue on an advisory lock, and a trigger sends the notification that subscriptions wait for.
_ADDITIONS = f"""
ALTER TABLE {TABLE} ALTER COLUMN state SET STORAGE EXTERNAL;
CREATE FUNCTION ledger_notify() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN NOTIFY {TABLE}; RETURN NULL; END $$;
CREATE TRIGGER ledger_notify AFTER INSERT ON {TABLE} EXECUTE FUNCTION ledger_notify();
CREATE FUNCTION ledger_lock_and_read(names text[]) RETURNS TABLE (o text, v bigint, s bytea)
LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM pg_advisory_xact_lock('{TABLE}'::regclass::oid::bigint);
    RETURN QUERY {_NEWEST.format(names="names")};
END $$"""


class PostgresStore(Store):
    """For one thread at a time."""

    def __init__(self, url: str, wait: float, *, create: bool = False) -> None:
        self._url, self._wait = url, wait
        self._datastore = Datastore(url, wait)
        self._in_transaction = self._loading = False
        if create:
            self._create()
        self._recorder = PostgresAggregateRecorder(self._datastore, events_table_name=TABLE)

    def is_set_up(self) -> bool:
        return bool(self._run("SELECT to_regproc('ledger_lock_and_read') IS NOT NULL")[0][0])

    def _create(self) -> None:
        self._run("SELECT pg_advisory_lock(hashtext(%s))", TABLE)
        if not self.is_set_up():
            [(encoding,)] = self._run("SELECT current_setting('server_encoding')")
            if encoding not in ("UTF8", "SQL_ASCII"):  # The second keeps any bytes as they are.
                raise InputError(
                    f"this database is in {encoding}, which cannot hold every stream's name. "
                    "Make one with `createdb --encoding=UTF8 --template=template0`."
                )
            PostgresApplicationRecorder(self._datastore, events_table_name=TABLE).create_table()
            self._run(_ADDITIONS)
        self._run("SELECT pg_advisory_unlock(hashtext(%s))", TABLE)

    @contextmanager
    def writing(self, originators: Collection[str] = ()) -> Iterator[Newest]:
        try:
            self._run("BEGIN")
            self._in_transaction = True
            rows = self._run("SELECT * FROM ledger_lock_and_read(%s)", list(originators))
            yield {name: (version, state) for name, version, state in rows}
        finally:
            if self._in_transaction:
                with suppress(LedgerError):
                    self._end("ROLLBACK")

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Hold the lock, and commit all the inserts of the block together at its end."""
        with self.writing():
            self._run("SET LOCAL idle_in_transaction_session_timeout = 0")
            self._loading = True
            try:
                yield
            finally:
                self._loading = False
            self._end("COMMIT")

    def insert(self, rows: Sequence[Row]) -> None:
        # The topic lets a subscription pass over everything but one small row of each commit.
        events = [StoredEvent(o, v, o.partition("/")[0], state) for o, v, state in rows]
        try:
            self._recorder.insert_events(events)
            if self._in_transaction and not self._loading:
                self._end("COMMIT")
        except PersistenceError as error:
            raise StoreUnavailableError(
                f"the database is not set up as expected ({error})."
            ) from error
        except ConnectionLostError:
            self._in_transaction = False
            if self._loading:
                raise
            self._settle(events)

    def _settle(self, events: list[StoredEvent]) -> None:
        """After a lost connection, send the same rows again. A conflict may be our own commit."""
        deadline = time.monotonic() + min(self._wait, _RECONNECT_SECONDS)
        while True:
            try:
                self._recorder.insert_events(events)
            except ConflictError:
                first = events[0]
                found = self.fetch(str(first.originator_id), [first.originator_version])
                if found.get(first.originator_version) != first.state:
                    raise
            except ConnectionLostError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.1)
                continue
            return

    def newest(self, originators: Collection[str]) -> Newest:
        rows = self._run(_NEWEST.format(names="%s::text[]"), list(originators))
        return {name: (version, state) for name, version, state in rows}

    def originators(self, prefix: str) -> list[str]:
        statement = f"SELECT DISTINCT originator_id FROM {TABLE} WHERE originator_id ^@ %s"
        return [name for (name,) in self._run(statement, prefix)]

    def select(self, originator: str, after: int, limit: int) -> list[tuple[int, bytes]]:
        return self._run(_SELECT, originator, after, limit)

    def fetch(self, originator: str, versions: Collection[int]) -> dict[int, bytes]:
        return dict(self._run(_FETCH, list(versions), originator)) if versions else {}

    def require_erasing(self) -> None:
        # For anyone else, VACUUM would skip the table with no more than a warning.
        owns = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = %s::regclass"
        if not self._run(owns, TABLE)[0][0]:
            raise StoreUnavailableError(
                f"only the database role that owns {TABLE} can erase from it. " + CHANGE_ROLE,
                code="not-permitted",
            )

    def erase(self, states: Mapping[tuple[str, int], bytes | None]) -> None:
        where = "WHERE originator_id = %s AND originator_version = %s"
        for key, state in states.items():
            if state is None:
                self._run(f"DELETE FROM {TABLE} {where}", *key)
            else:
                self._run(f"UPDATE {TABLE} SET state = %s {where}", state, *key)
        if not self._loading:
            [(erasure,)] = self._run("SELECT pg_current_xact_id()::xid::text")
            if self._in_transaction:
                self._end("COMMIT")
            self._outwait_readers(erasure)
            self._run(f"VACUUM FULL {TABLE}")  # Writes the table anew, without the old rows.

    def _outwait_readers(self, erasure: str) -> None:
        """VACUUM keeps an old row while anyone could still see it, as a queued writer can."""
        deadline = time.monotonic() + self._wait
        while self._run(_OLDER_READERS, erasure)[0][0]:
            if time.monotonic() > deadline:
                raise StoreUnavailableError(
                    "a transaction or replication slot older than the redaction keeps the erased "
                    "text in the table's file. Run the same command again once it has moved on."
                )
            time.sleep(0.05)

    def is_standby(self) -> bool:
        return bool(self._run("SELECT pg_is_in_recovery()")[0][0])

    def changes(self) -> Iterator[None]:
        while self.is_standby():  # It refuses LISTEN.
            yield
            time.sleep(_STANDBY_POLL_SECONDS)
        yield from watch(self._url, self._wait, TABLE)

    def close(self) -> None:
        self._datastore.close()

    def _end(self, how: str) -> None:
        try:
            self._run(how)
        finally:
            self._in_transaction = False

    def _run(self, statement: str, *parameters: object) -> list[Any]:
        """Outside a transaction, one more try covers a connection that died while it was idle."""
        try:
            return self._execute(statement, parameters)
        except ConnectionLostError:
            if self._in_transaction:
                self._in_transaction = False
                raise
        return self._execute(statement, parameters)

    def _execute(self, statement: str, parameters: tuple[object, ...]) -> list[Any]:
        with self._datastore.get_connection() as connection:
            cursor = connection.cursor(row_factory=tuple_row, binary=bool(parameters))
            cursor.execute(statement.encode(), parameters or None)
            return cursor.fetchall() if cursor.rownumber is not None else []
