"""Keeps a SQLite table of orders up to date from a ledger.

ledger emit order.placed --stream order/1 --as alice --data '{"item": "tea", "count": 3}'
python orders_projection.py orders.db            # Catches up. Run it again at any time.
python orders_projection.py orders.db --follow   # Goes on as events come.
"""

import sys

from eventsourcing.persistence import Tracking
from eventsourcing.projection import Projection
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder

from ledger import Event, Ledger


class OrdersView(SQLiteTrackingRecorder):
    """Each change commits together with its tracking row, so it happens exactly once."""

    def construct_create_table_statements(self) -> list[str]:
        orders = "CREATE TABLE IF NOT EXISTS orders (seq INTEGER PRIMARY KEY, item, count)"
        return [*super().construct_create_table_statements(), orders]

    def add(self, seq: int, item: str, count: int, tracking: Tracking) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute("INSERT INTO orders VALUES (?, ?, ?)", (seq, item, count))

    def erase(self, seq: int, tracking: Tracking) -> None:
        with self.datastore.transaction(commit=True) as cursor:
            self._insert_tracking(cursor, tracking)
            cursor.execute("PRAGMA secure_delete = ON")
            cursor.execute("DELETE FROM orders WHERE seq = ?", (seq,))

    def totals(self) -> dict[str, int]:
        with self.datastore.transaction(commit=False) as cursor:
            cursor.execute("SELECT item, sum(count) FROM orders GROUP BY item ORDER BY item")
            return {row[0]: row[1] for row in cursor.fetchall()}


class Orders(Projection[OrdersView]):
    name = "orders"  # The view keeps its position under this name.
    topics = ("order.placed",)

    def process_event(self, event: Event, tracking: Tracking) -> None:
        match event.type, event.data:
            case "order.placed", {"item": str(item), "count": int(count)}:
                self.view.add(event.seq, item, count, tracking)
            case "ledger.redacted", {"seq": int(erased)}:
                self.view.erase(erased, tracking)
            case _:  # Such as an order that was redacted before it got here.
                self.view.insert_tracking(tracking)


if __name__ == "__main__":
    view = OrdersView(SQLiteDatastore(sys.argv[1]))
    view.create_table()
    with Ledger.open() as ledger:
        ledger.project(Orders(view), follow="--follow" in sys.argv)
    print(view.totals())
