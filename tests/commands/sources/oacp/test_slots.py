"""An author's own events must not keep a message file out of an import."""

import json
from hashlib import sha256

import pytest

from bench.oacp_home import lgtm_body, request_body
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.sources.oacp.message_files import slot_id
from loop_ledger.commands.sources.oacp.workspace import Project
from tests.commands.workflows.review.team import replayed
from tests.projections.loop.histories import A, request

STREAM, DECOY = "loop/harbor/acme/shop/7", "loop/harbor/acme/site/7"


def occupy(project, home, path, event_type, data, stream=STREAM, what="message", content=None):
    """Alice signs an event under the id that an import would give to `path`."""
    id = slot_id(Project(home.project), path.relative_to(home.project).parts[1], path.name, what)
    (attached := project.path / path.name).write_bytes(content or path.read_bytes())
    words = ("--stream", stream, "--as", "alice", f"--id={id}", "--attach", attached)
    project.run("emit", event_type, *words, "--data", json.dumps(data))


def after_import(home):
    import_path(str(home.path))
    assert import_path(str(home.path)).added == 0
    result = replayed()
    states = {loop["stream"]: loop["state"] for loop in result["loops"]}
    return states, [
        problem["rule"] for problem in result["problems"] if problem["stream"] == STREAM
    ]


def reject(home, **envelope):
    body = {"findings_packet": home.packet(7, 1, A, 1), "round": 1, "blocking_count": 1}
    return home.send("bob", "alice", "review_feedback", body, **envelope)


def test_a_copy_of_the_feedback_does_not_pass_for_her_own_message(project, home):
    home.send("alice", "bob", "review_request", request_body(A))
    real = reject(home)
    copy = real.with_name("20260115090000_alice_review_request_0000.yaml")
    copy.write_bytes(real.read_bytes())
    occupy(project, home, copy, "review.note", {"body": "Nothing"})
    assert after_import(home)[0][STREAM] == "changes_requested"


@pytest.mark.parametrize(
    ("event_type", "stream", "content"),
    [
        ("review.note", STREAM, None),
        ("review.requested", DECOY, None),
        ("review.requested", "loop/harbor/acme/shop/8", b"other bytes"),
    ],
)
def test_another_event_does_not_stand_for_her_request(project, home, event_type, stream, content):
    home.send("alice", "bob", "review_request", request_body(A))
    again = home.send("alice", "bob", "review_request", request_body(A))
    data = request(repo="acme/site", message_id="decoy")[2] | {"body": "Nothing"}
    occupy(project, home, again, event_type, data, stream, content=content)
    assert "loop.duplicate-request" in after_import(home)[1]


@pytest.mark.parametrize(("stream", "is_true"), [(STREAM, False), (DECOY, True)])
def test_a_false_record_of_archiving_does_not_replace_the_true_one(project, home, stream, is_true):
    home.send("alice", "bob", "review_request", request_body(A))
    held = home.send("bob", "alice", "review_lgtm", lgtm_body(A), signed=False)
    import_path(
        str(home.path)
    )  # While it is pending, so that only the archiving is left to record.
    held = held.rename(held.parent / "archive" / held.name)
    digest = sha256(held.read_bytes() * is_true).hexdigest()
    data = {"path": held.name, "sha256": digest, "message_id": "msg-2"}
    occupy(project, home, held, "archive.stored", data, stream, "archive")
    assert "loop.unverified-processed" in after_import(home)[1]


def test_a_verdict_joins_its_request_though_a_newer_loop_has_the_conversation(project, home):
    home.send("alice", "bob", "review_request", request_body(A))
    home.send("alice", "bob", "review_request", request_body(A, repo="acme/site"))
    reject(home, parent_message_id="msg-1")
    assert after_import(home)[0] == {STREAM: "changes_requested", DECOY: "awaiting_review"}


def test_a_later_event_cannot_draw_a_verdict_away_from_its_request(project, home):
    home.send("alice", "bob", "review_request", request_body(A))
    import_path(str(home.path))
    thread = {"message_id": "msg-1", "conversation_id": "conv-20260115-alice-7"}
    for repo in ("acme/a", "acme/z"):
        decoy = request(repo=repo, **thread)[2]
        project.emit("review.requested", f"loop/harbor/{repo}/7", "alice", decoy)
    reject(home, parent_message_id="msg-1")
    assert after_import(home)[0][STREAM] == "changes_requested"
