"""The gate's invariants, and the agreement of all who ask it, on seeded random walks."""

import pytest

from ledger import Ledger
from ledger.errors import InputError, RefusedError
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.receipt.reading import check_merge
from tests.commands.workflows.review.team import replayed
from tests.commands.workflows.review.walk import REPO, Walk
from tests.queries.support import keep_tails_in_memory, rows
from tests.stress import IS_FULL

pytestmark = pytest.mark.slow


def seeds(usual):
    return range(40) if IS_FULL else [usual]


def passing(walk):
    history = read_history(Checks())
    return {head for head in walk.heads if check_merge(history, walk.pr, head, REPO)["ok"]}


def accusations():
    return {(p["rule"], p["seq"]) for p in replayed()["problems"] if not p["waived"]}


def assert_only_approved_commits_pass(walk):
    counting = [model for model in walk.models.values() if not model.set_aside]
    for head in passing(walk):
        walk.seen["passed"] += 1
        assert counting and all(m.approves == head and not m.stopped for m in counting)
    for loop in walk.loops():
        if walk.models[loop["project"]].stopped:
            assert loop["state"] in ("escalated", "closed")


def erase_one(walk):
    passed, accused = passing(walk), accusations()
    if walk.erase():
        assert passing(walk) <= passed
        assert {it for it in accusations() if "overdue" not in it[0]} <= accused


def follow_status(walk):
    if loops := [loop for loop in walk.loops() if loop["state"] not in ("merged", "closed")]:
        loop = walk.random.choice(loops)
        result = walk.follow(loop)
        assert not (result and result["duplicate"] and not loop["objections"]), loop["next_command"]


@pytest.mark.parametrize("seed", seeds(4))
def test_the_gate_holds_its_invariants(team, seed, monkeypatch):
    walk = Walk(team, seed, monkeypatch)
    moves = {
        walk.step: 9,
        walk.approve: 3,
        lambda: follow_status(walk): 7,
        walk.push: 2,
        walk.skewed_step: 2,
        lambda: erase_one(walk): 1.5,
        walk.close: 1.5,
        walk.revoke: 0.7,
    }
    for pr in range(1, 7):
        walk.begin(pr)
        for move in walk.random.choices(list(moves), list(moves.values()), k=14):
            move()
            assert_only_approved_commits_pass(walk)
    if not IS_FULL:  # The one walk that always runs must reach what it is there to try.
        assert {"passed", "followed", "erase", "revoke", "escalate", "timeout", "close"} <= {
            *walk.seen
        }


def assert_all_readers_agree(walk):
    replay, loops = replayed(), walk.loops()
    with Ledger.open() as ledger:
        history = ledger.history()
    problems = sorted((p["stream"], p["seq"], p["rule"], p["waived"]) for p in replay["problems"])
    states = {loop["stream"]: loop["state"] for loop in replay["loops"]}
    in_sql = rows("SELECT stream, seq, rule, waived FROM problems")
    assert sorted(tuple(row.values()) for row in in_sql) == problems
    assert {row["stream"]: row["state"] for row in rows("FROM loops")} == states
    assert (
        sorted((p.stream, p.seq, p.rule, p.waived) for p in history.replay().problems) == problems
    )
    for head in walk.heads:
        checked = walk.team.check(head, pr=walk.pr, repo=REPO)
        assert history.check_merge(pr=walk.pr, head=head, repo=REPO).rules == checked["rules"]
    for loop in loops:
        assert loop["state"] == states[loop["stream"]]
        assert loop["problems"] == [p for p in replay["problems"] if p["stream"] == loop["stream"]]


def merge_like_check(walk):
    """`merge` takes what `check` passes, and replay faults a forced merge of anything else."""
    team, approved = walk.team, [loop for loop in walk.loops() if loop["state"] == "approved"]
    if not approved:
        return
    loop = walk.random.choice(approved)
    head, place = loop["approved_head"], {"pr": walk.pr, "repo": REPO, "project": loop["project"]}
    checked = team.check(head, pr=walk.pr, repo=REPO)
    assert [objection["rule"] for objection in loop["objections"]] == checked["rules"]
    try:
        would_merge = team.do("merge", dry_run=True, **place)["ok"]
    except (RefusedError, InputError):
        would_merge = False
    assert would_merge == (checked["ok"] and head == team.head)
    walk.seen[f"gate {checked['ok']}"] += 1
    if walk.random.random() < 0.4:
        seq = team.project.emit("review.merged", loop["stream"], "hana", {"head": head}).seq
        raised = [p["rule"] for p in replayed()["problems"] if p["seq"] == seq]
        assert [rule for rule in raised if rule.startswith("merge.")] == checked["rules"]
        walk.seen["forced"] += 1


def intrude(walk):
    """An outsider's event, which leaves a violation standing."""
    for loop in walk.loops()[:1]:
        walk.team.project.emit("review.started", loop["stream"], "mallory")


@pytest.mark.parametrize("seed", seeds(0))
def test_merge_check_status_replay_sql_and_python_agree(team, seed, monkeypatch):
    if seed % 2 == 0:
        keep_tails_in_memory(monkeypatch)
    walk = Walk(team, seed, monkeypatch)
    team.project.grant(mallory="agent")
    moves = {
        walk.step: 8,
        walk.approve: 4,
        lambda: follow_status(walk): 3,
        walk.push: 1,
        lambda: intrude(walk): 1,
        walk.erase: 0.5,
    }
    for pr in range(1, 4):
        walk.begin(pr)
        for number, move in enumerate(walk.random.choices(list(moves), list(moves.values()), k=12)):
            move()
            merge_like_check(walk)
            if IS_FULL or number % 4 == 3:
                assert_all_readers_agree(walk)
    if not IS_FULL:
        assert {"gate True", "gate False", "forced"} <= {*walk.seen}
