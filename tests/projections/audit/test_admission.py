"""The `trust.*` rules and waivers, on chains that no honest writer would have made."""

import pytest

from tests.forge import Forge

REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}
ORIGIN = {"imported_from": {"format": "other", "sender": "runtime", "role": "runtime"}}


def team():
    """Five entries."""
    return Forge(alice="agent", bob="agent", hana="human", importer="importer")


def replayed(forge):
    return forge.history().replay


def found(forge):
    return [(p.rule, p.severity, p.seq) for p in forge.history().problems if "gate." not in p.rule]


def waive(forge, by="hana", stream="s", rule="trust.role-not-allowed", seq=6):
    return forge.add(by, "problem.waived", stream, {"rule": rule, "seq": seq, "reason": "seen"})


@pytest.mark.parametrize("data", [ORIGIN, b'{"imported\\u005ffrom":null}'])
def test_only_an_importer_speaks_for_others(data):
    assert found(team().add("alice", data=data)) == [("trust.role-not-allowed", "violation", 6)]
    assert found(team().add("importer", data=ORIGIN).add("alice", data={"about": ORIGIN})) == []


def test_a_type_that_the_role_may_not_write_is_ignored():
    data = {"run_id": "IMPL-1", "ok": False}
    forge = team().add("alice", "gate.chain", "gate/IMPL-1", data)
    assert found(forge) == [("trust.role-not-allowed", "violation", 6)]
    assert forge.history().accounts("gates") == []
    assert found(team().add("importer", "gate.chain", "gate/IMPL-1", data)) == []


def test_an_event_that_emit_would_have_refused():
    forge = team().add("importer", "gate.chain", "gate/IMPL-1", {"run_id": "IMPL-1", "ok": "yes"})
    assert found(forge) == [("trust.malformed-event", "violation", 6)]


@pytest.mark.parametrize("erased", [True, False])
def test_redacted_data_is_ignored_even_where_it_survives(erased):
    forge = team().add("alice", "gate.review", "gate/IMPL-1", REVIEW, erased=erased)
    forge.add("alice", erased=erased).add("alice").redact(6).redact(7)
    assert found(forge) == [("trust.redacted", "violation", 6), ("trust.redacted", "warning", 7)]
    assert not any(replayed(forge).accounts.values())


def test_a_suspect_key_is_flagged_from_since_onward():
    forge = team().add("alice").add("alice").add("bob")
    assert found(forge.revoke("bob").revoke("alice", since=7)) == [
        ("trust.suspect-key", "violation", 7)
    ]


def test_a_waiver_covers_one_problem():
    result = replayed(waive(team().add("alice", data=ORIGIN).add("alice", data=ORIGIN)))
    assert [(p.seq, p.waived_by, p.fails) for p in result.problems] == [
        (6, 8, False),
        (7, None, True),
    ]


@pytest.mark.parametrize(
    "try_to_waive",
    [
        lambda f: waive(f, by="bob"),
        lambda f: waive(f, by="importer"),
        lambda f: waive(f, stream="t"),
        lambda f: waive(f, rule="trust.redacted"),
        lambda f: waive(f, seq=None),
        lambda f: waive(f).revoke("hana", since=7),
    ],
)
def test_a_waiver_that_does_not_count(try_to_waive):
    problems = replayed(try_to_waive(team().add("alice", data=ORIGIN))).problems
    assert [problem.fails for problem in problems if problem.seq == 6] == [True]


def test_nothing_is_waived_in_advance():
    assert not replayed(waive(team(), seq=7).add("alice", data=ORIGIN)).passes()


def test_a_thief_cannot_waive_the_suspicion_that_a_later_revocation_brings():
    forge = team().grant("boss", "owner").grant("evil", "human", by="boss")
    waive(forge, "evil", "ledger/waivers", "trust.suspect-key", 7).revoke("boss", since=7)
    assert not replayed(forge).passes()
    assert replayed(waive(forge, "hana", "ledger/waivers", "trust.suspect-key", 7)).passes()


def test_a_key_that_a_suspect_key_granted_is_suspect_until_a_human_accepts_the_grant():
    forge = team().grant("boss", "owner").grant("early", "agent", by="boss")
    forge.grant("deputy", "owner", by="boss").grant("mal", "human", by="deputy")
    forge.add("early").add("mal").revoke("boss", since=8)
    assert [seq for _, _, seq in found(forge)] == [8, 9, 11]
    waive(forge, "mal", "ledger/waivers", "trust.suspect-key", 8)
    assert [p.seq for p in forge.history().problems if p.fails] == [8, 9, 13, 11]
    assert replayed(waive(forge, "hana", "ledger/waivers", "trust.suspect-key", 8)).passes()


def test_a_range_waiver_covers_its_rule_in_its_stream_and_nothing_later():
    forge = team()
    for stream in "ssts":
        forge.add("alice", stream=stream, data=ORIGIN)
    data = {"rule": "trust.role-not-allowed", "seq": 7, "through": 99, "reason": "seen"}
    forge.add("hana", "problem.waived", "s", data).add("alice", data=ORIGIN)
    assert sorted(p.seq for p in forge.history().problems if p.fails) == [6, 8, 11]
