"""One test for each row on sharing in docs/threat-model.md."""

import json
import shutil

import pytest

from tests.commands.admin.test_witnesses import witnessed
from tests.commands.sharing.laptops import LOOP, git

pytestmark = pytest.mark.slow

ENTRIES, BRIEFS = "entries/000000/000000000001", "briefs/000000/000000000001"


def escalate(laptop):
    laptop.emit("review.escalated", LOOP, "bob", {"reason": "I was wrong"})


def with_the_last_withheld(files):
    return files | {ENTRIES: files[ENTRIES].rpartition(b',"salt"')[0] + b"}\n"}


def test_remote_edits_a_view(site, dana):
    dana.object()
    dana.run("push")
    files = dana.files()
    dana.put(files | {ENTRIES: files[ENTRIES].replace(b'count":1', b'count":0')})
    assert site.fault() == "bad-digest"


def test_remote_withholds_a_cycle(site, dana):
    dana.emit("team.note", "run/7", "alice")  # So the stream has a brief.
    dana.emit("cycle.run.started", "run/7", "alice", {"reviewers": {"guardian": "bob"}})
    verdict = {"verdict": "REJECTED", "findings": [{"severity": "CRITICAL"}]}
    dana.emit("cycle.verdict", "run/7", "bob", verdict)
    dana.emit("cycle.boundary", "run/7", "alice", {"cycle": 1, "decision": "merge"})
    dana.run("push")
    assert "cycle.merge-with-critical" in site.read("replay", code=1).out
    dana.put(with_the_last_withheld(dana.files()))
    assert "hidden-data" in site.read("replay", code=3).out


def test_remote_adds_or_swaps_a_ledger(site, dana):
    stranger = site.laptop("stranger", listed=False)
    stranger.approve()
    for laptop in (dana, stranger):
        laptop.run("push")
    assert site.check(code=1)["rules"] == ["merge.no-approval"]
    dana.move_ref(stranger.tip())
    assert site.fault() == "wrong-root"
    git(site.remote, "update-ref", "-d", dana.ref)
    assert site.fault() == "absent"


def test_remote_serves_an_old_push(site, dana):
    policy = ("--policy", dana.path / "policy")
    dana.approve()
    with witnessed(dana, hours_ago=2):
        dana.run("push", *policy)
    approved = dana.tip()
    escalate(dana)
    dana.run("push")
    site.check(home="reader", code=1)
    dana.move_ref(approved)
    assert site.fault(home="reader") == "rolled-back"
    assert site.check(*policy, "--max-age", "3h")["ledgers"][0]["witnessed_at"]
    refused = site.check(*policy, "--max-age", "1h", code=1)
    assert refused["integrity"]["error"]["code"] == "checkpoint-too-old"
    dana.run("push")
    site.check(home="reader", code=1)


def test_laptop_hides_a_loop(site, dana):
    dana.approve()
    escalate(dana)
    dana.run("push")
    dana.put_signed(with_the_last_withheld(dana.files()))
    assert site.fault() == "hidden-data"


def test_laptop_rewrites_its_history(site, dana):
    policy = ("--policy", dana.path / "policy")
    dana.approve()
    shutil.copytree(dana.folder, dana.path / "earlier")
    escalate(dana)
    with witnessed(dana):
        dana.run("push", *policy)
        site.check(*policy, code=1)
        for folder in (dana.folder, *dana.home.rglob("*-heads")):
            shutil.rmtree(folder)
        shutil.copytree(dana.path / "earlier", dana.folder)
        git(site.remote, "update-ref", "-d", dana.ref)
        dana.run("push", *policy, code=3)
    dana.run("push", *policy, code=4)
    assert git(site.remote, "for-each-ref") == b""
    dana.run("push")
    assert site.check()["ok"]
    assert site.fault(*policy) == "no-quorum"


def test_laptop_signs_a_false_brief(site, dana):
    dana.break_a_rule("session/s")
    dana.run("push")
    site.read("replay", code=1)
    files = dana.files()
    line = json.loads(files[BRIEFS]) | {"brief": {"stream": "session/s"}}
    dana.put_signed(files | {BRIEFS: json.dumps(line).encode()})
    site.read("replay", code=0)
    dana.run("push", "--with-sessions")
    site.read("replay", code=1)
