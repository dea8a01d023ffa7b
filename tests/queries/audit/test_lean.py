"""Helpers that read for themselves, and a replay that keeps no states, change no result."""

import subprocess
import sys
from itertools import islice

import pytest

from bench.hook_mix import hook_drafts
from ledger.chain import Chain
from ledger.write.drafts import Draft
from loop_ledger.queries.audit import history
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.integrity import Checks
from tests.queries.support import append, record_mix, record_session, redact

ENTRY = "originator_id = 'entries' AND originator_version"
COMPARE = """
import os, sys, msgspec
from loop_ledger.queries.audit import integrity, lean
from loop_ledger.queries.audit.history import History

os.cpu_count, parent = lambda: 2, os.getpid()

def told(work):
    def telling(*given):
        if os.getpid() != parent:
            os.write(1, b"%s\\n" % work.__name__.encode())
            if sys.argv[1] == "dies":
                os._exit(1)
        return work(*given)
    return telling

integrity.skim, lean._fold = told(integrity.skim), told(lean._fold)
for is_lean in (True, False):
    checks = integrity.Checks(may_fork=is_lean, accept_restore=True)  # No head is remembered.
    history = History(checks, lean=is_lean, intact_part=True)
    assert any(audit.states for audit in history.replay.audits) != is_lean
    print(history.verified.size, msgspec.json.encode(history.summary()).decode(), flush=True)
"""


def told(stream=None, lean=False):
    found = History(Checks(stream=stream, accept_restore=True), intact_part=True, lean=lean)
    return found.summary(), found.replay.accounts


def deleting(seq):
    return lambda project: project.tamper(f"DELETE FROM {{table}} WHERE {ENTRY} = {seq}")


@pytest.mark.parametrize(
    ("damage", "helper", "size"),
    [
        (lambda project: redact(project, 700), "lives", None),
        (lambda project: None, "dies", None),
        (lambda project: project.edit_entry(1200, b'{"', b'{ "'), "lives", 1199),
        (lambda project: project.edit_entry(700, b'"v":1,', b'"v":01,'), "lives", 699),
        (deleting(1001), "lives", 1000),
        (deleting(1300), "lives", 1299),
    ],
)
def test_helpers_change_no_result(any_store, damage, helper, size):
    record_mix(any_store, 2100)
    damage(any_store)
    said = subprocess.check_output([sys.executable, "-c", COMPARE, helper], text=True).splitlines()
    helped, alone = (line for line in said if line not in ("skim", "_fold"))
    assert "skim" in said and (size or "_fold" in said)
    assert helped == alone
    assert helped.startswith(f"{size} ") if size else '"error":null' in helped


def test_it_tells_the_same_of_sessions_rules_and_suspect_keys(project):
    (project.path / "rules.toml").write_text(project.run("rules", "starter").out)
    project.run("rules", "adopt", "rules.toml", "--as", "hana")
    append(project, list(islice(hook_drafts(), 450)))
    record_mix(project, 200)
    project.run("key", "revoke", "bob", "--reason", "Leaked", "--since", 600)
    redact(project, 30, erase=False)
    whole, accounts = told()
    assert {"trust.suspect-key", "trust.redacted"} < {each["rule"] for each in whole["problems"]}
    assert told(lean=True) == (whole, accounts)
    assert told(lean=True, stream="session/c-2") == told(stream="session/c-2")


def test_a_redaction_between_its_two_readings_is_no_damage(project, monkeypatch):
    record_session(project)
    real = history.replay_lean

    def late(*given):
        redact(project, 8)
        return real(*given)

    monkeypatch.setattr(history, "replay_lean", late)
    summary, _ = told(lean=True)
    assert summary["integrity"]["ok"]
    assert ("trust.redacted", 8) in [(each["rule"], each["seq"]) for each in summary["problems"]]


def test_an_entry_that_is_changed_between_its_two_readings_is_refused(project, monkeypatch):
    record_session(project, text="Fix it.")
    [seq] = [entry["seq"] for entry in project.log("--type", "session.prompt")]
    real = history.replay_lean

    def late(*given):
        project.edit_entry(seq, b"Fix it.", b"Fix us.")
        return real(*given)

    monkeypatch.setattr(history, "replay_lean", late)
    error = told(lean=True)[0]["integrity"]["error"]
    assert (error["code"], error["seq"]) == ("bad-digest", seq)


def test_an_open_ledger_lets_go_of_its_file_for_a_fork_and_stays_usable(project):
    with Chain() as chain:
        size = chain.reader.stored.size()
        assert (log := project.folder / "ledger.db-wal").exists()
        chain.store.before_fork()
        assert not log.exists()
        assert chain.append([Draft("team.note", "s", "alice", b"{}")])[0].seq == size + 1
