"""When a deadline has passed. The time comes from the history itself, and never from a clock."""

from loop_ledger.projections.loop.policy import DAY, later
from loop_ledger.projections.model.problems import Problem


def present(clock: str, last_recorded: list[str]) -> str:
    """The time that a history has surely reached, so that one wrong clock makes nobody late.

    `clock` is the time of its newest loop input, and `last_recorded` the `recorded_at` of its last
    two entries. A later entry refutes a clock that ran ahead. The last entry has none after it, so
    if it leaps by more than a day, it waits for the next.
    """
    if not last_recorded:
        return clock
    before = last_recorded[0]
    last = last_recorded[-1]
    return min(clock, before if last > later(before, DAY) else last)


def standing(problems: list[Problem], now: str) -> list[Problem]:
    """Leaves out the deadlines that have not passed."""
    return [problem for problem in problems if problem.due is None or problem.due < now]
