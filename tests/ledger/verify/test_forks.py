"""A verification that uses a helper process must find just what one without it finds."""

import subprocess
import sys

import pytest

from ledger import Ledger
from tests.forge import Forge

ENTRY = "originator_id = 'entries' AND originator_version"
VERIFY = """
import os, sys
from ledger.chain import Chain
from ledger.verify import fast
from ledger.verify.whole import verify_chain

os.cpu_count, real, calls = lambda: 2, fast.digest_page, []
parent = os.getpid()

def digest_page(page):
    if os.getpid() != parent:
        calls.append(print("helped", flush=True))
        if len(calls) == int(sys.argv[1]):
            os._exit(1)
    return real(page)

fast.digest_page = digest_page
for may_fork in (True, False):
    seqs = []
    def collect(entries):
        seqs.extend(entry.header.seq for entry in entries)
    result = verify_chain(Chain().reader.stored, collect=collect, may_fork=may_fork)
    print(result.size, result.head, result.error and result.error.code, seqs)
"""
CHECK_SIGNATURES = """
import os, sys
from ledger.evidence import exports
from ledger.verify import signatures, whole

os.cpu_count, real, parent = lambda: int(sys.argv[1]), signatures._bad_among, os.getpid()

def bad_among(claims):
    if os.getpid() != parent and claims[0][0] == int(sys.argv[2]):
        os._exit(1)
    return real(claims)

signatures._bad_among = bad_among
print(whole.verify_chain(exports.ExportFile(open("x", "rb")), every_signature=True).bad_vouches)
"""


@pytest.mark.parametrize(
    ("damage", "dies_at", "size"),
    [
        (lambda project: None, 0, 1606),
        (lambda project: None, 2, 1606),
        (lambda project: project.edit_entry(700, b"false", b"true"), 0, 699),
        (lambda project: project.edit_entry(500, b"team.note", b"team.nose"), 0, 499),
        (lambda project: project.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = 1001"), 0, 1000),
        (lambda project: project.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = 1200"), 0, 1199),
    ],
)
def test_the_helper_changes_no_result(any_store, damage, dies_at, size):
    event = {"type": "team.note", "stream": "s", "data": {"ok": False}}
    with Ledger.open() as ledger:
        ledger.emit_batch([event] * 1600, actor="alice")
    damage(any_store)
    lines = subprocess.check_output([sys.executable, "-c", VERIFY, str(dies_at)], text=True)
    helped, alone = (line for line in lines.splitlines() if line != "helped")
    assert lines.count("helped") >= 2
    assert helped == alone and helped.startswith(f"{size} ")


def test_no_bad_signature_is_lost_with_a_helper(empty):
    forge, bad = Forge(alice="agent"), [3, 500, 501, 1001, 1599]
    for seq in range(3, 1601):
        forge.add("alice", signed_by="nobody" if seq in bad else None)
    forge.write(empty.path / "x")
    for cores, dies_at in (("1", "0"), ("2", "0"), ("2", "501"), ("3", "1")):
        words = [sys.executable, "-c", CHECK_SIGNATURES, cores, dies_at]
        assert subprocess.check_output(words, text=True) == f"{bad}\n"
