"""A table is a struct: its fields are the columns, and its docstring says what a row is."""

from typing import Any, ClassVar, Final, NewType, get_args

import msgspec

Time = NewType("Time", str)  # ISO 8601.
Json = NewType("Json", str)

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
    """Each column's SQL type, by name."""
    return {name: _sql_type(hint) for name, hint in table.__annotations__.items()}


def _sql_type(hint: Any) -> str:
    return _SQL_TYPES.get(hint) or _SQL_TYPES[get_args(hint)[0]]  # The second form is `X | None`.


def definition_of(table: type[Row], catalog: str) -> str:
    columns = ", ".join(f'"{name}" {kind}' for name, kind in columns_of(table).items())
    return f"CREATE TABLE {catalog}.{table.TABLE} ({columns})"


def literal(text: str) -> str:
    """For the places where DuckDB takes no parameter, such as a path or the body of a view."""
    return "'" + text.replace("'", "''") + "'"


def stored_form(column: str) -> str:
    """SQL for a time as the chain spells it."""
    return f"strftime(make_timestamp(epoch_us({column})), '%Y-%m-%dT%H:%M:%S.%fZ')"
