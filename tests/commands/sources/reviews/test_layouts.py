"""Reviews whose findings are known by their place, their company or their tone."""

import pytest

from loop_ledger.commands.sources.reviews.reader import read_markdown
from tests.commands.sources.reviews.test_findings import A, B, gist

RED, YELLOW = "\U0001f534", "\U0001f7e1"


@pytest.mark.parametrize(
    "text",
    [
        f"## Findings\n### {RED} {A}\n**File:** a.py:4\n### {YELLOW} {B}\n**File:** b.py:9",
        f"### Critical\n### C-1: {A}\na.py:4\n### Warnings\n### W-1: {B}\nb.py:9",
        f"`a.py:4`\n\n**Blocker:** {A}\n\n`b.py:9`\n\n**Major:** {B}",
        f"### a.py:4\n**Blocker:** {A}\n### b.py:9\n**Major:** {B}",
        f"## Priority 0\n- {A}, a.py:4\n## Priority 2\n- {B}, b.py:9",
        f"### {A}\n**Severity:**\nCritical\n\n**File:**\na.py:4\n### [HIGH] {B}\nb.py:9",
        f"```\nseverity: critical\nfile: a.py\nline: 4\nissue: {A}\n```\n### [HIGH] {B}\nb.py:9",
        f"## Critical\n1. {A}\n- see a.py:4\n- twice\n## High\n1. {B}\n- see b.py:9",
        f"## Critical\n- {A}: [line](a.py#L4)\n## High\n- {B}: `b.py`:9",
        f"<details>\n<summary>Blockers (1)</summary>\n\n### {A}\na.py:4\n\n</details>\n\n"
        f"- Thanks for the tests\n- [HIGH] {B}, b.py:9",
    ],
)
def test_two_findings(text):
    assert gist(text) == [("CRITICAL", "a.py", 4), ("WARNING", "b.py", 9)]


def test_a_word_outranks_a_coloured_dot():
    assert gist(f"### {RED} {A} (minor)\na.py:4") == [("INFO", "a.py", 4)]


@pytest.mark.parametrize(("number", "found"), [("F2", 2), ("F7", 1)])
def test_a_title_that_continues_the_numbering_of_a_finding_is_one(number, found):
    assert len(gist(f"### F1: {A} [HIGH]\na.py:4\n### {number}: {B}\nAny script sees it.")) == found


@pytest.mark.parametrize(
    ("said", "found"), [("It should retry, and is missing a limit.", 1), ("It is correct now.", 0)]
)
def test_an_unrated_title_with_a_place_is_a_finding_if_it_finds_fault(said, found):
    assert len(gist(f"## Payments\n### 1. The charge of an order\n`a.py:4`. {said}")) == found
    assert len(gist(f"## Findings\n- `a.py:4`: {said}")) == found


def test_a_list_of_tasks_that_echoes_the_findings_adds_none():
    detail = f"## Critical\n### {A}\na.py:4\nA retry posts the payment again.\n## Must fix\n"
    assert len(gist(f"{detail}1. Retry without the payment charged twice")) == 1
    assert len(gist(f"{detail}1. Rotate the leaked signing token")) == 2


@pytest.mark.parametrize(("rating", "verdict"), [("Critical", None), ("Minor", "APPROVED")])
def test_a_summary_that_calls_a_finding_critical_holds_back_an_approval(rating, verdict):
    text = f"## Minor\n### M1: {A}\na.py:4\n## Next steps\n- **{rating}:** fix M1\n\nVerdict: LGTM"
    assert read_markdown(text).verdict == verdict


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("<verdict>APPROVE</verdict>", "APPROVED"),
        ("# Review\n**Status:** PASS", "APPROVED"),
        ("# Review\n## Tests\n**Overall:** PASS", None),
        ("Verdict: REJECTED\n## The other change\n- Updated the docs\n\nVerdict: LGTM", None),
        ("Verdict: REJECTED\n## Update (later that day)\n\nVerdict: LGTM", "APPROVED"),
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


@pytest.mark.parametrize(
    ("value", "found"),
    [("An idempotency key", 0), ("No, it needs a design", 1), ("Partial", 1), ("None yet", 1)],
)
def test_a_fix_that_was_not_applied_closes_nothing(value, found):
    assert len(gist(f"### [CRITICAL] {A}\na.py:4\n**Fix applied:** {value}")) == found


WRAPPED = "The retry is covered by the tests of the payment module, for which see"


@pytest.mark.parametrize(
    ("text", "severities"),
    [
        (f"## Findings\n### 1. {A} (NOTE)\nIt is by design.", "I"),
        (f"## Critical\n### 1. {A} (NOTE)\nIt is by design.", "C"),
        (f"### {A}\nSeverity: Style\nFile: a.py:4", "I"),
        ("## Issues\n1. **Minor typo** in a.py:4\n2. **Low memory** kills a.py:9", "IW"),
        (f"## Critical\n### Payments\n#### {A}\n**Issue:** x\n#### {B}\n**Issue:** y", "CC"),
        (f"## Critical\n### {A}\n#### Example\nx\n#### Impact\ny", "C"),
        (f"**Nits:**\n- {A}\n\n**Commands run:**\n- make\n- make test", "I"),
        (f"**Nits:**\n1. {A}\n\n**Fix:** a key\n\n2. {B}", "II"),
        (f"## Medium\n**M1. {A}.** `pay` retries.\n\n**M2. {B}.** Any script sees it.", "WW"),
        (f"{WRAPPED}\nMinor #1.", ""),
        (f"{WRAPPED} a.py.\nMinor: {A}", "I"),
        (f"Findings\n\n- {A} when the gateway\n  times out (a.py:4).", "W"),
        (f"1.1 - {A} (Critical)\nProblem: a.py:4 retries.", "C"),
        (f"## Bugs -- fix before shipping\n- {A}", "C"),
        (f"## Areas for improvement (non-blocking)\n- {A}\n- {B}", "II"),
        (f"## High\n- {A}\n\n## Next steps (in order)\n1. Add a key (HIGH)", "W"),
        ("## Risk assessment\n- Low risk: the schema is the same", ""),
        (f"- `a.py:4` - **minor (on a retry):** {A}", "I"),
        (f"## Potential issues or risks\n1. **Billing**: {A}\n2. **Session**: {B}", "WW"),
        ("## Issues\n### 1. The path in the docs\nUse the correct one.", "W"),
        (f"## Low\n- {A}\n\n## Action items before merge\n1. (minor) Add a key", "I"),
        ("### P0/P1 stability \u2705 EXCELLENT\nIt holds.", ""),
        ("### P0: stability is not GOOD\nIt fails.", "C"),
        (f"## Must fix\n### {A}\na.py:4\n### Estimated time: an hour", "C"),
        (f"## Security concerns\n### {B} by scripts\n- See b.py:9", "W"),
        ("## Confirmed correct\n- **`a.py:4`** does not retry, and never leaks", ""),
        (f"## The second claim\n- NOT RESOLVED: {A}", "W"),
        (f"## Fixes applied\n### {A} (low)\nStatus: deferred\n### {B} (high)\nb.py:9", "I"),
        (f"Critical blockers (please fix all of these first)\n\n- {A}\n- {B}", "CC"),
        ("## Findings\n### No layering violations found\n- **No cycles**: none is missing", ""),
        ("- Important: 0 open (one was fixed)", ""),
        ("## Nits\n**Dead code:** None found", ""),
        ("| File | Risk level |\n|-|-|\n| a.py | CRITICAL |\n\n## Low\n- A typo", "I"),
    ],
)
def test_what_is_read(text, severities):
    assert "".join(severity[0] for severity, *_ in gist(text)) == severities


def test_a_note_beside_a_rating_is_no_part_of_the_description():
    assert read_markdown(f"1. **(nit, your call)** {A}").findings[0].description == A
