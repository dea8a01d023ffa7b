"""Reads a verdict given as JSON: in our own schema, by Codex's review, or by Codex's plugin."""

import os
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import shorten
from loop_ledger.commands.sources.reviews.model import (
    APPROVED,
    REJECTED,
    Disposition,
    Reading,
    ReviewFinding,
    UnreadableError,
)
from loop_ledger.commands.sources.reviews.scale import UNRATED, Grade, grade_of, rating_in_value
from loop_ledger.commands.sources.reviews.verdicts import stance_of
from loop_ledger.queries.git.repository import top_of

_OPENS_AS_JSON = re.compile(r"\s*+(?:```(?:json)?\s++)?(?:\{|\[\s*+[{\]])").match
_FENCED = re.compile(r"```\w*+\s(.*)```", re.DOTALL).fullmatch
_PRIORITY_TAG = re.compile(r"\s*+\[(P[0-3])\]\s*+").match
_Line = Annotated[int, Meta(ge=0, le=10**9)]


class Finding(msgspec.Struct):
    """One thing that is wrong with the change."""

    severity: Annotated[
        Literal["P0", "P1", "P2", "P3"],
        Meta(description="P0 and P1 block the merge. P2 should be fixed. P3 is a nit."),
    ]
    title: Annotated[str, Meta(description="What is wrong, in one line.")]
    body: Annotated[str, Meta(description="Why it is wrong, the evidence, and how to fix it.")]
    file: Annotated[str | None, Meta(description="The path from the repository's root.")]
    line: Annotated[int | None, Meta(description="The first line concerned.")]
    category: Annotated[
        str | None, Meta(description="Such as security, reliability, design, quality or testing.")
    ]
    id: Annotated[
        str | None, Meta(description="The id that an earlier round gave it. Null if it is new.")
    ]
    status: Annotated[
        Disposition, Meta(description="Only an earlier round's finding can be fixed or withdrawn.")
    ]


class Verdict(msgspec.Struct):
    """A reviewer's verdict on a change. `ledger schema verdict` prints this."""

    verdict: Annotated[
        Literal["approve", "request_changes"],
        Meta(description="Approve only if no P0 or P1 finding is open."),
    ]
    summary: Annotated[str, Meta(description="The reason, in a few sentences.")]
    findings: list[Finding]


class _GivenFinding(msgspec.Struct, forbid_unknown_fields=True):
    """Our schema's finding or the plugin's. An unknown key may hide bad news, so it is refused."""

    severity: str
    title: str
    body: str | None = None
    file: str | None = None
    line: _Line | None = None
    category: str | None = None
    id: str | None = None
    status: Disposition | None = None
    # The plugin's own.
    line_start: _Line | None = None
    line_end: _Line | None = None
    recommendation: str | None = None
    confidence: Any = None


class _GivenVerdict(msgspec.Struct, forbid_unknown_fields=True):
    verdict: str
    findings: list[_GivenFinding]
    summary: str | None = None
    next_steps: list[str] = []


class _CodexLines(msgspec.Struct):
    start: _Line
    end: _Line | None = None


class _CodexLocation(msgspec.Struct):
    absolute_file_path: str
    line_range: _CodexLines | None = None


class _CodexFinding(msgspec.Struct):
    title: str
    body: str = ""
    priority: Literal[0, 1, 2, 3] | None = None
    code_location: _CodexLocation | None = None


class _CodexReview(msgspec.Struct):
    findings: list[_CodexFinding]
    overall_correctness: str
    overall_explanation: str = ""


def is_json(text: str) -> bool:
    return bool(_OPENS_AS_JSON(text))


def answer_in(text: str) -> Any:
    """Parse JSON, and take the reviewer's answer out of what its host printed around it.

    The answer is a string if the reviewer wrote Markdown.
    """
    fenced = _FENCED(text.strip())
    try:
        data: Any = jsondata.parse_strictly((fenced[1] if fenced else text).encode())
    except InputError as error:
        raise UnreadableError(f"it is not one JSON value: {error.message.rstrip('.')}") from None
    if isinstance(data, list) and data and _is_claudes_result(data[-1]):  # With --verbose.
        data = data[-1]
    if _is_claudes_result(data):
        if data.get("is_error") or data.get("subtype", "success") != "success":
            why = data.get("result") or data.get("subtype")
            raise UnreadableError(f"Claude Code ended with an error: {shorten(str(why))}")
        data = data.get("structured_output") or data.get("result") or ""
    elif isinstance(data, dict) and {"result", "parseError"} <= data.keys():  # Codex's plugin.
        if data["result"] is None:
            raise UnreadableError(f"Codex gave no verdict: {shorten(str(data['parseError']))}")
        data = data["result"]
    return answer_in(data) if isinstance(data, str) and is_json(data) else data


def _is_claudes_result(data: Any) -> bool:
    return isinstance(data, dict) and data.get("type") == "result"


def is_verdict(data: Any) -> bool:
    """Tell the shapes that are read here from an OACP packet, whose findings have no body."""
    if not isinstance(data, dict) or "overall_correctness" in data:
        return isinstance(data, dict)
    findings = data.get("findings")
    if "verdict" not in data or not isinstance(findings, list):
        return False
    if not findings:
        has_summary_block = isinstance(data.get("summary"), dict)
        return not has_summary_block and data.keys() <= set(_GivenVerdict.__struct_fields__)
    return any(
        "blocking" not in each and ("body" in each or "recommendation" not in each)
        for each in findings
        if isinstance(each, dict)
    )


def read_verdict(data: Any) -> Reading:
    """Read parsed JSON. An approval with an open P0 or P1 finding is a rejection."""
    try:
        if isinstance(data, dict) and "overall_correctness" in data:
            reading = _from_codex(msgspec.convert(data, _CodexReview, strict=False))
        else:
            reading = _from_schema(msgspec.convert(data, _GivenVerdict, strict=False))
    except msgspec.ValidationError as error:
        raise UnreadableError(f"it is no verdict: {shorten(str(error), 200)}") from None
    for number, finding in enumerate(reading.findings, 1):
        if not finding.title:
            raise UnreadableError(f"finding {number} has an empty title")
    blocker = next((finding for finding in reading.findings if finding.blocks), None)
    if blocker and reading.verdict == APPROVED:
        reading.verdict = REJECTED
        reading.notices.append(
            f"it approves, but its {blocker.grade.tier} {shorten(blocker.title)!r} blocks"
        )
    return reading


def _from_schema(given: _GivenVerdict) -> Reading:
    reading = _with_verdict(given.verdict, "\n\n".join([given.summary or "", *given.next_steps]))
    for number, each in enumerate(given.findings, 1):
        mark = rating_in_value(each.severity, 0, 0)
        if mark is None:
            severity = shorten(each.severity)
            raise UnreadableError(f"finding {number} has the unknown severity {severity!r}")
        finding = _placed(mark.grade, each.title, each.file, each.line or each.line_start)
        finding.body = each.body or ""
        finding.fix = each.recommendation or ""
        finding.category = each.category or ""
        finding.id = each.id or None
        finding.disposition = each.status or "open"
        if finding.id or finding.disposition == "open":
            reading.findings.append(finding)
        else:
            reading.notices.append(f"finding {number} is {each.status} and has no id: left out")
    return reading


def _from_codex(given: _CodexReview) -> Reading:
    reading = _with_verdict(given.overall_correctness, given.overall_explanation)
    for number, each in enumerate(given.findings, 1):
        tag = _PRIORITY_TAG(each.title)
        tiers = [tag[1]] if tag else []
        if each.priority is not None:
            tiers.append(f"P{each.priority}")
        if not tiers:
            reading.notices.append(f"finding {number} has no priority, so it counts as P2")
        place = each.code_location
        finding = _placed(
            grade_of(min(tiers)) if tiers else UNRATED,
            each.title[tag.end() :] if tag else each.title,
            place.absolute_file_path if place else None,
            place.line_range.start if place and place.line_range else None,
        )
        finding.body = each.body
        reading.findings.append(finding)
    return reading


def _with_verdict(word: str, summary: str) -> Reading:
    reading = Reading(summary=summary.strip())
    stance = REJECTED if word == "needs-attention" else stance_of(word, is_labelled=True)
    if stance in (APPROVED, REJECTED):
        reading.verdict = stance
    else:
        reading.doubt = f"its verdict {shorten(word)!r} is neither a plain approval nor a rejection"
    return reading


def _placed(grade: Grade, title: str, path: str | None, line: int | None) -> ReviewFinding:
    finding = ReviewFinding(grade=grade, title=title.strip(), line=line or None)
    if path:
        finding.file = from_root(path)
        finding.location = f"{finding.file}:{line}" if line else finding.file
        finding.has_place = True
    return finding


def from_root(path: str) -> str:
    """Make an absolute path in this working tree relative, so that every checkout agrees on it."""
    top = top_of(os.getcwd()) if os.path.isabs(path) and "\0" not in path else None
    if top:
        for spelling in (path, os.path.realpath(path)):
            if spelling.startswith(top + os.sep):
                return os.path.relpath(spelling, top)
    return path.removeprefix("./")
