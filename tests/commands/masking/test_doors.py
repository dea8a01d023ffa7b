"""Whatever a command gathers is masked before it is recorded. Only a signed original stays."""

import json

import pytest

from bench.oacp_home import Home, request_body
from ledger.chain import Chain
from ledger.format.attachments import attachments_in
from loop_ledger.commands.admin.secrets import SecretScan
from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.workflows.self_review import call_gate
from loop_ledger.projections.audit.admission import TrustFacts
from tests.commands.sources.archeflow.workspace import Workspace, snapshot, table
from tests.commands.sources.test_research_runner import Upstream
from tests.commands.workflows.review.team import Team, git
from tests.support import ROOT, SHARED, needs_shared

TOKEN = "gh" + "p_Zq7Xw2Kp9Lm4Vb8Nc3Rt6Yh1Gd5Fs0Ja7Ue2"
ROW = f"| bin/reset_password:12 | CRITICAL | security | It holds {TOKEN} | Remove ACME-7 |"


@pytest.fixture(autouse=True)
def with_a_teams_pattern(project):
    (project.folder / "settings.toml").write_text("[hooks]\nsecrets = ['ACME-\\d+']\n")


def recorded():
    """Return the data of all entries as one text, and the attachments."""
    with Chain() as chain:
        entries = chain.reader.entries(range(1, chain.reader.stored.size() + 1))
        digests = [listed.sha256 for entry in entries for listed in attachments_in(entry.data)]
        data = b"\n".join(entry.data or b"" for entry in entries).decode()
        return data, list(map(chain.reader.stored.blob, digests))


def assert_masked(*texts):
    for text in texts:
        text = text.decode() if isinstance(text, bytes) else text
        assert "[masked]" in text
        assert TOKEN not in text
        assert "ACME-7" not in text


def test_a_reason(project):
    seq = project.emit("team.note", "notes", "alice").seq
    project.run("redact", seq, "--reason", f"It held {TOKEN} and ACME-7")
    assert_masked(recorded()[0])


@pytest.mark.slow
def test_the_review_steps_and_the_messages_that_they_send(project, tmp_path):
    home = Home(tmp_path / "oacp")
    team = Team(project)
    team.always = {"oacp_dir": str(home.path)}
    git("commit", "--allow-empty", "--message", f"Drop {TOKEN}")
    team.push()
    team.do("request")
    (project.path / "review.md").write_text(table("REJECTED", ROW))
    texts = {"ran": [f"GITHUB_TOKEN={TOKEN} make"], "finding": [f"P0: cart.py:1: It holds {TOKEN}"]}
    team.do("feedback", findings="review.md", **texts)
    size = len(project.log())
    team.do("feedback", findings="review.md", **texts)
    assert len(project.log()) == size
    data, attachments = recorded()
    assert data.count("[masked]") >= 5
    assert_masked(data, b"".join(attachments), b"".join(snapshot(home.project).values()))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_review_that_act_reads(encoding):
    space = Workspace().add("run.start", workflow="fast", max_cycles=3, task=f"Use {TOKEN}")
    review = table("REJECTED", ROW).encode(encoding)
    space.write("check-guardian.md", review)
    assert space.act()["decision"] == "cycle_back"
    data, attachments = recorded()
    assert_masked(data, *attachments)
    assert any(b"CRITICAL | security" in attachment for attachment in attachments)
    assert "bin/reset_password:12" in data
    assert (space.artifacts / "cycle-1/check-guardian.md").read_bytes() == review
    space.import_()
    assert space.import_().added == 0
    assert space.rules == []


def test_a_file_that_was_imported_before_its_secret_was_known_is_not_imported_again(project):
    space = Workspace().add("run.start").add("cycle.boundary", decision="merge")
    finding = {"id": "a.py:security", "severity": "INFO", "description": "It holds OTHER-1"}
    space.write("findings-cycle-1.json", [finding]).import_()
    (project.folder / "settings.toml").write_text("[hooks]\nsecrets = ['OTHER-1']\n")
    assert space.import_().added == 0


@pytest.mark.parametrize("is_signed", [True, False])
def test_an_oacp_message(tmp_path, is_signed):
    home = Home(tmp_path / "oacp")
    body = request_body("a" * 40, diff_summary=f"Drops {TOKEN} and ACME-7")
    path = home.send("alice", "bob", "review_request", body, signed=is_signed)
    assert import_path(str(home.path), trust_unsigned=True).added == 1
    assert import_path(str(home.path), trust_unsigned=True).added == 0
    data, [attachment] = recorded()
    assert_masked(data)
    if is_signed:
        assert attachment == path.read_bytes()
    else:
        assert_masked(attachment)


def test_a_self_review_chain(project):
    chain = Upstream().add(payload={"note": f"Saw {TOKEN} and ACME-7"})
    chain.import_into(project)
    data, attachments = recorded()
    assert_masked(data)
    assert attachments == [chain.content]


def test_a_call_of_the_self_review_gate():
    request = {"okrId": "OKR-1", "runId": "IMPL-1", "tier": TOKEN.lower(), "round": 1}
    call_gate("self-review-impl-architect", json.dumps(request).encode(), {})
    assert_masked(recorded()[0])


@pytest.mark.slow
@needs_shared
def test_push_finds_no_secret_in_what_the_importers_write():
    for name in ("review-loop", "findings-cycle", "self-review"):
        assert import_path(str(SHARED / name / "workspace")).added
    assert import_path(str(ROOT / "tests/captures")).added
    with Chain() as chain:
        scan = SecretScan(chain)
        for entry in chain.reader.entries(range(1, chain.reader.stored.size() + 1)):
            scan.check_entry(entry)
    for attachment in recorded()[1]:
        scan.check_attachment(attachment, [0])
    scan.refuse_unless_allowed(TrustFacts())
