from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loop_ledger.commands.sources.archeflow.review import read_review
from loop_ledger.projections.cycle.policy import split_location
from tests.commands.sources.archeflow.workspace import BYPASS, SLOW, table

CLEAN = table("REJECTED", BYPASS)
THE_FINDING = [("CRITICAL", "src/a.py", 31, "security", "The key trusts a header")]
NOTE = "INFO (downgraded: no evidence; original in check-guardian.md.orig)"


def read(text, role="guardian"):
    return read_review(Path(f"check-{role}.md"), text.encode() if isinstance(text, str) else text)


def gist(review):
    return [
        (f.severity, *split_location(f.location), f.category, f.description)
        for f in review.findings
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("CRITICAL", "**critical**"),
        CLEAN.replace("CRITICAL", "\U0001f534 `Critical` (blocks the merge)"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("CRITICAL", "\x1b[1;31mCRITICAL\x1b[0m"),
        CLEAN.replace("CRITICAL", "\u200eCRI\u200bTI\xadCAL"),
        "\ufeff" + CLEAN.removeprefix("# Review\n\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("src/a.py:31", "`.\\src\\a.py:31`").replace("security", "**Security**"),
        f"```markdown\n{CLEAN}```\n",
        BYPASS,
        "|#|Issue|**Impact**|Owner|Location|\n|1|The key trusts a header|CRITICAL|me|src/a.py:31|",
        "Location | Severity | Issue\n-|-|-\nsrc/a.py:31 | CRITICAL | The key trusts a header",
        CLEAN + "\n| Severity | Count |\n|---|---|\n| CRITICAL | 1 |\n| WARNING | 0 |\n",
        CLEAN + "\n## Summary: 1 CRITICAL\n- CRITICAL: 1\n- WARNING: none\n",
        CLEAN + "\n```text\n| x.py:1 | WARNING | a | b |\nWARNING: x.py:1\nAPPROVED\n```\n",
        CLEAN + "\n~~~~\n```\n### WARNING: x.py:1\n~~~\n~~~~\n",
        "### 1. CRITICAL, Security: The key trusts a header\n- **Location:** `src/a.py:31`",
        "## **critical**: The key trusts a header\n### Proof\nsrc/a.py:31 reads it",
        "### Finding 2 - CRITICAL: The key trusts a header\nsrc/a.py:31",
        "### 3. The key trusts a header [CRITICAL]\nsrc/a.py:31",
        "### The key trusts a header (**Critical**)\nsrc/a.py:31\nSeverity: INFO",
        "### WARNING: The key trusts a header\nsrc/a.py:31\n- **Severity**: CRITICAL",
        "### Attack 1: The key trusts a header\n**Actual:** src/a.py:31\n**Impact:** CRITICAL",
        "Severity: CRITICAL\nLocation: src/a.py:31\nDescription: The key trusts a header",
        "CRITICAL: The key trusts a header\nsrc/a.py:31\nSeverity: INFO\ninfo.py:3 is fine",
        "- **CRITICAL**: The key trusts a header\n  - critical paths like src/a.py:31",
        "> **Critical:** The key trusts a header\n> critical paths like src/a.py:31",
        "- [ ] Critical: The key trusts a header\nsrc/a.py:31",
        "### Attack 1: The key trusts a header\n> Severity: critical\nsrc/a.py:31",
        "|Severity|Details|Proof|\n|Critical|The key trusts a header|see src/a.py:31|",
        CLEAN + "\n| Critical | Warning | Info |\n|---|---|---|\n| 1 | 0 | 0 |\n",
        "CRITICAL: The key trusts a header\n```\n# a comment\n| a | b |\n```\nsrc\\a.py:31",
    ],
)
def test_every_spelling_gives_the_same_finding(text):
    review = read(text)
    assert (gist(review), review.unreadable, review.notices) == (THE_FINDING, None, [])
    assert review.gated == review.content


@pytest.mark.parametrize("path", ["my docs/read me.md", "src/caf\xe9/\u65e5\u672c.py"])
def test_paths_are_kept_whole(path):
    for text in (f"| {path}:3 | INFO |  | x |", f"INFO: x\nas `{path}:3` shows"):
        assert gist(read(text))[0][1:3] == (path, 3)


@pytest.mark.parametrize("path", ["app/(shop)/[...id]/+page.ts", "@acme/ui/[id].vue"])
def test_a_location_may_have_the_marks_of_web_frameworks(path):
    assert split_location(f"`{path}:3`") == (path, 3)
    assert split_location("[a.py:3](b)") == split_location("run(a.py:3)") == ("a.py", 3)


def test_a_windows_code_page_is_read():
    assert gist(read("| caf\xe9.py:3 | INFO | | x |".encode("cp1252")))[0][1] == "caf\xe9.py"


@pytest.mark.parametrize("cell", ["Runs `a \\|\\| b` unchecked", "Runs `a || b` unchecked"])
def test_a_pipe_may_stand_in_a_cell(cell):
    (finding,) = read(table("x", f"| a.py:1 | WARNING | design | {cell} | Check it |")).findings
    assert (finding.description, finding.fix) == ("Runs `a || b` unchecked", "Check it")


def test_the_four_forms_may_be_mixed():
    text = f"{SLOW}\n### INFO: one\n### Challenge 1: two\nImpact: INFO\nINFO: three\n{BYPASS}"
    descriptions = [finding.description for finding in read(text, "sage").findings]
    assert descriptions == ["Errors are swallowed", "one", "two", "three", THE_FINDING[0][-1]]
    assert read(text, "sage").findings[1].category == "quality"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("**Verdict:** APPROVED", "APPROVED"),
        ("## Verdict\n\nREJECTED\n\nSTATUS: APPROVED", "REJECTED"),
        ("APPROVED\nGUARDIAN: REJECTED after all", "REJECTED"),
        ("REJECTED\n```\nAPPROVED\n```", "REJECTED"),
        ("Verdict: approved", "APPROVED"),
        ("Sage: APPROVED\nNot APPROVED", None),
        ("", None),
    ],
)
def test_verdicts(text, verdict):
    assert read(text).verdict == verdict


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("It is wrong", "no_evidence"),
        ("It Might Be wrong", "hedge_without_evidence"),
        ("It might be wrong at Line 3", None),
        ("Wrong\n$ make", None),
        ("Wrong\n```\nx\n```", None),
        ("Wrong\n**Observed:** a hang", None),
        ("Wrong\n## Elsewhere\nOutput: fine", "no_evidence"),
        ("Wrong\n| a.py:1 | b |", "no_evidence"),
    ],
)
def test_the_gate_looks_only_at_a_findings_own_text(body, reason):
    review = read(f"WARNING: {body}")
    assert [downgrade.reason for downgrade in review.downgrades] == [reason] * bool(reason)
    assert review.findings[0].severity == ("INFO" if reason else "WARNING")


@pytest.mark.parametrize("text", ["### [{}] It is wrong", "### It is wrong [{}]"])
def test_a_severity_in_brackets_is_read_again_after_its_downgrade(text):
    review = read(text.format("CRITICAL"))
    assert review.gated.decode() == text.format(NOTE)
    assert read(review.gated).findings == review.findings != []


def test_a_downgrade_rewrites_the_severities_and_nothing_else():
    text = "\ufeff### {}: A critical flaw\r\n**Severity:** {}\r\n\r\nREJECTED"
    review = read(text.format("warning", "CRITICAL"))
    assert review.gated.decode() == text.format(NOTE, NOTE)
    assert [(d.severity, d.line) for d in review.downgrades] == [("CRITICAL", 2)]
    assert review.verdict == "REJECTED"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("I found a CRITICAL hole.\nAPPROVED", "line 1 says CRITICAL"),
        (f"No findings.\n```\n{BYPASS}\n```", "line 3 says CRITICAL inside a code fence"),
        (f"{SLOW}\n```\n{BYPASS}", "the code fence of line 2 is never closed"),
        (b"PK\x03\x04\0\0", "it is not text"),
        (CLEAN.encode("utf-16")[:-1], "UTF-16"),
    ],
)
def test_an_unreadable_review_names_the_cause(text, cause):
    assert cause in read(text).unreadable


@pytest.mark.parametrize(
    "text",
    [
        "### SQL injection (Critical severity)",
        "### SQL injection - Critical",
        "### F1: Critical: SQL injection",
        "### Finding #1 (Severity: Critical)",
        "###critical: SQL injection",
        "**Location:** a.py:1, **Severity:** Critical, security",
        "Severity - Critical",
        "Severity level: Critical (exploitable)",
        "- SQL injection (Critical): is not fixed",
        "| Severity | Critical |",
        "> | a.py:1 | critical | security | SQL injection |",
        "1. **SQL injection** (Critical) in a.py:1",
        "- a.py:1 [Critical] SQL injection",
        "<tr><td>a.py:1</td><td>Critical</td></tr>",
    ],
)
def test_a_critical_in_another_form_cannot_be_merged_over(text):
    for review in (read(f"{text}\nAPPROVED"), read(f"{SLOW}\n\n{text}\nAPPROVED")):
        was_critical = any(downgrade.severity == "CRITICAL" for downgrade in review.downgrades)
        assert review.has_critical or was_critical or "CRITICAL" in review.unreadable


@pytest.mark.parametrize("row", ["| 1 " + BYPASS, BYPASS.replace("CRITICAL", "critical!")])
def test_a_critical_in_a_garbled_row_still_blocks(row):
    assert read(table("APPROVED", SLOW, row)).has_critical


@pytest.mark.parametrize(
    "text",
    [
        "There are no critical issues, and the critical path is non-critical.",
        "Totals (critical: 0, warning: 1)",
        "Found: Critical: 0 Warning: 1",
        "Checked: critical paths",
        "Scale: critical, warning, info",
        "| Critical | 0 |",
        "Previous verdict: REJECTED",
    ],
)
def test_the_word_critical_alone_raises_no_doubt(text):
    review = read(f"APPROVED\n{SLOW}\n\n{text}")
    assert (review.unreadable, review.notices, len(review.findings)) == (None, [], 1)


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ("This is a critical security flaw.", "line 1 says CRITICAL"),
        (
            'See:\n```json\n[{"severity": "critical"}]\n```',
            "line 3 says CRITICAL inside a code fence",
        ),
    ],
)
def test_what_may_be_a_further_critical_is_reported(text, notice):
    assert (read(text).unreadable, read(text).notices[0][: len(notice)]) == (None, notice)


def test_counting_none_is_readable():
    assert read("No findings: 0 CRITICAL, no WARNING.\nAPPROVED").unreadable is None


def test_a_critical_that_is_no_finding_is_reported():
    review = read(table("APPROVED", SLOW) + f"```\n{BYPASS}\n```\nAlso 2 CRITICAL ones.")
    assert [notice.split(",")[0] for notice in review.notices] == [
        "line 11 says CRITICAL inside a code fence",
        "line 13 says CRITICAL",
        "line 13 may stand for a CRITICAL that was not read",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "## Critical issues\n\n1. It is wrong\n2. It crashes at a.py:3\n",
        "## Blockers\n\n| Issue | Fix |\n|---|---|\n| It is wrong | x |\n| See a.py:3 | y |\n",
        "### [P0] It is wrong\n\n### [P0] It crashes\n\n**File:** `a.py`\n",
    ],
)
def test_a_downgrade_leaves_the_findings_beside_it_alone(text):
    review = read(text)
    assert [finding.severity for finding in review.findings] == ["INFO", "CRITICAL"]
    assert review.gated.decode().replace(" " + NOTE.replace("INFO (", "(INFO, "), "") == text
    again = read(review.gated)
    assert (again.findings, again.downgrades, again.digest) == (review.findings, [], review.digest)


FORMS = [
    "| Location | Severity | Category | Description |\n|-|-|-|-|\n| {at} | {s} | {c} | {d} |",
    "| N | Issue | Category | Severity | Location |\n| 1 | {d} | {c} | {s} | `{at}` |",
    "### 1. {s}, {c}: {d}\n- **Location:** `{at}`",
    "### {d} [{s}]\nCategory: {c}\nSee `{at}`",
    "### Challenge 2: {d}\n**Location:** {at}\n**Category:** {c}\n**Impact:** {s}",
    "{s}: {d}\nCategory: {c}\nLocation: {at}",
]
NOISE = ["", "Some prose.", "```\n| x.py:9 | WARNING | a | b |\n### INFO: no\n```", "---"]
WRITTEN = st.tuples(
    st.sampled_from(["CRITICAL", "WARNING", "INFO"]),
    st.sampled_from(["src/a.py", "my docs/a b.md", "src/caf\xe9.py"]),
    st.integers(1, 999),
    st.sampled_from(["security", "breaking-change", "testing"]),
    st.sampled_from(["It breaks", "Calls `f(x)` twice", "Na\xefve parsing"]),
)
STYLE = st.tuples(
    st.sampled_from(FORMS),
    st.sampled_from([str, str.lower, str.title, "**{}**".format]),
    st.sampled_from(["/", "\\"]),
    st.sampled_from(NOISE),
)


@pytest.mark.slow
@settings(max_examples=200)
@given(
    st.lists(st.tuples(WRITTEN, STYLE), min_size=1, max_size=4, unique_by=lambda f: f[0][1:3]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_however_findings_are_written_they_are_read_back(findings, line_end, encoding):
    text = ""
    for (severity, path, line, category, description), (form, spell, slash, noise) in findings:
        at = f"{path.replace('/', slash)}:{line}"
        text += form.format(s=spell(severity), at=at, c=category, d=description) + f"\n\n{noise}\n"
    review = read((text + "\nVerdict: REJECTED\n").replace("\n", line_end).encode(encoding))
    assert gist(review) == [written for written, _ in findings]
    assert (review.verdict, review.unreadable, review.downgrades) == ("REJECTED", None, [])


SCRAPS = st.sampled_from(
    [
        *(
            "CRITICAL",
            "warning",
            "INFO",
            "Severity",
            "Severity: ",
            "a.py:1",
            "word",
            "1.",
            "perhaps",
        ),
        *("\n", "\n", "\n", "\r\n", " ", " ", " | ", "|", "\\|", "**", "`", "```", "~~~", "- "),
        *("## ", "### ", "[", "]", "(", ")", ": ", "\u017f", "\u0130", "\xa0", "\u2028"),
    ]
)


@pytest.mark.slow
@settings(max_examples=600)
@given(st.lists(SCRAPS, max_size=25), st.lists(SCRAPS, max_size=25))
def test_in_any_text_a_critical_is_read_downgraded_or_reported(before, after):
    review = read("".join([*before, "\n| z.py:77 | CRITICAL | x | marked | y |\n", *after]))
    is_read = any(f.severity == "CRITICAL" for f in review.findings)
    assert is_read or review.unreadable or review.notices
    again = read(review.gated)
    assert (again.downgrades, again.gated, gist(again)) == ([], review.gated, gist(review))
