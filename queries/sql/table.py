"""A table is a struct: its fields are the columns, and its docstring says what a row is."""

from collections.abc import Iterable
from inspect import get_annotations
from typing import Any, ClassVar, Final, NewType, get_args

import msgspec

Time = NewType("Time", str)  # ISO 8601.
Json = NewType("Json", str)
Columns = list[bytes]  # Some rows of one table: each column's values, as JSON without brackets.

NAMES: Final = "(SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
SEQS: Final = "(SELECT unnest(from_json(?, '[\"BIGINT\"]')))"

_SQL_TYPES: Final[dict[object, str]] = {
    int: "BIGINT",
    float: "DOUBLE",
    bool: "BOOLEAN",
    str: "VARCHAR",
    Time: "TIMESTAMPTZ",
    Json: "JSON",
    list[str]: "VARCHAR[]",
    list[int]: "BIGINT[]",
}


class Row(msgspec.Struct, gc=False):
    """A value that does not fit its column's type is loaded as NULL."""

    TABLE: ClassVar[str]


def columns_of(table: type[Row]) -> dict[str, str]:
    """Returns each column's SQL type, by name."""
    hints = {k: v for base in table.__mro__[::-1] for k, v in get_annotations(base).items()}
    return {name: _sql_type(hints[name]) for name in table.__struct_fields__}


def _sql_type(hint: Any) -> str:
    return _SQL_TYPES.get(hint) or _SQL_TYPES[get_args(hint)[0]]  # The second form is `X | None`.


def columns_sql(table: type[Row]) -> str:
    return ", ".join(f'"{name}" {kind}' for name, kind in columns_of(table).items())


def encode_rows(rows: Iterable[Row]) -> dict[type[Row], Columns]:
    """Sorts rows by table, and encodes them by column, which is how DuckDB takes them fastest."""
    by_table: dict[type[Row], list[tuple[Any, ...]]] = {}
    for row in rows:
        by_table.setdefault(type(row), []).append(msgspec.structs.astuple(row))
    return {
        table: [msgspec.json.encode(column)[1:-1] for column in zip(*values, strict=True)]
        for table, values in by_table.items()
    }


def as_select(table: type[Row], parts: list[Columns]) -> tuple[str, list[str]]:
    """Returns a query that gives these rows, and its parameters."""
    arrays = [f"unnest(from_json(?, '[\"{kind}\"]'))" for kind in columns_of(table).values()]
    parameters = [f"[{b','.join(column).decode()}]" for column in zip(*parts, strict=True)]
    return "SELECT " + ", ".join(arrays), parameters


def as_array(values: Iterable[object]) -> str:
    """Returns the parameter of the subquery `NAMES` or `SEQS`."""
    return msgspec.json.encode(list(values)).decode()


def literal(text: str) -> str:
    """Quotes text, where DuckDB takes no parameter, as in a path or the body of a view."""
    return "'" + text.replace("'", "''") + "'"


def stored_form(column: str) -> str:
    """Returns SQL for a time as the chain spells it."""
    return f"strftime(make_timestamp(epoch_us({column})), '%Y-%m-%dT%H:%M:%S.%fZ')"
