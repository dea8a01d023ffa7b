"""The pipeline reads each entry twice, and in workers. Neither changes a result."""

import gc
import subprocess
import sys

import pytest

from ledger import BrokenChainError, Ledger
from ledger.chain import Chain
from ledger.write.drafts import Draft
from loop_ledger.queries.audit.history import History, read_history, resume
from loop_ledger.queries.audit.integrity import Checks
from tests.queries.support import record_mix, record_session, redact

ENTRY = "originator_id = 'entries' AND originator_version"
REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}
COMPARE = """
import os, sys, msgspec
from loop_ledger.queries.audit import connections, history
from loop_ledger.queries.audit.integrity import Checks

os.cpu_count, parent = lambda: 2, os.getpid()

def told(work):
    def telling(*given):
        if os.getpid() != parent:
            os.write(1, b"%s\\n" % work.__name__.encode())
            if sys.argv[1] == "dies":
                os._exit(1)
        return work(*given)
    return telling

connections.skim, history.History.fold = told(connections.skim), told(history.History.fold)
for may_fork in (True, False):
    read = history.read_history(Checks(may_fork=may_fork, accept_restore=True))
    print(read.verified.size, msgspec.json.encode(read.summary()).decode(), flush=True)
"""


def deleting(seq):
    return lambda project: project.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = {seq}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "worker", "size"),
    [
        (lambda project: redact(project, 700), "lives", None),
        (lambda project: None, "dies", None),
        (lambda project: project.edit_entry(1200, b'{"', b'{ "'), "lives", 1199),
        (lambda project: project.edit_entry(700, b'"v":1,', b'"v":01,'), "lives", 699),
        (deleting(1001), "lives", 1000),
        (deleting(1300), "lives", 1299),
    ],
)
def test_workers_change_no_result(any_store, damage, worker, size):
    record_mix(any_store, 2200)
    damage(any_store)
    said = subprocess.check_output([sys.executable, "-c", COMPARE, worker], text=True).splitlines()
    helped, alone = (line for line in said if line not in ("skim", "fold"))
    assert "skim" in said and (size or "fold" in said)
    assert helped == alone
    assert helped.startswith(f"{size} ") if size else '"error":null' in helped


@pytest.fixture
def before_folding(monkeypatch):
    """Has something happen once, between the verification and the fold."""

    def arrange(change):
        real = History.settle

        def late(history):
            monkeypatch.setattr(History, "settle", real)
            change()
            return real(history)

        monkeypatch.setattr(History, "settle", late)

    return arrange


def read_afresh():
    return read_history(Checks()).require_intact().problems


def read_resumed():
    with Chain() as chain:
        return resume(chain, lambda history: history.problems)


@pytest.mark.parametrize("read", [read_afresh, read_resumed])
def test_a_redaction_between_the_two_readings_is_no_damage(project, before_folding, read):
    record_session(project)
    before_folding(lambda: redact(project, 8))
    assert ("trust.redacted", 8) in [(problem.rule, problem.seq) for problem in read()]


@pytest.mark.parametrize("read", [read_afresh, read_resumed])
def test_an_entry_that_is_changed_between_the_two_readings_is_refused(
    project, before_folding, read
):
    seq = record_session(project, text="Fix it.")[0]
    before_folding(lambda: project.edit_entry(seq, b"Fix it.", b"Fix us."))
    with pytest.raises(BrokenChainError) as caught:
        read()
    assert (caught.value.code, caught.value.seq) == ("bad-digest", seq)


def test_a_session_that_is_shown_is_verified_again(project):
    seq = record_session(project, text="Fix it.")[0]
    project.run("session", "s")
    project.edit_entry(seq, b"Fix it.", b"Fix us.")
    assert f"entry {seq} was changed" in project.run("session", "s", code=3).err


def test_an_open_ledger_lets_go_of_its_file_for_a_fork_and_stays_usable(project):
    with Chain() as chain:
        size = chain.reader.stored.size()
        assert (log := project.folder / "ledger.db-wal").exists()
        chain.store.before_fork()
        assert not log.exists()
        assert chain.append([Draft("team.note", "s", "alice", b"{}")])[0].seq == size + 1


@pytest.mark.parametrize("is_collecting", [True, False])
def test_a_program_keeps_its_setting_of_the_garbage_collector(project, is_collecting):
    (gc.enable if is_collecting else gc.disable)()
    try:
        with Ledger.open() as ledger:
            ledger.history().sql("FROM problems")
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()


def test_a_record_with_nothing_in_it_is_no_pass(project):
    said = project.run("replay").out
    assert said.splitlines()[-1].startswith("EMPTY: ") and "PASS" not in said
    assert "nothing was judged" in project.run("replay", "--json").out
    assert "EMPTY" in project.run("report", "--html", "audit.html").out
    assert "PASS" not in (project.path / "audit.html").read_text()
    project.emit("team.note", "s", "alice")
    assert project.run("replay").out.splitlines()[-1].startswith("PASS: ")


def test_the_page_of_a_period_tells_of_earlier_violations_that_stand(project):
    broken = project.emit("gate.review", "gate/IMPL-1", "alice", REVIEW).seq
    redact(project, broken)
    since = project.emit("team.note", "s", "alice").seq
    said = project.run("report", "--html", "audit.html", "--since", since).out
    page = (project.path / "audit.html").read_text()
    assert "FAIL: 0 violations in this period, and 1 from before it" in said
    assert "1 earlier violation still stands" in page and "no violation stands" not in page
    project.run("waive", "trust.redacted", "--reason", "Seen", "--as", "hana")
    assert "PASS" in project.run("report", "--html", "audit.html", "--since", since).out
