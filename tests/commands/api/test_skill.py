import asyncio
import inspect
import time

import pytest

from ledger import InputError, Ledger

TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def opened(project):
    with Ledger.open(actor="alice") as opened:
        yield opened


def calls(opened):
    return [event.data for event in opened.history().events(type="skill.call")]


def test_a_block_is_recorded_with_its_duration_and_further_fields(opened):
    with opened.skill("lint", stream="run/7") as fields:
        time.sleep(0.02)
        fields["model"] = "m"
    [event] = opened.history().events(stream="run/7")
    assert event.actor == "alice" and event.data.pop("duration_ms") >= 20
    assert event.data == {"skill": "lint", "ok": True, "model": "m"}


def test_an_error_passes_through_and_is_recorded_masked(opened):
    with pytest.raises(KeyError), opened.skill("deploy"):
        raise KeyError(f"bad token {TOKEN}")
    [call] = calls(opened)
    assert (call["ok"], call["reason"]) == (False, "KeyError: 'bad token [masked]'")


def test_a_failure_to_record_never_hides_the_programs_error(opened):
    with pytest.raises(KeyError) as caught, opened.skill("lint"):
        opened.close()
        raise KeyError
    assert "was not recorded" in caught.value.__notes__[0]


def test_each_call_of_a_function_is_recorded_when_it_has_ended(opened):
    @opened.skill("count")
    def count(n):
        return n and count(n - 1) + 1

    @opened.skill("wait")
    async def wait(seconds):
        await asyncio.sleep(seconds)
        return seconds

    async def scenario():
        waiting = asyncio.create_task(wait(60))
        assert await wait(0.02) == 0.02
        waiting.cancel()
        async with opened.skill("end"):
            await asyncio.wait([waiting])

    assert count(1) == 1 and count.__name__ == "count" and inspect.iscoroutinefunction(wait)
    asyncio.run(scenario())
    recorded = calls(opened)
    assert [call["ok"] for call in recorded] == [True, True, True, False, True]
    assert recorded[2]["duration_ms"] >= 19 and "CancelledError" in recorded[3]["reason"]


def test_a_generator_is_refused(opened):
    def lines():
        yield "line"

    with pytest.raises(InputError, match="generator"):
        opened.skill("lines")(lines)
