import random
import re
from fractions import Fraction

import pytest

from loop_ledger.projections.cycle.policy import route, split_location
from tests.projections.cycle.runs import boundary, found, outcome_of, start, verdict


def at(line, description, severity="WARNING", **fields):
    return found(f"a.py:{line}", severity, description, **{"category": "design"} | fields)


def ids_after(*cycles):
    """The id number of each description in the last cycle."""
    steps = [event for each in cycles for event in (verdict("REJECTED", *each), boundary())]
    findings = outcome_of(start(), *steps).findings
    return {f.description: f.id.removeprefix("a.py:design") or ":1" for f in findings}


@pytest.mark.parametrize(
    ("second", "merged"),
    [
        (at(2, "aaa bbb ddd"), True),
        (at(2, "aaa bbb ddd eee"), False),
        (at(1, "AAA, ddd!"), True),
        (at(1, "aaa ddd eee"), False),
        (at(1, "aaa bbb ccc", category="security"), False),
        (found("b.py:1", description="aaa bbb ccc", category="design"), False),
    ],
)
def test_the_thresholds_are_exact(second, merged):
    assert len(
        outcome_of(start(), verdict("x", at(1, "aaa bbb ccc"), second), boundary()).findings
    ) == (1 if merged else 2)


def test_a_group_takes_its_gravest_member_and_any_creator_route():
    (finding,) = outcome_of(
        start(),
        verdict("x", at(3, "one two three", "CRITICAL", category="style"), role="trickster"),
        verdict("x", at(2, "one two six", "critical", category="Style"), role="sage"),
        verdict("x", *[at(1, "one two", category="style")] * 2, role="skeptic"),
        boundary(),
    ).findings
    assert (finding.severity, finding.line, finding.description) == ("CRITICAL", 2, "one two six")
    assert (finding.source, finding.routes_to) == (["skeptic", "sage", "trickster"], "creator")


def test_ids_follow_their_findings():
    one, two, three = at(1, "aaa bbb"), at(2, "ccc ddd"), at(3, "eee fff")
    assert ids_after([one, two], [two, one]) == {"aaa bbb": ":1", "ccc ddd": ":2"}
    assert ids_after([one, two], [], [two]) == {"ccc ddd": ":2"}
    assert ids_after([one, two], [two], [three]) == {"eee fff": ":2"}
    assert ids_after([one, two], [two], [three, two]) == {"eee fff": ":1", "ccc ddd": ":2"}
    closer, looser = at(8, "aaa bbb ccc"), at(9, "aaa bbb ddd eee")
    assert ids_after([one], [looser, closer]) == {"aaa bbb ccc": ":1", "aaa bbb ddd eee": ":2"}


def test_of_two_equally_similar_ids_the_more_recent_wins():
    old, recent = at(1, "aaa bbb"), at(2, "ccc ddd")
    both = at(3, "aaa bbb ccc ddd")
    assert ids_after([old, recent], [recent], [both]) == {"aaa bbb ccc ddd": ":2"}
    assert ids_after([old, recent], [both]) == {"aaa bbb ccc ddd": ":1"}


WORDS = ["no", *(letter * 3 for letter in "abcdefghijklmn")]


def test_merging_agrees_with_comparing_every_pair():
    def similar(left, right):
        a, b = (set(re.findall("[a-z]{3,}", text)) for _, text in (left, right))
        index = Fraction(len(a & b), len(a | b)) if a | b else 1
        return index >= Fraction(1, 4 if left[0] == right[0] else 2)

    dice = random.Random(1)
    for _ in range(300):
        texts = [" ".join(dice.choices(WORDS, k=dice.randint(0, 12))) for _ in range(8)]
        reports = [(dice.randint(1, 2), text) for text in texts]
        firsts = []
        for report in reports:
            if not any(similar(report, first) for first in firsts):
                firsts.append(report)
        outcome = outcome_of(start(), verdict("x", *(at(*r) for r in reports)), boundary())
        assert [(finding.line, finding.description) for finding in outcome.findings] == firsts


@pytest.mark.parametrize(
    ("role", "category", "text", "fix", "target"),
    [
        ("trickster", "reliability", "This path is Untested", None, "maker"),
        ("trickster", "reliability", "It hangs", "add a test", "maker"),
        ("trickster", "reliability", "The latest contest hangs", None, "creator"),
        ("guardian", "testing", "", None, "maker"),
        ("sage", "security", "", None, "creator"),
        ("skeptic", "style", "", None, "creator"),
        ("auditor", "style", "", None, "maker"),
    ],
)
def test_routes(role, category, text, fix, target):
    assert route(role, category, text, fix) == target


@pytest.mark.parametrize(
    ("location", "place"),
    [
        ("`./src/a.py:31-40`", ("src/a.py", 31)),
        ("see src/a.py:3 and b.py:4", ("src/a.py", 3)),
        ("`load()` in src/a.py:3", ("src/a.py", 3)),
        ("src\\auth\\a.py:3", ("src/auth/a.py", 3)),
        ("C:\\My Code\\a.py:3", ("C:/My Code/a.py", 3)),
        ("my docs/read me.md:7", ("my docs/read me.md", 7)),
        ("src/cafe\u0301.py:7", ("src/caf\xe9.py", 7)),
        ("the whole design", ("the whole design", None)),
        ("``", ("unknown", None)),
        (None, ("unknown", None)),
    ],
)
def test_locations(location, place):
    assert split_location(location) == place
