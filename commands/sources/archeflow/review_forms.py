"""Finds the four forms of a finding in a review's lines: row, heading, block and line."""

import re

import msgspec

from loop_ledger.projections.cycle.policy import CRITICAL, RANK

ROW, HEADING, BLOCK, LINE = "row", "heading", "block", "line"

# Not the start of a longer word or of a path, such as `info.py` or `critical-path`.
_SEVERITY = r"(?P<severity>(?a:CRITICAL|WARNING|INFO))(?![^\W_]|/|[._-][^\W\d_])"
_DECORATION = r"[\s*_`\[\u2139\u2190-\u2bff\ufe0f\U0001f300-\U0001faff]*+"
_BULLET = r"(?:(?:[-+\u2022]|\*(?=\s)|[0-9]{1,4}[.)])(?: \[ \])?)"


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_HEADING = re.compile(r" {0,3}(#{1,6})\s").match
_HEADING_FIRST = _pattern(
    rf"[ #]*+{_DECORATION}(?:finding|issue|attack|challenge)?[ #]*+[0-9.]*+[):*]*+"
    rf"\s*+[-\u2013\u2014:]?{_DECORATION}{_SEVERITY}"
).match
BRACKETED = _pattern(rf"[\[(][\s*]{{0,4}}{_SEVERITY}[\s*]{{0,4}}[\])]")
LABEL = _pattern(
    rf"[\s>]*+{_BULLET}?[\s*_]*+(?:severity|impact)[\s*_]*+:{_DECORATION}{_SEVERITY}"
).match
_LINE = _pattern(
    rf"\s*+(?P<bullet>>[\s>]*+{_BULLET}?|{_BULLET})?{_DECORATION}{_SEVERITY}"
    r"(?P<mark>[:*\]]| [-\u2013\u2014] )?"
).match
_CELL = _pattern(rf"{_DECORATION}{_SEVERITY}[\s*_`\]]*+(?:\(.*\)[\s*_`]*+)?").fullmatch
_TALLY = _pattern(r"\W*+(?:(?:findings?|issues?)\W*+)?([0-9]{1,4}|none)\W*+").fullmatch
_PIPE = re.compile(r"(?<!\\)\|")
_CODE_OR_PIPE = re.compile(r"`[^`]*+`|(?<!\\)\|")


class Mark(msgspec.Struct):
    """Where a severity word stands."""

    severity: str
    line: int  # From 0.
    start: int


class Span(msgspec.Struct):
    """The lines of one finding, or of a heading that may yet turn out to be one."""

    form: str
    start: int
    end: int
    marks: list[Mark] = []
    level: int = 0
    cells: list[str] = []
    column: int = 0  # Of the severity, among `cells`.
    header: list[str] | None = None

    @property
    def mark(self) -> Mark:
        return min(self.marks, key=lambda mark: RANK[mark.severity])


class Scan:
    """`fenced` lines are text of the finding around them, whatever they look like."""

    def __init__(self, lines: list[str], fenced: set[int]) -> None:
        self.tallies: dict[int, int] = {}  # Lines such as `CRITICAL: 2`, and what they count.
        self.garbled: int | None = None  # A row that means CRITICAL, and is no finding.
        self.unrated: dict[int, str] = {}  # Other rows whose severity column has something else.
        self._spans: list[Span] = []
        self._open: Span | None = None
        self._header: list[str] | None = None
        self._column = 0
        self._has_bare_rows = False
        for number, line in enumerate(lines):
            if number not in fenced and "|" in line and self._is_row(line):
                self._open = None
                self._row(number, line)
                continue
            self._header, self._has_bare_rows = None, False
            if number not in fenced:
                self._prose(number, line)
            if self._open:
                self._open.end = number + 1
        self.findings = [span for span in self._spans if span.marks]

    def _is_row(self, line: str) -> bool:
        if line.lstrip().startswith("|") or self._has_bare_rows:
            return True
        # Markdown lets a table do without its outer pipes.
        self._has_bare_rows = "severity" in map(_plain, _PIPE.split(line))
        return self._has_bare_rows

    def _row(self, number: int, line: str) -> None:
        starts, cells = _split(line, _PIPE)
        if self._header and len(cells) > len(self._header):
            whole_code = _split(line, _CODE_OR_PIPE)  # As in `a || b`.
            if len(whole_code[1]) == len(self._header):
                starts, cells = whole_code
        names = [_plain(cell) for cell in cells]
        if heads := [names.index(name) for name in ("severity", "impact") if name in names]:
            self._header, self._column = names, heads[0]
            return
        found = {place: match for place, cell in enumerate(cells) if (match := _CELL(cell))}
        if not self._header and len({match["severity"].upper() for match in found.values()}) == 3:
            self.tallies[number] = 0  # The head of a table of counts.
            return
        column = self._column if self._header else min(found, default=0)
        if column not in found:
            self._not_a_finding(number, cells, column)
        elif len(cells) == 2 and (tally := _TALLY(cells[1 - column])):
            self._tally(number, tally)
        else:
            mark = _mark(found[column], number, starts[column])
            self._spans.append(
                Span(ROW, number, number + 1, [mark], 0, cells, column, self._header)
            )

    def _not_a_finding(self, number: int, cells: list[str], column: int) -> None:
        written = _plain(cells[column]) if self._header and column < len(cells) else ""
        matches = [_LINE(written), *map(_CELL, cells)]
        if any(match and match["severity"].upper() == CRITICAL for match in matches):
            self.garbled = self.garbled or number
        elif written.strip("-:\u2013\u2014 ") not in ("", "none", "n/a"):
            self.unrated[number] = cells[column].strip()

    def _prose(self, number: int, line: str) -> None:
        around = self._open
        if heading := _HEADING(line):
            level = len(heading[1])
            if match := _HEADING_FIRST(line) or BRACKETED.search(line):
                self._begin(Span(HEADING, number, number, [_mark(match, number)], level))
            elif not (around and around.form == HEADING and level > around.level):
                self._begin(Span(BLOCK, number, number))
        elif (match := _LINE(line)) and _opens_finding(match):
            if tally := _TALLY(line, match.end()):
                self._tally(number, tally)
            else:
                self._begin(Span(LINE, number, number, [_mark(match, number)]))
        elif match := LABEL(line):
            if around is None:
                self._begin(Span(BLOCK, number, number, [_mark(match, number)]))
            elif around.form != LINE:
                around.marks.append(_mark(match, number))

    def _begin(self, span: Span) -> None:
        self._spans.append(span)
        self._open = span

    def _tally(self, number: int, match: re.Match[str]) -> None:
        self.tallies[number] = int(match[1]) if match[1].isdigit() else 0


def _opens_finding(match: re.Match[str]) -> bool:
    """In a list or a quote, `critical paths are slow` is prose, and `Critical: ...` a finding."""
    return not match["bullet"] or match["severity"].isupper() or match["mark"] is not None


def _mark(match: re.Match[str], line: int, offset: int = 0) -> Mark:
    return Mark(match["severity"].upper(), line, offset + match.start("severity"))


def _plain(cell: str) -> str:
    return cell.replace("*", "").replace("`", "").strip().lower()


def _split(line: str, separator: re.Pattern[str]) -> tuple[list[int], list[str]]:
    """Where each cell starts, and its text."""
    pipes = [match.start() for match in separator.finditer(line) if match[0] == "|"]
    edges = list(zip([-1, *pipes], [*pipes, len(line)], strict=True))
    if pipes and not line[pipes[-1] + 1 :].strip():
        edges.pop()
    if pipes and not line[: pipes[0]].strip():
        edges.pop(0)
    return [left + 1 for left, _ in edges], [line[left + 1 : right] for left, right in edges]
