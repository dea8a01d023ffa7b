"""Chooses which of a session's prompts, calls and replies the page lists."""

from collections.abc import Callable
from itertools import groupby
from typing import Final

import msgspec
from markupsafe import Markup

from loop_ledger.projections.session.checks import Check
from loop_ledger.projections.session.state import Call, Session, Utterance
from loop_ledger.projections.session.story import checks_of, turns_of
from loop_ledger.queries.page.audits import Audit
from loop_ledger.queries.page.entries import FAILURES, ShownEntry

_SMALLEST_STEP: Final = 120  # Bytes, with its markup.
_MOST_CHECKS: Final = 6


class Step(msgspec.Struct, eq=False):
    role: str  # prompt, call or reply
    told: Call | Utterance

    @property
    def has_failed(self) -> bool:
        call = self.told
        if not isinstance(call, Call):
            return False
        results = {call.outcome, *(check.result for check in call.checks)}
        return not results.isdisjoint(FAILURES)

    @property
    def source(self) -> int | None:
        """The entry with what the fold does not keep: the whole text, or a failure's output."""
        if isinstance(self.told, Utterance):
            return self.told.seq
        return self.told.result_seq if self.has_failed else None


def steps_of(session: Session) -> list[Step]:
    """Lists each prompt, call and final reply, in order."""
    steps = []
    for prompt, turn in turns_of(session):
        if prompt:
            steps.append(Step("prompt", prompt))
        for told in turn:
            if isinstance(told, Call):
                steps.append(Step("call", told))
            elif not told.interim:
                steps.append(Step("reply", told))
    return steps


def steps_that_fit(
    audit: Audit,
    stream: str,
    steps: list[Step],
    room: int,
    render: Callable[[Step, ShownEntry | None], Markup],
) -> list[Markup | int]:
    """Renders the steps that matter most, in their order. A number stands for those left out."""
    cited = {seq for p in audit.raised.get(stream, ()) for seq in (p.seq, *p.evidence) if seq}
    wanted = _by_importance(steps, cited)[: room // _SMALLEST_STEP]
    entries = audit.read(step.source for step in wanted)
    shown = {}
    for step in wanted:
        if room < _SMALLEST_STEP:
            break
        markup = render(step, entries.get(step.source or 0))
        if (size := len(markup.encode())) <= room:
            room -= size
            shown[step] = markup
    listed: list[Markup | int] = []
    for is_shown, run in groupby(steps, shown.__contains__):
        group = list(run)
        listed += [shown[step] for step in group] if is_shown else [len(group)]
    return listed


def _by_importance(steps: list[Step], cited: set[int]) -> list[Step]:
    """Puts first the task and how it ended, then evidence, failures, prompts, and the newest."""
    task = next((step for step in steps if step.role == "prompt"), None)

    def importance(step: Step) -> tuple[int, ...]:
        seqs = {step.told.seq, getattr(step.told, "result_seq", None)}
        return (
            step is task or step is steps[-1],
            not seqs.isdisjoint(cited),
            step.has_failed,
            step.role == "prompt",
            step.role == "reply" or bool(getattr(step.told, "checks", ())),
            step.told.seq,
        )

    return sorted(steps, key=importance, reverse=True)


def newest_checks(session: Session) -> list[tuple[Call, Check]]:
    """Lists the newest run of each of the last few commands, oldest first."""
    newest: dict[str, tuple[Call, Check]] = {}
    for call, check in reversed(list(checks_of(session))):
        known = newest.setdefault(check.command, (call, check))
        if known[0] is call and check.result == "failed":  # One command may run several kinds.
            newest[check.command] = call, check
    return list(newest.values())[:_MOST_CHECKS][::-1]
