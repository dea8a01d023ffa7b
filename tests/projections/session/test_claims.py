import pytest

from loop_ledger.projections.session.claims import find_claims
from tests.projections.session.claim_cases import CLAIMS, REPLIES

LINES = [(line, kinds) for kinds, lines in CLAIMS.items() for line in lines.strip().splitlines()]


@pytest.mark.parametrize(("reply", "kinds"), LINES + REPLIES)
def test_finds_the_claims_and_no_others(reply, kinds):
    assert sorted(claim.kind for claim in find_claims(reply)) == kinds.split()


@pytest.mark.parametrize(
    ("reply", "part"),
    [
        ("The parser tests pass.", True),
        ("Tests in test_a.py pass.", True),
        ("`pytest -k login` passes.", True),
        ("No type errors in the changed files.", True),
        ("All 42 tests pass, including the new ones.", False),
        ("Step two is done (17 tests pass).", False),
        ("Renamed it, tests pass.", False),
        ("The parser tests pass. The full suite passes too.", False),
    ],
)
def test_tells_a_claim_about_a_part(reply, part):
    assert [claim.part for claim in find_claims(reply)] == [part]


def test_keeps_the_sentence_as_written():
    [claim] = find_claims("Fixed `a.b`. All **42** tests pass. Bye.")
    assert (claim.text, claim.count) == ("All **42** tests pass.", 42)
