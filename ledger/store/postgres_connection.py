"""One PostgreSQL connection, set up for a ledger, and its errors in our terms."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from eventsourcing.postgres import PostgresDatastore
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import DictRow, dict_row
from psycopg.types.composite import register_composite

from ledger.errors import (
    BrokenChainError,
    ConflictError,
    InputError,
    LedgerError,
    StoreUnavailableError,
)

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


class ConnectionLostError(StoreUnavailableError):
    """The server may or may not have done what it was last asked."""


def check_url(url: str) -> None:
    """No message here repeats the URL, in case a password is in it."""
    settings: dict[str, Any] | None = None
    if url.startswith(("postgresql://", "postgres://")):
        try:
            settings = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            settings = None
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
        check_url(url)
        super().__init__("", "", "", "", "", originator_id_type="text")
        self._url, self._wait = url, wait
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
        return (ConnectionLostError if is_lost else StoreUnavailableError)(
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
