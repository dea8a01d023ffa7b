"""Whether a query gives the same rows for the same chain, on any machine and any day."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.database import Database

_CLOCK_WORDS = re.compile(r"current_(date|time|timestamp)|localtime(stamp)?")
_UNSTEADY = re.compile(
    r"now|today|ago|transaction_timestamp|localtime(stamp)?|(get_)?current_\w+|txid_current|pg_\w+"
    r"|random|setseed|uuid(v[47])?|gen_random_uuid|reservoir_\w+|approx_\w+|nextval|currval|setval"
    r"|version|getvariable|getenv|stats|vector_type|sleep_ms|write_log"
)
_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")


def unsteady_part(database: Database, sql: str) -> str | None:
    """What in a query could make its answer vary, by DuckDB's own parse of it."""
    statement = "SELECT json_serialize_sql(?::VARCHAR, skip_null := true, skip_empty := true)"
    [(text,)] = database.connection.execute(statement, [sql]).fetchall()
    tree = msgspec.json.decode(text)
    if tree["error"]:
        return "a statement that is no plain SELECT"
    return next(_unsteady_in(tree, {table.TABLE for table in schema.TABLES}), None)


def _unsteady_in(node: Any, tables: set[str]) -> Iterator[str]:
    if isinstance(node, dict):
        named = node.get("cte_map", {}).get("map", ())
        tables = tables | {item["key"].lower() for item in named}
        yield from _unsteady_itself(node, tables)
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        yield from _unsteady_in(child, tables)


def _unsteady_itself(node: dict[str, Any], tables: set[str]) -> Iterator[str]:
    function, kind = node.get("function_name", "").lower(), node.get("type")
    is_age_now = function == "age" and len(node.get("arguments", ())) < 2
    if _UNSTEADY.fullmatch(function) or is_age_now:
        yield f"{function}()"
    elif kind == "COLUMN_REF" and _CLOCK_WORDS.fullmatch(word := node["column_names"][-1].lower()):
        yield word
    elif "sample" in node:
        yield "a sample"
    elif kind == "SHOW_REF":
        yield "DESCRIBE, SHOW or SUMMARIZE"
    elif kind == "TABLE_FUNCTION":
        if (name := node["function"].get("function_name", "").lower()) not in _TABLE_FUNCTIONS:
            yield f"{name}()"
    elif kind == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"]).lower()
        if name not in tables:
            yield f"{name}, which is not a table that `ledger sql --schema` lists"
