"""Reads a reviewer's findings, nits and commands, from flags and from a file."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.files.encodings import read_utf8
from ledger.format import jsondata
from ledger.text import shorten
from ledger.vocabulary.review import CommandRun, Finding, Nit
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.reviews import wording
from loop_ledger.commands.sources.reviews.reader import read_markdown
from loop_ledger.commands.sources.reviews.scale import rating_in_title, rating_in_value
from loop_ledger.commands.sources.reviews.stances import is_plain_approval
from loop_ledger.projections.cycle.policy import split_location
from loop_ledger.projections.loop.policy import RESOLVED
from loop_ledger.queries.inputs import open_input

_LIMIT = 400_000
_BLOCKING = ("P0", "P1")
_OPENS_AS_DATA = re.compile(
    rb"\s*+(?:```\w*+\s++)?(?:\{|\[\s*+[{\]]|findings:|- \{?(?:id|severity|recommendation):)"
).match
_FENCED = re.compile(rb"```\w*\r?\n(.*)```", re.DOTALL).fullmatch
_WRITTEN = re.compile(
    r"(?:(P\d)\s*:)?\s*(?:(\S+?):(\d{1,9}):\s)?\s*(.*)", re.DOTALL | re.IGNORECASE
)

_FILE_KEYS = (
    *("findings", "nits", "qa_validation", "commands_run", "summary", "verdict", "blocking_count"),
    *("reviewed_head", "packet_id", "reviewer", "round", "created_at_utc"),
    *("source_review_packet", "leader_notes"),
)
_SUMMARY_KEYS = ("verdict", "blocking_count", "non_blocking_count", "round", "reviewed_head")
_VALIDATION_KEYS = ("commands_run",)
_OTHER_NAMES = {
    "blocker": "blocking",
    "blocks": "blocking",
    "blocks_merge": "blocking",
    "must_fix": "blocking",
    "blockers": "findings",
    "issues": "findings",
    "commands": "commands_run",
    "validated_head": "reviewed_head",
}


class Report(msgspec.Struct):
    """All that a reviewer hands in with a verdict."""

    findings: list[Finding] = []
    commands: list[CommandRun] = []
    nits: list[Nit] = []
    notices: list[str] = []  # For the reviewer: what was not read, or was read with a doubt.
    objection: str | None = None  # Why the file, whatever its findings, is no approval.
    head: str | None = None  # The commit that the file says it is about.

    def require_approval(self, head: str) -> None:
        if self.objection:
            raise RefusedError(
                f"the findings file does not approve: {self.objection}. Use `feedback`, or "
                "correct the file.",
                code="findings-do-not-approve",
            )
        if self.head and not head.startswith(self.head.lower()):
            raise InputError(
                f"the findings file is about {shorten(self.head)}, and this verdict about {head}. "
                "Check out the commit that you reviewed, or name it with --commit."
            )

    def add(self, written: str, default_severity: str | None = None) -> None:
        """Take in `P1: src/a.py:12: text`. The rating may also be written as in a review."""
        severity, file, line, text = _WRITTEN.match(written.strip()).groups()  # type: ignore[union-attr]
        mark = rating_in_title(text, 0, 0)
        if mark and mark.is_plain and not severity and not text.startswith("/", mark.around[1]):
            severity = mark.grade.tier
            if mark.around[0] == 0:
                rest = text[mark.around[1] :].lstrip("])*:,.!-\u2013\u2014 ")
                _, *place, text = _WRITTEN.match(rest).groups()  # type: ignore[union-attr]
                if not file:
                    file, line = place
        severity = severity or default_severity
        if not severity or not text:
            raise InputError(f"{shorten(written)!r} is no finding. Write it like 'P1: what to do'.")
        self.add_fields({"severity": severity, "file": file, "line": line, "recommendation": text})

    def add_fields(self, fields: dict[str, Any]) -> None:
        given = _without_blanks(fields)
        severity = str(given.get("severity", "")).strip().upper()
        if severity:
            severity = _tier_of(severity) or severity
            given["severity"] = severity
        blocking = given.get("blocking")
        if isinstance(blocking, str):
            given["blocking"] = plain_yaml.load(blocking)
        defaults = {"id": "", "blocking": severity in _BLOCKING, "status": "open"}
        self.findings.append(msgspec.convert(defaults | given, Finding, strict=False))

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status not in RESOLVED]


def read_report(path: str | None) -> Report:
    """Read a review in Markdown, a list of findings, or a mapping such as an OACP packet."""
    report = Report()
    if path is None:
        return report
    with open_input(path) as file:
        content = read_utf8(file, _LIMIT, f"{path} is over {_LIMIT:,} bytes. Shorten it.")
    try:
        if _is_data(path, content):
            _take_data(report, _load(content))
        else:
            _take_markdown(report, content.decode())
    except ValueError as error:
        where = f", finding {error.number}" if isinstance(error, _BadFindingError) else ""
        raise InputError(f"{path}{where}: {error}.") from None
    report.notices = [f"{path}: {notice}" for notice in report.notices]
    return report


class _BadFindingError(ValueError):
    def __init__(self, number: int, cause: ValueError) -> None:
        super().__init__(f"{cause}. Each finding needs `severity` and `recommendation`")
        self.number = number


def _is_data(path: str, content: bytes) -> bool:
    """Tell YAML or JSON from Markdown, much of which is valid YAML too."""
    if path.lower().endswith((".json", ".yaml", ".yml")) or _OPENS_AS_DATA(content):
        return True
    try:
        fields = _load(content)
    except ValueError:
        return False
    if isinstance(fields, list):
        return all(isinstance(item, dict) and "severity" in item for item in fields)
    return isinstance(fields, dict) and "findings" in fields


def _take_markdown(report: Report, text: str) -> None:
    reading = read_markdown(text)
    if reading.unreadable:
        raise ValueError(f"it is unreadable: {reading.unreadable}")
    if not (reading.findings or reading.states_verdict or wording.says_nothing_found(text)):
        raise ValueError("it gives no finding and no verdict, and has no list of `findings`")
    for finding in reading.findings:
        file, line = split_location(finding.location)
        parts = filter(None, (finding.description.strip(), finding.fix))
        fields = {
            "severity": finding.grade.tier,
            "recommendation": " Fix: ".join(parts) or f"See line {finding.line} of the review",
            "file": file if finding.location else None,
            "line": line,
            "area": finding.category,
        }
        report.add_fields(fields)
    report.notices += reading.notices
    if reading.withholds_approval:
        report.objection = reading.notices[-1] if reading.verdict is None else "its verdict rejects"


def _take_data(report: Report, data: Any) -> None:
    fields = {"findings": data} if isinstance(data, list) else data
    if not isinstance(fields, dict) or "findings" not in fields:
        raise ValueError("it is neither a list nor a mapping with `findings`")
    report.notices += _unread_keys(fields, _FILE_KEYS)
    fields = _without_blanks(fields)
    for number, finding in enumerate(_mappings(fields.get("findings", [])), 1):
        try:
            report.notices += _unread_keys(finding, Finding.__struct_fields__)
            report.add_fields(finding)
        except ValueError as error:
            raise _BadFindingError(number, error) from None
    for given in _mappings(fields.get("nits", [])):
        report.notices += _unread_keys(given, Nit.__struct_fields__)
        nit = msgspec.convert(_without_blanks(given), Nit)
        if (tier := _tier_of(nit.tier or "")) in _BLOCKING:
            report.add_fields({"severity": tier, "recommendation": nit.summary or "A nit"})
        else:
            report.nits.append(nit)
    checks = msgspec.convert(fields.get("qa_validation", {}), dict[str, Any])
    report.notices += _unread_keys(checks, _VALIDATION_KEYS)
    for holder in (fields, _without_blanks(checks)):
        commands = holder.get("commands_run", [])
        listed = [commands] if isinstance(commands, dict) else commands
        report.commands += msgspec.convert(listed, list[CommandRun])
    summary = fields["summary"] if isinstance(fields.get("summary"), dict) else {}
    report.notices += _unread_keys(summary, _SUMMARY_KEYS)
    for said in (fields, _without_blanks(summary)):
        _take_summary(report, said)
    report.notices = list(dict.fromkeys(report.notices))


def _take_summary(report: Report, said: dict[str, Any]) -> None:
    if "reviewed_head" in said:
        report.head = str(said["reviewed_head"])
    verdict = str(said.get("verdict", "pass"))
    blocking = str(said.get("blocking_count", 0))
    if not is_plain_approval(wording.plain(verdict.replace("_", " "))):
        report.objection = f"its verdict is {shorten(verdict)!r}, which is not a plain approval"
    elif blocking != "0":
        report.objection = f"its blocking_count is {shorten(blocking)}"


def _mappings(value: object) -> list[dict[str, Any]]:
    return msgspec.convert(value, list[dict[str, Any]])


def _tier_of(severity: str) -> str | None:
    mark = rating_in_value(severity, 0, 0)
    return mark.grade.tier if mark else None


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop empty values. YAML is read as text here, so `null` and `~` are among them."""
    return {name: value for name, value in fields.items() if value not in (None, "", "null", "~")}


def _load(content: bytes) -> Any:
    """Parse JSON, or else YAML, whose parsers stumble on JSON's tabs and surrogate pairs."""
    if fenced := _FENCED(content.strip()):  # As models write it.
        content = fenced[1]
    try:
        return jsondata.parse_strictly(content)
    except InputError:
        return plain_yaml.load(content, typed=False)


def _unread_keys(fields: Collection[str], known: Collection[str]) -> Iterator[str]:
    """Yield a notice for each key that is not `known`.

    Raises ValueError for one that nearly is, since a misspelt key may hide bad news.
    """
    for key in fields:
        if key in known:
            continue
        written = str(key).lower()
        near = get_close_matches(_OTHER_NAMES.get(written, written), list(known), 1, cutoff=0.8)
        if near:
            raise ValueError(f"the key {shorten(str(key))!r} is not read. Write `{near[0]}`")
        if written in ("findings", "commands_run", "severity", "blocking"):
            raise ValueError(f"the key {shorten(str(key))!r} is not read there. Move it")
        yield f"the key {shorten(str(key))!r} is ignored"
