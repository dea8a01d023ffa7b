"""One private DuckDB instance, and where its tables lie.

stored   the cache file, or a database in memory
tail     in memory: entries newer than a read-only `stored`, and their streams folded again
memory   the views that users see, which join the two
"""

import os
from typing import Self

import duckdb

from loop_ledger.projections.cross import deadlines
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.table import Row, definition_of, literal, stored_form

# DuckDB holds a whole group while it compresses it, so this, its smallest, bounds the memory.
ROW_GROUP_SIZE = 2048
# With no limit, DuckDB would keep in memory every block that it writes or reads.
WORKING_MEMORY = 200 << 20
_COPIES = 6  # That DuckDB makes of a group, from its text to its blocks.
_BUFFERS = 64 << 20  # What it needs besides, to read and to compress.


class Database:
    def __init__(self, path: str = ":memory:", *, read_only: bool = False) -> None:
        self.read_only = read_only
        self._in_tail: set[type[Row]] = set()
        self._memory_limit: int | None = None
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": "",
                "write_buffer_row_group_count": 1,
            }
        )
        try:
            self.connection.execute(
                "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; "
                "PRAGMA disable_checkpoint_on_shutdown"  # A build that failed is thrown away.
            )
            self.attach(path, "stored", read_only=read_only)
        except BaseException:
            self.close()
            raise

    def attach(self, path: str, name: str, *, read_only: bool = False) -> None:
        # A file that a crash interrupts is thrown away, so it needs no write-ahead log.
        mode = "READ_ONLY" if read_only else "READ_WRITE, RECOVERY_MODE no_wal_writes"
        options = f"TYPE duckdb, {mode}, ROW_GROUP_SIZE {ROW_GROUP_SIZE}"
        self.connection.execute(f"ATTACH {literal(path)} AS {name} ({options})")

    def checkpoint(self, name: str = "stored") -> None:
        """Until this returns, the file lacks what was written."""
        self.connection.execute(f"CHECKPOINT {name}")

    def spill_into(self, folder: str, memory_limit: int | None) -> None:
        self.connection.execute("SET temp_directory = ?", [os.path.join(folder, "spill")])
        if memory_limit:
            self._limit_memory(memory_limit)

    def make_room(self, size: int) -> None:
        """Raise the memory limit, if need be, for a group of rows of so many bytes."""
        if self._memory_limit and (needed := _COPIES * size + _BUFFERS) > self._memory_limit:
            self._limit_memory(needed)

    def _limit_memory(self, limit: int) -> None:
        self._memory_limit = limit
        self.connection.execute(f"SET memory_limit = '{limit}B'")

    def create_tables(self) -> None:
        for table in schema.STORED:
            self.connection.execute(definition_of(table, "stored"))
        self.connection.execute("CREATE TABLE stored.bookmark AS SELECT NULL::BLOB AS content")

    def open_tail(self) -> None:
        self.attach(":memory:", "tail")
        self.connection.execute("; ".join(definition_of(t, "tail") for t in schema.STORED))

    def destination(self, table: type[Row]) -> str:
        """The SQL table that takes new rows."""
        if not self.read_only:
            return f"stored.{table.TABLE}"
        self._in_tail.add(table)
        return f"tail.{table.TABLE}"

    def content(self, table: type[Row]) -> str:
        """All the rows of a table as they stand now, as SQL for a FROM clause."""
        rows = f"FROM stored.{table.TABLE}"
        if table is not schema.Event and schema.Stream in self._in_tail:
            rows += " ANTI JOIN tail.streams USING (stream)"
        if table in self._in_tail:
            rows += f" UNION ALL FROM tail.{table.TABLE}"
        return f"({rows})"

    def create_views(self) -> None:
        self.connection.execute("; ".join(self._view(t, self.content(t)) for t in schema.TABLES))

    def show_more_problems(self, select: str, parameters: list[str]) -> None:
        """Add rows to the view `problems` alone. They last as long as this object."""
        stored = self.content(schema.Problem)
        self.attach(":memory:", "more")
        self.connection.execute(definition_of(schema.Problem, "more"))
        self.connection.execute(f"INSERT INTO more.problems {select}", parameters)
        self.connection.execute(
            self._view(schema.Problem, f"({stored} UNION ALL FROM more.problems)")
        )

    def _view(self, table: type[Row], content: str) -> str:
        columns = ", ".join(f'"{name}"' for name in schema.public_columns(table))
        if table is schema.Problem:
            content += f" WHERE due IS NULL OR due < {literal(self._present())}"
        return f"CREATE OR REPLACE VIEW {table.TABLE} AS SELECT {columns} FROM {content}"

    def _present(self) -> str:
        streams = (
            f"SELECT coalesce(max(clock), ''), max(last_seq) FROM {self.content(schema.Stream)}"
        )
        [(clock, size)] = self.connection.execute(streams).fetchall()
        if not clock:
            return ""
        times = f"SELECT {stored_form('recorded_at')} FROM {self.content(schema.Event)}"
        last = self.connection.execute(f"{times} WHERE seq >= {size - 1} ORDER BY seq").fetchall()
        return deadlines.present(clock, [time for (time,) in last])

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
