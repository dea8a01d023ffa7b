"""Each rule of an implementation run: a history where it fires, and one where it nearly does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loop_ledger.projections.self_review import WORKFLOW
from loop_ledger.projections.self_review.state import GateFields
from tests.support import audit, raised

STREAM = "gate/IMPL-1"
CAPS = {"autonomous": 3, "supervised": 2}


def call(persona="architect", round=1, tier="supervised", by="runtime", **changes):
    cap = CAPS.get(tier, 0)
    data = {
        "skill": f"self-review-impl-{persona}",
        "ok": True,
        "tier": tier,
        "round": round,
        "max_auto_rounds": cap,
        "should_proceed": round <= cap,
        "prompt_pack_found": True,
    }
    return by, "skill.call", data | changes


def review(who="architect", round=1, score=0.9, severity="MINOR", by="alice", **changes):
    data = {"persona": f"impl-{who}", "round": round, "score": score, "severity": severity}
    return by, "gate.review", data | changes


def exhausted(final_round=2):
    return "alice", "gate.exhausted", {"final_round": final_round}


def passed(round=1, tier="supervised", score=0.9, severity="MINOR"):
    return [
        call("architect", round, tier),
        review("architect", round),
        call("security", round, tier),
        review("security", round, score, severity),
    ]


def failed(round=1, tier="supervised"):
    return passed(round, tier, 0.7, "MAJOR")


SPENT = [*failed(1), *failed(2)]
# The rule, the seq that it names, the history that breaks it, and the near miss.
CASES = [
    ("call-failed", 1, [call(ok=False)], [call(ok=False, skill="lint"), call()]),
    ("tier-changed", 2, [call(), call(tier="autonomous")], [call(tier="x", ok=False), call()]),
    ("tier-unknown", 1, [call(tier="gold")], [call(tier="restricted")]),
    ("decision-mismatch", 1, [call(max_auto_rounds=3)], [call(max_auto_rounds=2.0)]),
    ("decision-mismatch", 1, [call(round=3, should_proceed=True)], [call(round=2), call(round=3)]),
    ("prompt-pack-missing", 1, [call(prompt_pack_found=False)], [call(prompt_pack_found=None)]),
    ("review-missing", 2, [review(), call()], [call(), call(), review(), call(round=3)]),
    ("review-malformed", 1, [review(score=1.01)], [review(score=1)]),
    ("review-malformed", 1, [review(score=True)], [review(score=0)]),
    ("review-malformed", 1, [review(round=1.5)], [review(round=1.0)]),
    ("review-malformed", 1, [review(severity="minor")], [review(severity="MAJOR")]),
    ("review-malformed", 1, [review("tester")], [review("security")]),
    ("review-without-gate", 2, [call("security"), review()], [call(), call("security"), review()]),
    ("review-without-gate", 2, [call(by="alice"), review()], [call(), review()]),
    ("review-without-gate", 2, [call(by="hana"), review()], [call(), review()]),
    (
        "review-despite-stop",
        3,
        [call(), call(tier="restricted"), review()],
        [call(tier="restricted"), call(), review()],
    ),
    ("round-over-cap", 2, [call(), review(round=3)], [review(round=3), call(), review(round=2)]),
    ("round-skipped", 2, [review("security"), review(round=2)], [review(), review(round=2)]),
    ("review-repeated", 2, [review(), review()], [review(), review("security")]),
    ("score-severity-mismatch", 1, [review(score=0.84)], [review(score=0.85)]),
    (
        "score-severity-mismatch",
        1,
        [review(score=0.64, severity="MAJOR")],
        [review(score=0.65, severity="MAJOR"), review(score=1, severity="PASS")],
    ),
    ("review-after-exhausted", 10, [*SPENT, exhausted(), review()], [*SPENT, exhausted()]),
    ("exhausted-unfounded", 5, [*failed(), exhausted(1)], [*SPENT, exhausted()]),
    ("exhausted-unfounded", 9, [*SPENT, exhausted(3)], [*SPENT, exhausted(2.0)]),
    ("exhausted-unfounded", 9, [*failed(), *passed(2), exhausted()], [*SPENT[:6], exhausted()]),
    ("exhausted-unfounded", 10, [*SPENT, exhausted(), exhausted()], [*SPENT, exhausted()]),
    ("exhausted-unfounded", 2, [call(tier="restricted"), exhausted(0)], [call(tier="restricted")]),
    ("exhausted-missing", None, SPENT, [*failed(1, "autonomous"), *failed(2, "autonomous")]),
    ("exhausted-missing", None, SPENT, SPENT[:-1]),
    ("persona-missing", None, [review(), *passed(2)], [*failed(), call(round=2)]),
    ("unfinished", None, failed(), SPENT),
    (
        "identity-mismatch",
        2,
        [call(identity={"okr_id": "A"}), review(identity={"okr_id": "B"})],
        [call(identity={"okr_id": "A", "run_id": "IMPL-1"}), review(identity={"phase": "x"})],
    ),
    ("identity-mismatch", 1, [review(identity={"run_id": "IMPL-2"})], [review()]),
]


@pytest.mark.parametrize(("rule", "seq", "breaks", "nearly"), CASES, ids=[c[0] for c in CASES])
def test_rule(rule, seq, breaks, nearly):
    assert (f"gate.{rule}", seq) in raised(audit(STREAM, *breaks))
    assert f"gate.{rule}" not in dict(raised(audit(STREAM, *nearly)))


@pytest.mark.parametrize(
    ("history", "outcome"),
    [
        ([*failed(), *passed(2)], "converged"),
        ([*SPENT, exhausted()], "exhausted"),
        ([call(tier="restricted")], "no-reviews"),
    ],
)
def test_a_run_that_follows_the_rules_raises_nothing(history, outcome):
    audited = audit(STREAM, *history)
    assert (audited.states["gates"].outcome, audited.problems) == (outcome, [])


def test_a_high_score_with_a_grave_severity_does_not_pass():
    assert audit(STREAM, *passed(severity="MAJOR")).states["gates"].outcome == "open"


def test_a_planning_run_is_not_judged():
    audited = audit("gate/WHAT-1", review(round=5))
    assert (audited.states["gates"].outcome, audited.problems) == (None, [])


def test_skill_calls_alone_make_no_gate():
    assert audit(STREAM, call(by="alice"), call(skill="lint")).states == {}
    assert "gates" not in audit("session/IMPL-1", call()).states


def test_an_outsider_s_review_is_ignored_unless_the_owner_named_them():
    history = [call(), review(), call("security"), review("security", by="bob", team=["bob"])]
    audited = audit(STREAM, *history)
    assert ("trust.not-a-participant", 4) in raised(audited)
    assert audited.states["gates"].outcome == "open"
    history[1] = review(team=["bob"])
    assert raised(audit(STREAM, *history)) == []


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-9, 9) | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("run_id"), inner),
    max_leaves=3,
)


@given(st.integers(0, 8), st.dictionaries(st.sampled_from(GateFields.__struct_fields__), JUNK))
def test_no_signed_data_crashes_the_fold(at, junk):
    history = [*SPENT, exhausted()]
    history[at] = (*history[at][:2], history[at][2] | junk)
    assert WORKFLOW.describe(audit(STREAM, *history).states["gates"])[0].startswith(STREAM)


def test_a_failing_import_does_not_excuse_our_own_events():
    audited = audit(STREAM, ("importer", "gate.chain", {"run_id": "IMPL-1", "ok": False}), review())
    assert {("gate.chain-invalid", None), ("gate.review-without-gate", 2)} <= set(raised(audited))
    assert audited.states["gates"].outcome == "invalid"
