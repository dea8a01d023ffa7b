"""A reviewer's findings, nits and commands, from flags and from a file."""

import re
from typing import Any

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.format import jsondata
from ledger.text import shorten
from ledger.vocabulary.review import CommandRun, Finding, Nit
from loop_ledger.commands.sources.oacp import plain_yaml
from loop_ledger.commands.sources.oacp.packets import commands_in
from loop_ledger.projections.loop.policy import RESOLVED
from loop_ledger.projections.loop.state import Loop
from loop_ledger.queries.inputs import open_input

_LIMIT = 400_000
_FENCED = re.compile(rb"```\w*\r?\n(.*)```", re.DOTALL).fullmatch
_WRITTEN = re.compile(
    r"(?:(P\d)\s*:)?\s*(?:(\S+?):(\d{1,9}):\s)?\s*(.*)", re.DOTALL | re.IGNORECASE
)


class Report(msgspec.Struct):
    findings: list[Finding] = []
    commands: list[CommandRun] = []
    nits: list[Nit] = []

    def add(self, written: str, default_severity: str | None = None) -> None:
        """Take in `P1: src/a.py:12: text`."""
        severity, file, line, text = _WRITTEN.match(written.strip()).groups()  # type: ignore[union-attr]
        if not (severity := severity or default_severity) or not text:
            raise InputError(f"{shorten(written)!r} is no finding. Write it like 'P1: what to do'.")
        self.add_fields({"severity": severity, "file": file, "line": line, "recommendation": text})

    def add_fields(self, fields: dict[str, Any]) -> None:
        taken = {finding.id for finding in self.findings}
        free = next(id for n in range(1, len(taken) + 2) if (id := f"F-{n:03}") not in taken)
        severity = str(fields.get("severity")).strip().upper()
        given = _filled(fields)
        if "severity" in given:
            given["severity"] = severity
        if isinstance(blocking := given.get("blocking"), str):
            given["blocking"] = plain_yaml.load(blocking)
        defaults = {"id": free, "blocking": severity in ("P0", "P1"), "status": "open"}
        self.findings.append(msgspec.convert(defaults | given, Finding, strict=False))

    @property
    def open_findings(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status not in RESOLVED]

    def nits_for(self, loop: Loop) -> list[Nit]:
        """The file's own nits, and one for each other open finding that does not block."""
        nits = list(self.nits)
        id_by_summary = {nit.summary: nit.nit_id for nit in loop.nits.values()}
        for finding in self.open_findings:
            if finding.blocking or any(nit.source == finding.id for nit in nits):
                continue
            taken = {*loop.nits, *(nit.nit_id for nit in nits)}
            free = next(id for n in range(1, len(taken) + 2) if (id := f"NIT-{n:03}") not in taken)
            nit_id = id_by_summary.pop(finding.recommendation, free)
            action = "Track it after the merge"
            nits.append(
                Nit(
                    nit_id,
                    finding.severity,
                    finding.recommendation,
                    loop.author,
                    action,
                    finding.id,
                )
            )
        return nits


def read_report(path: str | None) -> Report:
    """A list of findings, or a mapping with `findings`, such as an OACP packet."""
    report = Report()
    if path is None:
        return report
    with open_input(path) as file:
        content = read_utf8(file, _LIMIT, f"{path} is over {_LIMIT:,} bytes. Shorten it.")
    where = ""
    try:
        fields = _load(content)
        fields = {"findings": fields} if isinstance(fields, list) else fields
        if not isinstance(fields, dict) or "findings" not in fields:
            raise ValueError("it is neither a list nor a mapping with `findings`")
        report.commands = msgspec.convert(commands_in(fields), list[CommandRun])
        nits, listed = (
            msgspec.convert(_filled(fields).get(name, []), list[dict[str, Any]])
            for name in ("nits", "findings")
        )
        report.nits = [msgspec.convert(_filled(nit), Nit) for nit in nits]
        for number, finding in enumerate(listed, 1):
            where = f", finding {number}"
            report.add_fields(finding)
    except ValueError as error:
        raise InputError(
            f"{path}{where}: {error}. Each finding needs `severity` and `recommendation`."
        ) from None
    return report


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """YAML is read as text here, so its spellings of nothing must be dropped by hand."""
    return {name: value for name, value in fields.items() if value not in (None, "", "null", "~")}


def _load(content: bytes) -> Any:
    """JSON is tried first: YAML parsers stumble on its tabs and its surrogate pairs."""
    if fenced := _FENCED(content.strip()):  # As models write it.
        content = fenced[1]
    try:
        return jsondata.parse_strictly(content)
    except InputError:
        return plain_yaml.load(content, typed=False)
