"""Presents a self-review run as JSON and as text."""

from ledger.vocabulary.gate import PERSONAS, RUN_PREFIX
from loop_ledger.projections.self_review.state import GateRun, PersonaReview


def summarize(run: GateRun) -> dict[str, object]:
    return {"stream": run.stream, "run_id": run.run_id, "tier": run.tier, "outcome": run.outcome}


def describe(run: GateRun) -> list[str]:
    if run.outcome is None:
        return [f"{run.stream}: rounds not judged, as the run id does not start with {RUN_PREFIX}"]
    tier = "" if run.cap is None else f" (tier {run.tier}, cap {run.cap})"
    lines = [f"{run.stream}: {run.outcome}{tier}"]
    for number in sorted({number for _, number in run.reviews}):
        cells = (_cell(persona, run.reviews.get((persona, number))) for persona in PERSONAS)
        lines.append(f"  round {number}: {', '.join(cells)}")
    return lines


def _cell(persona: str, review: PersonaReview | None) -> str:
    name = persona.removeprefix("impl-")
    if review is None:
        return f"{name} gave no review"
    return f"{name} {'passes' if review.passes else 'fails'} ({review.score} {review.severity})"
