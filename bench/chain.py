"""The chain at 100,000 events: whole processes, against bare Ed25519 on one core."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import msgspec

from bench.floors import (
    BARE_IMPORTS,
    checking_rate,
    checking_rate_on_two_cores,
    signing_rate,
    skill_call,
)
from bench.harness import Result, Scratch, interleaved, scaled
from bench.mix import mixed_ledger

EMIT = ("emit", "skill.call", "--stream", "run/7", "--as", "alice")
EMIT += ("--data", msgspec.json.encode(skill_call(1)).decode())


def measure(folder: Path) -> Iterator[Result]:
    events = scaled(100_000)
    ledger = mixed_ledger(folder, events)
    rates = interleaved(
        11,
        bare=checking_rate,
        verify=lambda: events / ledger.ledger("verify"),
        checkpoint=lambda: events / ledger.ledger("checkpoint"),
        replay=lambda: events / ledger.ledger("replay", codes=(0, 1)),
    )
    for name, target in (("verify", 10), ("replay", 5)):
        detail = f"{rates[name]:,.0f} against {rates['bare']:,.0f} a second"
        yield Result(
            f"`{name}` / bare checks", rates[name] / rates["bare"], detail, at_least=target
        )
    detail = f"{events / rates['checkpoint']:.2f} s against {events / rates['verify']:.2f} s"
    ratio = rates["verify"] / rates["checkpoint"]
    yield Result("`checkpoint` time / `verify` time", ratio, detail, at_most=1.3)

    rates = interleaved(
        5,
        bare=checking_rate,
        both=checking_rate_on_two_cores,
        every=lambda: events / ledger.ledger("verify", "--every-signature"),
    )
    detail = f"{rates['every']:,.0f} against {rates['bare']:,.0f} a second"
    ratio = rates["every"] / rates["bare"]
    yield Result("`--every-signature` / bare checks", ratio, detail, at_least=1.6)
    detail = f"{rates['both']:,.0f} against {rates['bare']:,.0f} a second"
    yield Result("bare checks on two cores / on one", rates["both"] / rates["bare"], detail)
    yield from _batches(folder, events)

    small = Scratch(folder / "single")
    times = interleaved(
        41,
        bare=lambda: small.python(BARE_IMPORTS),
        emit=lambda: small.ledger(*EMIT),
    )
    detail = f"{times['emit'] * 1000:.0f} ms against {times['bare'] * 1000:.0f} ms"
    yield Result("one `emit` / bare imports", times["emit"] / times["bare"], detail, at_most=1.25)


def _batches(folder: Path, events: int) -> Iterator[Result]:
    """Twenty streams are open at a time, and each gets fifty events."""
    numbers = count()

    def batch_rate(*, with_ids: bool) -> float:
        ledger = Scratch(folder / f"batch-{next(numbers)}")
        lines = (
            {"type": "skill.call", "stream": f"run/{n // 1000}-{n % 20}", "data": skill_call(n)}
            | ({"id": f"call-{n}"} if with_ids else {})
            for n in range(events)
        )
        file = ledger.path / "batch"
        file.write_bytes(msgspec.json.Encoder().encode_lines(lines))
        return events / ledger.ledger("emit", "--batch", "--as", "alice", stdin=file)

    rates = interleaved(
        5,
        bare=signing_rate,
        plain=lambda: batch_rate(with_ids=False),
        ids=lambda: batch_rate(with_ids=True),
    )
    for kind, label in (("plain", "`emit --batch`"), ("ids", "`emit --batch` with ids")):
        detail = f"{rates[kind]:,.0f} against {rates['bare']:,.0f} a second"
        yield Result(f"{label} / bare signing", rates[kind] / rates["bare"], detail, at_least=0.4)
