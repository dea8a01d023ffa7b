"""A user's program, for strict mypy. Each `type: ignore` is a mistake that it must notice."""

from dataclasses import dataclass
from typing import assert_type

from duckdb import DuckDBPyConnection

import ledger
from ledger import ChangeReceipt, Event, Ledger, Receipt, ReviewStep


@dataclass(frozen=True)
class Order:
    count: int


with Ledger.open(actor="alice") as opened:
    placed = opened.emit("order.placed", stream="o", data=Order(3), attach=[("a", b""), "path"])
    assert_type(placed, Receipt)
    assert_type(next(opened.follow()), Event)
    assert_type(opened.review(pr=7).request(to="bob"), ReviewStep)
    assert_type(opened.check().checks[0].failed, list[str])
    assert_type(opened.history().receipt("main..HEAD"), ChangeReceipt)
    assert_type(opened.history().duckdb(), DuckDBPyConnection)

    @opened.skill("count")
    async def count(text: str) -> int:
        return len(text)

    counting = count(3)  # type: ignore[arg-type]
    opened.review(pr=7).request(too="bob")  # type: ignore[call-arg]
    opened.review(pr=7).addressed()  # type: ignore[call-arg]
    opened.emit("order.placed", stream="o", data=[3])  # type: ignore[arg-type]
    ledger.Legder.open()  # type: ignore[attr-defined]
