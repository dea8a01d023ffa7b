"""Holds loops and cycles against what their sessions did: who signed, pushed and edited."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec

from ledger.text import shorten
from ledger.vocabulary import review
from ledger.vocabulary.base import HUMANS
from ledger.vocabulary.cycle import CycleBoundary, ReviewerVerdict
from ledger.vocabulary.session import STREAM_PREFIX
from loop_ledger.projections.cycle.facts import MergedCycle
from loop_ledger.projections.loop.facts import AppliedStep, LoopRecord
from loop_ledger.projections.loop.policy import identity_in, same_repo
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import Moment, Span, moment_of
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule, Unjudged
from loop_ledger.projections.session.facts import Edit, SessionFact, SessionPush, Staging, StepCall
from loop_ledger.projections.upgrades import shorter_names

_NAMELESS = STREAM_PREFIX + "unknown"  # Payloads with no session id, which may be anybody's.

PUSHED_DURING_REVIEW = Rule("loop.pushed-during-review", VIOLATION)
"""A push moved the branch while its review had started and was not paused. It is reported at the
`review.started`.
"""
STAGED_EVERYTHING = Rule("loop.staged-everything", WARNING)
"""The author ran `git add -A`, `git add .` or the like on the branch of an open loop. It is
reported at the step before.
"""

UNTIMED_PUSHES = "Pushes that may have moved a branch during its review"
UNWATCHED_REVIEWS = "Started reviews whose author was not observed, so that a push might not show"
UNKNOWN_STAGERS = "Times that everything was staged, perhaps by the author of an open loop"

_AUTHORS_STEPS = (review.Requested.TYPE, review.Addressed.TYPE)
_REVIEWERS_STEPS = (review.Started.TYPE, review.Feedback.TYPE, review.Lgtm.TYPE)

Sessions = Sequence[SessionFact]

SELF_APPROVED = Rule("loop.self-approved", VIOLATION)
"""One agent of one session both asked for the review and approved. Its subagent is another agent.
"""
HUMAN_KEY_IN_SESSION = Rule("trust.human-key-in-session", WARNING)
"""An agent's tool call signed with a human's or an owner's key."""

UNTIED_APPROVALS = (
    "Approvals that may be the author's own, as who asked or approved was not observed"
)

EDITED_AFTER_VERDICT = Rule("cycle.edited-after-verdict", VIOLATION)
"""Code changed between an approving verdict and a boundary that says `merge`."""

UNWATCHED_MERGES = "Findings cycles that merged, where an edit after the verdicts might not show"


class Tie(NamedTuple):
    """The observed tool call that wrote an entry, and its session."""

    session: SessionFact
    call: StepCall

    @property
    def agent(self) -> tuple[str, str | None] | None:
        stream = self.session.stream
        return None if stream == _NAMELESS else (stream, self.call.agent_id)

    @property
    def seq(self) -> int:
        return self.call.span.start.seq or self.call.span.seq


def call_behind(
    entry: Moment,
    event_type: str,
    signer: str,
    targets: Collection[str],
    sessions: Sequence[SessionFact],
) -> Tie | None:
    """Return the one call that was running then, and whose command writes such an entry.

    The environment, which an agent can set, has no say in it.
    """
    if entry.late:
        return None
    fitting = {
        (session.stream, call.span): Tie(session, call)
        for session in sessions
        for call in session.steps
        if event_type.startswith(call.writes)
        and (call.target is None or call.target in targets)
        and call.signer in (None, signer)
        and call.span.holds(entry)
    }
    return fitting.popitem()[1] if len(fitting) == 1 else None


def tie_of(step: AppliedStep, loop: LoopRecord, sessions: Sequence[SessionFact]) -> Tie | None:
    return call_behind(step.moment, step.type, step.sender, loop.targets, sessions)


def is_in_repo(named: str | None, observed: str | None) -> bool:
    """Say whether a loop's repository is the one that a hook names. Its name may be shorter."""
    return observed is None or any(
        same_repo(named, n) for n in (observed, *shorter_names(observed))
    )


def problem_at(rule: Rule, stream: str, entry: Moment, message: str, *evidence: int) -> Problem:
    seqs = tuple(sorted(set(evidence) - {entry.seq}))
    return Problem(rule.id, rule.severity, stream, entry.seq, message, evidence=seqs, at=entry.at)


def judge_pushes(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
    """Find pushes that moved a branch while its review had started and was not paused."""
    for started, ended in _reviews(loop):
        first = started.moment
        last = ended.moment if ended else None
        # Calls that overlap in one working tree each list the push.
        moves: dict[tuple[str | None, str | None], list[tuple[SessionPush, str]]] = {}
        for session in sessions:
            for pushed in session.pushes:
                if not pushed.span.overlaps(first, last):
                    continue
                if not pushed.push.remote and pushed.push.branch == loop.branch:
                    yield Unjudged.at(loop.stream, UNTIMED_PUSHES, [pushed.span.seq])
                elif _moves(pushed, loop, started):
                    key = pushed.push.old, pushed.push.new
                    moves.setdefault(key, []).append((pushed, session.stream))
        for sightings in moves.values():
            during = [pair for pair in sightings if _span(pair[0], ended).lies_between(first, last)]
            if during:
                yield _pushed(loop, started, *max(during, key=lambda pair: pair[0].is_own))
            elif not (ended and ended.type == review.Paused.TYPE):
                yield Unjudged.at(loop.stream, UNTIMED_PUSHES, [sightings[0][0].span.seq])
        if not moves and not _is_author_watched(loop, sessions):
            yield Unjudged.at(loop.stream, UNWATCHED_REVIEWS, [first.seq])


def judge_staging(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
    """Find the times that an author staged every file while the loop was open."""
    for session in sessions:
        for staged in session.stagings:
            if staged.branch not in (None, loop.branch) or not is_in_repo(loop.repo, staged.repo):
                continue
            before = [step for step in loop.steps if step.moment.precedes(staged.span.start)]
            if not before or not before[-1].is_open:
                continue
            author = _author_among(before)
            is_authors = _is_authors(staged, session, author, loop, sessions)
            if is_authors and staged.branch:
                seq = staged.span.seq
                message = (
                    f"{author} staged every file on {loop.branch} while its loop was open (entry "
                    f"{seq} of {session.stream}); name the files that belong to the change"
                )
                yield problem_at(STAGED_EVERYTHING, loop.stream, before[-1].moment, message, seq)
            elif is_authors is not False:
                yield Unjudged.at(loop.stream, UNKNOWN_STAGERS, [staged.span.seq])


def _reviews(loop: LoopRecord) -> Iterator[tuple[AppliedStep, AppliedStep | None]]:
    """Yield the step that started each review, and the one that ended or paused it."""
    firsts = [next(steps) for _, steps in groupby(loop.steps, lambda step: step.under_review)]
    for step, following in zip(firsts, [*firsts[1:], None], strict=True):
        if step.under_review:
            yield step, following


def _moves(pushed: SessionPush, loop: LoopRecord, started: AppliedStep) -> bool:
    """Say whether a push moved the reviewed branch, and not a fork's or a backup's."""
    push = pushed.push
    head = started.under_review
    if push.branch != loop.branch or push.new in (None, head) or push.old is None:
        return False
    is_same_repo = bool(loop.repo and pushed.repo) and is_in_repo(loop.repo, pushed.repo)
    return push.old == head or (is_same_repo and push.remote == "origin")


def _span(pushed: SessionPush, ended: AppliedStep | None) -> Span:
    """Return when a push happened. In `git push && ledger review pause`, it precedes the step."""
    if pushed.precedes_steps and ended and ended.type not in _REVIEWERS_STEPS:
        return Span(pushed.span.start, pushed.span.start)
    return pushed.span


def _pushed(loop: LoopRecord, started: AppliedStep, pushed: SessionPush, stream: str) -> Problem:
    seq = pushed.span.seq
    head = started.under_review or ""
    new = pushed.push.new or ""
    message = (
        f"the review of {head[:12]} had started and was not paused, and a push moved "
        f"{loop.branch} to {new[:12]} (entry {seq} of {stream})"
    )
    return problem_at(PUSHED_DURING_REVIEW, loop.stream, started.moment, message, seq)


def _is_author_watched(loop: LoopRecord, sessions: Sessions) -> bool:
    ties = (tie_of(step, loop, sessions) for step in loop.steps if step.type in _AUTHORS_STEPS)
    return any(tie and tie.call.asked_git for tie in ties)


def _author_among(steps: list[AppliedStep]) -> str | None:
    return next((step.sender for step in reversed(steps) if step.type in _AUTHORS_STEPS), None)


def _is_authors(
    staged: Staging, session: SessionFact, author: str | None, loop: LoopRecord, sessions: Sessions
) -> bool | None:
    """Say whether the author staged it: going by its steps, else by its name or its commits."""
    ties = [(step, tie) for step in loop.steps if (tie := tie_of(step, loop, sessions))]
    own = [(step.type, tie.call.agent_id) for step, tie in ties if tie.session is session]
    if any((kind, staged.agent_id) in own for kind in _AUTHORS_STEPS):
        return True
    if any((kind, staged.agent_id) in own for kind in _REVIEWERS_STEPS):
        return False
    if any(kind in _AUTHORS_STEPS for kind, _ in own):
        return True
    if staged.acting_as:
        return staged.acting_as == author
    offered = {step.head for step in loop.steps if step.type in _AUTHORS_STEPS}
    return True if any(made.commit.sha in offered for made in session.commits) else None


class Signature(msgspec.Struct, array_like=True, gc=False):
    moment: Moment
    type: str
    signer: str


class SignedByHumans(Fact, kw_only=True):
    IS_JUDGED = True

    entries: list[Signature]

    def asks(self) -> set[str]:
        return {subjects.of_hour_steps(entry.moment.at) for entry in self.entries}


def signed_by_humans(stream: str, events: list[Event]) -> list[Fact]:
    entries = [Signature(moment_of(e), e.type, e.actor) for e in events if e.role in HUMANS]
    return [SignedByHumans(stream=stream, entries=entries)] if entries else []


def judge_keys(signed: SignedByHumans, sessions: Sequence[SessionFact]) -> Iterator[Problem]:
    """Find entries that bear a human's key, and that an agent's tool call wrote."""
    stream = signed.stream
    targets = (subjects.of_stream_steps(stream), subjects.of_pull_steps(identity_in(stream)[2]))
    for entry in signed.entries if sessions else ():
        if tie := call_behind(entry.moment, entry.type, entry.signer, targets, sessions):
            message = (
                f"this {entry.type} bears the key of {entry.signer}, a human, and an agent's tool "
                f"call wrote it (entry {tie.seq} of {tie.session.stream})"
            )
            yield problem_at(HUMAN_KEY_IN_SESSION, stream, entry.moment, message, tie.seq)


def judge_approvals(
    loop: LoopRecord, sessions: Sequence[SessionFact]
) -> Iterator[Problem | Unjudged]:
    """Find approvals that were given by the agent that asked for the review."""
    askers: dict[object, tuple[AppliedStep, Tie]] = {}
    is_answered = False  # A correction is no second approval.
    for step in loop.steps:
        if step.type not in (review.Requested.TYPE, review.Lgtm.TYPE):
            continue
        tie = tie_of(step, loop, sessions)
        if step.type == review.Requested.TYPE:
            is_answered = False
            if tie and tie.agent:
                askers[tie.agent] = step, tie
        elif not is_answered:
            is_answered = True
            if tie and tie.agent in askers:
                yield _self_approved(loop, *askers[tie.agent], step, tie)
            elif not (askers and tie and tie.agent):
                yield Unjudged.at(loop.stream, UNTIED_APPROVALS, [step.moment.seq])


def _self_approved(
    loop: LoopRecord, request: AppliedStep, asking: Tie, lgtm: AppliedStep, tie: Tie
) -> Problem:
    message = (
        f"the approval is signed by {lgtm.sender}, and the agent of {tie.session.stream} that gave "
        f"it (entry {tie.seq}) had asked for the review as {request.sender} (entry {asking.seq})"
    )
    evidence = (request.moment.seq, asking.seq, tie.seq)
    return problem_at(SELF_APPROVED, loop.stream, lgtm.moment, message, *evidence)


def judge_late_edits(
    cycle: MergedCycle, sessions: Sequence[SessionFact]
) -> Iterator[Problem | Unjudged]:
    """Find edits between a findings cycle's approvals and its merge."""
    places = _places(cycle, sessions)
    boundary = cycle.boundary
    edits = sorted(
        ((edit, s.stream) for s in sessions for edit in s.edits if edit.place in places),
        key=lambda pair: (pair[0].span.start.at, pair[0].span.seq),
    )
    for approval in sorted(cycle.approvals, key=lambda approval: approval.given.at):
        since = [p for p in edits if p[0].path and p[0].span.lies_between(approval.given, boundary)]
        if since and not _are_undone([edit for edit, _ in since]):
            edit, stream = since[0]
            message = (
                f"the boundary says merge on the approval of {approval.role}, and "
                f"{shorten(edit.path or '', 120)} changed after it was given "
                f"(entry {edit.span.seq} of {stream})"
            )
            evidence = (approval.given.seq, *(edit.span.seq for edit, _ in since[:10]))
            yield problem_at(EDITED_AFTER_VERDICT, cycle.stream, boundary, message, *evidence)
            return
    doubts = (
        edit.span.overlaps(approval.given, boundary)
        and not (edit.path and edit.span.lies_between(approval.given, boundary))
        for approval in cycle.approvals
        for edit, _ in edits
    )
    is_undated = any(not approval.given.precedes(boundary) for approval in cycle.approvals)
    if not places or is_undated or any(doubts):
        yield Unjudged.at(cycle.stream, UNWATCHED_MERGES, [boundary.seq])


def _places(cycle: MergedCycle, sessions: Sequence[SessionFact]) -> set[str]:
    """Return the working trees in which the cycle was decided or reviewed."""
    targets = [subjects.of_stream_steps(cycle.stream)]
    steps = [(cycle.boundary, CycleBoundary.TYPE, cycle.signer)]
    steps += [(each.given, ReviewerVerdict.TYPE, each.signer) for each in cycle.approvals]
    ties = (call_behind(*step, targets, sessions) for step in steps)
    written = (place for s in sessions for run, place in s.cycle_places if run == cycle.stream)
    return {tie.call.place for tie in ties if tie and tie.call.place}.union(written)


def _are_undone(edits: list[Edit]) -> bool:
    """Say whether the edits cancel out. A change that overlapping calls each list counts once."""
    total = 0
    for (before, after), _ in groupby((edit.before, edit.after) for edit in edits):
        if before is None or after is None or before == after:
            return False
        total ^= int(before, 16) ^ int(after, 16)
    return total == 0
