"""The workflows through Python. The ledger lies apart, where no command would find it."""

import json
import os
import subprocess

import pytest

from ledger import Ledger, RefusedError, Review
from loop_ledger.commands.masking.settings import SETTINGS_FILE
from loop_ledger.commands.workflows.review.catalog import STEPS
from tests.commands.api.test_skill import TOKEN

CHECKOUT = """
    git init -q --bare ../shop.git && git init -q -b main && git remote add origin ../shop.git
    git config user.name A && git config user.email a@example.com
    printf '[[check]]\\nname = "unit"\\nkind = "tests"\\nrun = "test -s cart.py"\\n' >ledger.toml
    echo 1 >cart.py && git add . && git commit -qm Start && git push -q origin HEAD
    git switch -qc work && echo 2 >>cart.py && git commit -qam Work && git push -q origin HEAD
"""


@pytest.fixture
def opened(empty, tmp_path):
    subprocess.run(["sh", "-ec", CHECKOUT], check=True)
    with Ledger.create() as decoy, Ledger.create(tmp_path / "apart", actor="alice") as opened:
        for name, role in {"alice": "agent", "bob": "agent", "hana": "human"}.items():
            opened.add_key(name, role=role)
        yield opened
        assert decoy.verify() == 3


def test_each_step_is_a_method_with_its_own_arguments():
    methods = {name: step._shape for name, step in vars(Review).items() if hasattr(step, "_shape")}
    assert methods == {name: step.arguments for name, step in STEPS.items()}


@pytest.mark.slow
def test_a_loop_goes_from_request_to_receipt(opened):
    author = opened.review(pr=7)
    assert author.request(to="bob").loop["owed_by"] == "reviewer"
    with pytest.raises(RefusedError):
        author.lgtm()
    assert not opened.history().receipt("main..HEAD").approved_by
    assert opened.check("tests").ok
    assert opened.review(pr=7, actor="bob").lgtm().events == ["review.lgtm"]
    assert [loop["state"] for loop in author.status()] == ["approved"]
    receipt = opened.history().receipt("main..HEAD", pr=7)
    assert receipt.approved_by == "bob"
    assert opened.history().events(type="check.ran")


@pytest.mark.slow
def test_inline_findings_are_masked_by_this_ledgers_settings(opened, tmp_path):
    (tmp_path / "apart" / SETTINGS_FILE).write_text('hooks.secrets = ["ACME-[0-9]+"]')
    opened.review(pr=7).request(to="bob")
    finding = {"severity": "P1", "recommendation": f"Remove {TOKEN} and ACME-4711"}
    step = opened.review(pr=7, actor="bob").feedback(findings=[finding])
    history = opened.history()
    [event] = history.events(type="review.feedback")
    for text in (json.dumps(event.data), history.attachment(step.seq).decode()):
        assert "Remove [masked] and [masked]" in text and TOKEN not in text and "4711" not in text


@pytest.mark.slow
def test_an_agents_call_cannot_sign_a_humans_decision(opened, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda _: False)
    opened.review(pr=7).request(to="bob")
    call = {"host": "claude-code", "tool": "Bash", "call_id": "c", "command": "python agent.py"}
    opened.emit("session.tool.requested", stream="session/s", actor="runtime", data=call)
    size = opened.verify()
    waiver = {"rule": "loop.self-approved", "reason": "Fine"}
    decisions = (
        lambda: opened.review(pr=7, actor="hana").authorize(merge=True),
        lambda: opened.add_key("mallory", role="human"),
        lambda: opened.emit("problem.waived", stream="s", actor="hana", data=waiver),
        lambda: opened.emit_batch(
            [{"type": "problem.waived", "stream": "s", "data": waiver}], actor="hana"
        ),
    )
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    for decide in decisions:
        with pytest.raises(RefusedError, match="Ask a person"):
            decide()
    assert opened.verify() == size
    monkeypatch.delenv("CLAUDE_CODE_SESSION_ID")
    assert decisions[0]().ok


@pytest.mark.slow
def test_a_cycle_is_decided_from_a_verdict(opened, empty):
    (empty.path / ".archeflow" / "artifacts" / "login").mkdir(parents=True)
    opened.add_key("guardian", role="agent")
    given = opened.verdict("### Verdict: APPROVED\n", run="login", actor="guardian")
    assert (given.verdict, given.stream) == ("APPROVED", "run/login")
    assert opened.act("login", actor="runtime").decision == "merge"
    assert opened.act("login", actor="runtime").already_decided


def test_the_gate_answers_and_is_recorded(opened):
    def ask(round):
        skill = "self-review-impl-security"
        return opened.gate(skill, okr_id="O", run_id="IMPL-1", tier="supervised", round=round)

    assert ask(1) and not ask(9)
    assert [event.role for event in opened.history().events(type="skill.call")] == ["runtime"] * 2
