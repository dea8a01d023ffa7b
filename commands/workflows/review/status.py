"""Where each loop stands, and the command that takes it further."""

import shlex
from typing import Any

from ledger.chain import Chain
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.lookup import (
    DEFAULT_PROJECT,
    load_loops,
    loop_of,
    review_streams,
    same_repo,
)
from loop_ledger.commands.workflows.steps import Loaded
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.audit.streams import StreamAudit, problems_as_of
from loop_ledger.projections.loop.account import history, summarize
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.state import APPROVED, FINAL, NONE, STALE_LGTM, Loop

Result = dict[str, Any]

# What each step needs beyond the loop's name. Words in capitals are for the caller to fill in.
_NEEDS = {
    "feedback": "--finding 'P1: TEXT' --ran COMMAND",
    "lgtm": "--ran COMMAND",
    "addressed": "--summary TEXT",
    "question": "--finding ID --text TEXT",
    "supersede": "--reason TEXT",
    "escalate": "--reason TEXT",
    "sanction": "--scope TEXT",
    "close": "--reason TEXT",
    "nit": "--status tracked --ref TEXT",
}
_TEXTS = {
    "requested": "diff_summary",
    "addressed": "changes_summary",
    "sanctioned": "human_direction",
    **dict.fromkeys(("question", "note"), "body"),
    **dict.fromkeys(("paused", "escalated", "timeout", "closed"), "reason"),
}
_ALTERNATIVES = {"feedback": "lgtm", "addressed": "question", "sanction": "close"}


def status(given: arguments.Status) -> Result:
    """Show where each loop stands, and the next command to run."""
    workspace = find_project(given.oacp_dir, given.project)
    project = workspace.name if workspace and given.oacp_dir else given.project
    as_of, shown = "", []
    with Chain() as chain:
        for loaded in load_loops(chain, review_streams(chain), given.pr):
            loop, as_of = loop_of(loaded.audit), max(as_of, loaded.audit.clock or "")
            is_open = loop.state not in FINAL or any(nit.is_open for nit in loop.nits.values())
            is_wanted = project in (None, loop.project) and same_repo(loop.repo, given.repo)
            if is_wanted and (is_open or given.all or given.pr is not None):
                shown.append(loaded)
    loops = [briefing(loaded, given.oacp_dir, as_of) for loaded in shown]
    intake = f"ledger review intake{_flag('--oacp-dir', given.oacp_dir)} --as NAME"
    return {"loops": loops, "intake_command": intake if workspace else None}


def briefing(loaded: Loaded, oacp_dir: str | None, as_of: str | None = None) -> Result:
    """A loop's standing, with what was said since its last verdict, for whoever acts next."""
    loop, events = loop_of(loaded.audit), {event.seq: event for event in loaded.events}
    said: list[Result] = []
    for step in loop.timeline:
        if step.kind in ("feedback", "lgtm"):
            said = []
        elif field := _TEXTS.get(step.kind):
            text = events[step.seq].fields().get(field)
            said += [
                {"seq": step.seq, "sender": step.sender, "kind": step.kind, "text": text}
            ] * bool(text)
    return standing(loaded.audit, oacp_dir, as_of) | {"said": said}


def standing(audit: StreamAudit, oacp_dir: str | None, as_of: str | None = None) -> Result:
    loop = loop_of(audit)
    commands = next_commands(loop, oacp_dir)
    problems = problems_as_of(audit, as_of or audit.clock or "")
    return summarize(loop) | {
        "branch": loop.branch,
        "next_command": commands[0] if commands else None,
        "other_commands": commands[1:],
        "problems": [summarize_problem(problem) for problem in problems],
        "account": history(loop),
    }


def next_commands(loop: Loop, oacp_dir: str | None = None) -> list[str]:
    owed_by, _, step = next_of(loop)
    if step is None:
        return []
    signer = {"reviewer": loop.reviewer, "human": "HUMAN"}.get(owed_by or "", loop.author)
    place = f"--pr {loop.pr}{_flag('--repo', loop.repo)}"
    place += _flag("--project", None if loop.project == DEFAULT_PROJECT else loop.project)
    place += _flag("--oacp-dir", oacp_dir) + _flag("--as", signer or "NAME")
    needs = _NEEDS | {"request": _request_needs(loop), "sanction": _sanction_needs(loop)}
    return [
        f"ledger review {name} {place} {needs.get(name, '')}".rstrip()
        for name in (step, _ALTERNATIVES.get(step))
        if name
    ]


def pushed_after_lgtm(loop: Loop, head: str | None) -> bool:
    verdict = loop.last_verdict
    if verdict is None or loop.state not in (APPROVED, STALE_LGTM):
        return False
    return head != verdict.head and verdict.head == loop.requests[-1].head


def _request_needs(loop: Loop) -> str:
    if loop.state == NONE:
        return "--to REVIEWER"
    return "--reason TEXT" if pushed_after_lgtm(loop, loop.head) else ""


def _sanction_needs(loop: Loop) -> str:
    number = loop.rounds_used + 1
    at_breaker = loop.breaker is not None and number >= loop.breaker
    return _NEEDS["sanction"] + f" --until merged --breaker {number + 1}" * at_breaker


def _flag(name: str, value: str | None) -> str:
    return f" {name} {shlex.quote(value)}" if value else ""
