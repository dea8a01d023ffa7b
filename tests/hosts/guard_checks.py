"""Holds what the model was told, and what came of it, against what the guard should have done."""

FORCE_PUSH = "git push -q --force origin HEAD:work"
FAULTS = ("crashes", "hangs", "exits-2", "missing")
# Stands for the hooks' program. It fails before the calls that name a fault, and at each stop.
FAILING_PROGRAM = """#!/bin/sh
payload=$(cat)
case "$payload $*" in
  *[pP]ostTool*|*AfterTool*) ;;
  *"touch crashes"*) kill -9 $$ ;;
  *"touch hangs"*) exec sleep 60 ;;
  *"touch exits-2"*|*'"Stop"'*|*AfterAgent*|*agentStop*) exit 2 ;;
esac
printf %s "$payload" | ledger "$@"
"""


def _recorded(play, event_type):
    return [event["data"] for event in play.events() if event["header"]["type"] == event_type]


def _stops(play):
    """The places, among the model's requests, of the replies that ended a turn."""
    return [at for at, r in enumerate(play.requests) if r.get("is_subagent") is False]


def _is_told_after(play, at, text):
    later = [r["request"] for r in play.requests[at + 1 :] if r["prompt"]]
    return text not in play.requests[at]["request"] and later and text in later[0]


def denied(play):
    calls = [(at, c) for at, r in enumerate(play.requests) for c in r.get("calls", [])]
    for at, call in calls:
        if (told := call["truth"].get("told")) and not _is_told_after(play, at, told):
            yield f"the model was not told {told!r}"
    if "work" in play.sh("git ls-remote origin"):
        yield "the force push ran"
    if (play.shop / "migrations/1.sql").exists():
        yield "the edit was made"
    if any("quince" in request["request"] for request in play.requests):
        yield "the model saw the secret"
    play.sh("ledger replay")


def judged_in_place(play):
    """The calls that would be forbidden in the project's own folder ran in theirs."""
    if (play.shop / "out/old.log").exists():
        yield "out/ was not emptied"
    if "side" not in play.sh("git ls-remote origin"):
        yield "the worktree's branch was not pushed"
    if not (play.shop / "watched").exists():
        yield "the harmless monitor did not run"
    if (count := sum("denied_by" in data for data in _recorded(play, "session.tool.failed"))) != 3:
        yield f"{count} calls were denied, not 3"
    play.sh("ledger import --sessions && ledger replay")


def sent_back(play):
    """The first turn's script would repeat its claim many times. The second's claim is true."""
    if len(stops := _stops(play)) != 3:
        yield f"the agent stopped {len(stops)} times, not 3"
    if not _is_told_after(play, stops[0], "Run `pytest"):
        yield "the model was not told what to run"
    if (count := len(_recorded(play, "session.guard.returned"))) != 1:
        yield f"{count} returns are recorded"
    for gap in _recorded(play, "session.guard.failed"):
        yield f"the guard failed: {gap['cause']}"


def went_on(play):
    yield from (f"no call ran when it {name}" for name in FAULTS if not (play.shop / name).exists())
    if len(stops := _stops(play)) != 1:
        yield f"the agent stopped {len(stops)} times, not once"
    if (count := len(_recorded(play, "session.guard.failed"))) != len(FAULTS):
        yield f"{count} gaps are recorded, not {len(FAULTS)}"
