import pytest

from ledger.errors import RefusedError
from tests.commands.sources.archeflow.workspace import BYPASS, SLOW, Workspace, ledger_size

UNSANCTIONED = "cycle.continued-without-human"


@pytest.fixture
def escalated(project):
    project.grant(hana="human", dave="agent")
    space = Workspace().add("run.start", workflow="fast", max_cycles=3, team=["dave"])
    space.review("REJECTED", BYPASS, SLOW).act()
    assert space.review("REJECTED", BYPASS).act()["decision"] == "escalate"
    return space


def refusal(space, *arguments, **options):
    before = ledger_size()
    with pytest.raises(RefusedError) as refused:
        space.act(*arguments, **options)
    assert ledger_size() == before
    return refused.value.code


def test_an_agent_cannot_go_on_by_asking_or_by_deciding_the_next_cycle(escalated):
    assert refusal(escalated, "dave", go_on=True) == UNSANCTIONED
    assert not (escalated.artifacts / "cycle-2").exists()
    assert refusal(escalated.review("APPROVED"), "dave") == UNSANCTIONED


def test_an_agent_cannot_go_on_by_claiming_an_archive(project, escalated):
    project.emit("archive.stored", "run/r1", "dave", {"path": "cycle-2", "cycle": 2})
    assert refusal(escalated.review("APPROVED"), "dave") == UNSANCTIONED


def test_a_human_goes_on_once_and_on_record(escalated):
    assert escalated.act("hana", go_on=True)["problems"] == []
    size = ledger_size()
    escalated.act("hana", go_on=True)
    assert (escalated.run.continued[2].actor, ledger_size(), escalated.rules) == ("hana", size, [])


def test_the_runtime_goes_on_with_a_warning_until_a_human_confirms(escalated):
    assert [p["rule"] for p in escalated.act(go_on=True)["problems"]] == [UNSANCTIONED]
    assert escalated.rules == [UNSANCTIONED]
    escalated.act("hana", go_on=True)
    assert escalated.rules == []


def test_deciding_the_next_cycle_is_going_on_too(escalated):
    assert escalated.review("APPROVED").act()["decision"] == "merge"
    assert escalated.rules == [UNSANCTIONED]


def test_an_erased_stop_is_not_lifted(project, escalated):
    project.run("redact", escalated.run.cycles[-1].event.seq, "--reason", "a token")
    assert refusal(escalated.review("APPROVED")) == "erased-stop"


def test_an_erased_rejection_must_be_given_again(project):
    project.grant(guardian="agent", sage="agent")
    project.emit("cycle.verdict", "run/r1", "guardian", {"verdict": "APPROVED"})
    erased = project.emit("cycle.verdict", "run/r1", "sage", {"verdict": "REJECTED"})
    project.run("redact", erased.seq, "--reason", "a token")
    assert "erased" in project.run("act", "r1", code=1).err
    project.emit("cycle.verdict", "run/r1", "sage", {"verdict": "APPROVED"})
    assert "cycle 1: merge" in project.run("act", "r1").out
