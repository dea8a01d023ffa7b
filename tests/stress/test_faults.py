import os
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import pytest

from ledger import Ledger
from tests.postgres import Server, needs_postgres
from tests.stress import IS_FULL, SEED
from tests.stress.proxy import COMMITTED, INSERTED, LossyProxy
from tests.stress.writers import Crowd, wait_until

pytestmark = pytest.mark.slow

WRITERS, KILLS, ROUNDS = (32, 200, 5) if IS_FULL else (6, 20, 1)


def crowd_on(project, tmp_path, **options):
    return Crowd(project.folder, tmp_path / "notes", WRITERS, **options)


def test_kills_at_random_moments(any_store, tmp_path):
    dice = random.Random(SEED)
    with crowd_on(any_store, tmp_path) as crowd:
        for _ in range(KILLS):
            time.sleep(dice.uniform(0, 0.05))
            # Half the kills aim at the writer that has gone longest without a receipt: it is at
            # the head of the queue, or holds the lock.
            waiting = min(range(WRITERS), key=lambda n: crowd.files[n].stat().st_mtime_ns)
            crowd.kill(dice.choice([waiting, dice.randrange(WRITERS)]))
        crowd.await_progress()
    crowd.check()
    any_store.run("emit", "team.note", "--stream", "s0", "--as", "alice")
    any_store.run("verify")


def test_a_clock_that_jumps_back(any_store, tmp_path):
    with crowd_on(any_store, tmp_path, clock_jumps=True) as crowd:
        crowd.await_progress()
    times = [entry.header.recorded_at for entry in crowd.check()]
    assert any(later < earlier for earlier, later in pairwise(times))
    any_store.run("replay", "--strict")


@pytest.fixture
def small_disk():
    with tempfile.TemporaryDirectory() as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", folder]
        if subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("mounting a small disk needs root")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with path.open("ab", buffering=0) as ballast, suppress(OSError):
        while ballast.write(bytes(1 << 20)):
            pass


@pytest.mark.parametrize("store", ["sqlite", pytest.param("postgres", marks=needs_postgres)])
def test_a_full_disk(empty, tmp_path, small_disk, store):
    with ExitStack() as stack:
        server = None
        if store == "postgres":
            server = stack.enter_context(Server(durable=True, parent=small_disk))
        else:
            (small_disk / "ledger").mkdir()
            os.symlink(small_disk / "ledger", empty.folder)
        project = empty.init(server and server.new_database(), alice="agent", bob="agent")
        large = '{"text":"%s"}' % os.urandom(500_000).hex()  # noqa: UP031
        with crowd_on(project, tmp_path) as crowd:
            for _ in range(ROUNDS):
                fill(ballast := small_disk / "ballast")
                crowd.await_refusal()
                emit = ("emit", "team.note", "--stream", "s0", "--as", "alice")
                assert 4 in (project.run(*emit, stdin=large, code=None).code for _ in range(30))
                ballast.unlink()
                if server:  # With no room for its log, PostgreSQL stops.
                    server.stop()
                    server.start()
                crowd.await_progress()
        crowd.check()


@needs_postgres
def test_a_database_that_restarts_in_mid_write(empty, tmp_path):
    dice = random.Random(SEED)
    with Server(durable=True) as server:
        project = empty.init(server.new_database(), alice="agent", bob="agent")
        with crowd_on(project, tmp_path) as crowd:
            for _ in range(ROUNDS):
                time.sleep(dice.uniform(0, 0.2))
                server.stop()
                crowd.await_refusal()
                server.start()
                crowd.await_progress()
        crowd.check()


@pytest.fixture
def lossy(empty, postgres):
    with LossyProxy(postgres.port) as proxy:
        url = postgres.new_database().replace(f":{postgres.port}/", f":{proxy.port}/")
        yield empty.init(url, alice="agent", bob="agent"), proxy


@pytest.mark.parametrize("reply", [COMMITTED, INSERTED], ids=["after", "before"])
def test_a_connection_lost_around_the_commit_records_once_even_without_an_id(lossy, reply):
    project, proxy = lossy
    with Ledger.open() as ledger:
        proxy.lose.append(reply)
        receipt = ledger.emit("team.note", stream="s", actor="alice")
        assert (proxy.lose, receipt.seq, receipt.duplicate, ledger.verify()) == ([], 6, False, 6)
    assert project.log()[-1]["hash"] == receipt.hash


def test_connections_lost_while_many_write(lossy, tmp_path):
    project, proxy = lossy
    with crowd_on(project, tmp_path) as crowd:
        proxy.lose += random.Random(SEED).choices([COMMITTED, INSERTED], k=KILLS)
        wait_until(lambda: not proxy.lose, "the connections to be lost")
        crowd.await_progress()
    crowd.check()
