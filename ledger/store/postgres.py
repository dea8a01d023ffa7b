"""The store for many machines: one PostgreSQL table, used through eventsourcing's recorders."""

import os
import re
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import (
    PostgresAggregateRecorder,
    PostgresApplicationRecorder,
    PostgresDatastore,
)
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row, tuple_row
from psycopg.types.composite import register_composite

from ledger.errors import (
    BrokenChainError,
    ConflictError,
    InputError,
    LedgerError,
    StoreUnavailableError,
)
from ledger.store.base import PAGE_BYTES, Newest, Row, Store

TABLE = "ledger_events"
CHANGE_ROLE = "Name another role in PGUSER, or in the file database-url if that names one."
# A writer that hangs while it holds the lock loses it after a minute. A receipt promises that the
# entry is on disk, so a server's `synchronous_commit = off` does not apply to us.
_SET_UP = """
SELECT set_config('search_path', quote_ident(%s), false),
       set_config('lock_timeout', %s, false),
       set_config('idle_in_transaction_session_timeout', '60s', false),
       set_config('default_transaction_isolation', 'read committed', false),
       CASE current_setting('synchronous_commit')
           WHEN 'off' THEN set_config('synchronous_commit', 'on', false) END
"""
_SEARCH_PATH = f"""
SELECT setting, source, current_schema() AS first, (
    SELECT nspname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
    WHERE pg_class.oid = to_regclass('{TABLE}')
) AS visible FROM pg_settings WHERE name = 'search_path'
"""
_LEDGERS = f"""
SELECT nspname AS name, has_schema_privilege(relnamespace, 'USAGE') AS is_usable,
       nspname IN (SELECT rolname FROM pg_roles) AS is_a_role_s
FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relname = '{TABLE}' AND relkind = 'r' AND relpersistence <> 't' ORDER BY nspname
"""
_NAME_SCHEMA = "Name the schema in the URL, with ?options=-csearch_path%3DNAME."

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

# A commit can fall between the subscription's first read and its LISTEN, and notify nobody.
_LOOK_ANYWAY_SECONDS = 5.0


class ConnectionLostError(StoreUnavailableError):
    """The server may or may not have done what it was last asked."""


def _check_url(url: str) -> None:
    """Refuse a malformed URL, or one with a password. No message here repeats the URL."""
    settings: dict[str, Any] | None = None
    if url.startswith(("postgresql://", "postgres://")):
        with suppress(psycopg.Error, ValueError):
            settings = conninfo_to_dict(url)
    if re.search(r"://[^@?]*:[^@?]*@|password=", url) or "password" in " ".join(settings or ()):
        raise InputError(
            "the database URL holds a password, which would be stored with it. "
            "Remove it, and use PGPASSWORD, ~/.pgpass or a service file."
        )
    if settings is None:
        raise InputError(
            "that is not a PostgreSQL URL. Write postgresql://USER@HOST:PORT/DATABASE."
        )


class Datastore(PostgresDatastore):
    """Lends the recorders one connection, made from a URL with libpq's usual settings.

    The pool that it replaces hides why a connection failed, and retries for most of a minute.
    """

    def __init__(self, url: str, wait: float) -> None:
        _check_url(url)
        super().__init__("", "", "", "", "", originator_id_type="text")
        self._url = url
        self._wait = wait
        self._connection: psycopg.Connection[DictRow] | None = None
        with self.get_connection():
            pass  # Connecting finds the schema, which the recorders need.

    @contextmanager
    def get_connection(self) -> Iterator[psycopg.Connection[DictRow]]:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._connect()
            yield self._connection
        except psycopg.Error as error:
            raise self._translate(error) from error

    def close(self) -> None:
        if connection := getattr(self, "_connection", None):
            connection.close()

    def _connect(self) -> psycopg.Connection[DictRow]:
        self._connection = None
        defaults: dict[str, Any] = {"tcp_user_timeout": 30_000, "keepalives_idle": 30}
        if "PGCONNECT_TIMEOUT" not in os.environ:
            defaults["connect_timeout"] = max(2, min(10, int(self._wait)))
        settings: dict[str, Any] = defaults | conninfo_to_dict(self._url)
        settings["client_encoding"] = "UTF8"  # Else a SQL_ASCII database returns text as bytes.
        connection = psycopg.connect(autocommit=True, row_factory=dict_row, **settings)
        try:
            self.schema = _find_schema(connection)
        except LedgerError:
            connection.close()
            raise
        connection.execute(_SET_UP, [self.schema, f"{max(1, int(self._wait * 1000))}ms"])
        for info in self.psycopg_type_adapters.values():
            register_composite(info, connection)
        return connection

    def _translate(self, error: psycopg.Error) -> LedgerError:
        cause = str(error).strip().split("\n")[0].rstrip(".")
        if isinstance(error, psycopg.errors.UniqueViolation):
            return ConflictError("another writer got there first. Retry.")
        if isinstance(error, psycopg.errors.UndefinedTable):
            return BrokenChainError(
                f"the database has lost its ledger, or is the wrong one ({cause})", code="empty"
            )
        if isinstance(error, psycopg.errors.DataCorrupted):
            return BrokenChainError(f"the database is damaged ({cause})", code="store-damaged")
        if isinstance(error, psycopg.errors.UntranslatableCharacter):
            return InputError(
                f"the database's encoding cannot hold that text ({cause}). "
                "Use `ledger backup`, then `ledger restore --db` with a UTF8 database."
            )
        if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
            return StoreUnavailableError(
                f"the database {self._url} is read-only, as a standby is. Write to the primary.",
                code="read-only",
            )
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return StoreUnavailableError(
                f"this database role may not do that ({cause}). {CHANGE_ROLE}",
                code="not-permitted",
            )
        is_lost = self._connection is None or self._connection.closed
        kind = ConnectionLostError if is_lost else StoreUnavailableError
        return kind(
            f"cannot use the database {self._url} ({cause}). "
            "Check the server and your password settings, then retry; the same --id is safe."
        )


def _find_schema(connection: psycopg.Connection[DictRow]) -> str:
    """The ledger's schema, or where to make it. Every role that uses one URL must get the same.

    The default search path starts with the role's own schema, and a role can have its own path.
    """
    path = connection.execute(_SEARCH_PATH).fetchall()[0]
    if path["visible"] is not None:
        return str(path["visible"])
    # The path skips a schema that the role may not use, so that one is looked for by name.
    named = [name.strip().strip('"') for name in path["setting"].split(",")]
    is_per_role = path["source"] in ("user", "database user")
    found = [
        schema
        for schema in connection.execute(_LEDGERS)
        if schema["name"] in named or is_per_role or (schema["is_a_role_s"] and "$user" in named)
    ]
    if len(found) > 1:
        names = ", ".join(schema["name"] for schema in found)
        raise InputError(f"this database has several ledgers, in {names}. {_NAME_SCHEMA}")
    if found and not found[0]["is_usable"]:
        raise StoreUnavailableError(
            f"the ledger is in the schema {found[0]['name']}, which this role may not use. Have "
            f"its owner run GRANT USAGE ON SCHEMA. Or is another ledger meant? {_NAME_SCHEMA}",
            code="not-permitted",
        )
    if found:
        return str(found[0]["name"])
    if path["first"] is None:
        raise InputError(
            "no schema on the database's search_path exists for this role. "
            "Create one, or GRANT USAGE on it."
        )
    return str(path["first"])


class PostgresStore(Store):
    """A ledger in a PostgreSQL database, for one thread at a time."""

    def __init__(self, url: str, wait: float, *, create: bool = False) -> None:
        self._url = url
        self._wait = wait
        self._datastore = Datastore(url, wait)
        self._in_transaction = False
        self._loading = False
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
        """Wait until no transaction can see the erased rows, since VACUUM keeps them until then."""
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
        yield from _watch(self._url, self._wait)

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


class _PerThread(Datastore):
    """Gives each thread a connection: a subscription listens in one and reads in another."""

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


def _watch(url: str, wait: float) -> Iterator[None]:
    """Yield whenever the recorder's subscription reports a commit."""
    datastore = _PerThread(url, wait)
    recorder = PostgresApplicationRecorder(datastore, events_table_name=TABLE)
    moved = threading.Event()
    ended = threading.Event()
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
