"""`ledger skill`: answers as research-runner's self-review skills do, and records the call."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError, explain
from ledger.files.location import find_folder
from ledger.format import jsondata
from ledger.format.entry import MAX_DATA_SIZE
from ledger.text import printable, shorten, storable
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.gate import RUN_PREFIX, as_round
from ledger.vocabulary.judged import Judged
from ledger.write.drafts import make_draft
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources import javascript
from loop_ledger.commands.terminal.console import write
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.workflow import Stream
from loop_ledger.projections.self_review.fold import TYPES, fold
from loop_ledger.projections.self_review.policy import (
    CAP_OF_TIER,
    PERSONA_OF_SKILL,
    cap_of,
    gate_stream,
)

MAX_REQUEST = MAX_DATA_SIZE
_VARIABLES = {
    "run_id": "RUN_ID",
    "okr_id": "OKR_ID",
    "intent_thread_uuid": "INTENT_THREAD_UUID",
    "phase": "PHASE",
}


class GateAnswer(msgspec.Struct):
    output: dict[str, Any]
    warning: str | None = None  # Set if the call should have been recorded, and was not.

    @property
    def line(self) -> bytes:
        return javascript.stringify(self.output).encode() + b"\n"


def answer_on_standard_streams(skill: str, asker: str | None = None) -> int:
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    request = sys.stdin.buffer.read(MAX_REQUEST + 1) if is_piped else b""
    answer = call_gate(skill, request, os.environ, asker or os.environ.get("LEDGER_AS"))
    if answer.warning and sys.stderr is not None:
        print(answer.warning, file=sys.stderr, flush=True)
    write(answer.line)
    return 0 if answer.output["ok"] else 1


def ask_gate(
    skill: str, okr_id: str, run_id: str, tier: str, round: int, asker: str | None
) -> GateAnswer:
    request = {"okrId": okr_id, "runId": run_id, "tier": tier, "round": round}
    return call_gate(skill, jsondata.encode(request), os.environ, asker)


def call_gate(
    skill: str, request: bytes, environment: Mapping[str, str], asker: str | None = None
) -> GateAnswer:
    """Answer whether a round may start, and record that answer if there is a ledger."""
    started = time.monotonic()
    if skill not in PERSONA_OF_SKILL:
        return GateAnswer(_failure(f"unknown-skill: use {' or '.join(PERSONA_OF_SKILL)}"))
    try:
        if len(request) > MAX_REQUEST:
            raise ValueError("the input is over 1 MiB")
        text = request.decode(errors="replace")
        given = javascript.parse(text if text.strip(javascript.WHITESPACE) else "{}")
    except ValueError as error:
        return GateAnswer(_failure(f"bad-stdin-json: {error}"))
    answer = GateAnswer(_answer(PERSONA_OF_SKILL[skill], given, environment))
    facts = answer.output.get("auditMetadata") or {"reason": answer.output["reason"]}
    facts = facts | {"skill": skill, "ok": answer.output["ok"]}
    facts["duration_ms"] = int((time.monotonic() - started) * 1000)
    if asker:
        facts["asked_by"] = shorten(asker, 64)
    if answer.output["ok"] and isinstance(given, dict):
        facts["tier"] = given["tier"].lower()  # The answer has `unknown` for one that is.
    try:
        if _record(facts, given if isinstance(given, dict) else {}, environment):
            answer.output["converged"] = True
    except LedgerError as error:
        answer.warning = printable(f"::warning::{skill} was not recorded: {explain(error)}")
    return answer


def _answer(persona: str, given: object, environment: Mapping[str, str]) -> dict[str, Any]:
    if not isinstance(given, dict):
        return _failure("bad-input: expected an object with okrId, runId, tier and round")
    for name in ("okrId", "runId", "tier"):
        if not (isinstance(given.get(name), str) and given[name]):
            return _failure(f"bad-input: {name} must be a string that is not empty")
    number = given.get("round", 0)
    if as_round(number) is None:
        return _failure("bad-input: round must be a whole number from 1")
    if not given["runId"].startswith(RUN_PREFIX):
        return _failure(f"runid-not-impl: {shorten(given['runId'])} must start with {RUN_PREFIX}")
    tier = given["tier"].lower() if given["tier"].lower() in CAP_OF_TIER else "unknown"
    cap = cap_of(tier)
    path = f".cheshire/prompts/implementation/{persona.removeprefix('impl-')}-review.md"
    pack = _read_pack(Path(environment.get("REPO_PATH") or ".", path))
    common = {"persona": persona, "phase": "implementation", "tier": tier}
    return {
        "ok": True,
        **common,
        "maxAutoRounds": cap,
        "round": number,
        "shouldProceed": number <= cap,
        "promptPack": pack or "",
        "promptPackPath": path,
        "promptPackFound": pack is not None,
        "auditMetadata": {
            **common,
            "max_auto_rounds": cap,
            "round": number,
            "should_proceed": number <= cap,
            "prompt_pack_path": path,
            "prompt_pack_found": pack is not None,
        },
    }


def _failure(reason: str) -> dict[str, Any]:
    return {"ok": False, "reason": reason}


def _read_pack(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_bytes().decode(errors="replace")
    return None


def _record(facts: dict[str, Any], given: dict[str, Any], environment: Mapping[str, str]) -> bool:
    """Record a call, with the files that it is about. Return whether the run has converged."""
    named = {field: environment.get(variable) for field, variable in _VARIABLES.items()}
    if (folder := find_folder()) is None:
        if named["run_id"] or os.environ.get("LEDGER_DIR"):  # Someone expects a record.
            raise InputError("there is no ledger. Run `ledger init`, or check LEDGER_DIR.")
        return False
    if not named["run_id"]:
        named |= {"run_id": given.get("runId"), "okr_id": named["okr_id"] or given.get("okrId")}
    identity = {name: storable(text) for name, text in named.items() if text and type(text) is str}
    if "run_id" not in identity:
        raise InputError("neither RUN_ID nor the input names the run. Pass runId.")
    fields = {name: storable(v) if isinstance(v, str) else v for name, v in facts.items()}
    fields = ledger_masker().data(fields)
    fields |= {"emitted_by": "runtime", "identity": identity}
    judged = _judged_in(Path(environment.get("REPO_PATH") or ".")) if facts["ok"] else None
    if judged:
        fields["judged"] = msgspec.to_builtins(judged)
    with Chain(folder) as chain:
        stream = gate_stream(identity["run_id"])
        if facts["ok"] and facts["round"] > 1 and _has_converged(chain, stream, facts, judged):
            fields["converged"] = True
        actor = chain.name_with_role("runtime")
        data = javascript.stringify(fields).encode()
        chain.append([make_draft(SkillCall.TYPE, stream=stream, actor=actor, data=data)])
    return "converged" in fields


def _judged_in(folder: Path) -> Judged | None:
    place = Path(os.path.realpath(folder))
    if not any(os.path.exists(each / ".git") for each in (place, *place.parents)):
        return None
    from loop_ledger.commands.workflows.judged import judged_now  # Slow to load.

    return judged_now(place)


def _has_converged(chain: Chain, stream: str, facts: dict[str, Any], now: Judged | None) -> bool:
    """Whether both personas passed an earlier round, and no file is known to have changed since.

    It folds the run alone, since a whole audit takes longer to load than a call may last.
    """
    events = [
        Event(h.seq, stream, h.version, h.type, h.actor, e.role, h.key, h.occurred_at, e.data)
        for e in chain.reader.stream(stream)
        if (h := e.header).type in TYPES and e.data and e.role != "importer"
    ]
    first_agent = next((event.actor for event in events if event.role == "agent"), None)
    if (folded := fold(Stream(stream, events, first_agent))) is None:
        return False
    run = folded.state
    has_changed = now is not None and not all(then.includes(now) for then in run.judged)
    return run.outcome == "converged" and run.last_round < facts["round"] and not has_changed
