"""Entries reach `events` exactly as they are, and a failed INSERT is told and not waited for."""

import threading

import duckdb
import msgspec
import pytest

from ledger.chain import Chain
from loop_ledger.queries.sql import loading
from loop_ledger.queries.sql.database import Database
from tests.queries.support import record_unchecked

# What a reader of CSV might take for a quote, an escape, a null, a comment or a line's end.
AWKWARD = [
    '"',
    '"a,b"',
    "'",
    "\\",
    "\\N",
    "NULL",
    "# x",
    " x ",
    "\ufeffx",
    "\u2028",
    "\uffff",
    "😀",
]


def entries_of(project, stream):
    with Chain(str(project.folder)) as chain:
        return chain.reader.stream_part(stream, 0, chain.reader.stored.seqs_of(stream))


@pytest.fixture
def database():
    with Database() as made:
        made.create_tables()
        yield made


def piped(database, *pages):
    with loading.EventPipe(database) as pipe:
        for page in pages:
            pipe.add(page)
    select = "SELECT stream, id, encode(data) FROM stored.events ORDER BY seq"
    return database.connection.execute(select).fetchall()


def test_awkward_text_arrives_unchanged(project, database):
    for text in AWKWARD:
        project.emit("note", text, "alice", {text: text + "\t\r\n\0\x85"}, id=text)
    entries = [entry for text in AWKWARD for entry in entries_of(project, text)]
    expected = [(text, text, entry.data) for text, entry in zip(AWKWARD, entries, strict=True)]
    assert piped(database, entries) == expected


def test_data_longer_than_a_writer_allows_arrives_too(project, database):
    contents = [b"{}", b'{"text":"%s"}' % (b"x" * 5_000_000), b'{"a":1}']
    for data in contents:
        record_unchecked(project, "note", "s", data)
    pages = [[entry] for entry in entries_of(project, "s")]
    assert [data for *_, data in piped(database, *pages)] == contents


@pytest.mark.parametrize("most_waiting", [0, 1 << 30], ids=["meanwhile", "at the end"])
def test_a_failed_insert_is_raised_and_leaves_no_thread(
    project, database, monkeypatch, most_waiting
):
    monkeypatch.setattr(loading, "_MOST_WAITING", most_waiting)
    project.emit("note", "s", "alice", {"text": "x" * 500_000})
    page, threads = entries_of(project, "s"), set(threading.enumerate())
    database.connection.execute("DROP TABLE stored.events")
    with pytest.raises(duckdb.CatalogException), loading.EventPipe(database) as pipe:
        for _ in range(3):
            pipe.add(page)
    assert set(threading.enumerate()) <= threads


def test_erased_data_is_null(project, database):
    project.emit("note", "s", "alice")
    [entry] = entries_of(project, "s")
    assert piped(database, [msgspec.structs.replace(entry, data=None)])[0][2] is None
