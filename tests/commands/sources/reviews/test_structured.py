import json

import pytest

from loop_ledger.commands.sources.reviews.model import UnreadableError
from loop_ledger.commands.sources.reviews.reader import read

TITLE, BODY = "Check the discount", "A discount of 150 gives a negative total."


def ours(verdict="request_changes", severity="P1", **more):
    finding = {"severity": severity, "title": TITLE, "body": BODY, "file": "cart.py", "line": 3}
    finding |= {"category": None, "id": None, "status": "open"} | more
    return {"verdict": verdict, "summary": "Why.", "findings": [finding] if severity else []}


def codex(correctness="patch is incorrect", priority=1, title=f"[P1] {TITLE}", path="cart.py"):
    place = {"absolute_file_path": path, "line_range": {"start": 3, "end": 4}}
    finding = {"title": title, "body": BODY, "confidence_score": 0.8, "code_location": place}
    return {
        "findings": [finding | {"priority": priority}],
        "overall_correctness": correctness,
        "overall_explanation": "Why.",
        "overall_confidence_score": 0.8,
    }


def plugin(verdict="needs-attention", severity="high"):
    finding = {"severity": severity, "title": TITLE, "body": BODY, "file": "cart.py"}
    finding |= {"line_start": 3, "line_end": 4, "confidence": 0.8, "recommendation": "Refuse it."}
    return {"verdict": verdict, "summary": "Why.", "findings": [finding], "next_steps": []}


def claude(**fields):
    return {"type": "result", "subtype": "success", "is_error": False, "result": ""} | fields


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ours()),
        f"```json\r\n{json.dumps(ours(), indent=2)}\r\n```\r\n",
        json.dumps(ours(line="3")),
        json.dumps(codex()),
        json.dumps(codex(priority=None)),
        json.dumps(codex(priority=3)),
        json.dumps(codex(title=TITLE)),
        json.dumps(plugin()),
        json.dumps({"codex": {"status": 0}, "result": plugin(), "parseError": None}),
        json.dumps(claude(structured_output=ours())),
        json.dumps([{"type": "system"}, claude(structured_output=ours())]),
        json.dumps(claude(result=json.dumps(ours()))),
        json.dumps(
            claude(result=f"### [P1] {TITLE}\n{BODY}\nFile: cart.py:3\n\nVerdict: REJECTED")
        ),
    ],
)
def test_every_format_gives_the_same_finding(text):
    reading = read(text)
    (found,) = reading.findings
    assert (found.grade.tier, found.title, found.file, found.line) == ("P1", TITLE, "cart.py", 3)
    assert BODY in found.body
    assert (reading.verdict, reading.notices) == ("REJECTED", [])


@pytest.mark.parametrize(
    ("review", "verdict"),
    [
        (ours("approve", "P0"), "REJECTED"),
        (ours("approve", "P1"), "REJECTED"),
        (ours("approve", "P2"), "APPROVED"),
        (ours("approve", "P0", id="F-001", status="fixed"), "APPROVED"),
        (ours("approve, apart from the injection", None), None),
        (codex("patch is correct", 0), "REJECTED"),
        (codex("patch is correct", 3), "REJECTED"),  # Its title says P1.
        (codex("patch is correct", 2, TITLE), "APPROVED"),
        (codex(""), None),
        (plugin("approve", "critical"), "REJECTED"),
        (plugin("approve", "high"), "REJECTED"),
        (plugin("approve", "medium"), "APPROVED"),
        (plugin("needs-attention", "low"), "REJECTED"),
    ],
)
def test_only_a_plain_approval_without_a_blocker_approves(review, verdict):
    assert read(json.dumps(review)).verdict == verdict


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(ours())[:-9], "not one JSON value"),
        ('{"verdict": "request_changes", "verdict": "approve", "findings": []}', "verdict"),
        (json.dumps(ours("approve", None) | {"blockers": ["x"]}), "blockers"),
        (json.dumps(ours("approve", "P3", blocking=True)), "blocking"),
        (json.dumps(ours("approve", "spicy")), "spicy"),
        (json.dumps(ours(title=" ")), "empty title"),
        ("My review:\n" + json.dumps(ours("approve"), indent=1), "line 5 lists findings as JSON"),
        (f"LGTM\n```json\n{json.dumps(ours())}\n```", "line 3 lists findings as JSON"),
        ('{"verdict": "approve"}', "findings"),
        (json.dumps(codex(priority=7)), "priority"),
        (json.dumps(claude(is_error=True, result="Credit is low")), "Credit is low"),
        (json.dumps(claude(subtype="error_max_turns")), "error_max_turns"),
        (json.dumps({"codex": {}, "result": None, "parseError": "cut short"}), "cut short"),
    ],
)
def test_what_may_hide_bad_news_is_unreadable(text, cause):
    with pytest.raises(UnreadableError, match=cause):
        read(text)
