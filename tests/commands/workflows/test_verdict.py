import json
from pathlib import Path

import pytest

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.format.attachments import attachments_in
from ledger.write.drafts import make_draft
from loop_ledger.commands.workflows.schemas import schema_names, schema_of
from loop_ledger.commands.workflows.verdict import GiveVerdict, give_verdict
from tests.commands.sources.archeflow.workspace import RUN, Workspace
from tests.commands.sources.reviews.test_structured import BODY, TITLE, codex, ours, plugin
from tests.commands.workflows.review.team import Team, size

TOKEN = "ghp_" + "aB3dE5gH7jK9mN1pQ3sT5vW7yZ9bC1dE3fG5"


@pytest.fixture
def loop(project):
    (team := Team(project)).do("request")
    return team


@pytest.fixture
def run(project):
    started = {"workflow": "fast", "max_cycles": 2, "reviewers": {"guardian": "bob"}}
    project.emit("cycle.run.started", "run/r", "alice", started)
    return project


def give(review, actor="bob", **where):
    return give_verdict(GiveVerdict(review=review, **where or {"pr": 7}), actor)


def recorded(result):
    """Return an entry's data, and its one attachment."""
    with Chain() as chain:
        entry = next(e for e in chain.reader.stream(result.stream) if e.header.seq == result.seq)
        (file,) = attachments_in(entry.data)
        return json.loads(entry.data), chain.reader.attachment(entry, file.sha256).decode()


def refusal(review, actor="bob", **where):
    before = size()
    with pytest.raises(LedgerError) as caught:
        give(review, actor, **where)
    assert size() == before
    return caught.value


def test_a_rejection_becomes_feedback_with_its_whole_text(loop):
    review = codex(path=str(Path("cart.py").absolute()))
    data, original = recorded(result := give(review))
    (found,) = data["findings"]
    assert (result.type, data["blocking_count"]) == ("review.feedback", 1)
    assert [found[key] for key in ("title", "body", "file", "line")] == [TITLE, BODY, "cart.py", 3]
    assert json.loads(original) == review
    assert (give(review).duplicate, give(review).seq) == (True, result.seq)


def test_codexs_review_as_text_gives_the_same_finding(loop):
    text = f"Review comment:\n\n- [P1] {TITLE} \u2014 {Path.cwd()}/cart.py:3-4\n  {BODY}\n"
    (found,) = recorded(give(text))[0]["findings"]
    assert [found[key] for key in ("title", "body", "file", "line")] == [TITLE, BODY, "cart.py", 3]


def test_an_approval_becomes_an_lgtm_with_its_nits(loop):
    data, _ = recorded(result := give(plugin("approve", "low")))
    assert (result.type, [nit["summary"] for nit in data["nits"]]) == ("review.lgtm", [TITLE])
    assert "Refuse it." in data["findings"][0]["body"]


@pytest.mark.parametrize(
    "review",
    [ours("approve", "P1"), "- [P1] It leaks (a.py:3)\n\nVerdict: APPROVED", ours(severity=None)],
)
def test_a_blocker_or_a_bare_rejection_never_approves(loop, review):
    result = give(review)
    assert (result.verdict, recorded(result)[0]["blocking_count"]) == ("REJECTED", 1)
    assert result.notes


def test_findings_takes_the_same_json(loop):
    Path("review.json").write_text(json.dumps(plugin("needs-attention", "low")))
    assert loop.refusal("lgtm", findings="review.json").code == "findings-do-not-approve"
    result = loop.do("feedback", finding=[], findings="review.json")
    assert loop.data(result)["_attachments"][0]["name"] == "review.json"


@pytest.mark.parametrize("where", [{"pr": 7}, {"run": "r"}])
def test_secrets_are_masked_in_the_fields_and_the_original(loop, run, where):
    review = ours(body=f'It logs {TOKEN}, and sets\n\tpassword = "hunter2-Xy9z"')
    review["summary"] = 'See\ndb_password = "swordfish-Qq71"'
    data, original = recorded(give(review, **where))
    for secret in (TOKEN, "hunter2-Xy9z", "swordfish-Qq71"):
        assert secret not in json.dumps(data) + original
    assert json.loads(original)["findings"][0]["title"] == TITLE


@pytest.mark.parametrize("where", [{"pr": 7}, {"run": "r"}])
def test_a_review_that_may_or_may_not_approve_is_refused_with_the_plain_form(loop, run, where):
    error = refusal("Fine.\n\nVerdict: Approve, apart from the SQL injection", **where)
    assert "line 3" in error.message and "`Verdict: APPROVED`" in error.message
    assert refusal("- [P3] Rename it (a.py:3)", **where).code == "unreadable-review"
    assert "empty" in refusal(" \n", **where).message


def test_a_run_is_decided_on_the_verdicts_given(run):
    given = run.run("verdict", "-", "--run", "r", "--as", "bob", stdin=json.dumps(ours("approve")))
    assert "Recorded REJECTED with 1 finding in run/r" in given.out
    assert give(json.dumps(ours("approve")), run="r").duplicate
    decided = run.run("act", "r", "--json").json
    assert (decided["decision"], decided["findings"][0]["file"]) == ("cycle_back", "cart.py")
    assert not give("Verdict: APPROVED", run="r", dry_run=True).seq
    give("Verdict: APPROVED", run="r")
    assert run.run("act", "r", "--json").json["decision"] == "merge"
    assert "has ended" in refusal(ours(), run="r").message


def test_a_verdict_that_would_not_count_is_refused(run):
    assert refusal(ours(), run="typo").code == "no-run"
    assert "guardian" in refusal(ours(), "alice", run="r", role="guardian").message
    assert "either" in refusal(ours(), run="r", pr=7).message
    assert "--commit" in refusal(ours(), run="r", commit="HEAD").message


@pytest.mark.parametrize("name", ["check-guardian.json", "check-guardian.md"])
@pytest.mark.parametrize(
    ("review", "merges"),
    [(plugin("approve", "low"), True), (plugin("approve"), False), (codex(), False)],
)
def test_act_reads_the_same_json(project, name, review, merges):
    decided = Workspace().write(name, review).act()
    assert (decided["decision"] == "merge", decided["findings"][0]["line"]) == (merges, 3)


def test_act_refuses_an_approval_that_makes_an_exception(project):
    text = "### Verdict: APPROVED \u2014 fine apart from the injection\n"
    with pytest.raises(InputError, match=r"line 1 .*`Verdict: APPROVED`"):
        Workspace().write("check-guardian.md", text).act()
    assert not Path(".archeflow/artifacts", RUN, "findings-cycle-1.json").exists()


def example_of(schema):
    """Check that a schema is strict, and return a value that fits it."""
    if "anyOf" in schema:
        return next(iter([example_of(option) for option in schema["anyOf"]]))
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        assert schema["additionalProperties"] is False
        assert schema["required"] == list(schema["properties"])
        return {name: example_of(field) for name, field in schema["properties"].items()}
    if schema["type"] == "array":
        return [example_of(schema["items"])]
    if schema["type"] == "string":
        return "a" * (40 if "{40}" in schema.get("pattern", "") else 64)
    return {"integer": 1, "number": 1, "boolean": True, "null": None}[schema["type"]]


def test_every_schema_is_strict():
    for name in schema_names():
        assert "$ref" not in json.dumps(schema_of(name))
        example_of(schema_of(name))


@pytest.mark.parametrize("name", ["cycle.verdict", "review.feedback", "skill.call"])
def test_what_fits_an_events_schema_can_be_emitted(name):
    draft = make_draft(name, stream="s", actor="bob", data=example_of(schema_of(name)))
    assert draft.type == name


def test_what_fits_the_verdicts_schema_is_read(loop):
    schema = loop.project.run("schema", "verdict").json
    assert example_of(schema).keys() == ours().keys()
    answer = example_of(schema)
    answer["findings"][0]["status"] = "open"
    assert give(answer).verdict == "REJECTED"  # It approves, with a P0 and an id of its own.
    assert "Did you mean verdict?" in loop.project.run("schema", "verdicts", code=2).err


def test_the_author_reads_a_recommendation_once(loop, project):
    finding = {"severity": "high", "title": "T", "body": "B", "recommendation": "Escape it"}
    give({"verdict": "needs-attention", "findings": [finding]})
    assert project.run("review", "status", "--pr", 7, code=None).out.count("Escape it") == 1
