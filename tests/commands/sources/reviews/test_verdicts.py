import pytest

from loop_ledger.commands.sources.reviews.reader import read_markdown


@pytest.mark.parametrize(
    "text",
    [
        "**Verdict:** \u2705 APPROVED",
        "## \U0001f3af Final Verdict\n\n> **Approve with minor suggestions**",
        "**Decision**: `APPROVE`",
        "Recommendation: approve and merge",
        "| Field | Value |\n|-|-|\n| **Verdict** | LGTM |",
        "### Ready to merge?\n\n**Yes.**",
        "**Ready to merge: Yes**",
        "VERDICT: SHIP",
        "## Verdict\n\n- [ ] Request changes\n- [x] Approve",
        "LGTM!",
        "The tests pass. The final verdict is **APPROVE**.",
        "## Conclusion\n\nIt is sound. This PR is ready to merge.",
        "**Decision:** Approved for integration.",
        "Verdict: Approve with 2 non-blocking notes",
        "Verdict: APPROVED \u2014 nothing must be fixed before merging",
        "Verdict: APPROVED \u2014 the approach holds once the key is fixed",
        "Verdict: ~~REJECTED~~ APPROVED",
        "Previous verdict: REJECTED\n\nVerdict: APPROVED",
        "Verdict: REJECTED\n\n## Second pass\n\nVerdict: APPROVED",
        "Verdict: REJECTED\n\nFinal verdict: APPROVED",
        "Verdict: APPROVED\n\n## Nits\n\n### Sizes\n\n**Recommendation:** Reject negative sizes",
        "Verdict: APPROVED\n\nRejected alternatives were weighed.\n\nTests status: failed before",
    ],
)
def test_it_approves(text):
    assert (read_markdown(text).verdict, read_markdown(text).withholds_approval) == (
        "APPROVED",
        False,
    )


@pytest.mark.parametrize(
    "text",
    [
        "Verdict: REJECTED\n\n**APPROVED** parts: the README.",
        "Verdict: REJECTED\n\nAPPROVED",
        "Verdict: APPROVED\n\n**Verdict:** REQUEST_CHANGES",
        "**Status:** \u274c Changes requested",
        "Verdict: NOT APPROVED",
        "## Verdict\n\nNeeds work.",
        "Ready to merge? No",
        "## Verdict\n\n- [ ] Approve\n- [x] Request changes",
    ],
)
def test_it_rejects(text):
    assert read_markdown(text).verdict == "REJECTED"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Verdict: APPROVED once the injection is fixed", [1]),
        ("Verdict: APPROVED \u2014 can merge after the leak is fixed", [1]),
        ("Verdict: APPROVED (pending CI)", [1]),
        ("Verdict: APPROVED, but the leak must go", [1]),
        ("Verdict: Approve with required changes", [1]),
        ("Verdict: APPROVE_WITH_CONDITIONS", [1]),
        ("Verdict: PASS (with 1 blocking note)", [1]),
        ("## Conclusion\n\nThe leak must be fixed. This PR is ready to merge.", [3]),
        ("Verdict: Conditionally approved", [1]),
        ("Verdict: APPROVED\n\nProvided that the leak goes.", [1]),
        ("Verdict: APPROVED / REJECTED", [1]),
        ("**Ready to merge?** With fixes", [1]),
        ("APPROVED\n\nVerdict: NEEDS DISCUSSION", [3]),
        ("Verdict: APPROVED\n\nOn reflection, do not merge this.", [1, 3]),
        ("Verdict: APPROVED\n\nI withdraw my approval.", [1, 3]),
        ("Verdict: APPROVED\n\n**Status:** Changes requested", [1, 3]),
        ("## a.py\nVerdict: REJECTED\n## b.py\nVerdict: APPROVED", [2, 4]),
    ],
)
def test_a_hedge_or_a_conflict_does_not_approve_and_names_its_lines(text, lines):
    reading = read_markdown(text)
    assert (reading.verdict, reading.withholds_approval) == (None, True)
    assert all(f"line {line} " in reading.notices[-1] for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        "APPROVED parts: the README.",
        "## Tests\n\n**Result:** PASS",
        "Do not publish\nunless that verdict is `SHIP`.",
        "```\nVerdict: APPROVED\n```",
        "<!-- Verdict: APPROVED -->",
        "## Previous review\n\nVerdict: APPROVED",
        "STATUS: APPROVED",
    ],
)
def test_what_is_no_verdict(text):
    assert (read_markdown(text).verdict, read_markdown(text).states_verdict) == (None, False)
