import pytest

from loop_ledger.commands.record import junit

PASSED = '<testcase classname="cart" name="adds"/>'


def read(tmp_path, content):
    path = tmp_path / "report.xml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return junit.read_report(str(path))


def test_cases_are_told_apart_at_any_depth(tmp_path):
    found = read(
        tmp_path,
        f"""<testsuites xmlns="urn:x" failures="2"><testsuite>{PASSED}<testsuite>
        <testcase classname="cart" name="vat"><failure/></testcase>
        <testcase classname="load" name="load"><error/><skipped/></testcase>
        <testcase name="flaky"><flakyFailure/><system-out>failure</system-out></testcase>
        <testcase name="later"><skipped/></testcase><testcase name="off" status="notrun"/>
        </testsuite></testsuite></testsuites>""",
    )
    assert found == junit.Results(
        ["cart > adds", "flaky"], ["cart > vat", "load"], ["later", "off"]
    )


@pytest.mark.parametrize(
    ("suite", "failed"),
    [
        (f'<testsuite name="s" errors="1">{PASSED}</testsuite>', ["s"]),
        (f"<testsuite>{PASSED}<error/></testsuite>", ["the suite"]),
        (f'<testsuite errors="0" failures="">{PASSED}</testsuite>', []),
    ],
)
def test_a_suite_can_fail_with_no_failed_case(tmp_path, suite, failed):
    assert read(tmp_path, suite).failed == failed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_the_usual_encodings_are_read(tmp_path, encoding):
    head = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>\r\n'
    text = head + '<testsuite><testcase name="é"/></testsuite>'
    assert read(tmp_path, text.encode(encoding)).passed == ["é"]


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "empty"),
        (f"<testsuite>{PASSED}", "not valid XML"),
        ('{"passed": 3}', "not valid XML"),
        (b"\xff\x00\x01", "not valid XML"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', "not valid XML"),
        (f"<coverage>{PASSED}</coverage>", "not JUnit"),
        (f"<testsuite>{PASSED * 40_000}</testsuite>", "over 1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_report_that_cannot_be_read_says_why_and_has_no_tests(
    tmp_path, monkeypatch, content, why
):
    monkeypatch.setattr(junit, "MAX_BYTES", 1 << 20)
    found = read(tmp_path, content)
    assert why in found.unread and found.counts.tests == 0


def test_a_folder_of_reports_is_read_as_one(tmp_path):
    assert "no report" in junit.read_report(str(tmp_path / "absent")).unread
    assert "no report" in junit.read_report(str(tmp_path)).unread
    (tmp_path / "TEST-a.xml").write_text(f"<testsuite>{PASSED}</testsuite>")
    (tmp_path / "TEST-b.xml").write_text('<testsuite name="b" errors="1"/>')
    assert junit.read_report(str(tmp_path)) == junit.Results(["cart > adds"], ["b"])
