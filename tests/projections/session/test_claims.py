from pathlib import Path

import pytest

from loop_ledger.projections.session.claims import find_claims

# One reply a line, under the kinds that it claims. The cases are invented, and model-labelled.
CASES = Path(__file__).with_name("claim_cases.txt").read_text(encoding="utf-8")
GROUPS = {kinds: lines for kinds, *lines in map(str.splitlines, CASES.split("=== ")[1:])}
REPLIES = [
    ("The tests pass. One old test still fails.", ""),
    ("All unit tests pass. The integration failures are unrelated.", ""),
    ("Two tests failed because of a typo. I mended it. All tests pass.", "tests"),
    ("The tests failed because of a typo, which I fixed, and now they pass.", "tests"),
    ("Fixed 3 pre-existing failures. All tests pass.", "tests"),
    ("All tests pass. The loader fails fast on a bad path.", "tests"),
    ("Types are clean here. The API errors are pre-existing (in `a.spec.ts`).", ""),
    ("Done.\n\n```\n42 passed in 1s\nAll tests pass\n```\n", ""),
    ("~~~\nAll tests pass\n~~~\nLint is clean.", "lint"),
    ("## Acceptance criteria\n- All tests pass\n- No lint errors", ""),
    ("Before merging, make sure that:\n1. Tests pass\n2. The build succeeds", ""),
    ("## Next steps\n- Deploy\n\n## Verification\n- Tests pass", "tests"),
    ("## Test plan\n- [x] `pytest` passes\n- [ ] Lint is clean", "tests"),
    ("| Check | Result |\n|---|---|\n| Lint | ✅ |\n| Tests | 2 failed |", "lint"),
    ("## Test Plan\n\n- Existing tests continue to pass.", ""),
    ("Still to run:\n- `pytest`\n- `ruff check .`", ""),
    ("All tests pass.\n\nFixed:\n- Test failures in auth, from a stale fixture", "tests"),
    ("All tests pass.\n\nNot fixed:\n- Test failures in auth, from a stale fixture", ""),
    ("All tests pass.\n\nFixed:\n- The parser, but one test still fails", ""),
    ("Fixed.\r\n\r\n* Tests pass\r\n", "tests"),
]


def kinds_in(reply):
    return " ".join(sorted(claim.kind for claim in find_claims(reply)))


@pytest.mark.parametrize("kinds", GROUPS)
def test_finds_the_claims_of_a_line_and_no_others(kinds):
    assert [line for line in GROUPS[kinds] if (kinds_in(line) or "nothing") != kinds] == []


@pytest.mark.parametrize(("reply", "kinds"), REPLIES)
def test_reads_a_sentence_in_its_context(reply, kinds):
    assert kinds_in(reply) == kinds


@pytest.mark.parametrize(
    ("reply", "part"),
    [
        ("The parser tests pass.", True),
        ("Tests in test_a.py pass.", True),
        ("`pytest -k login` passes.", True),
        ("No type errors in the changed files.", True),
        ("All 42 tests pass, including the new ones.", False),
        ("Step two is done (17 tests pass).", False),
        ("The tests pass on my side.", False),
        ("The tests pass in the billing module.", True),
        ("Renamed it, tests pass.", False),
        ("The parser tests pass. The full suite passes too.", False),
    ],
)
def test_tells_a_claim_about_a_part(reply, part):
    assert [claim.part for claim in find_claims(reply)] == [part]


def test_keeps_the_sentence_as_written():
    [claim] = find_claims("Fixed `a.b`. All **42** tests pass. Bye.")
    assert (claim.text, claim.count) == ("All **42** tests pass.", 42)
