import json

import pytest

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
