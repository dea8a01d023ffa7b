import pytest

from loop_ledger.commands.sources.reviews.markdown import read_markdown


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
        "## Conclusion\n\nThis PR is ready to merge.",
        "> LGTM",
        "**Decision:** Approved for integration.",
        "Verdict: Approve with 2 non-blocking notes",
        "Verdict: ~~REJECTED~~ APPROVED",
        "Previous verdict: REJECTED\n\nVerdict: APPROVED",
        "Verdict: REJECTED\n\n## Second pass\n\nVerdict: APPROVED",
        "Verdict: REJECTED\n\nFinal verdict: APPROVED",
        "Verdict: APPROVED\n\n## Nits\n\n### Sizes\n\n**Recommendation:** Reject negative sizes",
        "Verdict: APPROVED\n\nRejected alternatives were weighed.\n\nTests status: failed before",
    ],
)
def test_it_approves(text):
    assert (read_markdown(text).verdict, read_markdown(text).doubt) == ("APPROVED", None)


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
    assert reading.verdict is None and reading.doubt
    assert all(f"line {line} " in reading.notices[-1] for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        "## Tests\n\n**Result:** PASS",
        "Do not publish\nunless that verdict is `SHIP`.",
        "```\nVerdict: APPROVED\n```",
        "<!-- Verdict: APPROVED -->",
        "## Previous review\n\nVerdict: APPROVED",
        "STATUS: APPROVED",
    ],
)
def test_what_is_no_verdict(text):
    assert (read_markdown(text).verdict, read_markdown(text).doubt) == (None, None)


@pytest.mark.parametrize(
    "text",
    [
        "Verdict: APPROVE WITH REQUESTED CHANGES",
        "Verdict: Approve after fixes",
        "Verdict: APPROVED WITH CAVEATS \u2014 fix #1 before merge",
        "Verdict: PASS WITH CONCERNS\n\nThe first must be fixed before merge.",
        "Verdict: LGTM with one required fix",
        "Verdict: Ship after fixing the leak",
        "Verdict: SHIP-WITH-FIXES",
        "Verdict: APPROVE-WITH-CHANGES",
        "Verdict: GO WITH CONDITIONS",
        "Verdict: PASS_WITH_FIXES",
        "Verdict: Approve, once CI is green",
        "Verdict: Ready to merge after the two blockers are resolved",
        "Verdict: Approve in spirit, request changes in practice",
        "Verdict: Not LGTM",
        "Verdict: Cannot approve",
        "Verdict: Approval pending",
        "Verdict: Approval is not recommended",
        "Verdict: Approval deferred",
        "Verdict: Approval: NO",
        "Verdict: Merge blocked",
        "Verdict: Merge after fixes",
        "Verdict: Merge: No",
        "Verdict: Ready? Not yet",
        "Verdict: Looks good overall, but needs changes",
        "Verdict: Looks good. However, the token leak has to go first.",
        "Verdict: APPROVE \u274c",
        "Verdict: Pass 1 of 2 failed",
        "Verdict: PASS (spec) / FAIL (quality)",
        "Verdict: Spec PASS, quality FAIL",
        "Verdict: Approved design, rejected implementation",
        "Verdict: APPROVED for the backend; the frontend needs changes",
        "Verdict: APPROVE (backend), REQUEST CHANGES (frontend)",
        "Verdict: Accept with major revisions",
        "Verdict: Accept with minor revisions",
        "## Verdict\n- Spec compliance: FAIL\n- Code quality: Approved",
        "## Verdict\n- Code quality: Approved\n- Spec compliance: \u274c",
        "## Verdict\n- Spec: PASS\n- Quality: PASS\n- Security: NEEDS WORK",
        "## Verdict\n- Build: PASS\n- Tests: PASS\n\nThe change is not acceptable.",
        "## Verdict\n- Build: PASS\n- Tests: PASS\n\n**Changes requested.**",
        "### Spec Compliance\n\u274c Issues found\n### Assessment\n**Task quality:** Approved",
        "**Spec compliance:** \u274c\n\n**Verdict:** Approved",
        "## Verdict\nAPPROVE | **REQUEST CHANGES** | COMMENT",
        "## Verdict\n\u2610 Approve\n\u2611 Request changes",
        "## Verdict\n- Approve: no\n- Request changes: yes",
        "## Verdict\n\u2b1c Approve\n\n\u2705 Request changes",
        "## Verdict\nApprove only the docs. The code needs another round.",
        "## Recommendation\nApprove after addressing the high items.",
        "## Recommendation\n**Approve** once the tests are added.",
        "## Verdict\n**APPROVE**\n\nOnce the two issues above are fixed, this can be merged.",
        "## Verdict\n**APPROVE**\n\nPlease fix the race before merging.",
        "## Verdict\n**APPROVE**\n\n**Conditions for approval:**\n1. Add the lock",
        "## Verdict\n**APPROVE**\n\n### Conditions\n1. Add the lock",
        "Status: APPROVED\n\nOverall: NEEDS WORK",
        "LGTM\n\nVerdict: COMMENT",
        "Decision: APPROVE\n\nUpdate: the tests fail, so I am blocking this.",
        "Decision: APPROVE\n\nThis should not be merged in its current state.",
        "Decision: APPROVE\n\nMerge recommendation: HOLD",
        "Decision: APPROVE\n\nReady for merge: \u274c",
        "Decision: APPROVE\n\n**Merge readiness:** Not ready",
        "Author's claim: LGTM\n\nI disagree.",
        "Reviewer A verdict: REJECTED\nReviewer B verdict: APPROVED",
        "Ready to merge: No\n\nTests verdict: PASS",
        "# Review\n## Tests\nVerdict: PASS\n## Security\nThe token is logged. It needs a fix.",
        "# Review\n**Build status:** PASS",
        "Verdict: Fix the leak, then approve.",
        "APPROVED parts: the README.",
        "Verdict: Sound but for the leak. Approve.",
    ],
)
def test_a_yes_that_is_partial_or_taken_back_does_not_approve(text):
    assert read_markdown(text).verdict != "APPROVED"


@pytest.mark.parametrize(
    "text",
    [
        "Verdict: APPROVE WITH NITS",
        "Verdict: PASS WITH NOTES",
        "Verdict: \u2705 Approve with comments",
        "Verdict: APPROVED_WITH_SUGGESTIONS",
        "Verdict: Ship it ",
        "Verdict: LGTM",
        "**Verdict**: No blocking issues. Approve.",
        "**Verdict:** No blockers \u2014 ready to merge.",
        "Verdict: Good to merge",
        "Verdict: Mergeable",
        "Verdict: OK",
        "Verdict: Looks good",
        "Verdict: **Merge as is**",
        "Verdict: READY_TO_MERGE",
        "verdict: pass",
        '"verdict": "approve"',
        "**Assessment:** Ready to merge",
        "**Review result:** PASSED",
        "**Review outcome**: Approved",
        "**Merge readiness:** Ready",
        "**Merge decision:** YES",
        "**Recommendation:** Merge",
        "**Recommendation:** Safe to merge",
        "## Approval Status\n\u2705 Approved",
        "## Approval\n**Approved** \u2705",
        "## Conclusion\nI recommend merging this PR.",
        "## Conclusion\nNo issues found. LGTM.",
        "## Final Assessment\n**APPROVED** - no blockers",
        "# Code Review: APPROVED",
        "# \u2705 APPROVED",
        "## Review: PASS",
        "### Outcome\n**Approve**",
        "**Overall correctness:** patch is correct",
        "## Verdict\nAll criteria are met.\n\n**APPROVE**",
        "## Verdict: APPROVE \u2705 (0 critical, 0 high)",
        "Verdict: APPROVE. No changes required before merge.",
        "Verdict: APPROVE\n\n## Required before merge\nNone.",
        "Verdict: APPROVE\n\nChanges requested: none",
        "Verdict: APPROVE\n\n**Blocking:** No",
        "Verdict: APPROVE\n\nIt logs at INFO and at WARNING.",
        "### Spec Compliance\n\u2705 Spec compliant\n### Assessment\n**Task quality:** Approved",
        "**Spec: \u2705**\n\n**Quality: Approved**",
        "Verdict: APPROVE\n\n### Conditions\nNone.",
        "# Reviewer verdict \u2014 the parser\n\nVERDICT: SHIP",
    ],
)
def test_a_plain_yes_in_other_words_approves(text):
    reading = read_markdown(text)
    assert (reading.verdict, reading.findings) == ("APPROVED", [])


@pytest.mark.parametrize(
    "text",
    [
        "The author wrote:\n> **Verdict:** APPROVED",
        "Carol thinks\n\n> Nothing stands out.\n>\n> **Verdict:** APPROVED",
        "I looked at the earlier thread.\n\n> LGTM",
        "## The thread\n\n> LGTM",
    ],
)
def test_a_quoted_approval_is_not_the_reviews_own(text):
    assert read_markdown(f"# Review\n\n{text}\n\nI have more to read.\n").verdict is None


def test_a_verdict_may_be_set_off_as_a_quote_under_a_heading():
    assert (
        read_markdown("# Review\n\n> **Verdict:** APPROVED\n\nNo findings.").verdict == "APPROVED"
    )


FORMS = ["{}", "**Verdict:** {}", "## Verdict\n\n{}", "Recommendation: {}", "| Verdict | {} |"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "verdict",
    [
        "Approve, apart from the SQL injection",
        "LGTM save for the data loss",
        "APPROVED \u2014 the data loss notwithstanding",
        "APPROVED (the race excepted)",
        "Approve with suggestions and one hole",
        "Approve. The token leaks.",
        "APPROVED zzz",
        "LGTM?",
        "Approve \u26a0\ufe0f",
        "Approve,",
        "Approve\nleaving the injection aside",
    ],
)
def test_any_word_that_is_not_on_the_list_withholds_the_approval(form, verdict):
    assert read_markdown(form.format("Approve with suggestions")).verdict == "APPROVED"
    reading = read_markdown(form.format(verdict), "guardian")
    assert reading.verdict is None and reading.doubt


@pytest.mark.parametrize(
    "text",
    [
        "Verdict: APPROVED - sound, but needs polish",
        "Verdict: APPROVED \u2014 the approach holds once the key is fixed",
        "Verdict: Solid work, approved.",
        "## Verdict\nThe change does what it says. **Approved.**",
        "## Conclusion\nThe change is sound and I approve it.",
        "## Conclusion\nIt is tidy. I recommend merging this PR.",
        "## Summary\nClean change. Approving.",
    ],
)
def test_an_approval_with_its_reason_decides_only_a_cycle_that_has_ended(text):
    assert read_markdown(text).verdict is None
    assert read_markdown(text, "sage", is_decided=True).verdict == "APPROVED"
    assert read_markdown(f"{text}\n\nVerdict: APPROVED\n\nIt is small.").verdict == "APPROVED"


@pytest.mark.parametrize(
    ("reason", "live", "decided"),
    [
        ("works, but needs tidying", "APPROVED", "APPROVED"),
        ("fine apart from the injection", None, "APPROVED"),
        ("sound, **except** for the race", None, "APPROVED"),
        ("good provided that CI passes", None, "APPROVED"),
        ("apart from the SQL injection", None, None),
        ("once the injection is fixed", None, None),
    ],
)
def test_archeflows_heading_may_give_a_reason_that_sets_no_terms(reason, live, decided):
    text = f"### Verdict: APPROVED \u2014 {reason}"
    assert read_markdown(text, "sage").verdict == live
    assert read_markdown(text, "sage", is_decided=True).verdict == decided
    assert read_markdown(text).verdict is None
    assert read_markdown(text.removeprefix("### "), "sage").verdict is None


@pytest.mark.parametrize(
    ("label", "verdict"),
    [
        ("Final review verdict", "APPROVED"),
        ("Security verdict", "APPROVED"),
        ("Verdict (round 2)", "APPROVED"),
        ("Provisional verdict", None),
        ("Verdict (leaving the injection aside)", None),
    ],
)
def test_the_label_is_a_part_of_the_verdict(label, verdict):
    assert read_markdown(f"{label}: APPROVED", "security").verdict == verdict
