"""Derives a session's facts from its state."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ledger.vocabulary.cycle import CycleBoundary
from ledger.vocabulary.worktree import Commit, Push
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import OPEN_SECONDS, Moment, Span, shifted
from loop_ledger.projections.session.claims import matters
from loop_ledger.projections.session.facts import (
    Edit,
    Made,
    Pushed,
    Run,
    SessionFact,
    Staged,
    StepCall,
    whole_mark,
)
from loop_ledger.projections.session.git_commands import (
    COMMITTING,
    MOVES_THE_HEAD,
    git_action,
    stages_all,
)
from loop_ledger.projections.session.keys import digest, may_be_a_check, subject_digest
from loop_ledger.projections.session.runs import Trees, ends_of, runs_in, writes_code
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import operands
from loop_ledger.projections.session.state import LEDGER_RUN, Call, Committed, Session
from loop_ledger.projections.session.steps import Invocation, invocation_of_tool, invocations_in

_REVIEW_FILE = re.compile(r"\.archeflow/artifacts/([\w.-]+)/check-[^/]+\.md")


def facts_of(session: Session) -> list[Fact]:
    """A stream of `ledger run` may last for years, so there each call speaks for itself."""
    made: dict[int, list[Committed]] = {}
    for committed in session.commits:
        made.setdefault(committed.call.seq, []).append(committed)
    groups = [session.calls] if session.is_conversation else [[call] for call in session.calls]
    nothing = SessionFact(stream=session.stream, is_conversation=session.is_conversation)
    facts = (_Testimony(session, calls, made).fact for calls in groups)
    return [fact for fact in facts if fact != nothing]


class _Testimony:
    def __init__(
        self, session: Session, calls: list[Call], made: dict[int, list[Committed]]
    ) -> None:
        self.fact = SessionFact(stream=session.stream, is_conversation=session.is_conversation)
        self._session, self._trees = session, Trees()
        self._last_end: dict[str | None, Moment] = {}  # By agent.
        self._last_content: dict[str | None, tuple[str, Moment]] = {}  # By place.
        self._last_turn = {
            said.agent_id: said.at
            for said in sorted([*session.prompts, *session.replies], key=lambda said: said.at)
            if not said.interim
        }
        for call in calls:
            if call.kind != "read" and call.outcome != "denied":
                self._take(call)
            self.fact.commits += map(_made, made.get(call.seq, ()))
        for seq in session.gaps if session.is_conversation else ():
            erased = Moment(seq, session.started_at)
            self.fact.runs.append(Run(Span(erased, erased), None, "unknown", [], attested=False))
        if any(run.key for run in self.fact.runs) or self.fact.steps:
            self.fact.trees = self._trees.listed
        else:  # Gaps matter only beside something that is known.
            self.fact.runs = []

    def _take(self, call: Call) -> None:
        span = _span_of(call)
        commands = read_line(call.command).commands if call.command and not call.is_cut else ()
        invocations = list(invocations_in(commands))
        if call.kind == "shell":
            self.fact.runs += runs_in(call, span, self._trees)
        elif call.kind == "other" and (invocation := invocation_of_tool(call.tool, call.about)):
            invocations.append(invocation)
        if call.tool != LEDGER_RUN:  # A person may have typed that.
            self._note_steps(call, span, commands, invocations)
            self._note_staging(call, span, commands)
        self._note_pushes(call, span, commands, invocations)
        self._note_edits(call, span, commands, invocations)
        if span.end:
            self._last_end[call.where.agent_id] = span.end

    def _note_steps(
        self, call: Call, span: Span, commands: Sequence[Command], invocations: list[Invocation]
    ) -> None:
        agent = call.where.agent_id
        # A turn that went on without the result never ran the call, as when a person says no.
        was_dropped = call.result_seq is None and self._last_turn.get(agent, "") > call.at
        if not invocations or was_dropped:
            return
        if call.request_seq is None:
            if call.outcome == "failed":
                return
            earliest = Moment(0, shifted(call.at, -OPEN_SECONDS), late=True)
            last = self._last_end.get(agent)
            span = Span(last if last and last.at > earliest.at else earliest, span.end)
        place, branch = self._place(call), call.where.branch
        for writes, target, signer, position in invocations:
            is_left_running = bool(commands) and commands[position].status == "background"
            during = Span(span.start, None) if is_left_running else span
            seen = (place, branch, call.hooked, (call.git or call.git_before) is not None)
            self.fact.steps.append(StepCall(during, writes, target, signer, agent, *seen))

    def _note_staging(self, call: Call, span: Span, commands: Sequence[Command]) -> None:
        where = call.where
        at = next((at for at, command in enumerate(commands) if stages_all(command)), None)
        if at is None or span.end is None:
            return
        may_be_skipped = at > 0 and commands[at - 1].joined_by in ("&&", "||")
        is_committed = bool(call.git and call.git.commits)
        if may_be_skipped and call.outcome != "ok" and not is_committed:
            return
        # The branch is the one on which the call began, in the working tree that it first names.
        is_elsewhere = any(git_action(c) in ("checkout", "switch") for c in commands[:at])
        if not is_elsewhere and commands[at].folder in ("", commands[min(at, 1)].folder):
            staged = Staged(span, where.repo, where.branch, where.agent_id, where.acting_as)
            self.fact.stagings.append(staged)

    def _note_pushes(
        self, call: Call, span: Span, commands: Sequence[Command], invocations: list[Invocation]
    ) -> None:
        own = [at for at, command in enumerate(commands) if git_action(command) == "push"]
        is_first = bool(own and invocations) and own[-1] < invocations[0].position
        pushes = call.git.pushed if call.git else []
        if own and not pushes and call.outcome == "ok" and _is_git_blind(call, commands[own[-1]]):
            pushes = [Push("", call.where.branch or "")]
        for push in pushes:
            self.fact.pushes.append(Pushed(span, push, call.where.repo, bool(own), is_first))

    def _note_edits(
        self, call: Call, span: Span, commands: Sequence[Command], invocations: list[Invocation]
    ) -> None:
        if (place := self._place(call)) is None:
            return
        edits, (start, end) = self.fact.edits, ends_of(call)
        if start and end:
            content, seen = self._last_content.get(place, (start.content, span.start))
            if content != start.content and seen.precedes(span.start):
                edits.append(Edit(Span(seen, span.start), place, None))
            self._last_content[place] = end.content, span.end or span.start
        for name in _REVIEW_FILE.findall(" ".join(call.changed)):
            if (pair := (f"run/{name}", place)) not in self.fact.cycle_places:
                self.fact.cycle_places.append(pair)
        path = next((p for p in call.changed if matters(p) and not p.startswith("/")), None)
        is_tracked = bool(start and end and start.content != end.content)
        if path and (is_tracked or not call.checks):  # What a check leaves behind is no edit.
            is_moved = any(git_action(command) in MOVES_THE_HEAD for command in commands)
            if _ends_with_the_boundary(commands, invocations):
                span = Span(span.start, span.start)
            marks = [whole_mark(start), whole_mark(end)] if start and end else []
            edits.append(Edit(span, place, None if is_moved else path, *marks))
        elif is_tracked and not call.changed and not (call.git and call.git.changed is not None):
            edits.append(Edit(span, place, None))

    def _place(self, call: Call) -> str | None:
        git = call.git or call.git_before
        top = (git and git.top) or self._session.top
        return digest([top, call.where.branch or ""]) if top else None


def _span_of(call: Call) -> Span:
    start = Moment(call.seq, call.at, call.late)
    if call.result_seq is None or call.is_running:
        return Span(start, None)
    return Span(start, Moment(call.result_seq, call.result_at or call.at, call.late))


def _made(committed: Committed) -> Made:
    call, commit = committed.call, committed.commit or Commit(committed.sha, "")
    subject = None if committed.commit else subject_digest(committed.subject or "")
    is_own = any(git_action(c) in COMMITTING for c in read_line(call.command or "").commands)
    return Made(call.result_seq or call.seq, replace(commit, subject=None), subject, is_own)


def _is_git_blind(call: Call, push: Command) -> bool:
    """A push to an address, and not to a named remote, leaves no trace in the repository."""
    if call.git is None or call.git.changed is None or call.git.unknown:
        return True
    return any(re.search("[/:]", remote) for remote in operands(push.arguments)[1:2])


def _ends_with_the_boundary(commands: Sequence[Command], invocations: list[Invocation]) -> bool:
    """In `sed -i ... && ledger act`, the edit is over before the call is."""
    if not invocations or not CycleBoundary.TYPE.startswith(invocations[0].writes):
        return False
    rest = commands[invocations[0].position :]
    return not (writes_code(rest) or any(map(may_be_a_check, rest)))
