"""Reviews whose findings are known by their place, their company or their tone."""

from contextlib import suppress

import pytest

from loop_ledger.commands.sources.reviews.markdown import read_markdown
from loop_ledger.commands.sources.reviews.model import UnreadableError
from tests.commands.sources.reviews.test_findings import A, B, gist

RED, YELLOW = "\U0001f534", "\U0001f7e1"


@pytest.mark.parametrize(
    "text",
    [
        f"## Findings\n### {RED} {A}\n**File:** a.py:4\n### {YELLOW} {B}\n**File:** b.py:9",
        f"### Critical\n### C-1: {A}\na.py:4\n### Warnings\n### W-1: {B}\nb.py:9",
        f"### a.py:4\n**Blocker:** {A}\n### b.py:9\n**Major:** {B}",
        f"## Priority 0\n- {A}, a.py:4\n## Priority 2\n- {B}, b.py:9",
        f"### {A}\n**Severity:**\nCritical\n\n**File:**\na.py:4\n### [HIGH] {B}\nb.py:9",
        f"## Critical\n1. {A}\n- see a.py:4\n- twice\n## High\n1. {B}\n- see b.py:9",
        f"## Critical\n- {A}: [line](a.py#L4)\n## High\n- {B}: `b.py`:9",
    ],
)
def test_two_findings(text):
    assert gist(text) == [("CRITICAL", "a.py", 4), ("WARNING", "b.py", 9)]


def test_a_word_outranks_a_coloured_dot():
    assert gist(f"### {RED} {A} (minor)\na.py:4") == [("INFO", "a.py", 4)]


@pytest.mark.parametrize(
    ("said", "found"), [("It should retry, and is missing a limit.", 1), ("It is correct now.", 0)]
)
def test_an_unrated_title_with_a_place_is_a_finding_if_it_finds_fault(said, found):
    assert len(gist(f"## Findings\n- `a.py:4`: {said}")) == found


@pytest.mark.parametrize(
    "text",
    [
        f"<details>\n<summary>Blockers (1)</summary>\n\n### {A}\na.py:4\n\n</details>",
        f"```\nseverity: critical\nfile: a.py\nissue: {A}\n```",
        f"## Critical\n## {A}\nIt retries.",
    ],
)
def test_a_critical_in_a_form_that_is_not_read_keeps_a_review_from_approving(text):
    with suppress(UnreadableError):
        assert read_markdown(f"{text}\n\nVerdict: APPROVED").verdict is None


def test_a_summary_that_calls_a_finding_critical_is_a_critical():
    text = f"## Minor\n### M1: {A}\na.py:4\n## Next steps\n- **{{}}:** fix M1"
    assert [severity for severity, *_ in gist(text.format("Critical"))] == ["INFO", "CRITICAL"]
    assert len(gist(text.format("Minor"))) == 1


@pytest.mark.parametrize(
    ("text", "severities"),
    [
        ("## Strengths\n\n**Retries:**\n\u2705 **CRITICAL SAFEGUARD**: it never charges twice", ""),
        ("## What works well\n- \u2705 **Critical**: keys are checked in a.py:4", ""),
        ("## Strengths\n- **CRITICAL GUARD**: keys are checked in a.py:4", ""),
        ("## Strengths\n### \u2705 CRITICAL: keys are checked\na.py:4", ""),
        (f"## Strengths\n- Tidy\n- **CRITICAL**: {A}, a.py:4", "C"),
        ("## Important Notes\n- This covers the backend only\n- Push when done", ""),
        (f"## Important Notes\n- {A}, a.py:4\n- Push when done", "W"),
        (f"## Important issues\n- {A}", "W"),
        (f"- [SHOULD-FIX] a.py:4 - {A}\n  It retries.\n\nSHOULD-FIX: a.py:4 - {A}", "W"),
        (f"### [P1] {A}\na.py:4\n## End\nBLOCKING: a.py:4 {A.lower()}", "C"),
        (f"- [P2] a.py:4 - {A}\n- [P2] a.py:4 - {B}", "WW"),
        (f"- [P2] a.py:4 - {A}\n- [P2] a.py:9 - {A}", "WW"),
    ],
)
def test_praise_housekeeping_and_repeats_are_no_findings(text, severities):
    assert "".join(severity[0] for severity, *_ in gist(text)) == severities


@pytest.mark.parametrize(
    "path", ["app/(store)/basket/Total.tsx", "app/[id]/+page.ts", "src/(a)/[...b]/[c].vue"]
)
@pytest.mark.parametrize(
    "form", ["({}:31-44)", "at {}:31", "`{}:31`", "\n  File: {}:31", "{}, line 31"]
)
def test_a_path_with_brackets_is_read_whole(form, path):
    assert gist(f"- [high] {A} {form.format(path)}") == [("WARNING", path, 31)]


@pytest.mark.parametrize(
    "title",
    [
        "1. **CRITICAL** (security) `a.py:4`: {}",
        "- [CRITICAL] [Security] {} (a.py:4)",
        "### CRITICAL (security): {}\na.py:4",
        "### [P0] {} [security]\na.py:4",
    ],
)
def test_a_category_in_brackets_is_read(title):
    (finding,) = read_markdown(title.format(A)).findings
    assert (finding.category, finding.title.removesuffix(" (a.py:4)")) == ("security", A)


def test_a_finding_keeps_its_whole_text():
    body = "`a.py:4`. A retry posts again.\n\n```py\npay()\n```"
    assert read_markdown(f"### [P1] {A}\n{body}\n## Next").findings[0].body == body


@pytest.mark.parametrize(
    "line", ["minor|The limit is magic.|a.py:7", "New nit: it raises IndexError (`a.py:9`)."]
)
def test_a_rated_line_that_is_not_read_is_named(line):
    reading = read_markdown(f"Remarks:\n{line}\n\nLGTM")
    assert reading.findings or reading.notices[0].startswith("line 2 ")


def test_a_finding_of_an_earlier_round_is_named_by_its_id():
    reading = read_markdown(f"- [P1] F-002: {A} (fixed)\n- [P2] {B} (fixed)\n- [P2] F-003: {B}")
    assert [(f.id, f.disposition) for f in reading.findings] == [
        ("F-002", "fixed"),
        ("F-003", "open"),
    ]


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("# Review\n**Status:** PASS", "APPROVED"),
        ("# Review\n## Tests\n**Overall:** PASS", None),
        ("Verdict: REJECTED\n## The other change\n- Updated the docs\n\nVerdict: LGTM", None),
        ("## Conclusion\nIt is tidy. I recommend merging this PR after a retest.", None),
        ("## Conclusion\nIt is tidy. I approve this change once CI is green.", None),
        ("Verdict: LGTM. Merge it after fixing the leak.", None),
        ("Verdict: APPROVED - sound, but the leak needs to go", None),
        ("Approved: yes", "APPROVED"),
        ("Approved: no", "REJECTED"),
        ("Verdict: \u274c Approved", None),
        ("Verdict: Approved for re-review", None),
        ("Verdict: APPROVED\n\nThe leak must be closed before merging.", None),
        ("Verdict: APPROVED\n\nNothing needs to change before merging.", "APPROVED"),
    ],
)
def test_the_verdict(text, verdict):
    assert read_markdown(text).verdict == verdict


WRAPPED = "The retry is covered by the tests of the payment module, for which see"


@pytest.mark.parametrize(
    ("text", "severities"),
    [
        (f"## Critical\n### 1. {A} (NOTE)\nIt is by design.", "C"),
        (f"## Critical\n### Payments\n#### {A}\n**Issue:** x\n#### {B}\n**Issue:** y", "CC"),
        (f"## Critical\n### {A}\n#### Example\nx\n#### Impact\ny", "C"),
        (f"**Nits:**\n- {A}\n\n**Commands run:**\n- make\n- make test", "I"),
        (f"**Nits:**\n1. {A}\n\n**Fix:** a key\n\n2. {B}", "II"),
        (f"## Medium\n**M1. {A}.** `pay` retries.\n\n**M2. {B}.** Any script sees it.", "WW"),
        (f"{WRAPPED}\nMinor #1.", ""),
        (f"{WRAPPED} a.py.\nMinor: {A}", "I"),
        (f"Findings\n\n- {A} when the gateway\n  times out (a.py:4).", "W"),
        (f"## Bugs -- fix before shipping\n- {A}", "C"),
        (f"## Areas for improvement (non-blocking)\n- {A}\n- {B}", "II"),
        (f"## High\n- {A}\n\n## Next steps (in order)\n1. Add a key (HIGH)", "W"),
        (f"- `a.py:4` - **minor (on a retry):** {A}", "I"),
        (f"## Potential issues or risks\n1. **Billing**: {A}\n2. **Session**: {B}", "WW"),
        (f"## Low\n- {A}\n\n## Action items before merge\n1. (minor) Add a key", "I"),
        ("### P0/P1 stability \u2705 EXCELLENT\nIt holds.", ""),
        ("### P0: stability is not GOOD\nIt fails.", "C"),
        (f"## Must fix\n### {A}\na.py:4\n### Estimated time: an hour", "C"),
        (f"## Security concerns\n### {B} by scripts\n- See b.py:9", "W"),
        ("## Confirmed correct\n- **`a.py:4`** does not retry, and never leaks", ""),
        (f"## Fixes applied\n### {A} (low)\nStatus: deferred\n### {B} (high)\nb.py:9", "I"),
        (f"Critical blockers (please fix all of these first)\n\n- {A}\n- {B}", "CC"),
        ("## Findings\n### No layering violations found\n- **No cycles**: none is missing", ""),
        ("- Important: 0 open (one was fixed)", ""),
        ("## Risk assessment\n- Low risk: the schema is the same", ""),
        ("## Issues\n### 1. The path in the docs\nUse the correct one.", "W"),
        (f"## Issues\n1. **{A}**\n## Next steps\n### Critical\n1. **{B}**", "WC"),
        (f"## Issues\n1. **{A}**\n## Next steps\n### Critical\n1. **{A}**", "C"),
        ("## Nits\n**Dead code:** None found", ""),
        ("| File | Risk level |\n|-|-|\n| a.py | CRITICAL |\n\n## Low\n- A typo", "I"),
    ],
)
def test_what_is_read(text, severities):
    assert "".join(severity[0] for severity, *_ in gist(text)) == severities
