"""Brings a database up to date: loads the new entries, then folds the streams that changed.

Rows are loaded before the last signature is checked. If anything here raises, the caller must
throw the database away.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import msgspec

from ledger.format.entry import Entry, Record, entry_hash
from ledger.format.trust import TRUST_STREAM, Trust
from ledger.store.layout import StoredChain
from ledger.verify.chain import Position
from ledger.verify.whole import WORTH_A_FORK, Collect, Verified, verify_chain
from ledger.vocabulary.rules import RULES_STREAM
from loop_ledger.projections.audit.admission import suspect_keys
from loop_ledger.projections.audit.streams import EventsByStream
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.queries.sql import schema
from loop_ledger.queries.sql.bookmark import Bookmark, code_fingerprint
from loop_ledger.queries.sql.database import Database
from loop_ledger.queries.sql.piping import EventPipe
from loop_ledger.queries.sql.refolding import (
    NAMES,
    SEQS,
    as_array,
    fold_all,
    new_gatherer,
    refold,
    with_companions,
)


class CaughtUp(msgspec.Struct):
    bookmark: Bookmark
    erased_text: bool  # If so, the database's free space may still hold that text.


class TailTooCostlyError(Exception):
    """These entries belong in the cache file, and not in memory beside it."""


def catch_up(
    database: Database,
    stored: StoredChain,
    start: Bookmark,
    *,
    most_refolded: int | None = None,
    progress: Callable[[int], None] | None = None,
) -> CaughtUp:
    source = _Remainder(stored, database, start.size)
    earlier = start.trust()
    position = Position(start.size, start.head, earlier, start.newest_by_key, source.version_of)
    may_fork = stored.size() - start.size > WORTH_A_FORK
    verify = partial(verify_chain, source, start=position, progress=progress, may_fork=may_fork)
    gathered = None if start.size else new_gatherer()
    verified = _load(database, lambda take: verify(collect=take), gathered)
    erased_text = _erase(database, earlier, verified.trust)
    if gathered:
        fold_all(database, verified.trust, gathered)
    else:
        changed = _changed_streams(database, start.size, earlier, verified.trust)
        if RULES_STREAM in changed:  # Every stream's rows rest on the adoptions.
            if most_refolded is not None:
                raise TailTooCostlyError
            changed = _streams_where(database, [("true", [])])
        if most_refolded is not None and sum(map(source.version_of, changed)) > most_refolded:
            raise TailTooCostlyError
        refold(database, verified.trust, changed)
    bookmark = Bookmark(
        code=code_fingerprint(),
        size=verified.size,
        head=verified.head,
        first=start.first or entry_hash(stored.records([1])[0]),
        newest_by_key=verified.require_intact().newest_by_key,
        trust_entries=verified.trust.entries,
    )
    return CaughtUp(bookmark, erased_text)


def fill(database: Database, verify: Callable[[Collect], Verified], trial: Trial | None) -> None:
    """Fill empty tables from any verification, such as that of an export."""
    gathered = new_gatherer()
    fold_all(database, load_entries(database, verify, gathered), gathered, trial)


def load_entries(
    database: Database,
    verify: Callable[[Collect], Verified],
    gathered: EventsByStream | None = None,
) -> Trust:
    """Fill only the table `events`."""
    trust = _load(database, verify, gathered).trust
    _erase(database, Trust(), trust)
    return trust


def _load(
    database: Database, verify: Callable[[Collect], Verified], gathered: EventsByStream | None
) -> Verified:
    def take(entries: list[Entry]) -> None:
        pipe.add(entries)
        if gathered:
            gathered.take(entries)

    gc.disable()  # Millions of objects and no cycles: collecting would only cost time.
    try:
        with EventPipe(database) as pipe:
            verified = verify(take)
            if verified.error is not None:
                raise verified.error
    finally:
        gc.enable()
    return verified


def _erase(database: Database, earlier: Trust, trust: Trust) -> bool:
    """Drop the data of newly redacted entries, and say whether any had some."""
    if not (seqs := trust.redactions.keys() - earlier.redactions.keys()):
        return False
    if database.read_only:
        raise TailTooCostlyError
    statement = f"UPDATE stored.events SET data = NULL WHERE seq IN {SEQS} AND data IS NOT NULL"
    return database.connection.execute(statement, [as_array(seqs)]).fetchall() != [(0,)]


def _changed_streams(database: Database, size: int, earlier: Trust, trust: Trust) -> set[str]:
    """Those with new entries, and those that a new redaction or a suspect key touches."""
    tests: list[tuple[str, list[object]]] = [("seq > ?", [size])]
    if redacted := trust.redactions.keys() - earlier.redactions.keys():
        tests.append((f"seq IN {SEQS}", [as_array(redacted)]))
    changed = with_companions(_streams_where(database, tests))
    if TRUST_STREAM not in changed:
        return changed
    before = suspect_keys(earlier)
    doubts: list[tuple[str, list[object]]] = [
        ("key = ? AND seq >= ?", [key, min(grant.suspect_since or 0, size + 1)])
        for key, grant in suspect_keys(trust).items()
        # A waiver can clear a key that is suspect only for who granted it.
        if grant != before.get(key) or grant != trust.grants[key]
    ]
    return changed | _streams_where(database, doubts)


def _streams_where(database: Database, tests: list[tuple[str, list[object]]]) -> set[str]:
    select = f"SELECT DISTINCT stream FROM {database.content(schema.Event)} WHERE "
    found = (database.connection.execute(select + test, args).fetchall() for test, args in tests)
    return {stream for rows in found for (stream,) in rows}


class _Named(msgspec.Struct, gc=False):
    stream: str


class _Remainder:
    """The store as a source, which looks up the cached versions of each page's streams at once."""

    def __init__(self, stored: StoredChain, database: Database, size: int) -> None:
        self._stored, self._database, self._size = stored, database, size
        self._versions: dict[str, int] = {}
        self.blob_size = stored.blob_size

    def pages(self, after: int = 0) -> Iterator[list[Record]]:
        for page in self._stored.pages(after):
            if self._size:
                self._look_up(page)
            yield page

    def version_of(self, stream: str) -> int:
        return self._versions.get(stream, 0)

    def _look_up(self, page: list[Record]) -> None:
        names, decode = set(), msgspec.json.Decoder(_Named).decode
        for record in page:
            with suppress(ValueError, RecursionError):  # The walk will name the fault.
                names.add(decode(record[0]).stream)
        if unknown := names - self._versions.keys():
            self._versions.update(dict.fromkeys(unknown, 0))
            select = f"SELECT stream, events FROM stored.streams WHERE stream IN {NAMES}"
            rows = self._database.connection.execute(select, [as_array(unknown)]).fetchall()
            self._versions.update(rows)
