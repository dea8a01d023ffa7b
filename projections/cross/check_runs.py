"""What the observed runs of checks say of a commit, and of the commands that a verdict lists."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ledger.text import shorten
from ledger.vocabulary import review
from loop_ledger.projections.cross.conduct import Sessions, Tie, problem_at, tie_of
from loop_ledger.projections.cross.coverage import Head, coverage
from loop_ledger.projections.loop.facts import AppliedStep, LoopRecord
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule, Unjudged
from loop_ledger.projections.session.facts import CheckRun, SessionFact, Wanted, wanted_in
from loop_ledger.projections.session.paths import matters

CHECK_CONTRADICTED = Rule("loop.check-contradicted", VIOLATION)
"""A verdict says that a command passed, and the newest run of it that covers that commit failed."""
CHECK_UNOBSERVED = Rule("loop.check-unobserved", WARNING)
"""A verdict from a session with hooks lists a command that nobody was seen to run on that commit.
"""
CHECKS_NOT_REPLAYED = Rule("loop.checks-not-replayed", WARNING)
"""An observed author says `addressed`, and has not passed the commands that the reviewer saw fail.
"""

UNTOLD_CLAIMS = "Commands that a verdict lists, and that no observed run bears out or refutes"
UNTOLD_REPLAYS = "Commands that a reviewer saw fail, and that the author may have run unobserved"


class ObservedRun(NamedTuple):
    run: CheckRun
    stream: str
    covers: bool  # False: it may have. Runs that were on other content are never listed.


def runs_on(
    content: str | None, sessions: Iterable[SessionFact], picks: Callable[[CheckRun], bool]
) -> list[ObservedRun]:
    """Return the runs that `picks` accepts and that may have been on this content, oldest first."""
    head = Head("", content)
    found = []
    for session in sessions:
        for run in filter(picks, session.runs):
            covers = coverage(session, run, head, matters).covers
            if covers is not False:
                found.append(ObservedRun(run, session.stream, bool(covers)))
    if any(seen.run.span.start.late for seen in found):
        return sorted(found, key=lambda seen: (seen.run.span.start.at, seen.run.span.start.seq))
    return sorted(found, key=lambda seen: seen.run.span.start.seq)


def is_run_of(wanted: Wanted, run: CheckRun) -> bool:
    return run.key == wanted.key and wanted.folder in ("", run.folder)


def newest_of_each(runs: Iterable[ObservedRun]) -> list[ObservedRun]:
    """Keep the newest run of each check. In another folder or setting, it is another check."""
    newest: dict[tuple[str | None, str, str], ObservedRun] = {}
    for seen in runs:
        way = (seen.run.key, seen.run.folder, seen.run.setting)
        newest.pop(way, None)
        newest[way] = seen
    return list(newest.values())


def judge_verdicts(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
    """Hold the commands that each verdict lists against the runs that were observed."""
    judged: set[tuple[str | None, str, str]] = set()  # A correction repeats its verdict's list.
    for step in loop.steps:
        if step.type == review.Requested.TYPE:
            judged.clear()
        for command, result in step.commands:
            if (step.head, command, result) not in judged:
                judged.add((step.head, command, result))
                yield from _judge_claim(loop, step, command, result, sessions)


def judge_replays(loop: LoopRecord, sessions: Sessions) -> Iterator[Problem | Unjudged]:
    """Find failed commands that the author did not see pass before `addressed`."""
    feedback = None
    for step in loop.steps:
        if step.type == review.Feedback.TYPE:
            feedback = step
        elif step.type == review.Addressed.TYPE and feedback:
            for command in dict.fromkeys(c for c, result in feedback.commands if result == "fail"):
                yield from _judge_replay(loop, feedback, step, command, sessions)


def content_named(loop: LoopRecord, head: str | None, sessions: Sessions) -> str | None:
    """Return a commit's content id: as a hook saw it, else as the loop last recorded it."""
    commits = (made.commit for session in sessions for made in session.commits)
    seen = [commit.content for commit in commits if commit.sha == head]
    said = [step.content for step in reversed(loop.steps) if step.head == head]
    return next(filter(None, seen + said), None)


def _judge_claim(
    loop: LoopRecord, verdict: AppliedStep, command: str, result: str, sessions: Sessions
) -> Iterator[Problem | Unjudged]:
    parts = wanted_in(command) if sessions else ()
    content = content_named(loop, verdict.head, sessions)
    tie = tie_of(verdict, loop, sessions)
    said = f"{verdict.sender} says that `{shorten(command, 80)}`"
    commit = (verdict.head or "")[:12]
    is_told = bool(parts)
    is_missing = False
    for wanted in parts:
        runs = _runs_for(loop, verdict, wanted, content, sessions)
        newest = newest_of_each(runs)
        if result == "pass" and newest and all(_has(seen, "failed") for seen in newest):
            failed = newest[-1]
            if not _may_hide_a_run(
                sessions, {failed.stream, *_stream_of(tie)}, content, failed.run
            ):
                seq = failed.run.span.seq
                seen = f"its newest run on {commit} failed (entry {seq} of {failed.stream})"
                message = f"{said} passed, and {seen}"
                yield problem_at(CHECK_CONTRADICTED, loop.stream, verdict.moment, message, seq)
                return
        is_told &= any(_has(s, "passed") if result == "pass" else s.covers for s in newest)
        is_missing |= not runs and _would_show(tie, wanted, content)
    if is_missing and tie:
        claim = "passed" if result == "pass" else "was run"
        message = f"{said} {claim}, and no run of it on {commit} is in {tie.session.stream}"
        yield problem_at(CHECK_UNOBSERVED, loop.stream, verdict.moment, message, tie.seq)
    elif not is_told:
        yield Unjudged.at(loop.stream, UNTOLD_CLAIMS, [verdict.moment.seq])


def _runs_for(
    loop: LoopRecord, verdict: AppliedStep, wanted: Wanted, content: str | None, sessions: Sessions
) -> list[ObservedRun]:
    """Return the runs that the reviewer could know of, or else those until the loop ends."""
    runs = runs_on(content, sessions, lambda run: is_run_of(wanted, run))
    if before := [seen for seen in runs if not verdict.moment.precedes(seen.run.span.start)]:
        return before
    last = loop.steps[-1]
    return [seen for seen in runs if last.is_open or seen.run.span.start.precedes(last.moment)]


def _judge_replay(
    loop: LoopRecord,
    feedback: AppliedStep,
    addressed: AppliedStep,
    command: str,
    sessions: Sessions,
) -> Iterator[Problem | Unjudged]:
    parts = wanted_in(command) if sessions else ()
    tie = tie_of(addressed, loop, sessions)
    content = content_named(loop, addressed.head, sessions)
    is_told = bool(parts)
    for wanted in parts:
        newest = newest_of_each(_runs_between(feedback, addressed, wanted, content, sessions))
        if any(seen.run.result == "passed" for seen in newest):
            continue
        is_told = False
        if tie and all(seen.run.result == "failed" for seen in newest):
            if not _would_show(tie, wanted, content):
                continue
            seqs = [seen.run.span.seq for seen in newest[-1:]]
            seen = f"it failed again (entry {seqs[0]})" if seqs else "it was not run on that commit"
            message = (
                f"{addressed.sender} says that {(addressed.head or '')[:12]} addresses the "
                f"feedback in which `{shorten(command, 80)}` failed, and {seen}"
            )
            evidence = (feedback.moment.seq, tie.seq, *seqs)
            yield problem_at(CHECKS_NOT_REPLAYED, loop.stream, addressed.moment, message, *evidence)
            return
    if not is_told:
        yield Unjudged.at(loop.stream, UNTOLD_REPLAYS, [addressed.moment.seq])


def _runs_between(
    feedback: AppliedStep,
    addressed: AppliedStep,
    wanted: Wanted,
    content: str | None,
    sessions: Sessions,
) -> list[ObservedRun]:
    return [
        seen
        for seen in runs_on(content, sessions, lambda run: is_run_of(wanted, run))
        if not addressed.moment.precedes(seen.run.span.start)
        and (seen.covers or not seen.run.span.start.precedes(feedback.moment))
    ]


def _has(seen: ObservedRun, result: str) -> bool:
    return seen.covers and seen.run.result == result


def _stream_of(tie: Tie | None) -> list[str]:
    return [tie.session.stream] if tie else []


def _may_hide_a_run(
    sessions: Sessions, streams: set[str], content: str | None, after: CheckRun
) -> bool:
    own = [session for session in sessions if session.stream in streams]
    gaps = runs_on(content, own, lambda run: run.key is None)
    return any(not gap.run.span.start.precedes(after.span.start) for gap in gaps)


def _would_show(tie: Tie | None, wanted: Wanted, content: str | None) -> bool:
    """Say whether a run in that session would be on the record under these words."""
    if tie is None or not tie.call.hooked or not wanted.is_recorded:
        return False

    def may_include_it(run: CheckRun) -> bool:
        """As `make test` may run `pytest`, and `pytest --cov` does."""
        is_alike = bool(wanted.tool) and run.tool in ("", wanted.tool) and not run.part
        passed = run.kinds.get(wanted.kind or "") == "passed"
        return run.key is None or (is_alike and passed)

    return not runs_on(content, [tie.session], may_include_it)
