"""Whatever befalls the saved store, a reader that resumes gives the answer of one that does not."""

import random
import sqlite3
import stat
from contextlib import closing
from itertools import islice

import pytest

from ledger.chain import Chain
from loop_ledger.queries import basis
from loop_ledger.queries.audit.history import History, read_history, resume
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.audit.store import STORE_FILE
from tests.queries.support import append, record_mix, record_session


def everything(history):
    subjects = ("loops", "loops/unfinished", "pr/1", "pr/2")
    entries = [entry.hash for entry in history.entries(history.seqs_after(0))]
    return history.replay, [history.streams_under(name) for name in subjects], entries


def resumed():
    with Chain() as chain:
        return resume(chain, everything)


@pytest.fixture
def saved(project):
    record_mix(project, 60)
    record_session(project)
    assert resumed()[0].problems
    return project.folder / STORE_FILE


@pytest.fixture
def folded(monkeypatch):
    names = []
    real = History.fold

    def spy(history, streams):
        names.extend(streams := list(streams))
        return real(history, streams)

    monkeypatch.setattr(History, "fold", spy)
    return names


def test_only_its_owner_can_read_it(saved):
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


def test_only_the_streams_that_grew_are_folded(project, saved, folded):
    resumed()
    assert folded == []
    project.emit("team.note", "session/s", "alice")
    answer = resumed()
    assert folded == ["session/s"]
    assert answer == everything(read_history(Checks()))


def test_what_other_code_saved_is_not_used(saved, folded, monkeypatch):
    monkeypatch.setattr(basis, "code_digest", lambda: "a later release")
    resumed()
    assert "session/s" in folded


def test_a_flipped_bit_changes_no_answer(saved):
    expected, content, dice = resumed(), saved.read_bytes(), random.Random(1)
    in_use = [at for at, byte in enumerate(content) if byte]
    for at in dice.sample(in_use, 25):
        flipped = bytearray(content)
        flipped[at] ^= 1 << dice.randrange(8)
        saved.write_bytes(flipped)
        assert resumed() == expected, at


@pytest.mark.parametrize("table", ["root", "places", "hashes", "briefs", "findings", "about"])
def test_rows_that_are_lost_or_stale_change_no_answer(project, saved, table):
    def change(statement, *rows):
        with closing(sqlite3.connect(saved)) as file, file:
            return [row for given in rows for row in file.execute(statement, given)]

    earlier = change("SELECT * FROM rows WHERE name LIKE ?", [table + "%"])
    assert earlier
    record_session(project, text="And again.")
    expected = resumed()
    change("REPLACE INTO rows VALUES (?, ?)", *earlier)
    assert resumed() == expected
    change("DELETE FROM rows WHERE name LIKE ?", [table + "%"])
    assert resumed() == expected


@pytest.mark.parametrize("seed", [1, 2])
def test_resuming_at_any_point_equals_reading_afresh(project, seed):
    rest, dice = record_mix(project, 5, seed), random.Random(seed)
    for _ in range(12):
        append(project, islice(rest, dice.randint(1, 45)))
        assert resumed() == everything(read_history(Checks()))
