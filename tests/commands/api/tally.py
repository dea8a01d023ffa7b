"""A projection to kill: `tally.py PLACE [follow]`. A repeated event would leave a second row."""

import sys
from urllib.parse import urlsplit

from eventsourcing.projection import Projection
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder

from ledger import Ledger


def view_at(place):
    if place.startswith("postgresql:"):
        from eventsourcing.postgres import PostgresDatastore, PostgresTrackingRecorder

        url = urlsplit(place)
        datastore = PostgresDatastore(url.path[1:], url.hostname, url.port, url.username, "")
        view = PostgresTrackingRecorder(datastore)
    else:
        view = SQLiteTrackingRecorder(SQLiteDatastore(place))
    view.create_table()
    with view.datastore.transaction(commit=True) as cursor:
        cursor.execute("CREATE TABLE IF NOT EXISTS tally (seq INTEGER)")
    return view


def rows_in(place):
    view = view_at(place)
    with view.datastore.transaction(commit=False) as cursor:
        cursor.execute("SELECT seq FROM tally ORDER BY seq")
        rows = [row["seq"] for row in cursor.fetchall()]
    view.datastore.close()
    return rows


class Tally(Projection):
    def process_event(self, event, tracking):
        with self.view.datastore.transaction(commit=True) as cursor:
            cursor.execute(f"INSERT INTO tally VALUES ({event.seq})")
            self.view._insert_tracking(cursor, tracking)


if __name__ == "__main__":
    view = view_at(sys.argv[1])
    insert = view._insert_tracking
    view._insert_tracking = lambda *given: (print(flush=True), insert(*given))
    Ledger.open().project(Tally(view), follow="follow" in sys.argv)
    view.datastore.close()
