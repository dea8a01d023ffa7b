import re

import pytest

from loop_ledger.commands.sources.reviews.markdown import read_markdown
from loop_ledger.commands.sources.reviews.scale import SCALE
from loop_ledger.projections.cycle.policy import split_location
from tests.support import ROOT

A, B = "Orders are charged twice", "The cookie is readable"


def gist(text):
    reading = read_markdown(text)
    return [(f.grade.severity, *split_location(f.location)) for f in reading.findings]


@pytest.mark.parametrize(
    "heading",
    [
        "## Critical Issues",
        "## \U0001f534 CRITICAL (2)",
        "### 2. Blockers",
        "## Critical Security Issues (Must Fix)",
        "## Issues \u2014 Must Fix",
        "## Must fix before merge",
        "### P0",
        "**Blocking issues:**",
        "Critical:",
        "Critical Issues\n===============",
        "<details><summary><b>Critical issues</b></summary>",
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        f"#### CR-01: {A}\n\n**File:** `a.py:4`\n\n#### CR-02: {B}\n\n**File:** `b.py:9`",
        f"These matter:\n\n1. **{A}** (`a.py:4`)\n   - Fix: x\n2. **{B}**\n   - File: b.py, line 9",
        f"- `a.py:4` - {A}\n- [ ] `b.py` L9: {B}",
        f"**C1. {A}**\n`a.py:4` retries.\n- once\n- twice\n\n**C2. {B}**\nSee `b.py:9`.",
        f"|#|File|Lines|Issue|\n|-|-|-|-|\n| 1 | a.py | 4-8 | {A} |\n| 2 | b.py | 9 | {B} |",
        f"#### `a.py`\n\n- Line 4: {A}\n\n#### `b.py`\n\n- L9: {B}",
        f"**File:** a.py\n**Lines:** 4-7\n**Issue:** {A}\n\n**File:** b.py:9\n**Issue:** {B}",
    ],
)
def test_a_section_rates_the_findings_under_it(heading, body):
    if body.startswith("#") and not heading.startswith(("#", "Critical Issues")):
        body = re.sub(r"#### (.*)", r"**\1**", body)
    text = f"# Review\n\n{heading}\n\n{body}\n\n## Strengths\n\n- Tests in `t.py:1`\n"
    assert gist(text) == [("CRITICAL", "a.py", 4), ("CRITICAL", "b.py", 9)]
    first, second = read_markdown(text).findings
    assert A in first.title and B in second.title


@pytest.mark.parametrize(
    ("text", "severity"),
    [
        (f"### [BLOCKER] {A}\nLocation: `a.py:4`", "CRITICAL"),
        (f"- [P1] {A} \u2014 a.py:4-9", "CRITICAL"),
        (f"### H2 \u2014 {A} (High)\n- **File**: `a.py`\n- **Line**: 4", "WARNING"),
        (f"1. **[a.py:4] [important]** \u2014 {A}", "WARNING"),
        (f"### 3. {A}\n**File:** [a.py](src/a.py#L4) | **Severity:** Medium", "WARNING"),
        (
            f"### {A}\n\n| Field | Value |\n|-|-|\n| Severity | Major |\n| File | a.py:4 |",
            "WARNING",
        ),
        (f"### {A}\n**Priority:** Low\n**Where:** `a.py`, lines 4-6", "INFO"),
        (f"a.py:4: nit: {A}", "INFO"),
        (f"## Critical\n### {A}\n**Severity:** Minor\n**File:** a.py:4", "INFO"),
        ("## Minor\n### High latency\n**Impact:** High load\n**File:** a.py:4", "INFO"),
        (f"## Warnings\n### {A}\na.py:4\n#### Fix\n**Suggestion:** x\n- Important: y", "WARNING"),
        ("## Critical\n- No validation of the size in a.py:4", "CRITICAL"),
        ("## Critical\n- No tests for the changes in a.py:4", "CRITICAL"),
        ("## Critical\n- Nothing in a.py:4 checks the size", "CRITICAL"),
        ("# Bugs fixed in the parser\n### CRITICAL: `closed.wait()` hangs\na.py:4", "CRITICAL"),
        (f"## Warnings & Code Quality\n1. {A}, a.py:4", "WARNING"),
        (f"## Functional issues\n### 1. {A}\nSee a.py:4", "WARNING"),
        (f"### 1. {A} \U0001f534 CRITICAL\n**File:** a.py\n**Line:** 4", "CRITICAL"),
        (f"### Severity: Critical\n- {A}: https://example.com/o/r/blob/f00/a.py#L4-L9", "CRITICAL"),
        (f"## Issues found and fixed\n### Remaining blockers\n- {A}, a.py:4", "CRITICAL"),
        (f"**issue (blocking):** a.py:4 {A}\n\n**Overall:** sound", "CRITICAL"),
        (f"## Low\n### L3: {A}\n**File:** a.py:4", "INFO"),
        (f"## Very low priority\n- {A}, a.py:4", "INFO"),
        (f"## Notes (non-blocking, no action required)\n- {A}, a.py:4", "INFO"),
        ("CRITICAL: No warnings are shown\na.py:4", "CRITICAL"),
        ("### All errors are treated as resolved [CRITICAL]\na.py:4", "CRITICAL"),
        ("## Critical\n- None of the handlers in a.py:4 logs in", "CRITICAL"),
        ("### CRITICAL: Fixed seed for tokens\na.py:4\n\nSTATUS: DONE", "CRITICAL"),
        (f"## Issues that must be fixed\n- {A} in a.py:4", "CRITICAL"),
        (f"### [CRITICAL] {A}\na.py:4\n**Status:** partially fixed", "CRITICAL"),
        (f"## Resolved\n- [CRITICAL] {A}, a.py:4: still open", "CRITICAL"),
    ],
)
def test_one_finding(text, severity):
    assert gist(text) == [(severity, "a.py", 4)]


@pytest.mark.parametrize(
    "text",
    [
        "## Critical Issues\n\nNone. The query at `a.py:4` binds its values.",
        "## Critical Issues\n\n- _No critical issues found._\n\n## Warnings (0)\n\nN/A",
        "## Blockers\n\nI found no blocking problems in a.py:4.",
        "- **Critical:** 0\n- **High:** none\n\nNo CRITICAL or WARNING findings.",
        "| Severity | Count | Status |\n|-|-|-|\n| CRITICAL | 0 | pass |\n| HIGH | 0 | pass |",
        "## Severity levels\n\n- **Critical**: must be fixed\n- **Minor**: a matter of taste",
        "## Critical path analysis\n\nIt runs through a.py:4.\n\n## High-level design\n\n- Fine",
        "## Tenancy (CRITICAL) \u2192 PASS\n\n- a.py:4 filters by account",
        "It logs at the level `WARNING`.",
        "## Summary\n\n**Risk level:** High\n\n| File | Risk level |\n|-|-|\n| a.py | HIGH |",
        "## Fields\n\n- name (required)\n- Coverage - high",
        f"## Critical issues (all fixed)\n\n1. {A}, a.py:4",
        f"### [CRITICAL] {A}\n\na.py:4\n\n**Status:** \u2705 Fixed",
        f"### CRITICAL: {A} \u2014 RESOLVED\n\na.py:4",
        f"## Critical\n\n- ~~{A} in a.py:4~~\n- [x] {B}",
    ],
)
def test_what_is_no_open_finding(text):
    reading = read_markdown(f"{text}\n\nVerdict: APPROVED")
    assert (reading.findings, reading.notices) == ([], [])
    assert reading.verdict == "APPROVED"


@pytest.mark.parametrize(
    "summary",
    [
        "| ID | Severity | Title |\n|-|-|-|\n| C1 | Critical | Double billing |",
        f"| Severity | Issue |\n|-|-|\n| Critical | {A} on a retry |",
        "## Next steps\n\n- **Critical:** make the payment idempotent",
    ],
)
def test_a_summary_and_its_detail_are_one_finding(summary):
    detail = f"## Critical\n\n### C-01: {A}\n\n**File:** a.py:4\n\n## More\n"
    assert gist(f"{summary}\n\n{detail}") == [("CRITICAL", "a.py", 4)]
    assert gist(f"{detail}\n{summary}") == [("CRITICAL", "a.py", 4)]


def test_a_row_that_has_no_detail_is_kept():
    rows = f"| Severity | File | Issue |\n|-|-|-|\n| High | a.py:4 | {A} |\n| High | b.py:9 | {A} |"
    assert [place for _, *place in gist(f"{rows}\n\n### [HIGH] {A}\n\na.py:4")] == [
        ["b.py", 9],
        ["a.py", 4],
    ]


def test_an_unknown_severity_is_kept_and_holds_back_an_approval():
    reading = read_markdown(f"### {A}\nSeverity: Spicy\nFile: a.py:4\n\nVerdict: APPROVED")
    assert ([f.grade.severity for f in reading.findings], reading.verdict) == (["WARNING"], None)
    assert "Spicy" in reading.notices[0]


@pytest.mark.parametrize(
    "stated",
    [
        "Found {} critical, 1 minor.",
        "---\nfindings:\n  critical: {}\n---",
        "| Severity | Count |\n|-|-|\n| Critical | {} |",
        "| Critical | Minor |\n|-|-|\n| {} | 1 |",
    ],
)
def test_a_review_is_held_to_its_own_counts(stated):
    text = f"{stated}\n\n## Minor\n\n- {A}\n\nVerdict: APPROVED"
    assert (read_markdown(text.format(0)).verdict, read_markdown(text.format(0)).notices) == (
        "APPROVED",
        [],
    )
    reading = read_markdown(text.format(2))
    assert reading.verdict is None and "may stand for a CRITICAL" in reading.doubt


def test_a_location_under_an_unknown_section_gets_a_notice():
    reading = read_markdown(f"## Spicy\n\n### {A}\n\n**File:** a.py:4\n\nVerdict: APPROVED")
    assert reading.notices[0].startswith("line 5 gives a location")


def test_only_the_last_round_of_a_review_stands():
    text = (
        f"# Round 1\n## Blocking\n- {A}, a.py:4\n\nVerdict: REJECTED\n"
        f"# Round 2\n## Nits\n- {B}, b.py:9\n\nVerdict: {{}}"
    )
    assert gist(text.format("APPROVED")) == [("INFO", "b.py", 9)]
    assert len(gist(text.format("REJECTED"))) == 2


def test_the_documented_scale_is_the_real_one():
    page = (ROOT / "docs/reading-reviews.md").read_text()
    rows = re.findall(r"^\| (.*) \| (CRITICAL|WARNING|INFO) \| (P\d) \|$", page, re.M)
    assert rows == [(words, grade.severity, grade.tier) for grade, words in SCALE.items()]
