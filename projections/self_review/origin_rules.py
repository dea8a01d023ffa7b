"""The rules about where a run's events come from. They apply to planning runs too."""

from collections.abc import Iterator
from typing import Any

from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule
from loop_ledger.projections.self_review.state import Fields

CHAIN_INVALID = Rule("gate.chain-invalid", VIOLATION)
IDENTITY_MISMATCH = Rule("gate.identity-mismatch", VIOLATION)
KEY_MISMATCH = Rule("gate.key-mismatch", VIOLATION)
UNSEALED = Rule("gate.unsealed", WARNING)
EPOCH_CHANGED = Rule("gate.epoch-changed", WARNING)


def judge_identities(run_id: str, steps: list[tuple[Event, Fields]]) -> Iterator[Problem]:
    """An import states all four fields on each line. Our own events may leave any of them out."""
    expected: dict[str, Any] = {"run_id": run_id}
    for event, fields in steps:
        if type(fields.identity) is not dict:
            continue
        faults = [
            f"{name} is {value}; expected {expected[name]}"
            for name, value in fields.identity.items()
            if name in ("run_id", "okr_id", "intent_thread_uuid", "phase")
            and (value is not None or event.imported_from)
            and expected.setdefault(name, value) != value
        ]
        if faults:
            yield IDENTITY_MISMATCH.at(event, ", and ".join(faults))


def judge_keys(steps: list[tuple[Event, Fields]]) -> Iterator[Problem]:
    epoch = None
    for event, fields in steps:
        if (line := fields.imported_from) is None or line.epoch is None:
            continue
        if line.embedded_key not in (None, line.epoch_key):
            message = f"the line embeds key {line.embedded_key}; its key file has {line.epoch_key}"
            yield KEY_MISMATCH.at(event, message)
        if epoch not in (None, line.epoch):
            message = f"the signing key changes from epoch {epoch} to epoch {line.epoch}"
            yield EPOCH_CHANGED.at(event, message)
        epoch = line.epoch
