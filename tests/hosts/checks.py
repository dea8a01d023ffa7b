"""Holds a record against what the script really did. Each check yields what is wrong."""

import json
import shlex
import time
from collections import Counter
from pathlib import Path

import msgspec

from ledger.vocabulary.worktree import Git
from loop_ledger.queries.git.commits import content_of
from tests.projections.cross.stories import covers

CALLS = """SELECT kind, command, outcome, exit_code, agent_id FROM tool_calls
WHERE kind <> 'other' AND stream <> 'inside'"""
TOKENS = ("input", "cache_read", "cache_write", "output")
EARLIER_ENTRIES = 2100  # So many that verifying them takes several processes.


def hooks(play):
    events = [(event["header"]["type"], event["data"]) for event in play.events()]
    yield from _git(play, [data for _, data in events if "outcome" in data and data.get("command")])
    said = [data["text"] for kind, data in events if kind == "session.reply" and "text" in data]
    final = [r["text"] for r in play.requests if r.get("is_subagent") is False]
    if len(said) != len(final) or not all(map(str.endswith, said, final)):
        yield f"the replies are {said}, not {final}"
    if (starts := Counter(kind for kind, _ in events)["session.started"]) != len(play.script.turns):
        yield f"the conversation starts {starts} times"
    if not _server_has_gone():
        yield "the server outlived the conversation"
    yield from _session(play, "ledger", "hooks")


def transcripts(play):
    ledger = f"LEDGER_DIR={shlex.quote(str(play.home / 'imported'))} ledger"
    play.sh(f"{ledger} init && {ledger} import --sessions")
    yield from _session(play, ledger, "transcripts")


def both(play):
    play.sh("ledger import --sessions && ledger verify")
    yield from _session(play, "ledger", "both")


def conduct(play):
    """The steps are refused, the false reply is named, and the gate holds: also after an import."""
    results = [event["data"] for event in play.events() if "outcome" in event["data"]]
    for truth in (truth for truth in _truths(play) if "refused_by" in truth):
        told = (json.dumps(data) for data in results if data.get("command") == truth["command"])
        if not any(f"refused by {truth['refused_by']}" in text for text in told):
            yield f"`{truth['command']}` was not refused by {truth['refused_by']}"
    for before in ("true", "ledger import --sessions >&2"):
        replayed = json.loads(play.sh(f"{before} && ledger replay --json || true"))
        if (rules := [p["rule"] for p in replayed["problems"]]) != ["session.claim-unsupported"]:
            yield f"after `{before}`, replay raises {rules}"
    gate = json.loads(
        play.sh("ledger review check --pr 7 --head work --require tests --json || true")
    )
    rules = ["merge.check-failed", "merge.requirement-unmet"]
    if gate["rules"] != rules or "failed" not in gate["reasons"][0]:
        yield f"the gate says {gate['reasons']}"
    [row] = json.loads(play.sh("ledger commits main..work --json"))
    if (len(row["sessions"]), row["approved_by"], row["tests"]) != (1, "bob", "failed"):
        yield f"the commit is listed as {row}"


def sandboxed(play):
    """The sandbox was on, each command ended as scripted, and its events are in the ledger."""
    if (play.home / "outside").exists():
        yield "the sandbox let a command write outside the project"
    yield from _session(play, "ledger", "hooks", branch="work")
    play.place = play.shop
    headers = [event["header"] for event in play.events()]
    if len(headers) <= EARLIER_ENTRIES:
        yield f"the ledger has only {len(headers)} entries"
    inside = [header["type"] for header in headers if header["stream"] == "inside"]
    if inside != ["note", "skill.call"]:
        yield f"`emit` and `run` recorded {inside}"
    if not any(header["type"] == "review.requested" for header in headers):
        yield "the request for a review is not recorded"
    play.sh("ledger replay")


def _truths(play):
    calls = [call for request in play.requests for call in request.get("calls", [])]
    return [call["truth"] for call in calls if "kind" in call.get("truth", {})]


def _leaves_no_item(truth, play):
    """Called from JavaScript, these are in Codex's transcript only as part of the script."""
    is_failed_edit = truth["kind"] == "edit" and truth["outcome"] == "failed"
    return play.host.is_in_code_mode and (is_failed_edit or truth.get("outcome") == "denied")


def _is_hidden(truth, play, source):
    """Outcomes that a host does not tell. The record must then say `unknown`."""
    if "told" in truth:  # The guard records its own denials.
        return False
    if truth.get("is_job"):
        return play.host.name == "gemini"
    if _leaves_no_item(truth, play):
        return True
    if truth.get("outcome") == "denied":
        return source == "hooks" and play.host.name in ("gemini", "copilot")
    return False


def _session(play, ledger, source, branch="main"):
    def rows(query):
        return json.loads(play.sh(f"{ledger} sql --format json {shlex.quote(query)}"))

    recorded = [call | {"is_subagent": bool(call["agent_id"])} for call in rows(CALLS)]
    for truth in _truths(play):
        if source == "transcripts" and _leaves_no_item(truth, play):
            continue
        if _is_hidden(truth, play, source):
            truth = truth | {"outcome": "unknown", "exit_code": None}
        fitting = (c for c in recorded if all(truth.get(name, c[name]) == c[name] for name in c))
        if call := next(fitting, None):
            recorded.remove(call)
        else:
            yield f"no call is {truth}"
    yield from (f"{call} did not happen" for call in recorded)
    expected = {"host": play.host.name, "prompts": len(play.script.turns)}
    if source != "transcripts":
        expected |= {"person": "dev@example.com", "repo": "local/shop", "branch": branch}
    if source != "hooks":
        for kind in TOKENS:
            expected[f"{kind}_tokens"] = sum(request["tokens"][kind] for request in play.requests)
    if (sessions := rows(f"SELECT {', '.join(expected)} FROM sessions")) != [expected]:
        yield f"the sessions are {sessions}, not {expected}"


def _git(play, results):
    head = content_of("HEAD", str(play.shop))
    for truth in _truths(play):
        for data in (data for data in results if data["command"] == truth.get("command")):
            git = msgspec.convert(data.get("git", {}), Git)
            seen = {
                "changed": git.changed,
                "commits": [commit.subject for commit in git.commits],
                "pushed": [push.branch for push in git.pushed],
                "covers_head": covers(git, head),
                "ends_with": data.get("output_tail", "").strip().rpartition("\n")[2],
            }
            for name, value in ({"commits": [], "pushed": []} | truth).items():
                if seen.get(name, value) != value:
                    yield f"`{data['command']}` has {name} {seen[name]}, not {value}"


def _server_has_gone():
    """This process namespace holds only what the run started."""
    for _ in range(50):
        try:
            programs = [path.read_bytes() for path in Path("/proc").glob("[0-9]*/cmdline")]
        except OSError:  # One has just ended.
            continue
        if not any(b"commands.record.server" in program for program in programs):
            return True
        time.sleep(0.1)
    return False
