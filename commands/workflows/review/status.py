"""Finds loops, and says where each stands as replay and the merge gate see it."""

import shlex
from collections import defaultdict
from functools import partial

import msgspec

from ledger.errors import InputError
from ledger.vocabulary.base import HUMANS
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.advice import HUMAN, Advice, Adviser
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.cross.merge_gate import Objection
from loop_ledger.projections.loop import summary as loop_summary
from loop_ledger.projections.loop.facts import ALL_LOOPS, UNFINISHED_LOOPS, pull_subject
from loop_ledger.projections.loop.guidance import Next, next_of
from loop_ledger.projections.loop.policy import identity_in, is_head, same_repo
from loop_ledger.projections.loop.state import APPROVED, Loop
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Naming, recorded_of
from loop_ledger.queries.origins import Histories, Origin
from loop_ledger.queries.receipt.change import change_to_merge
from loop_ledger.queries.receipt.gate import Demands, objections_to

_TEXTS = {
    "requested": "diff_summary",
    "addressed": "changes_summary",
    "sanctioned": "human_direction",
    **dict.fromkeys(("question", "note"), "body"),
    **dict.fromkeys(("paused", "escalated", "timeout", "closed"), "reason"),
}


class Remark(msgspec.Struct):
    """A text that a party or a human added to the loop."""

    seq: int
    sender: str
    kind: str
    text: str


class LoopStatus(msgspec.Struct):
    """Where one loop stands, and the commands that take it further."""

    loop: Loop
    problems: list[Problem]
    objections: list[Objection]  # The merge gate's, if the loop is approved.
    owed: list[Advice]  # The first is what is owed. Any other is an alternative.
    reopening: list[Advice]
    said: list[Remark] | None = None  # Since the last verdict. Only a listing has it.
    ledger: str | None = None  # Its name in a team.
    merged_as: str | None = None  # The commit on its base that holds it, if no merge is recorded.

    @property
    def account(self) -> list[str]:
        return loop_summary.history(self.loop)

    @property
    def upcoming(self) -> Next:
        upcoming = next_of(self.loop)
        return upcoming._replace(action=self.owed[0].action) if self.merged_as else upcoming

    @property
    def other_commands(self) -> list[str]:
        return [advice.command for advice in (*self.owed[1:], *self.reopening)]

    def summary(self) -> dict[str, object]:
        fields = loop_summary.summarize(self.loop) | {
            "branch": self.loop.branch,
            "merged_as": self.merged_as,
            "next_action": self.upcoming.action,
            "next_command": self.owed[0].command if self.owed else None,
            "other_commands": self.other_commands,
            "problems": [summarize_problem(problem) for problem in self.problems],
            "objections": [
                {
                    "rule": each.rule.id,
                    "stream": each.stream,
                    "seq": each.seq,
                    "message": each.message,
                }
                for each in self.objections
            ],
            "account": self.account,
        }
        if self.said is not None:
            fields["said"] = msgspec.to_builtins(self.said)
        if self.ledger is not None:
            fields["ledger"] = self.ledger
        return fields


class StatusResult(msgspec.Struct):
    loops: list[LoopStatus]
    intake_command: str | None  # Set if there is an OACP inbox, whose new messages do not show.

    def summary(self) -> dict[str, object]:
        loops = [loop.summary() for loop in self.loops]
        return {"loops": loops, "intake_command": self.intake_command}


def status(
    given: arguments.Status, party: str | None = None, origin: Origin | None = None
) -> StatusResult:
    """Say where each loop stands. With `party`, keep only the loops where it owes a step."""
    workspace = find_project(given.oacp_dir, given.project)
    project = workspace.name if workspace and given.oacp_dir else given.project

    def ask(histories: Histories) -> list[LoopStatus]:
        loops = []
        for ledger, history in histories.items():
            shown = [
                loaded
                for loaded in _loops_asked_for(history, given)
                if project in (None, loop_of(loaded.audit).project)
            ]
            for one in list_loops(history, shown, given.oacp_dir, histories):
                one.ledger = ledger
                _notice_merge(one, history)
                loops.append(one)
        if party is None:
            return loops
        signers = _signs_as(histories, party)
        return [loop for loop in loops if loop.owed and loop.owed[0].signer in signers]

    loops = (origin or Origin()).ask(ask)
    where = f" --oacp-dir {shlex.quote(given.oacp_dir)}" if given.oacp_dir else ""
    intake = f"ledger review intake{where} --as {shlex.quote(party or 'NAME')}"
    return StatusResult(loops, intake if workspace else None)


def list_loops(
    history: History | ResumedHistory,
    loops: list[Loaded],
    oacp_dir: str | None,
    team: Histories | None = None,
) -> list[LoopStatus]:
    """Judge each loop, and add what was said since its last verdict, for whoever acts next."""
    statuses = judge_loops(history, [loaded.audit for loaded in loops], oacp_dir, team)
    for one, loaded in zip(statuses, loops, strict=True):
        one.said = _remarks(one.loop, loaded)
    return statuses


def judge_loops(
    history: History | ResumedHistory,
    audits: list[StreamAudit],
    oacp_dir: str | None,
    team: Histories | None = None,
) -> list[LoopStatus]:
    """Judge each loop as replay and the merge gate do."""
    judgement = history.judge(audits)
    trust = history.keys
    names = {grant.name for grant in trust.grants.values()}
    adviser = Adviser(oacp_dir, frozenset(names - {grant.name for grant in trust.active.values()}))
    statuses = []
    for audit in audits:
        loop = loop_of(audit)
        objections = []
        owed = adviser.owed(loop)
        if loop.state == APPROVED and loop.pr is not None:
            answer = judgement.check_merge(loop.pr, loop.approved_head or "", loop.repo)
            objections = answer.objections
        if objections:
            other = objections[0].stream
            objector = loop if other in (None, loop.stream) else loop_of(history.load(other).audit)
            owed = adviser.past_objection(objections[0], loop, objector)
        elif loop.state == APPROVED:
            ask = partial(_other_objections, loop)
            if objections := ask(team) if team else history.ask(ask):
                owed = adviser.past_other_objection(objections[0], loop)
        problems = judgement.problems_of(audit.stream)
        statuses.append(LoopStatus(loop, problems, objections, owed, adviser.reopening(loop)))
    return statuses


def _in_repository(loops: list[Loaded], given: arguments.Status) -> list[Loaded]:
    """Keep the loops that a step would mean by --pr and --repo. With neither, keep all."""
    if given.pr is None and given.repo is None:
        return loops
    naming = Naming(Checkout(), given.repo)
    by_number = defaultdict(list)
    for loop in (loop_of(loaded.audit) for loaded in loops):
        by_number[loop.pr].append(loop)
    meant = {pr: naming.among(recorded_of(group)) for pr, group in by_number.items()}
    return [
        loaded
        for loaded in loops
        if same_repo(loop_of(loaded.audit).repo, meant[loop_of(loaded.audit).pr])
    ]


def _loops_asked_for(history: History, given: arguments.Status) -> list[Loaded]:
    if given.pr is None:
        found = load_loops(history, ALL_LOOPS if given.all else UNFINISHED_LOOPS)
    else:
        found = load_loops(history, pull_subject(given.pr))
        found = [loaded for loaded in found if loop_of(loaded.audit).pr == given.pr]
    return _in_repository(found, given)


def _other_objections(loop: Loop, histories: Histories) -> list[Objection]:
    """Ask what holds an approved head besides its own loop: checks, sessions, other ledgers."""
    if loop.pr is None or not is_head(loop.approved_head):
        return []
    change = change_to_merge(loop.approved_head or "", None, Checkout(), loop.pr, loop.repo)
    return objections_to(histories, change, Demands(loop.pr, loop.repo))


def _notice_merge(one: LoopStatus, history: History) -> None:
    """A pull request that was merged on the forge needs no merge, only the record of it."""
    if one.loop.state != APPROVED or not one.owed or one.objections:
        return
    from loop_ledger.queries.commits.merged import merge_of

    one.merged_as = merge_of(history, one.loop)
    if one.merged_as:
        advice = one.owed[0]
        advice.action = f"record that it was merged as {one.merged_as}"
        advice.command += f" --merge-commit {one.merged_as}"


def _signs_as(histories: Histories, party: str) -> set[str]:
    keys = [key for history in histories.values() for key in history.keys.keys_of(party)]
    if not keys:
        raise InputError(
            f"no key is granted to {party!r}. See `ledger key list`.", code="unknown-actor"
        )
    return {party, HUMAN} if keys[0].role in HUMANS else {party}


def _remarks(loop: Loop, loaded: Loaded) -> list[Remark]:
    events = {event.seq: event for event in loaded.events}
    remarks: list[Remark] = []
    for step in loop.timeline:
        if step.kind in ("feedback", "lgtm"):
            remarks = []
        elif step.kind in _TEXTS and (text := events[step.seq].fields().get(_TEXTS[step.kind])):
            remarks.append(Remark(step.seq, step.sender, step.kind, text))
    return remarks


def loop_of(audit: StreamAudit) -> Loop:
    loop: Loop | None = audit.states.get("loops")
    return loop or Loop(audit.stream, *identity_in(audit.stream))


def load_loops(history: History | ResumedHistory, name: str) -> list[Loaded]:
    """Load the loops under a subject or list, oldest first."""
    found = map(history.load, history.streams_under(name))
    return sorted(found, key=lambda loaded: loaded.events[0].seq)
