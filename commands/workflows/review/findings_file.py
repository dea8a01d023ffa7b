"""Reads a reviewer's findings, nits and commands, from flags and from a file."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

import msgspec

from ledger.errors import InputError, RefusedError
from ledger.files.encodings import read_utf8
from ledger.format import jsondata
from ledger.text import shorten, storable
from ledger.vocabulary.review import CommandRun, Finding, Nit
from loop_ledger.commands.masking import MASK, Masker
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.reviews import reader, structured, wording
from loop_ledger.commands.sources.reviews.model import (
    APPROVED,
    BLOCKING_TIERS,
    REJECTED,
    Reading,
    UnreadableError,
)
from loop_ledger.commands.sources.reviews.scale import rating_in_title, rating_in_value
from loop_ledger.commands.sources.reviews.verdicts import stance_of
from loop_ledger.projections.loop.policy import RESOLVED
from loop_ledger.queries.inputs import open_input

LIMIT = 400_000
_STATUS = {"open": "open", "fixed": "fixed", "withdrawn": "wont_fix"}
_OPENS_AS_DATA = re.compile(
    rb"\s*+(?:```\w*+\s++)?(?:\{|\[\s*+[{\]]|findings:|- \{?(?:id|severity|recommendation):)"
).match
_IS_A_REVIEWERS_JSON = re.compile(
    r'"(?:type|body|parseError|overall_correctness)": ?|"summary": ?"'
).search
_IS_AN_ID = re.compile(r"F-[0-9]++").fullmatch
# A title without its place stays the same when the lines move.
_CLOSING_PLACE = re.compile(r" (?:[-\u2013\u2014] \S+:[0-9][-0-9]*+|\(\S+:[0-9][-0-9]*+\))$")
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
    verdict: str | None = None  # APPROVED or REJECTED, if the file is clear on it.
    summary: str = ""
    original: str = ""

    def add_rejection(self) -> None:
        """Make a rejection that lists no finding its own finding, so that it has an effect."""
        reason = self.summary or "It gives no reason."
        fields = {"severity": "P1", "recommendation": "The review asks for changes", "body": reason}
        self.add_fields(fields)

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
        defaults = {"id": "", "blocking": severity in BLOCKING_TIERS, "status": "open"}
        self.findings.append(msgspec.convert(defaults | given, Finding, strict=False))

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status not in RESOLVED]


def text_of_file(path: str) -> str:
    with open_input(path) as file:
        content = read_utf8(file, LIMIT, f"{path} is over {LIMIT:,} bytes. Shorten it.")
    try:
        return content.decode()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def text_of_value(review: object, source: str) -> str:
    """Take a review that came as text or as JSON values, and not in a file."""
    try:
        text = review if isinstance(review, str) else msgspec.json.encode(review).decode()
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} is not JSON: {error}. Give plain values.") from None
    if not text.strip():
        raise InputError(f"{source} is empty. See whether the reviewer ended with an error.")
    if len(text) > LIMIT:
        raise InputError(f"{source} is over {LIMIT:,} characters. Shorten it.")
    return storable(text).removeprefix("\ufeff")


def report_of(text: str, source: str) -> Report:
    """Read a review, a list of findings, or a mapping such as an OACP packet.

    `source` names it in messages. A name that ends as a data file's does is never Markdown.
    """
    report = Report(original=text)
    try:
        if _is_packet(source, text):
            _take_data(report, _load(text.encode()))
        else:
            _take_reading(report, reader.read(text))
    except UnreadableError as error:
        message = f"{source} is unreadable: {error}. {reader.PLAIN_FORM}."
        raise InputError(message, code="unreadable-review") from None
    except ValueError as error:
        where = f", finding {error.number}" if isinstance(error, _BadFindingError) else ""
        raise InputError(f"{source}{where}: {error}.") from None
    report.notices = [f"{source}: {notice}" for notice in report.notices]
    return report


def attachment_of(text: str, masker: Masker) -> tuple[str, bytes]:
    """Name and mask a review's original. What `masker` has found in its fields is hidden too.

    The name never ends in `.yaml`, or it would be delivered to an OACP peer as a packet.
    """
    for secret in sorted(set(masker.found), key=len, reverse=True):
        for spelling in (secret, json.dumps(secret)[1:-1]):
            text = text.replace(spelling, MASK)
    name = "review.json" if structured.is_json(text) else "review.md"
    return name, masker.text(text).encode()


class _BadFindingError(ValueError):
    def __init__(self, number: int, cause: ValueError) -> None:
        super().__init__(f"{cause}. Each finding needs `severity` and `recommendation`")
        self.number = number


def _is_packet(path: str, text: str) -> bool:
    """Tell a list of findings or an OACP packet from what the reader of reviews takes."""
    if structured.is_json(text):
        with suppress(UnreadableError):  # It may be YAML, which is written in braces too.
            answer = structured.answer_in(text)
            return not (isinstance(answer, str) or structured.is_verdict(answer))
        if _IS_A_REVIEWERS_JSON(text):
            return False
    return _is_data(path, text.encode())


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


def _take_reading(report: Report, reading: Reading) -> None:
    is_silent = not (reading.findings or reading.verdict or reading.doubt)
    if is_silent and not wording.says_nothing_found(reading.summary):
        raise UnreadableError("it gives no finding and no verdict")
    for found in reading.findings:
        title = _CLOSING_PLACE.sub("", found.title).strip() or "See the attached review"
        recommendation = f"{title} Fix: {found.fix}" if found.fix else title
        finding = Finding(
            id=found.id if found.id and _IS_AN_ID(found.id) else "",  # A model may make one up.
            severity=found.grade.tier,
            blocking=found.grade.tier in BLOCKING_TIERS,
            status=_STATUS[found.disposition],
            recommendation=recommendation,
            file=found.file and structured.from_root(found.file),
            line=found.line,
            area=found.category or None,
            title=title,
            body=found.whole_body or None,
        )
        report.findings.append(finding)
    report.notices += reading.notices
    report.verdict = reading.verdict
    report.summary = reading.summary
    report.objection = "its verdict rejects" if reading.verdict == REJECTED else reading.doubt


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
        if (tier := _tier_of(nit.tier or "")) in BLOCKING_TIERS:
            report.add_fields({"severity": tier, "recommendation": nit.summary or "A nit"})
        else:
            report.nits.append(nit)
    checks = msgspec.convert(fields.get("qa_validation", {}), dict[str, Any])
    report.notices += _unread_keys(checks, _VALIDATION_KEYS)
    for holder in (fields, _without_blanks(checks)):
        commands = holder.get("commands_run", [])
        listed = [commands] if isinstance(commands, dict) else commands
        report.commands += msgspec.convert(listed, list[CommandRun])
    report.summary = fields["summary"] if isinstance(fields.get("summary"), str) else ""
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
    stance = stance_of(verdict, is_labelled=True)
    if stance != APPROVED:
        report.objection = f"its verdict is {shorten(verdict)!r}, which is not a plain approval"
        report.verdict = REJECTED if stance == REJECTED else None
    elif blocking != "0":
        report.objection = f"its blocking_count is {shorten(blocking)}"
        report.verdict = REJECTED
    elif "verdict" in said and not report.objection:
        report.verdict = APPROVED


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
