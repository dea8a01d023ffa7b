"""Takes a workflow step under the same rules that replay applies."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from ledger.chain import Chain
from ledger.errors import ConflictError, RefusedError
from ledger.write.drafts import Draft
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded, Step

_ATTEMPTS = 100
_Result = TypeVar("_Result")


def retry_on_conflict(attempt: Callable[[], _Result], subject: str) -> _Result:
    """Run `attempt`, which reads, decides and appends, until no other writer gets in between."""
    for _ in range(_ATTEMPTS):
        with suppress(ConflictError):
            return attempt()
    raise ConflictError(f"other writers keep changing {subject}. Retry.")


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

    def attempt() -> Step:
        loaded = history.load(stream)
        step = history.rehearse(loaded, decide(loaded))
        if broken := [problem for problem in step.raised if refuses(problem)]:
            raise refusal(broken, advice(broken[0]))
        if not dry_run:
            step.receipts = chain.append(step.drafts, expect={stream: len(loaded.entries)})
        return step

    return retry_on_conflict(attempt, f"the stream {stream}")


def refusal(broken: list[Problem], advice: str) -> RefusedError:
    rules = "; ".join(f"{problem.rule}: {problem.message}" for problem in broken)
    return RefusedError(f"refused by {rules}. {advice}", code=broken[0].rule)
