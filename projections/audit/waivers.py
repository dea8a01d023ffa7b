"""Marks the problems that a human has accepted."""

from collections.abc import Callable

import msgspec

from ledger.format.trust import TRUST_STREAM
from ledger.vocabulary.common import ProblemWaived
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem

# A waiver stands in its problem's stream. The trust stream takes none, so it has this companion.
TRUST_WAIVERS = TRUST_STREAM + "/waivers"


def waiver_stream(stream: str) -> str:
    return TRUST_WAIVERS if stream == TRUST_STREAM else stream


class Waiver(msgspec.Struct, gc=False):
    seq: int  # Of the waiver itself.
    stream: str
    rule: str
    first: int | None  # None for a problem that names no entry.
    last: int | None

    def covers(self, seq: int | None) -> bool:
        if seq is None or self.first is None or self.last is None:
            return seq == self.first
        return self.first <= seq <= self.last


def read_waivers(admitted: list[Event], is_suspect: Callable[[Event], bool]) -> list[Waiver]:
    return [
        Waiver(event.seq, event.stream, waiver.rule, waiver.seq, waiver.through)
        for event in admitted
        if event.type == ProblemWaived.TYPE
        and not is_suspect(event)
        and (waiver := event.read(ProblemWaived))
    ]


def apply_waivers(problems: list[Problem], waivers: list[Waiver]) -> None:
    if not waivers:
        return
    ranges = [waiver for waiver in waivers if waiver.last is not None]
    singles: dict[int | None, list[Waiver]] = {}
    for waiver in waivers:
        if waiver.last is None:
            singles.setdefault(waiver.first, []).append(waiver)
    for problem in problems:
        place = (waiver_stream(problem.stream), problem.rule)
        known_at = problem.known_at
        seqs = [
            waiver.seq
            for waiver in (*singles.get(problem.seq, ()), *ranges)
            if (waiver.stream, waiver.rule) == place
            and waiver.covers(problem.seq)
            and waiver.seq > known_at
        ]
        problem.waived_by = min(seqs, default=None)
