"""What was done on a loop's branch while the loop was open."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ledger.vocabulary import review
from loop_ledger.projections.cross.ties import is_in_repo, raised, tie_of
from loop_ledger.projections.loop.facts import AppliedStep, LoopRecord
from loop_ledger.projections.model.moments import Span
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule, Unjudged
from loop_ledger.projections.session.facts import Pushed, SessionFact, Staged

PUSHED_DURING_REVIEW = Rule("loop.pushed-during-review", VIOLATION)
STAGED_EVERYTHING = Rule("loop.staged-everything", WARNING)

UNTIMED_PUSHES = "Pushes that may have moved a branch during its review"
UNWATCHED_REVIEWS = "Started reviews whose author was not observed, so that a push might not show"
UNKNOWN_STAGERS = "Times that everything was staged, perhaps by the author of an open loop"

_AUTHORS_STEPS = (review.Requested.TYPE, review.Addressed.TYPE)
_REVIEWERS_STEPS = (review.Started.TYPE, review.Feedback.TYPE, review.Lgtm.TYPE)

Sessions = Sequence[SessionFact]


def judge_pushes(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
    for started, ended in _reviews(loop):
        first, last = started.moment, ended.moment if ended else None
        # Calls that overlap in one working tree each list the push.
        moves: dict[tuple[str | None, str | None], list[tuple[Pushed, str]]] = {}
        for session in sessions:
            for pushed in session.pushes:
                if not pushed.span.overlaps(first, last):
                    continue
                if not pushed.push.remote and pushed.push.branch == loop.branch:
                    yield Unjudged(loop.stream, UNTIMED_PUSHES)
                elif _moves(pushed, loop, started):
                    key = pushed.push.old, pushed.push.new
                    moves.setdefault(key, []).append((pushed, session.stream))
        for sightings in moves.values():
            during = [pair for pair in sightings if _span(pair[0], ended).lies_between(first, last)]
            if during:
                yield _pushed(loop, started, *max(during, key=lambda pair: pair[0].is_own))
            elif not (ended and ended.type == review.Paused.TYPE):
                yield Unjudged(loop.stream, UNTIMED_PUSHES)
        if not moves and not _is_author_watched(loop, sessions):
            yield Unjudged(loop.stream, UNWATCHED_REVIEWS)


def judge_staging(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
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
                yield raised(STAGED_EVERYTHING, loop.stream, before[-1].moment, message, seq)
            elif is_authors is not False:
                yield Unjudged(loop.stream, UNKNOWN_STAGERS)


def _reviews(loop: LoopRecord) -> Iterator[tuple[AppliedStep, AppliedStep | None]]:
    """The step that started each review, and the one that ended or paused it."""
    firsts = [next(steps) for _, steps in groupby(loop.steps, lambda step: step.under_review)]
    for step, following in zip(firsts, [*firsts[1:], None], strict=True):
        if step.under_review:
            yield step, following


def _moves(pushed: Pushed, loop: LoopRecord, started: AppliedStep) -> bool:
    """A fork has another name, and a backup remote the same: the commit tells them apart."""
    push, head = pushed.push, started.under_review
    if push.branch != loop.branch or push.new in (None, head) or push.old is None:
        return False
    is_same_repo = bool(loop.repo and pushed.repo) and is_in_repo(loop.repo, pushed.repo)
    return push.old == head or (is_same_repo and push.remote == "origin")


def _span(pushed: Pushed, ended: AppliedStep | None) -> Span:
    """In `git push && ledger review pause`, the push is over before the call is."""
    if pushed.precedes_steps and ended and ended.type not in _REVIEWERS_STEPS:
        return Span(pushed.span.start, pushed.span.start)
    return pushed.span


def _pushed(loop: LoopRecord, started: AppliedStep, pushed: Pushed, stream: str) -> Problem:
    seq, head, new = pushed.span.seq, started.under_review or "", pushed.push.new or ""
    message = (
        f"the review of {head[:12]} had started and was not paused, and a push moved "
        f"{loop.branch} to {new[:12]} (entry {seq} of {stream})"
    )
    return raised(PUSHED_DURING_REVIEW, loop.stream, started.moment, message, seq)


def _is_author_watched(loop: LoopRecord, sessions: Sessions) -> bool:
    ties = (tie_of(step, loop, sessions) for step in loop.steps if step.type in _AUTHORS_STEPS)
    return any(tie and tie.call.asked_git for tie in ties)


def _author_among(steps: list[AppliedStep]) -> str | None:
    return next((step.sender for step in reversed(steps) if step.type in _AUTHORS_STEPS), None)


def _is_authors(
    staged: Staged, session: SessionFact, author: str | None, loop: LoopRecord, sessions: Sessions
) -> bool | None:
    """By the steps that its agent took; else by its session's, its name, or its commits."""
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
