"""Takes a workflow step under the same rules that replay applies."""

from collections.abc import Callable, Sequence

from ledger.chain import Chain
from ledger.errors import ConflictError, RefusedError
from ledger.write.drafts import Draft
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded, Step

ATTEMPTS = 100


def take_step(
    chain: Chain,
    stream: str,
    decide: Callable[[Loaded], Sequence[Draft]],
    *,
    dry_run: bool = False,
    refuses: Callable[[Problem], bool] = lambda problem: problem.fails,
    advice: Callable[[Problem], str] = lambda _: "Run `ledger replay` to see where it stands.",
) -> Step:
    """Load `stream`, decide, and append at the version that was read.

    `decide` runs again after a conflict, so it must have no effects. It returns no drafts if the
    step was taken before. A step that would raise a problem that `refuses` picks is refused.
    """
    history = ResumedHistory(chain)
    for _ in range(ATTEMPTS):
        loaded = history.load(stream)
        step = history.rehearse(loaded, decide(loaded))
        if broken := [problem for problem in step.raised if refuses(problem)]:
            raise refusal(broken, advice(broken[0]))
        if dry_run:
            return step
        try:
            step.receipts = chain.append(step.drafts, expect={stream: len(loaded.entries)})
        except ConflictError:
            continue
        return step
    raise ConflictError(f"other writers keep changing the stream {stream}. Retry.")


def refusal(broken: list[Problem], advice: str) -> RefusedError:
    rules = "; ".join(f"{problem.rule}: {problem.message}" for problem in broken)
    return RefusedError(f"refused by {rules}. {advice}", code=broken[0].rule)
