import random
import signal
import subprocess
import sys
import threading
import time
from queue import Queue

import pytest
from eventsourcing.popo import POPOTrackingRecorder
from eventsourcing.projection import Projection
from eventsourcing.sqlite import SQLiteDatastore, SQLiteTrackingRecorder

from ledger import BrokenChainError, Ledger, StoreUnavailableError
from ledger.store.layout import StoredChain
from tests.commands.api.tally import rows_in
from tests.support import ROOT


class Seen(Projection):
    name = "seen"

    def __init__(self, view=None, topics=(), fails_at=None):
        super().__init__(view or POPOTrackingRecorder())
        self.topics = topics
        self.fails_at = fails_at
        self.events = []

    def process_event(self, event, tracking):
        if event.seq == self.fails_at:
            raise ZeroDivisionError
        self.view.insert_tracking(tracking)
        self.events.append(event)


def catch_up(projection, folder=None):
    with Ledger.open(folder) as opened:
        return opened.project(projection)


def notes(project, count):
    with Ledger.open(actor="alice") as opened:
        events = ({"type": "team.note", "stream": "s", "data": {"n": n}} for n in range(count))
        opened.emit_batch(events)


def test_it_sees_what_the_history_holds_once_each(any_store):
    notes(any_store, 5)
    seen = Seen(fails_at=9)
    with pytest.raises(ZeroDivisionError):
        catch_up(seen)
    seen.fails_at = None
    assert catch_up(seen) == catch_up(seen) == 11 == seen.view.max_tracking_id("seen")
    with Ledger.open() as opened:
        assert seen.events == opened.history().events()


def test_it_resumes_without_reading_old_entries(project, monkeypatch):
    notes(project, 50)
    catch_up(seen := Seen(topics=("order.*",)))
    project.emit("order.placed", "s", "alice")
    starts = []
    pages = StoredChain.pages
    monkeypatch.setattr(
        StoredChain, "pages", lambda it, at, most: starts.append(at) or pages(it, at, most)
    )
    project.edit_entry(30, b'"n":23', b'"n":99')
    catch_up(seen)
    assert (starts, [event.seq for event in seen.events]) == ([56], [57])


def test_it_sees_each_redaction_and_no_redacted_data(project):
    secret = project.emit("order.placed", "o", "alice", {"card": 1}).seq
    catch_up(early := Seen(topics=("order.*",)))
    project.run("redact", secret, "--reason", "A card")
    catch_up(early)
    catch_up(late := Seen(topics=("order.*",)))
    assert [event.data.get("seq") for event in early.events] == [None, secret]
    assert [event.data and event.data["seq"] for event in late.events] == [None, secret]


def test_it_stops_before_a_damaged_entry(project):
    notes(project, 5)
    project.edit_entry(9, b'"n":2', b'"n":7')
    seen = Seen()
    for _ in range(2):
        with pytest.raises(BrokenChainError) as caught:
            catch_up(seen)
        assert (caught.value.seq, len(seen.events)) == (9, 8)


@pytest.mark.parametrize("written_since", [0, 2, 5])
def test_it_refuses_a_history_that_was_cut_or_rewritten(project, written_since):
    project.run("backup", "earlier")
    notes(project, 2)
    catch_up(seen := Seen())
    project.folder.rename("later")
    (project.path / "earlier").rename(project.folder)
    notes(project, written_since)
    with pytest.raises(BrokenChainError) as caught:
        catch_up(seen)
    assert (caught.value.code, len(seen.events)) == ("history-changed", 8)
    assert catch_up(seen, "later") == 8


def test_it_stops_at_a_missing_entry(project):
    notes(project, 5)
    project.tamper("DELETE FROM {table} WHERE originator_id = 'entries' AND originator_version = 9")
    with pytest.raises(BrokenChainError, match="entry 9 is missing"):
        catch_up(seen := Seen())
    assert len(seen.events) == 8


def test_it_refuses_another_ledger(project):
    Ledger.create("other").close()
    catch_up(seen := Seen(), "other")
    with pytest.raises(BrokenChainError, match="does not extend"):
        catch_up(seen)


def test_a_view_without_its_table_is_an_error_of_ours(project):
    with pytest.raises(StoreUnavailableError, match="create_table"):
        catch_up(Seen(SQLiteTrackingRecorder(SQLiteDatastore("view.db"))))


def test_follow_and_project_go_on_until_the_ledger_is_closed(any_store):
    opened = Ledger.open(actor="alice")
    arrived = Queue()
    seen = Seen()
    threads = [
        threading.Thread(target=lambda: [arrived.put(e.seq) for e in opened.follow(after=5)]),
        threading.Thread(target=lambda: opened.project(seen, follow=True)),
    ]
    for thread in threads:
        thread.start()
    try:
        assert arrived.get(timeout=30) == 6
        for _ in range(2):
            seq = opened.emit("team.note", stream="s").seq
            assert arrived.get(timeout=30) == seq
            seen.view.wait("seen", seq, timeout=30)
    finally:
        opened.close()
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


def test_a_follower_notices_a_cut_and_so_does_a_new_one(project):
    notes(project, 2)
    with Ledger.open() as opened:
        opened.verify()
        running = opened.follow(after=7)
        next(running)
        project.tamper(
            "DELETE FROM {table} WHERE originator_id = 'entries' AND originator_version = 8"
        )
        for events in (running, opened.follow()):
            with pytest.raises(BrokenChainError, match="rolled back"):
                next(events)


def test_an_event_that_the_view_did_not_commit_comes_again(project):
    project.emit("order.placed", "o", "alice")
    notes(project, 2)
    buffering = Seen(topics=("order.*",))
    buffering.process_event = lambda event, tracking: None
    catch_up(buffering)
    catch_up(seen := Seen(buffering.view, topics=("order.*",)))
    assert [event.seq for event in seen.events] == [7]
    assert seen.view.max_tracking_id("seen") == 9


def test_a_follower_notices_a_ledger_that_was_replaced(project):
    with Ledger.open() as opened:
        events = opened.follow(after=5)
        next(events)
        project.folder.rename("old")
        project.init()
        with pytest.raises(StoreUnavailableError, match="replaced"):
            next(events)


@pytest.mark.slow
def test_killed_at_random_moments_it_ends_as_one_pass_does(empty, database):
    project = empty.init(database, alice="agent")
    place = database or "killed.db"  # The view is in the same kind of store as the ledger.
    command = [sys.executable, ROOT / "tests/commands/api/tally.py"]
    chance = random.Random(27)
    positions = set()
    for _ in range(8):
        notes(project, 60)
        with subprocess.Popen([*command, place, "follow"], stdout=subprocess.PIPE) as child:
            for _ in range(chance.randrange(1, 60)):  # A line for each write to the view.
                child.stdout.readline()
            time.sleep(chance.random() / 500)
            child.kill()
        assert child.returncode == -signal.SIGKILL
        positions.add(len(rows_in(place)))
    for each in (place, "whole.db"):
        subprocess.run([*command, each], check=True, stdout=subprocess.DEVNULL)
    assert len(positions) > 4 and max(positions) < 484
    assert rows_in(place) == rows_in("whole.db") == list(range(1, 485))
