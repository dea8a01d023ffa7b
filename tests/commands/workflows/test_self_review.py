import json

import pytest

from ledger.chain import Chain
from ledger.errors import InputError
from loop_ledger.projections.self_review.policy import band_of
from loop_ledger.queries.audit.stream import load_stream
from loop_ledger.queries.git.commits import content_of
from tests.commands.workflows.review.team import Team
from tests.queries.support import rows
from tests.support import SHARED, needs_shared

ARCHITECT = "self-review-impl-architect"
REQUEST = {"okrId": "OKR-1", "runId": "IMPL-1", "tier": "Supervised", "round": 2.0}
PACK = ".cheshire/prompts/implementation/architect-review.md"
CASES_FILE = SHARED / "self-review" / "gate-cases.json"
CASES = json.loads(CASES_FILE.read_text())["cases"] if CASES_FILE.exists() else []


def ask(project, code=0, skill=ARCHITECT, env=None, **changes):
    return project.run("skill", skill, stdin=json.dumps(REQUEST | changes), code=code, env=env)


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_answers_as_upstream_does(project, case):
    for name, content in case["files"].items():
        (path := project.path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content["text"].encode())
    result = project.run(
        "skill", case["skill"], stdin=case["stdin"], env=case["env"], code=case["exit_code"]
    )
    if case["reason_prefix"] is None:
        # Upstream echoes a tier that it does not know, against its own contract.
        assert result.out == case["stdout"].replace('"tier":"gold"', '"tier":"unknown"')
    else:
        assert result.json["ok"] is False
        assert result.json["reason"].startswith(case["reason_prefix"])
    assert result.err == ""
    recorded = project.log("--type", "skill.call")
    # Unlike upstream, every call whose input parses is recorded.
    assert len(recorded) == (case["reason_prefix"] != "bad-stdin-json: ")
    if expected := case["recorded"]:
        data = recorded[0]["data"]
        assert recorded[0]["stream"] == "gate/" + expected["run_id"]
        assert data.pop("duration_ms") >= 0
        assert all(expected[name] == value for name, value in data.pop("identity").items())
        assert data | {"reason": None} == expected["payload"] | {"reason": None}


def test_a_call_is_recorded_by_the_runtime_without_the_pack(project):
    (pack := project.path / PACK).parent.mkdir(parents=True)
    pack.write_bytes(b"check the layers \xff")
    answer = ask(project).json
    assert (answer["promptPack"], answer["shouldProceed"]) == ("check the layers \ufffd", True)
    [entry] = project.log("--stream", "gate/IMPL-1")
    assert (entry["role"], entry["data"]["tier"], entry["data"]["round"]) == (
        "runtime",
        "supervised",
        2,
    )
    assert b"check the layers" not in project.run("export").stdout


def test_numbers_are_written_as_javascript_writes_them(project):
    assert '"round":1e+21,"shouldProceed":false' in ask(project, round=10**21).out


@pytest.mark.parametrize(
    ("skill", "stdin", "reason"),
    [
        ("other", "{", "unknown-skill"),
        (ARCHITECT, "\ufeff{}", "bad-stdin-json"),
        (ARCHITECT, '{"round":NaN}', "bad-stdin-json"),
        (ARCHITECT, json.dumps(REQUEST).replace("2.0", "1e999"), "bad-input"),
        (ARCHITECT, json.dumps(REQUEST | {"runId": "impl-1"}), "runid-not-impl"),
    ],
)
def test_failures(empty, skill, stdin, reason):
    result = empty.run("skill", skill, stdin=stdin, code=1)
    assert (result.json["reason"].partition(":")[0], result.err) == (reason, "")


def test_an_awkward_run_id_is_still_recorded(project):
    for run_id in ("IMPL-../../x", "IMPL-\n\ud800" + "x" * 300):
        assert ask(project, runId=run_id).err == ""
    report = project.replay()
    assert len(report["gates"]) == 2
    assert "gate.identity-mismatch" not in [problem["rule"] for problem in report["problems"]]


def test_the_answer_stands_when_recording_fails(project):
    result = ask(project, env={"LEDGER_KEYS": project.path / "nowhere"})
    assert result.json["shouldProceed"] is True
    assert result.err.startswith("::warning::") and result.err.count("\n") == 1
    assert project.log("--type", "skill.call") == []


def review(project, persona, round, score, **fields):
    ask(project, skill=f"self-review-{persona}", round=round, env={"LEDGER_AS": "alice"})
    data = {"persona": persona, "round": round, "score": score, "severity": band_of(score)}
    project.emit("gate.review", "gate/IMPL-1", "alice", data | fields)


def standing():
    with Chain() as chain:
        [fact] = load_stream(chain, "gate/IMPL-1").audit.facts
    return fact


@pytest.mark.parametrize(
    "fault", [{"persona": "architect"}, {"severity": "minor"}, {"score": 9}, {"round": 0.5}]
)
def test_a_review_that_could_never_count_is_refused(project, fault):
    data = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"} | fault
    with pytest.raises(InputError, match=f"`{next(iter(fault))}` is"):
        project.emit("gate.review", "gate/IMPL-1", "alice", data)
    project.emit("gate.review", "gate/PLAN-1", "alice", data)


@pytest.mark.slow
def test_a_pass_is_tied_to_its_files_and_the_gate_says_that_it_has_converged(project):
    team = Team(project)
    review(project, "impl-architect", 1, 0.9)
    assert "converged" not in ask(project).json and standing().state == "open"
    review(project, "impl-security", 1, 1)
    assert (standing().state, standing().approved_by) == ("passed", ["alice"])
    assert rows("SELECT asked_by, approved_commit FROM gates") == [
        {"asked_by": "alice", "approved_commit": team.head}
    ]
    assert ask(project, skill="self-review-impl-security").json["converged"] is True
    assert [p["rule"] for p in project.replay()["problems"]].count("gate.review-missing") == 1
    (draft := project.path / "draft.py").write_text("untracked")
    assert "converged" not in ask(project).json
    draft.unlink()
    team.commit()
    assert "converged" not in ask(project).json and not standing().covers(content_of("HEAD"))


@pytest.mark.slow
def test_a_pass_covers_nothing_that_only_one_persona_saw_and_a_failure_exhausts(project):
    team = Team(project)
    review(project, "impl-architect", 1, 0.9)
    team.commit()
    review(project, "impl-security", 1, 0.9)
    assert not any(standing().covers(content_of(commit)) for commit in ("HEAD", "HEAD~1"))
    review(project, "impl-architect", 2, 0.9)
    review(project, "impl-security", 2, 0.5)
    assert (standing().state, standing().covers(content_of("HEAD"))) == ("exhausted", True)
