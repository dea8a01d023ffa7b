import pytest

from tests.forge import Forge
from tests.projections.loop.histories import lgtm, request, step

START, SOON, LATE, NEXT_YEAR = (
    f"{time}:00.000000Z"
    for time in ("2026-01-15T09:00", "2026-01-15T09:05", "2026-01-15T09:30", "2027-01-15T09:00")
)


def replayed(*entries, until=None):
    """Each entry is a pull request, a step, its `recorded_at` and perhaps another `occurred_at`."""
    forge = Forge(alice="agent", bob="agent")
    for pr, (actor, event_type, data), recorded_at, *claimed in entries:
        times = {"recorded_at": recorded_at, "occurred_at": (claimed or [recorded_at])[0]}
        forge.add(actor, event_type, f"loop/p/acme/shop/{pr}", data, **times)
    return forge.history(until=until)


WAITING = (7, request(), START)
OTHER = (8, request(pr=8, max_runtime_s_reviewer=10**9), START)
NOTE = step("alice", "note", body="Hello")


@pytest.mark.parametrize(
    ("later", "is_overdue"),
    [
        ([(8, NOTE, LATE)], True),
        ([(8, NOTE, SOON)], False),
        ([(8, NOTE, SOON, NEXT_YEAR), (8, NOTE, SOON)], False),  # A wrong claim.
        ([(8, NOTE, NEXT_YEAR), (8, NOTE, SOON)], False),  # A wrong clock, then a right one.
        ([(8, NOTE, NEXT_YEAR)], False),  # A wrong clock, or a quiet year.
        ([(8, NOTE, NEXT_YEAR), (8, NOTE, NEXT_YEAR)], True),
    ],
)
def test_a_deadline_passes_only_by_a_time_that_can_be_believed(later, is_overdue):
    rules = [problem.rule for problem in replayed(WAITING, OTHER, *later).problems]
    assert rules == (["loop.review-overdue"] if is_overdue else [])


def test_until_a_time_keeps_the_request_of_a_verdict_whatever_its_clock():
    result = replayed((7, request(), NEXT_YEAR), (7, lgtm(), SOON), (7, NOTE, LATE), until=SOON)
    loop = result.load("loop/p/acme/shop/7").audit.states["loops"]
    assert ([taken.kind for taken in loop.timeline], result.problems) == (["requested", "lgtm"], [])
