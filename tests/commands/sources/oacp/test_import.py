import json
import os
import shutil

import pytest

from bench.oacp_home import lgtm_body, request_body, two_round_loop
from ledger.chain import Chain
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.receipt.reading import check_merge
from tests.commands.workflows.review.team import replayed, rules
from tests.support import SHARED, needs_shared

A, B = "a" * 40, "b" * 40
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
pytestmark = pytest.mark.usefixtures("project")


def take(home, **options):
    return import_path(str(home.path), **options).added


def loops(*fields):
    return [tuple(loop[field] for field in fields) for loop in replayed()["loops"]]


def passes(head=B):
    return check_merge(read_history(Checks()), 7, head, None)["ok"]


def recorded(stream="loop/harbor/acme/shop/7"):
    with Chain() as chain:
        return [json.loads(entry.data) for entry in chain.reader.stream(stream)]


def ask(home, body=None, **options):
    return home.send("alice", "bob", "review_request", body or request_body(A), **options)


def everything_in(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


@needs_shared
@pytest.mark.parametrize("below", ["", "projects/harbor"])
def test_the_fixtures_match(project, below):
    expected = json.loads((SHARED / "review-loop/expected.json").read_text())
    project.run("import", SHARED / "review-loop/workspace" / below)
    result = project.replay(code=1)
    found = {loop["pr"]: loop for loop in result["loops"]}
    assert len(result["loops"]) == len(expected["loops"])
    statuses = {}
    for wanted in expected["loops"]:
        loop = found[wanted["pr"]]
        loop["rules"] = sorted(
            {p["rule"] for p in result["problems"] if p["stream"] == loop["stream"]}
        )
        assert {name: loop.get(name) for name in wanted} == wanted | {"about": None}
        for data in recorded(loop["stream"]):
            statuses[data["imported_from"]["sha256"]] = data["imported_from"]["signature"]
    assert statuses == {message["sha256"]: message["status"] for message in expected["messages"]}


def test_a_workspace_is_only_read_and_only_what_is_new_is_added(home):
    files = two_round_loop(home, 7)
    before = everything_in(home.path)
    assert (take(home), take(home), everything_in(home.path)) == (5, 0, before)
    assert (loops("state", "rounds_used"), rules(), passes()) == ([("approved", 2)], [], True)
    origin = recorded()[0]["imported_from"]
    assert (origin["format"], origin["source"], origin["sender"], origin["role"]) == (
        "oacp",
        files[0].name,
        "alice",
        "agent",
    )
    files[0].rename(files[0].parent / "archive" / files[0].name)
    shutil.copy(files[1], files[1].with_name("again.yaml"))
    files[2].unlink()
    next(home.project.glob("packets/findings/*")).write_text("rewritten")
    home.pin("alice", [home.pin_of(home.keys["bob"]) | {"status": "revoked"}])
    assert (take(home), take(home), rules()) == (1, 0, [])


def test_until_shows_an_imported_loop_as_it_stood(project, home):
    two_round_loop(home, 7, box="inbox/archive")
    take(home)
    then = project.replay("--until", "2026-01-15T09:00:02Z", code=0)
    assert then["loops"][0]["state"] == "changes_requested"


def test_unsigned_messages_replay_only_on_request_and_never_pass(project, home):
    two_round_loop(home, 7, signed=False)
    assert "--trust-unsigned" in project.run("import", home.path).err
    assert (loops("state"), rules()) == ([("none",)], ["loop.unverified-message"] * 5)
    project.run("import", home.path, "--trust-unsigned")
    assert loops("state", "unauthenticated", "held") == [("approved", True, [])]
    assert (rules(), passes(), take(home)) == ([], False, 0)


def test_trusting_the_unsigned_does_not_extend_to_the_badly_signed(home):
    ask(home)
    home.keys["bob"] = home.make_key("bob")
    home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    take(home, trust_unsigned=True)
    assert (loops("state"), rules()) == ([("awaiting_review",)], ["loop.unverified-message"])
    home.pin("alice", [home.pin_of(home.keys["bob"])])
    take(home)
    assert (rules(), passes(A)) == ([], True)


def test_a_third_partys_pins_vouch_for_nothing(home):
    ask(home)
    home.keys["bob"] = home.make_key("bob")
    home.pin("carol", [home.pin_of(home.keys["bob"])])
    forged = home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    forged.rename(home.project / "agents/carol/inbox" / forged.name)
    take(home)
    assert loops("state") == [("awaiting_review",)]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\xff\xfe\x00",
        b"[" * 200_000,
        BOMB.encode(),
        b"#" * (2 << 20),
        b"id: a\nid: b\n",
        b"? [a]\n: b",
        b'id: "\\ud800"',
    ],
    ids=range(8),
)
def test_a_bad_file_is_held_and_the_rest_is_imported(home, content):
    inbox = two_round_loop(home, 7)[0].parent
    (inbox / os.fsdecode(b"bad\xff.yaml")).write_bytes(content)
    (inbox / ".hidden.yaml").write_bytes(content)
    (inbox / "link.yaml").symlink_to("/dev/zero")
    os.mkfifo(inbox / "pipe.yaml")
    assert (take(home, trust_unsigned=True), take(home, trust_unsigned=True)) == (6, 0)
    assert [(state, len(held)) for state, held in loops("state", "held")] == [
        ("approved", 0),
        ("none", 1),
    ]


def test_a_signed_body_that_expands_without_bound_is_held(home):
    ask(home)
    home.send("bob", "alice", "review_lgtm", BOMB)
    take(home)
    assert (loops("state", "held"), rules()) == (
        [("awaiting_review", ["msg-2"])],
        ["loop.message-malformed"],
    )


@pytest.mark.parametrize(
    ("body", "envelope"),
    [
        ("Looks good!", {}),
        (lgtm_body(A, merge_ready="maybe"), {}),
        (lgtm_body(A), {"mood": "fine"}),
        (lgtm_body(A), {"priority": "P9"}),
        (lgtm_body(A), {"created_at_utc": "2026-13-01T00:00:00Z"}),
    ],
)
def test_a_malformed_verdict_is_ignored(home, body, envelope):
    ask(home)
    home.send("bob", "alice", "review_lgtm", body, **envelope)
    take(home)
    assert (loops("state"), rules()) == ([("awaiting_review",)], ["loop.message-malformed"])


def test_a_malformed_request_applies_with_defaults(home):
    ask(home, "Please have a look.")
    take(home)
    assert loops("state", "pr") == [("awaiting_review", 7)]
    assert rules() == ["loop.message-malformed", "loop.request-incomplete"]


def test_older_names_and_envelope_telemetry_are_read(home):
    body = request_body(None, None, review_round=1, requested_head="1" * 40)
    ask(home, body)
    home.send(
        "bob",
        "alice",
        "review_lgtm",
        "quality_gate_result: pass\nmerge_ready: yes\nvalidated_head: " + "1" * 40,
        turns="9",
    )
    take(home)
    assert (loops("state"), rules()) == ([("approved",)], ["loop.reviewer-over-budget"])


@pytest.mark.parametrize(
    "path",
    ["packets/findings/gone.yaml", "../outside.yaml", "link.yaml", "bomb.yaml", "workspace.json"],
)
def test_a_packet_must_be_readable_and_inside_the_project(home, path):
    shutil.copy(home.project / home.packet(7, 1, A, 0), home.project.parent / "outside.yaml")
    (home.project / "link.yaml").symlink_to("../outside.yaml")
    (home.project / "bomb.yaml").write_text(BOMB)
    ask(home)
    home.send("bob", "alice", "review_lgtm", lgtm_body(A, findings_packet=path))
    take(home)
    assert (loops("state"), rules()) == ([("approved",)], ["loop.packet-invalid"])


def test_an_lgtm_is_held_to_its_packet(home):
    ask(home)
    home.send("bob", "alice", "review_lgtm", lgtm_body(A, findings_packet=home.packet(7, 1, A, 1)))
    take(home)
    assert (loops("state"), rules()) == ([("changes_requested",)], ["loop.lgtm-gate-failed"])


@pytest.mark.parametrize(
    ("sender", "subject", "body", "state"),
    [
        ("alice", "Wait", "AUTHOR PAUSE, please", "paused"),
        ("bob", "Wait", "author pause", "awaiting_review"),
        ("alice", "review ESCALATION: PR #7", "Reason: stuck", "escalated"),
        ("alice", "Review escalation: PR #7", "Reason: Timeout", "timed_out"),
        ("alice", "Review escalation: PR #7", "Reason: max_rounds_exceeded", "awaiting_review"),
        ("alice", "Done", f"merge_sha: {B}", "merged"),
        ("alice", "Done", "* I will send the merge_sha later", "awaiting_review"),
    ],
)
def test_notifications(home, sender, subject, body, state):
    ask(home)
    home.send(sender, "carol", "notification", body, subject=subject)
    take(home)
    assert loops("state") == [(state,)]


def test_a_message_joins_its_conversation_or_else_the_newest_loop(home):
    ask(home)
    ask(home, request_body(B, repo="acme/site"), conversation_id="conv-20260115-alice-1")
    home.send("bob", "alice", "review_lgtm", lgtm_body(A))
    home.send("bob", "alice", "review_lgtm", lgtm_body(B), conversation_id=None)
    home.send("bob", "alice", "review_lgtm", lgtm_body(B), pr=8)
    home.send("carol", "alice", "task_request", "Add discounts", pr=None)
    take(home)
    assert loops("repo", "state") == [
        ("acme/shop", "approved"),
        ("acme/site", "approved"),
        (None, "none"),
    ]
    assert rules() == ["loop.thread-mismatch", "loop.verdict-without-request"]
    assert recorded("oacp/harbor")[0]["body"] == "Add discounts"


@pytest.mark.parametrize("in_two_imports", [False, True])
def test_a_replacement_in_another_project_continues_the_rounds_there(home, in_two_imports):
    two_round_loop(home, 7)[-1].unlink()
    next(home.project.glob("agents/bob/outbox/*lgtm*")).unlink()
    if in_two_imports:
        take(home)
    other = home.add_project("dock")
    moved = request_body(B, 2, supersedes_message_id="msg-4", supersede_reason="Wrong project")
    ask(home, moved, project=other, parent_message_id="msg-4")
    home.send("bob", "alice", "review_lgtm", lgtm_body(B), project=other)
    take(home)
    assert sorted(loops("project", "state", "rounds_used")) == [
        ("dock", "approved", 2),
        ("harbor", "closed", 1),
    ]
    assert (rules(), passes(), take(home)) == ([], True, 0)


def test_an_id_may_not_be_shared_even_across_loops(home):
    ask(home)
    ask(home, request_body(A, pr=8), pr=8, id="msg-1")
    home.send("bob", "alice", "review_lgtm", lgtm_body(A), id="msg-1")
    take(home)
    assert (loops("state"), rules()) == (
        [("awaiting_review",), ("none",)],
        ["loop.id-collision"] * 2,
    )


def test_what_the_archive_gives_away(home):
    ask(home, box="inbox/archive")
    ask(home, request_body(A, pr=8), pr=8, box="inbox/archive", signed=False)
    take(home)
    assert rules() == [
        "loop.archived-early",
        "loop.unverified-message",
        "loop.unverified-processed",
    ]


@pytest.mark.parametrize("change", ["altered", "cut-short", "key-changed"])
def test_a_message_that_changed_after_its_import_is_recorded(home, change):
    file = ask(home)
    take(home)
    if change == "key-changed":
        home.keys["alice"], home.sent = home.make_key("alice"), 0
        home.pin("bob", [home.pin_of(home.keys["alice"])])
        ask(home)
    else:
        content = file.read_bytes()
        file.write_bytes(
            content[:300] if change == "cut-short" else content.replace(b"work", b"play")
        )
    assert take(home) > 0 == take(home)
    assert "import.source-changed" in rules() and loops("state") == [("awaiting_review",)]
    assert [data["change"] for data in recorded() if "change" in data] == [change]


def test_a_redacted_message_does_not_come_back(project, home):
    file = ask(home, request_body(A, diff_summary="SECRET"))
    take(home)
    with Chain() as chain:
        seq = chain.reader.stored.size()
    project.run("redact", seq, "--reason", "A secret")
    shutil.copy(file, file.with_name("again.yaml"))
    assert take(home) == 0


def test_moving_to_another_project_is_no_way_out_of_an_escalation(home):
    ask(home)
    home.send("alice", "carol", "notification", "Reason: stuck", subject="Review escalation")
    moved = request_body(B, supersedes_message_id="msg-1", supersede_reason="A fresh start")
    ask(home, moved, project=home.add_project("dock"), parent_message_id="msg-1")
    take(home)
    assert ("harbor", "escalated") in loops("project", "state")
    assert rules() == ["loop.supersede-invalid"]
