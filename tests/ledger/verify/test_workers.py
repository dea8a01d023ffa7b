"""Forked workers change no result, and leave nothing running."""

import subprocess
import sys
import time

import pytest

from tests.forge import Forge

CHECK_SIGNATURES = """
import os, sys
from ledger.evidence import exports
from ledger.verify import whole

os.cpu_count, real, parent = lambda: int(sys.argv[1]), whole._bad_among, os.getpid()

def bad_among(signatures):
    if os.getpid() != parent and signatures and signatures[0][0] == int(sys.argv[2]):
        os._exit(1)
    return real(signatures)

whole._bad_among = bad_among
print(whole.verify_chain(exports.ExportFile(open("x", "rb")), every_signature=True).bad_vouches)
"""
DOUBLE = """
import _multiprocessing, os
from ledger.verify.workers import map_in_workers

def refuse(*_):
    raise PermissionError

real_fork = os.fork
def fork_once():
    os.fork = refuse
    return real_fork()

%s
print(list(map_in_workers(lambda number: 2 * number, range(4), 2)))
"""
WAIT = """
import os, time
from ledger.verify.workers import map_in_workers

results = map_in_workers(lambda _: time.sleep(0.05) or os.getpid(), range(1000), 2)
print(next(results), next(results), flush=True)
time.sleep(60)
"""


@pytest.mark.slow
def test_no_bad_signature_is_lost_with_a_worker(empty):
    forge, bad = Forge(alice="agent"), [3, 500, 501, 1001, 1599]
    for seq in range(3, 1601):
        forge.add("alice", signed_by="nobody" if seq in bad else None)
    forge.write(empty.path / "x")
    for cores, dies_at in (("1", "0"), ("2", "0"), ("2", "501"), ("3", "1")):
        words = [sys.executable, "-c", CHECK_SIGNATURES, cores, dies_at]
        assert subprocess.check_output(words, text=True) == f"{bad}\n"


@pytest.mark.parametrize(
    "sandbox",
    [
        "",
        "os.fork = refuse",
        "os.fork = fork_once",
        "import multiprocessing.synchronize; _multiprocessing.SemLock = refuse",
        "import socket; socket.socket = socket.socketpair = refuse",
    ],
)
def test_the_work_is_done_whatever_a_sandbox_refuses(sandbox):
    said = subprocess.check_output([sys.executable, "-c", DOUBLE % sandbox], text=True, timeout=30)
    assert said == "[0, 2, 4, 6]\n"


def test_workers_end_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", WAIT], stdout=subprocess.PIPE) as parent:
        workers = set(map(int, parent.stdout.readline().split()))
        assert parent.pid not in workers
        parent.kill()
        started = time.monotonic()
        assert parent.stdout.read() == b""  # It ends once no worker holds the pipe.
        assert time.monotonic() - started < 30
