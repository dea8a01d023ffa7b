"""The steps with the ledger alone."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.commands.workflows.review.team import STREAM, git, replayed, rules, size
from tests.support import LEDGER


@pytest.mark.slow
def test_every_step_can_be_tried_and_repeated(team):
    plan = "request start pause push supersede feedback question push addressed escalate sanction"
    plan += " request timeout lgtm nit authorize merge"
    for name in plan.split():
        if name == "push":
            team.push()
            continue
        given = {"lgtm": {"nit": ["Reword it"]}}.get(name, {})
        before, tried = size(), team.do(name, dry_run=True, **given)
        assert size() == before and tried["seq"] is None
        done, again = team.do(name, **given), team.do(name, **given)
        assert tried["events"] == done["events"] != [] and size() == before + 1
        assert tried["loop"]["state"] == done["loop"]["state"]
        assert (done["duplicate"], again["duplicate"], again["seq"]) == (False, True, done["seq"])
    assert (team.loop["state"], team.loop["rounds_used"], rules()) == ("merged", 2, [])


@pytest.mark.slow
def test_a_late_retry_opens_no_round_and_answers_none(team):
    asked, answered = team.do("request"), team.do("feedback")
    assert team.do("request")["seq"] == asked["seq"]
    old = team.head
    fixed = team.play("push", "addressed")
    team.do("request")
    assert team.do("feedback", commit=old)["seq"] == answered["seq"]
    assert team.do("addressed")["seq"] == fixed["seq"]
    assert team.loop["state"] == "awaiting_review"


@pytest.mark.slow
def test_two_runs_at_once_record_one_request(team):
    words = [LEDGER, "review", "request", "--pr", "7", "--to", "bob", "--as", "alice", "--json"]
    runs = [subprocess.Popen(words, stdout=subprocess.PIPE) for _ in range(2)]
    results = [json.loads(run.communicate()[0]) for run in runs]
    assert sorted(result["duplicate"] for result in results) == [False, True]


@pytest.mark.slow
def test_heads_and_sizes_come_from_git(team):
    team.push("tax.py", 5)
    asked = team.data(team.do("request"))
    assert (asked["declared_head"], asked["branch"]) == (team.head, "work")
    assert (asked["changed_lines"], asked["files_touched"]) == (105, 2)
    team.play("feedback", "push")
    assert team.data(team.do("addressed"))["touched_files"] == ["cart.py"]
    assert team.data(team.do("request"))["lines_since_round_1"] == 1


@pytest.mark.slow
def test_the_head_must_be_on_the_remote(team):
    team.commit()
    assert team.refusal("request").code == "not-pushed"
    git("remote", "set-url", "origin", "/nowhere")
    assert team.refusal("request").exit_code == 4
    git("remote", "remove", "origin")
    assert team.do("request")["loop"]["head"] == team.head


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "name", "given", "code", "advice"),
    [
        ("", "lgtm", {}, "no-loop", "Request a review"),
        ("", "request", {"to": "alice"}, "loop.wrong-actor", "someone else"),
        ("", "request", {"to": "bobby"}, "bad-input", "ledger key add"),
        ("", "request", {"max_rounds": 4}, "loop.cap-raised", "--max-rounds"),
        ("", "request", {"summary": " "}, "bad-input", "--summary"),
        ("", "request", {"base": "--output=x"}, "bad-input", "--base"),
        ("request", "lgtm", {"actor": "alice"}, "loop.wrong-actor", "--as bob"),
        ("request", "lgtm", {"commit": "main"}, "loop.lgtm-head-mismatch", "--commit"),
        ("request", "lgtm", {"nit": ["P1: Broken"]}, "loop.lgtm-gate-failed", "review feedback"),
        ("request", "feedback", {"finding": ["P7: What"]}, "loop.packet-invalid", "P0 to P3"),
        ("request", "feedback", {"finding": []}, "bad-input", "lgtm"),
        ("request", "addressed", {}, "loop.addressed-unexpected", "review feedback"),
        ("request", "merge", {}, "loop.merge-without-approval", "review feedback"),
        ("request", "sanction", {}, "not-stopped", "review feedback"),
        ("request", "close", {"actor": "bob"}, "loop.wrong-actor", "author"),
        ("request", "close", {"scope_reduced": True}, "role-not-allowed", "human"),
        ("request", "escalate", {"notify": "carol"}, "bad-input", "--oacp-dir"),
        ("request push", "request", {}, "loop.duplicate-request", "review supersede"),
        ("request start push", "supersede", {}, "loop.supersede-without-pause", "review pause"),
        ("request feedback", "lgtm", {}, "loop.verdict-without-request", "review addressed"),
        ("request feedback", "supersede", {}, "loop.supersede-invalid", "review addressed"),
        ("request feedback", "timeout", {}, "loop.timeout-without-drain", "review addressed"),
        ("request feedback", "question", {"finding": "F-9"}, "bad-input", "F-001"),
        ("request timeout", "supersede", {}, "loop.continued-after-escalation", "review sanction"),
        ("request timeout", "sanction", {"actor": "alice"}, "role-not-allowed", "human"),
        ("request timeout", "sanction", {"scope": "continue until LGTM"}, "bad-input", "--until"),
        ("request lgtm", "merge", {"actor": "alice"}, "loop.merge-unauthorized", "authorize"),
        ("request lgtm", "authorize", {"actor": "alice"}, "role-not-allowed", "human"),
        ("request lgtm push", "request", {}, "loop.post-lgtm-push", "--reason"),
        ("request close push", "request", {}, "loop.after-close", "closed"),
    ],
)
def test_a_refusal_names_its_rule_and_what_to_do(team, before, name, given, code, advice):
    for earlier in before.split():
        team.play(earlier)
    error = team.refusal(name, **given)
    assert error.code == code and advice in error.message
    assert "." not in code or code in error.message


@pytest.mark.slow
def test_a_sanction_covers_one_round(team):
    assert team.data(team.reach_the_cap())["escalation"] == "max_rounds_exceeded"
    team.push()
    assert team.refusal("request").code == "loop.round-past-cap"
    team.play("sanction", "addressed", "request")
    assert team.do("sanction")["duplicate"]
    team.play("feedback", "push", "addressed")
    assert team.refusal("request").code == "loop.round-past-cap"
    assert team.play("sanction", "request")["loop"]["rounds"][-1]["round"] == 4


@pytest.mark.slow
def test_a_standing_sanction_stops_at_its_breaker(team):
    team.reach_the_cap()
    team.do("sanction", until="lgtm", breaker=5)
    team.play(*["push", "addressed", "request", "feedback"] * 2, "push", "addressed")
    assert team.refusal("request").code == "loop.breaker-passed"
    assert team.refusal("sanction").code == "loop.breaker-passed"
    team.do("sanction", until="merged", breaker=7)
    assert team.play("request", "lgtm")["loop"]["rounds_used"] == 5


@pytest.mark.slow
def test_a_restart_clears_the_rounds(team):
    team.reach_the_cap()
    team.do("sanction", restart=True)
    assert team.play("push", "request", "lgtm")["loop"]["rounds_used"] == 1


@pytest.mark.slow
def test_a_rewrite_is_not_converging(team):
    team.do("request", max_rounds=3)
    team.do("feedback", finding=["P1: One", "P1: Two"])
    team.push(lines=80)
    result = team.play("addressed", "request", "feedback")
    assert [p["rule"] for p in result["raised"]] == ["loop.not-converging"]
    assert result["loop"]["owed_by"] == "human"


@pytest.mark.slow
def test_a_push_after_the_lgtm_is_recorded_and_stops_the_merge(team):
    team.play("request", "lgtm", "push")
    git("reset", "--hard", "HEAD~")  # Only the remote knows.
    assert team.refusal("merge", dry_run=True).code == "loop.merge-without-approval"
    team.project.run("review", "merge", "--pr", 7, "--as", "hana", code=1)
    assert (team.loop["state"], team.loop["head"]) == ("stale_lgtm", team.head)


@pytest.mark.slow
def test_an_lgtm_for_the_live_head_counts_once_that_is_recorded(team):
    assert team.play("request", "push", "lgtm")["loop"]["state"] == "stale_lgtm"
    assert team.do("head")["loop"]["state"] == "approved"


@pytest.mark.slow
def test_a_push_during_a_review_is_recorded_though_it_is_a_violation(team):
    result = team.play("request", "start", "push", "head")
    assert not result["ok"] and rules() == ["loop.round-abandoned"]
    team.play("request", "lgtm")
    assert team.refusal("merge").code == "loop.round-abandoned"


@pytest.mark.slow
def test_a_merge_is_recorded_after_its_branch_is_gone(team):
    team.play("request", "lgtm")
    git("push", "origin", "work:main", ":work")
    assert "--merge-commit" in team.refusal("merge", merge_commit="main").message
    assert team.data(team.do("merge", merge_commit="origin/main"))["head"] == team.head


def test_a_task_has_one_file_budget_over_its_pull_requests(team):
    team.do("request", task="T-1", files=2, minutes=10)
    git("switch", "--create", "more", "main")
    team.commit("tax.py")
    team.commit("vat.py")
    assert team.refusal("request", pr=8, task="T-1", files=9).code == "loop.file-budget-exceeded"
    team.do("authorize", pr=8, repo="acme/shop", merge=False, files=3)
    git("push", "origin", "more")
    raised = team.do("request", pr=8, task="T-1")["raised"]
    assert [problem["rule"] for problem in raised] == ["loop.time-budget-exceeded"]


@pytest.mark.slow
def test_nits_go_from_captured_to_settled(team):
    team.do("request")
    team.do("lgtm", nit=["Reword it"])
    team.do("lgtm", nit=["P2: cart.py:3: Split it", "Reword it"])
    team.play("nit", "merge")
    assert "--status tracked" in team.loop["next_command"]
    team.do("nit", status="tracked", ref="#12")
    team.do("nit", status="resolved", nit=["NIT-001"])
    nits = [(n["summary"], n["status"], n["tracking_ref"]) for n in team.loop["nits"]]
    assert nits == [("Reword it", "resolved", "#12"), ("Split it", "tracked", "#12")]


@pytest.mark.parametrize(
    "content",
    [
        b"- {severity: P2, blocking: yes, line: 3, recommendation: 404}",
        b"```yaml\nnits: null\nfindings: [{severity: P0, line: ~, recommendation: 404}]\n```\n",
        '{"findings":\t[{"severity":"p2","blocking":true,"line":3,"recommendation":"404"}]}'.encode(
            "utf-16"
        ),
    ],
)
def test_findings_come_from_a_file(team, content):
    team.do("request")
    Path("found").write_bytes(content)
    sent = team.data(team.do("feedback", findings="found"))
    assert sent["blocking_count"] == 2
    assert [(f["id"], f["recommendation"]) for f in sent["findings"]] == [
        ("F-001", "404"),
        ("F-002", "Check the input"),
    ]


@pytest.mark.parametrize("content", ["- {severity: P1}", "{", "words", "- &a [*a]", "findings: 3"])
def test_a_bad_findings_file_is_refused(team, content):
    team.do("request")
    Path("found").write_text(content)
    assert team.refusal("feedback", findings="found").exit_code == 2


def test_one_number_in_two_repositories_must_be_told_apart(team):
    team.do("request")
    team.do("request", repo="acme/site")
    assert "--repo" in team.refusal("lgtm").message
    team.do("lgtm", repo="acme/site")
    assert [loop["state"] for loop in replayed()["loops"]] == ["awaiting_review", "approved"]


def test_the_commands_that_status_gives_take_a_loop_to_its_end(team):
    team.do("request", max_rounds=1)
    taken = []
    while loops := team.project.run("review", "status", "--json").json["loops"]:
        command = (loops[0]["other_commands"] * (len(taken) == 4) or [loops[0]["next_command"]])[0]
        words = shlex.split(command.replace("HUMAN", "hana"))
        taken.append(words[2])
        team.project.run(*words[1:])
    assert taken == ["feedback", "sanction", "addressed", "request", "lgtm", "merge"]


@pytest.mark.slow
def test_the_command_line_explains_and_shows_text_as_text(team):
    run = team.project.run
    team.do("request")
    refused = run("review", "lgtm", "--pr", 7, "--as", "alice", "--json", code=1)
    assert refused.json["error"]["code"] == "loop.wrong-actor"
    assert "--turns" in run("review", "lgtm", "--pr", 7, "--as", "bob", "--turns", -1, code=2).err
    run("review", "feedback", "--pr", 7, "--as", "bob", "--finding", "P1: \x1b[2JMend it")
    shown = run("review", "status").out
    assert "F-001 P1: \\x1b[2JMend it" in shown and "run: ledger review addressed --pr 7" in shown


@pytest.mark.slow
def test_replay_shows_each_round_and_any_earlier_point(team):
    answered = team.play("request", "feedback")
    team.play("push", "addressed", "request", "lgtm")
    shown = team.project.run("replay", "--stream", STREAM).out
    assert f"round 2: alice requested {team.head[:8]}; bob lgtm {team.head[:8]}" in shown
    [then] = team.project.replay("--until", answered["seq"])["loops"]
    assert (then["state"], then["rounds_used"]) == ("changes_requested", 1)


def test_status_gives_the_whole_text_that_the_next_step_needs(team):
    advice = "Check the input. " * 10 + "Then retry."
    team.do("request")
    team.do("feedback", finding=[f"P1: cart.py:3: {advice}"])
    team.do("question", text="Why?\n  run: something else")
    shown = team.project.run("review", "status").out
    assert f"open: F-001 P1 cart.py:3: {advice}\n" in shown
    assert "alice question: Why?\n    |   run: something else\n" in shown
