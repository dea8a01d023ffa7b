from pathlib import Path

import pytest

from ledger.errors import InputError, RefusedError
from loop_ledger.commands.workflows.review.findings_file import Report, report_of, text_of_file

FINDING = "findings:\n- {severity: P2, recommendation: x, %s}\n"
REVIEW = "## Blockers\n\n- `a.py:4` - It leaks\n  - Fix: Close it\n\n## Nits\n\n- Rename it\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="found"):
        (tmp_path / name).write_text(text)
        return report_of(text_of_file(str(tmp_path / name)), name)

    return read


@pytest.mark.parametrize("name", ["review.md", "found"])
def test_a_review_in_markdown_gives_its_findings(read, name):
    found = [
        (f.severity, f.blocking, f.file, f.line, f.recommendation)
        for f in read(REVIEW, name).findings
    ]
    assert found == [
        ("P0", True, "a.py", 4, "It leaks Fix: Close it"),
        ("P3", False, None, None, "Rename it"),
    ]


def test_markdown_that_is_also_yaml_is_read_as_markdown(read):
    assert [f.severity for f in read("- High: It leaks\n- Nit: Rename it\n").findings] == [
        "P1",
        "P3",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Verdict: REQUEST CHANGES",
        "Verdict: APPROVED if the leak goes",
        "Verdict: Approve, apart from the SQL injection",
        '{"verdict": "LGTM save for the data loss", "findings": []}',
        '{"verdict": "\\u2705 mostly", "findings": []}',
        "summary: {verdict: fail}\nfindings: []",
        "summary: {verdict: pass, blocking_count: 2}\nfindings: []",
        '{"verdict": "request_changes", "findings": []}',
    ],
)
def test_a_file_that_does_not_approve_is_no_lgtm(read, text):
    with pytest.raises(RefusedError) as refusal:
        read(text).require_approval("0" * 40)
    assert refusal.value.code == "findings-do-not-approve"


@pytest.mark.parametrize(
    "text",
    ["Verdict: LGTM", "No findings.", "summary: {verdict: pass, blocking_count: 0}\nfindings: []"],
)
def test_a_clean_file_has_no_objection(read, text):
    report = read(text)
    assert (report.objection, report.findings, report.notices) == (None, [], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FINDING % "Blocking: true", "Write `blocking`"),
        (FINDING % "is_blocking: true", "Write `blocking`"),
        (FINDING % "blocker: true", "Write `blocking`"),
        ("findings: []\nFindings: [{severity: P0}]", "Write `findings`"),
        ("findings: []\nqa_validation: {command_run: []}", "Write `commands_run`"),
        ("findings: []\nsummary: {findings: [{severity: P0}]}", "Move it"),
        ("- severity: P1\n  recommendation: a: b", "not valid YAML"),
        ("Dear all, thanks.", "no finding and no verdict"),
    ],
)
def test_what_may_hide_bad_news_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_key_of_the_reviewers_own_gets_a_notice(read):
    report = read(FINDING % "colour: t")
    assert len(report.findings) == 1 and "'colour' is ignored" in report.notices[0]


@pytest.mark.parametrize(
    "text",
    [
        "commands_run:\n- {command: make, result: fail}",
        "qa_validation:\n  commands_run: {command: make, result: fail}",
    ],
)
def test_a_failed_command_counts_wherever_it_stands(read, text):
    assert [run.result for run in read(f"findings: []\n{text}").commands] == ["fail"]


def test_a_blocker_counts_under_another_name(read):
    report = read(
        "findings: [{severity: critical, recommendation: x}]\nnits: [{tier: P0, summary: y}]"
    )
    assert [(f.severity, f.blocking) for f in report.findings] == [("P0", True)] * 2


def test_a_file_about_another_commit_is_refused(read):
    report = read("reviewed_head: abcdef1\nfindings: []")
    report.require_approval("abcdef1" + "0" * 33)
    with pytest.raises(InputError):
        report.require_approval("1" * 40)


@pytest.mark.parametrize(
    ("written", "severity"),
    [
        ("[P0] It leaks", "P0"),
        ("(p1) It leaks", "P1"),
        ("P0 - It leaks", "P0"),
        ("P0 It leaks", "P0"),
        ("**P0**: It leaks", "P0"),
        ("a.py:3: P0: It leaks", "P0"),
        ("CRITICAL: It leaks", "P0"),
        ("It leaks (blocker)", "P0"),
        ("nit: It leaks", "P3"),
        ("High memory use: It leaks", "P3"),
        ("It leaks in levels[high]", "P3"),
    ],
)
def test_a_nit_keeps_the_rating_that_it_was_written_with(written, severity):
    (report := Report()).add(written, "P3")
    assert report.findings[0].severity == severity
    assert "It leaks" in report.findings[0].recommendation


def test_a_reviewer_hands_over_its_markdown(team):
    team.do("request")
    Path("review.md").write_text("## Nits (2)\n\n- Rename it\n\nVerdict: Request changes\n")
    assert team.refusal("lgtm", findings="review.md").code == "findings-do-not-approve"
    Path("review.md").write_text("## Nits (2)\n\n- Rename it\n\nVerdict: Approve\n")
    result = team.do("lgtm", findings="review.md")
    assert "Rename it" in [nit["summary"] for nit in team.data(result)["nits"]]
