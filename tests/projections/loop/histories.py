"""Short ways to write a loop's events. Alice is the author, Bob the reviewer, Hana a human."""

from tests.support import audit

STREAM = "loop/harbor/acme/shop/7"
A, B, C = "a" * 40, "b" * 40, "c" * 40
NIT = {"nit_id": "N1", "tier": "P3", "summary": "Typo", "owner": "alice", "next_action": "Fix"}


def step(actor, kind, /, **data):
    return actor, f"review.{kind}", {name: value for name, value in data.items() if value != ...}


def request(number=1, head=A, by="alice", **changes):
    """Give a field as `...` to leave it out."""
    fields = {
        "to": "bob",
        "pr": 7,
        "repo": "acme/shop",
        "branch": "work",
        "diff_summary": "A change",
        "round": number,
        "max_rounds": 2,
        "declared_head": head,
        "side_effects": [],
        "artifact_class": "code",
    }
    return step(by, "requested", **fields | changes)


def replacement(target="seq-1", number=1, head=B, **changes):
    fields = {"supersedes_message_id": target, "supersede_reason": "A new head"}
    return request(number, head, **fields | changes)


def feedback(number=1, blocking=1, by="bob", **changes):
    return step(by, "feedback", round=number, blocking_count=blocking, **changes)


def addressed(number=1, head=B, **changes):
    return step("alice", "addressed", round=number, commit_sha=head, changes_summary="x", **changes)


def lgtm(head=A, by="bob", **changes):
    fields = {"quality_gate_result": "pass", "merge_ready": True, "validated_head": head}
    return step(by, "lgtm", **fields | changes)


def finding(severity="P1", blocking=True, status="open", id="F-1"):
    return {
        "id": id,
        "severity": severity,
        "blocking": blocking,
        "status": status,
        "recommendation": "Mend it",
    }


def sanction(words="One more round", **changes):
    return step("hana", "sanctioned", human_direction=words, **changes)


def at(time, taken):
    return *taken[:3], f"2026-{time}.000000Z"


def imported(taken, id=None, parent=None, **origin):
    actor, event_type, data, *time = taken
    source = {"format": "oacp", "sender": actor, "role": "agent", "signature": "verified"}
    named = {"message_id": id, "parent_message_id": parent}
    return "importer", event_type, named | data | {"imported_from": source | origin}, *time


def thread(*steps):
    """Imported messages m1, m2, ..., a second apart, each a reply to the other side's last."""
    last, messages = {}, []
    for number, taken in enumerate(steps, 1):
        parent = last.get("bob" if taken[0] == "alice" else "alice")
        messages.append(at(f"01-15T09:00:{number:02}", imported(taken, f"m{number}", parent)))
        last[taken[0]] = f"m{number}"
    return messages


def held(status="unsigned"):
    data = {"status": status, "to": "alice"}
    origin = {"source": "held.yaml", "sha256": "1" * 64, "signature": status}
    return imported(("bob", "review.held", data), "held-1", **origin)


def archived(by="bob", **data):
    return by, "archive.stored", {"path": "x.yaml", **data}


def loop_of(*steps):
    return audit(STREAM, *steps).states["loops"]


TWO_ROUNDS = [request(), feedback(1, 2), addressed(), request(2, B)]
AT_THE_CAP = [*TWO_ROUNDS, feedback(2, escalation="max_rounds_exceeded")]
R, APPROVED = [request()], [request(), lgtm()]
MERGED = [request(), lgtm(nits=[NIT]), step("hana", "merged")]
TRACKED = [
    *MERGED[:2],
    step("alice", "nit", nit_id="N1", status="tracked", tracking_ref="#9"),
    MERGED[2],
]
STARTED = [request(), step("bob", "started")]
STANDING = "Continue until LGTM; breaker at round 4"
ROUND_3 = [
    *AT_THE_CAP,
    sanction(STANDING),
    addressed(2, C),
    request(3, C, max_rounds=4),
    feedback(3, 0),
]
STALLED = [
    request(max_rounds=3),
    feedback(),
    addressed(),
    request(2, B),
    feedback(2),
    addressed(2, C),
]
PACKET = {
    "round": 1,
    "reviewed_head": A,
    "verdict": "fail",
    "blocking_count": 1,
    "non_blocking_count": 0,
}
PASSED, FAILED = [{"command": "make", "result": "pass"}], [{"command": "make", "result": "warn"}]


def with_packet(packet=None, **changes):
    fields = {"findings_packet": "p.yaml", "findings": [finding()], "commands_run": PASSED}
    return feedback(**fields | {"validated_head": A, "packet": PACKET | (packet or {})} | changes)


def later(time):
    return at(time, step("alice", "note", body="Still here"))


def past_cap(first, second=None, **changes):
    """An imported round 3, with the author's word for it on the addressed and the request."""
    asked = request(3, C, **{"max_rounds": 3, "human_direction": second or first} | changes)
    return [*AT_THE_CAP, addressed(2, C, human_direction=first), asked]


def round_4(words):
    escalating = feedback(3, 0, escalation="max_rounds_exceeded")
    asked = request(4, A, max_rounds=4, human_direction=words)
    return thread(*past_cap("Go on"), escalating, addressed(3, A, human_direction=words), asked)
