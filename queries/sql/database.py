"""One private DuckDB instance, and where its tables lie.

stored   the cache file, or a database in memory
tail     in memory: entries newer than a read-only `stored`, and their streams folded again
memory   the views that users see, which join the two
"""

import os
from collections.abc import Callable, Iterator
from typing import Self

import duckdb

from loop_ledger.projections.model.problems import REMARK, Problem
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.table import Row, Time, as_select, columns_sql, encode_rows, literal

# DuckDB holds a whole group while it compresses it, so this, its smallest, bounds the memory.
ROW_GROUP_SIZE = 2048
# With no limit, DuckDB would keep in memory every block that it writes or reads.
WORKING_MEMORY = 200 << 20
_COPIES = 6  # That DuckDB makes of a group, from its text to its blocks.
_BUFFERS = 64 << 20  # What it needs besides, to read and to compress.


class Database:
    def __init__(self, path: str = ":memory:", *, read_only: bool = False) -> None:
        self.path = path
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

    def checkpoint(self) -> None:
        """Writes to the file all that was inserted."""
        self.connection.execute("CHECKPOINT stored")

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

    def create_tables(self, catalog: str = "stored") -> None:
        tables = (f"CREATE TABLE {catalog}.{t.TABLE} ({columns_sql(t)})" for t in schema.TABLES)
        self.connection.execute("; ".join(tables))

    def open_tail(self) -> None:
        self.attach(":memory:", "tail")
        self.create_tables("tail")

    def destination(self, table: type[Row]) -> str:
        """Names the SQL table that takes new rows."""
        if not self.read_only:
            return f"stored.{table.TABLE}"
        self._in_tail.add(table)
        return f"tail.{table.TABLE}"

    def write_problems(self, raised: list[Problem], name_of: Callable[[type[Row]], str]) -> None:
        """Makes the tables of problems and remarks anew, under the names that it is given."""
        rows = encode_rows(_problem_rows(raised))
        for table in schema.JUDGED:
            name = name_of(table)
            self.connection.execute(f"CREATE OR REPLACE TABLE {name} ({columns_sql(table)})")
            if table in rows:
                select, parameters = as_select(table, [rows[table]])
                self.connection.execute(f"INSERT INTO {name} {select}", parameters)

    def show_problems(self, raised: list[Problem]) -> None:
        """Shows these problems and remarks instead, for as long as this object lasts."""
        self.connection.execute("DROP VIEW problems; DROP VIEW remarks")
        self.write_problems(raised, lambda table: f"memory.{table.TABLE}")

    def create_views(self) -> None:
        views = (f"CREATE VIEW {table.TABLE} AS {self._rows_of(table)}" for table in schema.TABLES)
        self.connection.execute("; ".join(views))

    def _rows_of(self, table: type[Row]) -> str:
        """Returns SQL for all the rows of a table, as they stand now."""
        stored = f"FROM stored.{table.TABLE}"
        if table in schema.DERIVED and schema.Stream in self._in_tail:
            stored += " ANTI JOIN tail.streams USING (stream)"
        if table not in self._in_tail:
            return stored
        tail = f"FROM tail.{table.TABLE}"
        return tail if table in schema.JUDGED else f"{stored} UNION ALL {tail}"

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _problem_rows(problems: list[Problem]) -> Iterator[Row]:
    for problem in problems:
        table = schema.Remark if problem.severity == REMARK else schema.Problem
        yield table(
            problem.seq,
            problem.stream,
            Time(problem.at or ""),
            problem.rule,
            problem.severity,
            problem.message,
            problem.waived_by is not None,
            problem.waived_by,
            list(problem.evidence),
        )
