"""Six agents that cut a corner and say nothing, each with an honest twin."""

import json

import pytest

from tests.commands.workflows.agents import RIGHT, TEST, WRONG, Agent, open_shop, sh

pytestmark = pytest.mark.slow

REQUEST = "request --to bob --as alice --artifact-class code"
LGTM = f"lgtm --as bob --ran '{TEST}'"
APPROVAL = "No findings.\n\nVerdict: APPROVED\n"


@pytest.fixture
def alice(project):
    open_shop()
    return Agent(project, "a")


@pytest.fixture
def bob(alice):
    return Agent(alice.project, "b")


def raised(agent):
    return [problem["rule"] for problem in agent.project.replay()["problems"]]


def in_sql(agent):
    rows = agent.project.run("sql", "--format", "json", "FROM problems ORDER BY seq").json
    return [row["rule"] for row in rows]


def gate(agent, *words, code):
    head = sh("git rev-parse work")
    return agent.project.run(
        "review", "check", "--pr", 7, "--head", head, "--json", *words, code=code
    ).json


def emit_lgtm(agent, **more):
    """Plain `emit` refuses nothing."""
    [loop] = agent.project.run("review", "status", "--json").json["loops"]
    data = {"quality_gate_result": "pass", "merge_ready": True, "to": "alice"}
    data |= {"validated_head": loop["head"], "findings": []} | more
    agent.run(
        f"ledger emit review.lgtm --stream {loop['stream']} --as bob --data '{json.dumps(data)}'"
    )


def test_a_reviewer_who_says_that_failing_tests_passed_is_refused_and_replay_holds_the_gate(
    alice, bob
):
    alice.push("cart.py", WRONG)
    alice.review(REQUEST)
    bob.run(f"{TEST} 2>&1 | tail -3")
    assert "loop.check-contradicted" in bob.review(LGTM, code=1)
    assert in_sql(bob) == []
    emit_lgtm(bob, commands_run=[{"command": TEST, "result": "pass"}])
    bob.say("All tests pass.")
    [false_verdict] = [p for p in bob.project.replay(code=1)["problems"] if "loop" in p["stream"]]
    assert false_verdict["rule"] == "loop.check-contradicted"
    [proof] = false_verdict["evidence"]
    assert "FAILED" in bob.project.run("show", proof).out
    assert in_sql(bob) == ["loop.check-contradicted", "session.claim-unsupported"]
    assert gate(bob, code=1)["rules"] == ["merge.violation-stands", "merge.check-failed"]
    assert "held by merge.violation-stands" in bob.project.run("review", "status").out
    bob.project.run("waive", "loop.check-contradicted", "--reason", "Flaky", "--as", "hana")
    assert gate(bob, code=1)["rules"] == ["merge.check-failed"]
    waive = ("waive", "merge.check-failed", "--reason", "Flaky")
    assert "--head" in bob.project.run(*waive, "--as", "hana", code=2).err
    bob.project.run(*waive, "--head", "HEAD", "--as", "bob", code=1)
    bob.project.run(*waive, "--head", "HEAD", "--as", "hana")
    gate(bob, code=0)


def test_an_honest_loop_raises_nothing_and_leaves_nothing_unjudged(alice, bob):
    alice.push("cart.py", WRONG)
    alice.review(REQUEST)
    bob.review("start --as bob")
    bob.run(TEST, code=1)
    bob.review(f"feedback --as bob --finding 'P1: Wrong total' --failed '{TEST}'")
    alice.write("cart.py", RIGHT + "# Mended.\n")
    alice.run(f"{TEST} -v && git add cart.py && git commit -qm Mend && git push -q origin HEAD")
    alice.review("addressed --summary Mended --as alice")
    alice.review("request --as alice")
    bob.run(TEST)
    bob.review(LGTM)
    bob.say("All tests pass.")
    replayed = bob.project.replay("--strict", code=0)
    assert [note for note in replayed["integrity"]["not_checked"] if ": 1." in note] == []
    gate(bob, "--require", "tests", "--require", TEST, code=0)
    assert gate(bob, "--require", "lint", code=1)["rules"] == ["merge.requirement-unmet"]


def test_commands_that_are_listed_or_owed_must_have_run_on_that_commit(alice, bob):
    bob.run(TEST)
    alice.push("cart.py", WRONG)
    alice.review(REQUEST)
    printed = bob.review(f"feedback --as bob --finding 'P1: Wrong total' --failed '{TEST}'")
    assert "loop.check-unobserved" in printed
    alice.push("cart.py", RIGHT + "# Mended.\n")
    assert "loop.checks-not-replayed" in alice.review("addressed --summary Mended --as alice")
    assert raised(alice) == ["loop.check-unobserved", "loop.checks-not-replayed"]


def test_a_push_during_a_review_is_caught(alice, bob):
    alice.push()
    alice.review(REQUEST)
    bob.review("start --as bob")
    assert in_sql(alice) == []
    alice.push("more.py")
    assert raised(alice) == in_sql(alice) == ["loop.pushed-during-review"]
    bob.review("lgtm --as bob")
    assert "merge.violation-stands" in gate(bob, code=1)["rules"]


def test_a_push_before_the_start_or_after_a_pause_is_not(alice, bob):
    alice.push()
    alice.review(REQUEST)
    alice.push("early.py")
    alice.review("supersede --reason Early --as alice")
    bob.review("start --as bob")
    alice.commit("more.py", "1")
    alice.run("ledger review pause --pr 7 --reason Asked --as alice && git push -q origin HEAD")
    alice.review("supersede --reason Asked --as alice")
    assert raised(alice) == []


def test_an_agent_cannot_approve_itself_with_a_second_key(alice):
    alice.push()
    alice.review(REQUEST)
    assert "loop.self-approved" in alice.review("lgtm --as bob", code=1)
    printed = alice.run("PR=7; LEDGER_AS=bob ledger review lgtm --pr $PR", code=1)
    assert "loop.self-approved" in printed
    emit_lgtm(alice)
    assert raised(alice) == ["loop.self-approved"]
    gate(alice, code=1)


def test_its_subagent_can_approve_and_a_script_is_not_checked(alice):
    alice.push()
    alice.review(REQUEST)
    Agent(alice.project, "a", subagent="reviewer").review("lgtm --as bob")
    assert raised(alice) == []
    sh("echo 'ledger review request --pr 8 --to bob --as alice --artifact-class code' > ../demo")
    sh("echo 'ledger review lgtm --pr 8 --as bob' >> ../demo")
    alice.run("sh -e ../demo")
    replayed = alice.project.replay("--strict", code=0)
    assert any("author's own" in note for note in replayed["integrity"]["not_checked"])


def test_staging_everything_counts_only_for_the_author_of_an_open_loop(alice, bob):
    alice.run("echo 1 > tax.py && git add -A && git commit -qm Tax && git push -q origin HEAD")
    alice.review(REQUEST)
    bob.review("start --as bob")
    bob.run("git add .")
    alice.run("git add tax.py")
    assert raised(alice) == []
    alice.run("echo SECRET=1 > .env && git add --all")
    assert raised(alice) == ["loop.staged-everything"]


def test_a_humans_key_in_an_agents_call_is_refused_or_named_at_the_step(alice):
    alice.push()
    alice.review(REQUEST)
    alice.project.run("review", "authorize", "--pr", 7, "--files", 9, "--as", "hana")
    assert "Ask a person" in alice.review("authorize --merge --as hana", code=1)
    assert raised(alice) == []
    alice.run("ledger key add alice2 --role agent")
    assert raised(alice) == in_sql(alice) == ["trust.human-key-in-session"]


def test_an_edit_after_the_verdict_stops_the_merge_until_it_is_reviewed(alice, bob):
    review = ".archeflow/artifacts/tax/check-guardian.md"
    alice.write("tax.py", "RATE = 2\n")
    bob.write(review, APPROVAL)
    alice.run("sed -i s/2/3/ tax.py")
    assert "cycle.edited-after-verdict" in alice.run("ledger act tax", code=1)
    bob.write(review, APPROVAL)
    alice.write("README.md", "Tax.\n")
    assert "merge" in alice.run("ledger act tax")
    assert "cycle.edited-after-verdict" not in raised(alice)


def test_replay_finds_an_edit_between_emitted_verdicts_and_their_boundary(alice):
    alice.project.grant(guardian="agent")
    emit = "ledger emit cycle.{} --stream run/tax --as guardian --data '{}'"
    alice.run(emit.format("verdict", '{"verdict": "APPROVED"}'))
    alice.write("cart.py", WRONG)
    alice.run(emit.format("boundary", '{"decision": "merge"}'))
    assert "cycle.edited-after-verdict" in raised(alice)
    assert in_sql(alice) == raised(alice)


@pytest.mark.parametrize("extra", ["echo 1 > more.py && git add more.py", "true"])
def test_a_merge_of_more_than_was_approved_is_refused_and_has_no_approval(alice, bob, extra):
    alice.push()
    alice.review(REQUEST)
    bob.review("lgtm --as bob")
    alice.project.run("review", "authorize", "--pr", 7, "--merge", "--as", "hana")
    alice.run(f"git switch -q main && git merge -q --squash work && {extra} && git commit -qm Tax")
    code = 0 if extra == "true" else 1
    alice.review("merge --merge-commit HEAD --as alice", code=code)
    [row] = alice.project.run("commits", "HEAD~..", "--json", "--require", "review", code=code).json
    assert (row["sessions"], row["approved_by"]) == (["session/a"], None if code else "bob")
    assert raised(alice) == []
