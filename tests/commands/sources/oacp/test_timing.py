"""Files that come late, approvals that are read too late, and requests that give no round."""

import shutil
from itertools import permutations

import pytest

from bench.oacp_home import lgtm_body, request_body, two_round_loop
from ledger.chain import Chain
from loop_ledger.commands.sources.oacp.survey import refile
from tests.commands.sources.oacp.test_import import A, B, ask, loops, passes, take
from tests.commands.workflows.review.team import replayed, rules

pytestmark = pytest.mark.usefixtures("project")
STREAM = "loop/harbor/acme/shop/7"
FIELDS = ("stream", "state", "rounds_used", "held")


def withhold(home, files):
    """Take both copies of each file away. Returns, for each, a function that brings them back."""

    def hide(name):
        copies = {path: path.read_bytes() for path in home.project.rglob(name)}
        for path in copies:
            path.unlink()
        return lambda: [path.write_bytes(content) for path, content in copies.items()]

    return [hide(file.name) for file in files]


@pytest.mark.parametrize("order", list(permutations(range(5)))[::17])
def test_files_in_any_order_give_what_one_import_gives(home, order):
    deliveries = withhold(home, two_round_loop(home, 7, box="inbox/archive"))
    for index in order:
        deliveries[index]()
        take(home)
    assert (loops(*FIELDS), rules(), passes()) == ([(STREAM, "approved", 2, [])], [], True)
    assert take(home) == 0


def test_talk_and_held_files_follow_a_late_request(home):
    [deliver] = withhold(home, [ask(home)])
    home.send("bob", "alice", "question", "Why?")
    home.send("bob", "alice", "review_lgtm", lgtm_body(A), signed=False)
    take(home)
    deliver()
    take(home)
    assert loops(*FIELDS) == [(STREAM, "awaiting_review", 0, ["msg-3"])]
    with Chain() as chain:
        assert "review.question" in [entry.header.type for entry in chain.reader.stream(STREAM)]
    assert take(home) == 0


def test_an_early_approval_does_not_stay_with_another_repository(home):
    ask(home)
    other = {"conversation_id": "conv-20260115-alice-99"}
    [deliver] = withhold(home, [ask(home, request_body(A, repo="acme/blog"), **other)])
    home.send("bob", "alice", "review_lgtm", lgtm_body(A), **other)
    take(home)
    deliver()
    take(home)
    assert sorted(loops("repo", "state")) == [
        ("acme/blog", "approved"),
        ("acme/shop", "awaiting_review"),
    ]


@pytest.mark.parametrize("written", [0, 1])
def test_a_loop_that_was_left_split_is_joined_by_the_next_import(home, monkeypatch, written):
    """As by a release that never refiled, or an import that was killed after the first copy."""
    [deliver] = withhold(home, [ask(home)])
    home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    take(home)
    deliver()
    with monkeypatch.context() as patch:
        target = "loop_ledger.commands.sources.oacp.survey.refile"
        patch.setattr(target, lambda *given: list(refile(*given))[:written])
        take(home)
    assert len(loops("state")) == 2
    take(home)
    assert (loops("stream", "state"), take(home)) == ([(STREAM, "approved")], 0)


def test_an_erased_message_does_not_come_back_with_its_request(project, home):
    [deliver] = withhold(home, [ask(home)])
    home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    take(home)
    project.run("redact", 7, "--reason", "r")
    deliver()
    assert (take(home), passes(A)) == (1, False)


def test_refiling_cannot_take_back_what_an_agent_signed(project, home):
    request = request_body(A) | {"to": "bob"}
    seq = project.emit("review.requested", STREAM, "alice", request).seq
    project.emit("review.refiled", STREAM, "importer", {"seq": seq, "stream": "elsewhere"})
    assert loops("state") == [("awaiting_review",)]


@pytest.mark.parametrize(
    ("expires_at", "box", "answered", "counts"),
    [
        ("2999-01-01T00:00:00Z", "inbox", False, True),
        ("2026-01-15T12:00:00Z", "inbox", False, False),
        ("2026-01-15T12:00:00Z", "inbox", True, True),
        ("2026-01-15T12:00:00Z", "inbox/archive", False, True),
        ("2026-01-01T00:00:00Z", "inbox/archive", True, False),
        ("tomorrow", "inbox", False, False),
    ],
)
def test_an_approval_lapses_unless_it_was_acted_on(home, expires_at, box, answered, counts):
    ask(home)
    home.send("bob", "alice", "review_lgtm", lgtm_body(A), expires_at=expires_at, box=box)
    if answered:
        home.send("alice", "bob", "notification", "Thanks.")
    take(home)
    assert passes(A) is counts
    assert any("expired" in p["message"] for p in replayed()["problems"]) is not counts


def test_archiving_does_not_revive_an_approval_and_feedback_never_lapses(home):
    ask(home)
    past = {"expires_at": "2026-01-15T12:00:00Z"}
    approval = home.send("bob", "alice", "review_lgtm", lgtm_body(A), **past)
    take(home)
    shutil.move(approval, approval.parent / "archive")
    feedback = {"findings_packet": home.packet(7, 1, A, 1), "round": 1, "blocking_count": 1}
    home.send("bob", "alice", "review_feedback", feedback, **past)
    take(home)
    assert loops("rounds_used", "held") == [(1, ["msg-2"])] and not passes(A)


@pytest.mark.parametrize("is_answered", [True, False])
def test_a_request_without_a_round_is_for_the_one_that_is_due(home, is_answered):
    ask(home, request_body(A, None))
    same_second = {"created_at_utc": "2026-01-15T10:00:00Z"}
    if is_answered:
        feedback = {"findings_packet": home.packet(7, 1, A, 1), "round": 1, "blocking_count": 1}
        home.send("bob", "alice", "review_feedback", feedback, **same_second)
        addressed = {"commit_sha": B, "changes_summary": "Fixed.", "round": 1}
        home.send("alice", "bob", "review_addressed", addressed, **same_second)
    ask(home, request_body(B, None), **same_second)
    home.send("bob", "alice", "review_lgtm", lgtm_body(B), **same_second)
    take(home)
    violations = [p["rule"] for p in replayed()["problems"] if p["severity"] == "violation"]
    if is_answered:
        assert (loops("state", "rounds_used"), violations) == ([("approved", 2)], [])
    else:
        assert "loop.duplicate-request" in violations


def test_erasing_a_record_that_was_refiled_opens_no_second_loop(project, home):
    [deliver] = withhold(home, [ask(home)])
    home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    take(home)
    deliver()
    take(home)
    project.run("redact", 7, "--reason", "r", "--shared-too")
    assert (loops("stream", "state"), take(home)) == ([(STREAM, "approved")], 0)
