"""Several streams written as one script, a second apart, and judged together."""

import json
from itertools import count

import msgspec

from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import audit_stream, brief_of, brief_type
from loop_ledger.projections.cross.coverage import Head, coverage_of
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session.paths import matters
from tests.support import ROLES

LOOP, RUN = "loop/default/acme/shop/7", "run/tax"
# Two commits, and the marks of their content.
A, B = "a" * 40, "b" * 40
CONTENT = {A: "1" * 40, B: "2" * 40}
_ids = count(1)


def entry(stream, actor, event_type, **data):
    return [{"stream": stream, "actor": actor, "type": event_type, "data": data}]


def step(actor, kind, **data):
    return entry(LOOP, actor, f"review.{kind}", **data)


def request(head=A, round=1, **more):
    place = {"pr": 7, "repo": "acme/shop", "branch": "work", "diff_summary": "Tax"}
    named = {"declared_head": head, "content": CONTENT[head]}
    return step("alice", "requested", to="bob", round=round, **place | named | more)


def _verdict(head, commands):
    listed = [{"command": command, "result": result} for command, result in commands]
    return {"to": "alice", "validated_head": head, "commands_run": listed}


def lgtm(*ran, head=A):
    verdict = _verdict(head, [(command, "pass") for command in ran])
    return step("bob", "lgtm", quality_gate_result="pass", merge_ready=True, **verdict)


def feedback(*failed):
    verdict = _verdict(A, [(command, "fail") for command in failed])
    return step("bob", "feedback", round=1, blocking_count=1, **verdict)


def addressed():
    said = {"commit_sha": B, "content": CONTENT[B], "changes_summary": "Mended"}
    return step("alice", "addressed", to="bob", round=1, **said)


def seen(session, kind, /, **data):
    where = {"host": "claude-code", "cwd": "/shop", "repo": "acme/shop", "branch": "work"}
    return entry(f"session/{session}", "runtime", f"session.{kind}", **where | data)


def call(session, command, *during, code=0, on=A, then=None, printed="", git=(), **asked):
    """A shell call on the content of `on`, which it leaves as that of `then`."""
    asked = {"tool": "Bash", "kind": "shell", "command": command} | asked
    asked["call_id"] = f"call-{next(_ids)}"
    top = {"top": asked.get("cwd", "/shop")}
    start, end = ({"content": CONTENT[commit]} for commit in (on, then or on))
    after = top | {"files": end, "changed": []}
    if then:
        after |= {"before": start, "changed": ["cart.py"]}
    ended = {"outcome": "failed" if code else "ok", "exit_code": code, "git": after | dict(git)}
    return [
        *seen(session, "tool.requested", **asked, git=top | {"files": start}),
        *(each for part in during for each in part),
        *seen(session, "tool.finished", **ended | asked, output={"stdout": printed}),
    ]


def by(session, steps, words=None, **options):
    """The step, taken by the usual command."""
    verb = steps[0]["type"].removeprefix("review.").replace("requested", "request")
    return call(session, words or f"ledger review {verb} --pr 7", steps, **options)


def _is_seen(each):
    return each["type"].startswith("session.")


def changed(entries, **data):
    """These session events, with other fields."""
    return [each | {"data": each["data"] | data} if _is_seen(each) else each for each in entries]


def from_transcript(entries):
    told = changed(entries, git=None, imported_from={"format": "transcript"})
    return [e | {"actor": "importer", "late": True} if _is_seen(e) else e for e in told]


def late(entries):
    told = changed(entries, late=True)
    return [each | {"late": True} if _is_seen(each) else each for each in told]


def judged(*parts):
    """By way of the briefs, as a step or the SQL cache would."""
    timed = list(enumerate(each for part in parts for each in part))
    timed.sort(key=lambda pair: pair[1].get("late", False))
    streams = {}
    for seq, (second, each) in enumerate(timed, 1):
        at = f"2026-01-15T09:{second // 60:02}:{second % 60:02}.000000Z"
        events, actor = streams.setdefault(each["stream"], []), each["actor"]
        raw = json.dumps({k: v for k, v in each["data"].items() if v is not None}).encode()
        signer = (actor, ROLES.get(actor, "agent"), f"key-of-{actor}")
        events.append(Event(seq, each["stream"], len(events) + 1, each["type"], *signer, at, raw))
    audits = [audit_stream(name, events, TrustFacts()) for name, events in streams.items()]
    for audit in audits:
        audit.problems = []  # Those of one stream have their own tests.
    return Judgement(
        [
            msgspec.json.decode(msgspec.json.encode(brief_of(audit)), type=brief_type())
            for audit in audits
        ],
        "",
    )


def raised(*parts, stream=LOOP):
    return [problem.rule for problem in judged(*parts).problems_of(stream)]


def unjudged(*parts, stream=LOOP):
    return [item.what for item in judged(*parts).unjudged_in(stream)]


def covers(git, content):
    """Whether a call, with this `git` in its result, ran on that content."""
    trees = [files for files in (git.before, git.files) if files]
    return coverage_of(trees, Head("", content), matters).covers
