"""Marks the problems that a human has accepted."""

from ledger.trust import TRUST_STREAM
from ledger.vocabulary.common import ProblemWaived
from loop_ledger.projections.admission import TrustFacts
from loop_ledger.projections.event import Event
from loop_ledger.projections.problems import Problem

# A waiver stands in its problem's stream. The trust stream takes none, so it has this companion.
TRUST_WAIVERS = TRUST_STREAM + "/waivers"


def waiver_stream(stream: str) -> str:
    return TRUST_WAIVERS if stream == TRUST_STREAM else stream


def apply_waivers(problems: list[Problem], events: list[Event], facts: TrustFacts) -> None:
    waivers: dict[tuple[str, str, int | None], int] = {}
    for event in events:
        if event.type != ProblemWaived.TYPE or facts.is_suspect(event):
            continue
        # Nobody can accept a problem before it has happened.
        if (waiver := event.read(ProblemWaived)) and (waiver.seq or 0) < event.seq:
            waivers.setdefault((event.stream, waiver.rule, waiver.seq), event.seq)
    for problem in problems:
        problem.waived_by = waivers.get((waiver_stream(problem.stream), problem.rule, problem.seq))
