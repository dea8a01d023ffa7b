"""Reads the JUnit XML that a check wrote."""

import os
from glob import escape, glob
from xml.etree import ElementTree

import msgspec

from ledger.vocabulary.check import LONGEST_ID, Report

MAX_BYTES = 64 << 20
_SUITES = ("testsuites", "testsuite")


class Results(msgspec.Struct):
    """The ids of a report's tests, by how each ended."""

    passed: list[str] = []
    failed: list[str] = []
    skipped: list[str] = []
    unread: str | None = None  # Why there are none.

    @property
    def counts(self) -> Report:
        tests = len(self.passed) + len(self.failed) + len(self.skipped)
        return Report(tests, len(self.failed), len(self.skipped), self.unread)


class _UnreadError(Exception):
    """A report cannot be read. The message says why."""


def read_report(path: str) -> Results:
    """Read a report, or all those in a folder, as Maven and Gradle write them."""
    results = Results()
    pattern = os.path.join(escape(path), "**", "*.xml")
    paths = sorted(glob(pattern, recursive=True)) if os.path.isdir(path) else [path]
    try:
        if not paths or not all(map(os.path.isfile, paths)):
            raise _UnreadError("it wrote no report")
        size = sum(map(os.path.getsize, paths))
        if size == 0:
            raise _UnreadError("its report is empty")
        if size > MAX_BYTES:
            raise _UnreadError(f"its report is over {MAX_BYTES >> 20} MiB")
        for each in paths:
            _add_file(each, results)
    except _UnreadError as error:
        return Results(unread=str(error))
    except OSError as error:
        return Results(unread=f"its report cannot be read ({error.strerror})")
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # Those two: its encoding.
        return Results(unread=f"its report is not valid XML ({error})")
    return results


def _add_file(path: str, results: Results) -> None:
    root = ElementTree.parse(path).getroot()
    if root.tag.startswith("{"):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]  # Without its namespace.
    if root.tag not in _SUITES:
        raise _UnreadError("its report is XML, but not JUnit's")
    before = len(results.failed)
    troubled = []
    for element in root.iter():
        if element.tag == "testcase":
            _outcome_list(element, results).append(_id_of(element))
        elif element.tag in _SUITES and _tells_of_trouble(element):
            troubled.append(element)
    # A suite that could not be loaded, or whose teardown failed, has no failed case to show it.
    if troubled and len(results.failed) == before:
        results.failed.append(_id_of(troubled[-1]) or "the suite")


def _outcome_list(case: ElementTree.Element, results: Results) -> list[str]:
    tags = [child.tag for child in case]
    status = case.get("status")  # As GoogleTest and CTest tell it.
    if "failure" in tags or "error" in tags or status in ("fail", "failed"):
        return results.failed
    if "skipped" in tags or status in ("notrun", "disabled", "skipped"):
        return results.skipped
    return results.passed


def _tells_of_trouble(suite: ElementTree.Element) -> bool:
    counts = (suite.get(name, "").strip(" 0") for name in ("failures", "errors"))
    return any(counts) or any(child.tag in ("failure", "error") for child in suite)


def _id_of(element: ElementTree.Element) -> str:
    group = element.get("classname", "")
    name = element.get("name", group)
    return (f"{group} > {name}" if group and group != name else name)[:LONGEST_ID]
