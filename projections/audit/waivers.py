"""Marks the problems that a human has accepted."""

from ledger.format.trust import TRUST_STREAM
from ledger.vocabulary.common import ProblemWaived
from loop_ledger.projections.audit.admission import TrustFacts
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import Problem

# A waiver stands in its problem's stream. The trust stream takes none, so it has this companion.
TRUST_WAIVERS = TRUST_STREAM + "/waivers"


def waiver_stream(stream: str) -> str:
    return TRUST_WAIVERS if stream == TRUST_STREAM else stream


def apply_waivers(problems: list[Problem], events: list[Event], facts: TrustFacts) -> None:
    waivers: dict[tuple[str, str, int | None], list[int]] = {}
    for event in events:
        if event.type != ProblemWaived.TYPE or facts.is_suspect(event):
            continue
        if waiver := event.read(ProblemWaived):
            waivers.setdefault((event.stream, waiver.rule, waiver.seq), []).append(event.seq)
    for problem in problems:
        seqs = waivers.get((waiver_stream(problem.stream), problem.rule, problem.seq), ())
        # Nobody can accept a problem before it has happened.
        known_at = max(problem.seq or 0, problem.raised_by)
        problem.waived_by = next((seq for seq in seqs if seq > known_at), None)
