"""Where each loop stands, as replay and the merge gate see it, and what takes it further."""

import shlex
from collections import defaultdict
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.vocabulary.base import HUMANS
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.lookup import load_loops, loop_of
from loop_ledger.commands.workflows.review.ways_on import HUMAN, Guide, Way
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross.merge_gate import Objection
from loop_ledger.projections.loop.facts import ALL_LOOPS, UNFINISHED_LOOPS, pull_subject
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.loop.state import APPROVED, Loop
from loop_ledger.projections.loop.summary import history, summarize
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.merge_check import summarize_objection
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Naming, recorded_of

Result = dict[str, Any]

_TEXTS = {
    "requested": "diff_summary",
    "addressed": "changes_summary",
    "sanctioned": "human_direction",
    **dict.fromkeys(("question", "note"), "body"),
    **dict.fromkeys(("paused", "escalated", "timeout", "closed"), "reason"),
}


class Judged(msgspec.Struct):
    loop: Loop
    problems: list[Problem]
    objections: list[Objection]  # The merge gate's, if the loop is approved.
    owed: list[Way]
    reopening: list[Way]

    def summary(self) -> Result:
        commands = [way.command for way in self.owed]
        return summarize(self.loop) | {
            "branch": self.loop.branch,
            "next_command": commands[0] if commands else None,
            "other_commands": commands[1:] + [way.command for way in self.reopening],
            "problems": [summarize_problem(problem) for problem in self.problems],
            "objections": [summarize_objection(objection) for objection in self.objections],
            "account": history(self.loop),
        }


def judge_loops(
    history: ResumedHistory, audits: list[StreamAudit], oacp_dir: str | None
) -> list[Judged]:
    judgement, trust = history.judge(audits), history.chain.reader.known_trust
    names = {grant.name for grant in trust.grants.values()}
    guide = Guide(oacp_dir, frozenset(names - {grant.name for grant in trust.active.values()}))
    judged = []
    for audit in audits:
        loop, objections = loop_of(audit), []
        owed = guide.ways(loop)
        if loop.state == APPROVED and loop.pr is not None:
            answer = judgement.check_merge(loop.pr, loop.approved_head or "", loop.repo)
            objections = answer.objections
        if objections:
            other = objections[0].stream
            objector = loop if other in (None, loop.stream) else loop_of(history.load(other).audit)
            owed = guide.past(objections[0], loop, objector)
        problems = judgement.problems_of(audit.stream)
        judged.append(Judged(loop, problems, objections, owed, guide.reopening(loop)))
    return judged


def status(given: arguments.Status, party: str | None = None) -> Result:
    """Show where each loop stands, and the next command to run. `party` keeps what it owes."""
    workspace = find_project(given.oacp_dir, given.project)
    project = workspace.name if workspace and given.oacp_dir else given.project
    listed = ALL_LOOPS if given.all else UNFINISHED_LOOPS
    with Chain() as chain:
        history = ResumedHistory(chain)
        found = load_loops(history, listed if given.pr is None else pull_subject(given.pr))
        if given.pr is not None:
            found = [loaded for loaded in found if loop_of(loaded.audit).pr == given.pr]
        shown = [
            loaded
            for loaded in _in_repository(found, given)
            if project in (None, loop_of(loaded.audit).project)
        ]
        loops = briefings(history, shown, given.oacp_dir, _signs_as(chain, party))
    where = f" --oacp-dir {shlex.quote(given.oacp_dir)}" if given.oacp_dir else ""
    intake = f"ledger review intake{where} --as {shlex.quote(party or 'NAME')}"
    return {"loops": loops, "intake_command": intake if workspace else None}


def _in_repository(loops: list[Loaded], given: arguments.Status) -> list[Loaded]:
    """A number means the pull request that it means to a step. With neither, all are listed."""
    if given.pr is None and given.repo is None:
        return loops
    naming, by_number = Naming(Checkout(), given.repo), defaultdict(list)
    for loop in (loop_of(loaded.audit) for loaded in loops):
        by_number[loop.pr].append(loop)
    meant = {pr: naming.among(recorded_of(group)) for pr, group in by_number.items()}
    return [it for it in loops if same_repo((loop := loop_of(it.audit)).repo, meant[loop.pr])]


def _signs_as(chain: Chain, party: str | None) -> set[str] | None:
    if party is None:
        return None
    if not (keys := chain.reader.trust().keys_of(party)):
        raise InputError(
            f"no key is granted to {party!r}. See `ledger key list`.", code="unknown-actor"
        )
    return {party, HUMAN} if keys[0].role in HUMANS else {party}


def briefings(
    history: ResumedHistory,
    loops: list[Loaded],
    oacp_dir: str | None,
    owed_by: set[str] | None = None,
) -> list[Result]:
    """Each loop's standing, with what was said since its last verdict, for whoever acts next."""
    judged = judge_loops(history, [loaded.audit for loaded in loops], oacp_dir)
    return [
        one.summary() | {"said": _said(one.loop, loaded)}
        for one, loaded in zip(judged, loops, strict=True)
        if owed_by is None or (one.owed and one.owed[0].signer in owed_by)
    ]


def _said(loop: Loop, loaded: Loaded) -> list[Result]:
    events = {event.seq: event for event in loaded.events}
    said: list[Result] = []
    for step in loop.timeline:
        if step.kind in ("feedback", "lgtm"):
            said = []
        elif step.kind in _TEXTS and (text := events[step.seq].fields().get(_TEXTS[step.kind])):
            said.append({"seq": step.seq, "sender": step.sender, "kind": step.kind, "text": text})
    return said
