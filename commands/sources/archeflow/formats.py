"""Turns what ArcheFlow wrote, in any of its spellings, into the data of our events.

That is the lines of a log, and the small files around a run: its budget, findings and convergence.
"""

import json
import math
import re
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ledger.text import storable
from ledger.vocabulary import cycle as words
from ledger.vocabulary.base import Payload
from ledger.vocabulary.cycle import ClaimedConvergence
from loop_ledger.commands.sources.archeflow.folder import BadFileError, RunFolder, as_text, as_utf8
from loop_ledger.commands.sources.job import storable_json
from loop_ledger.projections.cycle.policy import INFO, RANK, UNKNOWN_FILE, WARNING, split_location

Fields = dict[str, Any]

SHAPE_OF_KIND: dict[str, type[Payload]] = {
    "run.start": words.RunStarted,
    "run.complete": words.RunCompleted,
    "run.merged": words.RunMerged,
    "agent.start": words.AgentStarted,
    "agent.complete": words.AgentCompleted,
    "agent.failed": words.AgentFailed,
    "agent.timeout": words.AgentFailed,
    "shadow.detected": words.ShadowDetected,
    "decision": words.ChoiceMade,
    "review.verdict": words.ReviewerVerdict,
    "evidence.downgrade": words.FindingDowngraded,
    "fix.applied": words.FixApplied,
    "wiggum.break": words.BreakCalled,
    "cycle.boundary": words.CycleBoundary,
}
# Names that mean something to the ledger, and that a source therefore may not set.
_RESERVED = (
    *("_attachments", "imported_from", "envelope", "original"),
    *("reviewers", "budget_usd", "judged", "act_version"),
)
_WORDS = re.compile(r"(?i)(?:no[nt][ -])?[a-z]+").findall  # `non-critical` is no severity.


def parse_json(text: str) -> object:
    """Parse JSON, or raise ValueError. Lone surrogates, NaN and infinity are replaced."""
    try:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(text)
        return storable_json(json.loads(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def data_of(line: Fields) -> Fields:
    data = line.get("data")
    return data if isinstance(data, dict) else {}


def role_of(line: Fields) -> str | None:
    names = (data_of(line).get("archetype"), line.get("agent"))
    return next((name.lower() for name in names if name and isinstance(name, str)), None)


def decision_of(data: Fields) -> object:
    decision = data.get("decision") or data.get("next_action")
    if decision is None and data.get("met") is True:
        return "merge"
    return "cycle_back" if decision == "continue" else decision


def event_of(line: Fields) -> tuple[type[Payload], Fields]:
    """Turn a log line into an event. Values that had to change are kept under `original`."""
    given = data_of(line)
    shape = SHAPE_OF_KIND.get(line["type"], words.OtherLine)
    if shape is words.BreakCalled and given.get("wiggum_break") is False:
        shape = words.OtherLine
    data = {name: value for name, value in given.items() if name not in _RESERVED}
    if "role" in shape.__struct_fields__ and (role := role_of(line)):
        data["role"] = role
    respelled = _respelled(shape, line, data)
    data = fitted(shape, data | {name: v for name, v in respelled.items() if v is not None})
    if original := {name: v for name, v in given.items() if name not in data or data[name] != v}:
        data["original"] = original
    skipped = ("ts", "run_id", "seq", "data") if given else ("ts", "run_id", "seq")
    return shape, data | {"envelope": {k: v for k, v in line.items() if k not in skipped}}


def fitted(shape: type[msgspec.Struct], data: Fields) -> Fields:
    """Drop the values that `shape` would refuse from `data`. Quoted numbers become numbers."""
    with suppress(msgspec.ValidationError):
        msgspec.convert(data, shape)
        return data
    kept = dict(data)
    for field in msgspec.structs.fields(shape):
        value = kept.pop(field.name, None)
        # ArcheFlow's budget counts no quoted cost, so neither may ours.
        may_be_quoted = isinstance(value, str) and field.name != "estimated_cost_usd"
        for reading in (value, _unquoted(value)) if may_be_quoted else (value,):
            with suppress(msgspec.ValidationError):
                msgspec.convert(reading, field.type)
                if reading is not None:
                    kept[field.name] = reading
                break
    return kept


def listed_finding(entry: Fields) -> Fields:
    """Read one entry of a findings file."""
    fields = entry | {"severity": _severity(entry.get("severity"))}
    source = entry.get("source")
    if isinstance(source, str):
        fields["source"] = [name.strip() for name in source.replace("+", ",").split(",")]
    fields = fitted(words.Consolidated, fields)
    if "id" not in fields:
        place = split_location(fields.get("file") or str(entry.get("location") or UNKNOWN_FILE))
        fields["id"] = f"{place[0]}:{fields.get('category') or 'quality'}"
    return fields


def _respelled(shape: type[Payload], line: Fields, data: Fields) -> Fields:
    """Return the fields that this kind of line may spell in other ways, in our spelling."""
    match shape:
        case words.RunStarted:
            config = data.get("config")
            team = data.get("team")
            limit = config.get("max_cycles") if isinstance(config, dict) else None
            names = [name.strip() for name in team.split(",")] if isinstance(team, str) else None
            return {"max_cycles": data.get("max_cycles") or limit, "team": names}
        case words.AgentCompleted if "tokens" not in data:
            parts = (_unquoted(data.get(name)) for name in ("tokens_input", "tokens_output"))
            return {"tokens": sum(part for part in parts if type(part) is int) or None}
        case words.ShadowDetected:
            number = data.get("cycle")
            return {"cycle": line.get("cycle") if number is None else number}
        case words.ReviewerVerdict:
            verdict = data.get("verdict")
            findings = data.get("findings")
            if not isinstance(findings, list):  # One finding, or a count of them.
                findings = (
                    [findings] if isinstance(findings, dict) and "severity" in findings else []
                )
            return {
                "role": role_of(line) or "unknown",
                "verdict": verdict if verdict and isinstance(verdict, str) else "none",
                "findings": [_reported(finding) for finding in findings],
            }
        case words.FixApplied if isinstance(data.get("source"), str):
            return {"source": data["source"].lower()}
        case words.CycleBoundary:
            claim = data.get("convergence")
            claim = fitted(words.ClaimedConvergence, claim) if isinstance(claim, dict) else None
            return {"decision": decision_of(data), "convergence": claim}
        case words.OtherLine:
            return {"kind": line["type"]}
    return {}


def _reported(finding: object) -> Fields:
    fields = finding if isinstance(finding, dict) else _from_text(str(finding))
    fields = fields | {"severity": _severity(fields.get("severity"))}
    file = fields.get("file")
    line = fields.get("line")
    if not fields.get("location") and isinstance(file, str):
        fields["location"] = f"{file}:{line}" if line else file
    return fitted(words.Reported, fields)


def _from_text(text: str) -> Fields:
    """Read a finding that was logged as `CRITICAL: title`."""
    return {"severity": "".join(_WORDS(text)[:1]), "description": text}


def _severity(written: object) -> str:
    """Take the first word that is a severity, so that `High (critical)` is CRITICAL."""
    named = (WARNING if word == "BUG" else word for word in _WORDS(str(written).upper()))
    return next((word for word in named if word in RANK), INFO)


def _unquoted(value: object) -> object:
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(value, type=int | float) if isinstance(value, str) else value
    return None


def budget_in(path: Path, content: bytes) -> float | None:
    try:
        config = yaml.safe_load(as_text(as_utf8(path, content)))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" (line {mark.line + 1})" if mark else ""
        raise BadFileError(path, f"is not valid YAML{where}") from None
    # Quoted digits count too, as they do for ArcheFlow's shell scripts.
    with suppress(KeyError, TypeError, ValueError):
        budget = float(str(config["costs"]["budget_usd"]))
        return budget if math.isfinite(budget) and budget > 0 else None
    return None


def findings_in(path: Path, content: bytes) -> list[Fields]:
    entries = _json_in(path, content)
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise BadFileError(path, "is not a JSON array of findings")
    return [listed_finding(entry) for entry in entries]


def convergence_in(path: Path, content: bytes) -> Fields:
    fields = _json_in(path, content)
    if not isinstance(fields, dict):
        raise BadFileError(path, "is not a JSON object")
    return fitted(ClaimedConvergence, fields)


def archive_listing(folder: RunFolder, cycle: int) -> Fields | None:
    """Return the data of an `archive.stored`, if the cycle's archive holds anything."""
    files = []
    archive = folder.archive(cycle)
    for path in folder.files(archive):
        try:
            with path.open("rb") as file:
                digest = file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise BadFileError(path, f"cannot be read ({error.strerror})") from None
        files.append({"path": storable(path.name), "sha256": digest})
    return {"path": folder.project_path(archive), "cycle": cycle, "files": files} if files else None


def _json_in(path: Path, content: bytes) -> object:
    try:
        return parse_json(as_text(as_utf8(path, content)))
    except ValueError as error:
        raise BadFileError(path, f"is not valid JSON ({error})") from None
