"""Writes docs/tables.md from the structs that define the SQL tables."""

from loop_ledger.queries.sql.schema import TABLES
from loop_ledger.queries.sql.table import columns_of
from tests.references.markdown import comment_on, description, table

HEAD = """\
# SQL tables

[`ledger sql`](reports.md) queries these tables. Each has `seq` and `stream`, which lead back to
`events` and to `ledger show SEQ`. Where a row describes a whole stream, `seq` is its first entry,
`last_seq` its newest, and `started_at` and `updated_at` its earliest and latest `occurred_at`.
A `sender` is the signer, or whoever an importer speaks for. A recorded value that does not fit its
column's type is NULL.
"""


def page():
    parts = [HEAD]
    for row in TABLES:
        columns = [
            (f"`{name}`", sql_type, comment_on(row, name))
            for name, sql_type in columns_of(row).items()
        ]
        parts += [f"## `{row.TABLE}`\n", description(row)]
        parts.append(table(["Column", "Type", "Meaning"], columns))
    return "\n".join(parts)
