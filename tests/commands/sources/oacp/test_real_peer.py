"""With the real `oacp` command on the other side."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from bench.oacp_home import lgtm_body, request_body
from loop_ledger.commands.sources.oacp.signatures import read_pins
from loop_ledger.commands.sources.oacp.workspace import Project
from tests.commands.workflows.review.team import Team, rules
from tests.support import LEDGER, needs

OACP = Path(LEDGER).with_name("oacp")

pytestmark = needs("oacp-cli", OACP.exists())


class Peer:
    def __init__(self, home):
        self.home, self.project = home, home / "projects/harbor"
        self.run("init", "harbor", "--agents", "alice,bob")
        for agent, other in (("alice", "bob"), ("bob", "alice")):
            self.run("trust", "keygen", "--agent", agent)
            [stub] = home.glob(f"keys/*/{agent}/*/*.pub.json")
            self.run("trust", "import", stub, "--project", "harbor", "--agent", other)

    def run(self, *words):
        done = subprocess.run([OACP, *map(str, words)], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def receive(self, result):
        """Have `oacp` verify and validate what a step delivered, and return its fields."""
        [path] = [Path(path) for path in result["delivered"] if "/inbox/" in path]
        checked = self.run(
            "verify", path, "--project", "harbor", "--receiver", path.parts[-3], "--json"
        )
        assert json.loads(checked)["status"] == "verified"
        self.run("validate", path)
        message = yaml.safe_load(path.read_text())
        return message | {"body": yaml.safe_load(message["body"])}

    def send(self, sender, kind, body, *thread):
        to = "bob" if sender == "alice" else "alice"
        words = ["--from", sender, "--to", to, "--type", kind, "--subject", kind, "--sign"]
        self.run(
            "send", "harbor", *words, "--related-pr", 7, "--body", yaml.safe_dump(body), *thread
        )


@pytest.fixture
def peer(tmp_path, monkeypatch):
    monkeypatch.setenv("OACP_HOME", str(tmp_path / "oacp"))
    return Peer(tmp_path / "oacp")


@pytest.fixture
def team(project, peer):
    Path(".oacp").symlink_to(peer.project / "workspace.json")
    return Team(project)


def test_two_rounds_as_the_author(team, peer):
    asked = peer.receive(
        team.do("request", summary="Ünïcode: 'quoted'\n\n  id: indented # no comment")
    )
    assert asked["body"]["diff_summary"].endswith("  id: indented # no comment")
    assert asked["body"]["declared_head"] == asked["body"]["requested_head"] == team.head
    peer.receive(team.do("pause"))
    asked = peer.receive(team.play("push", "supersede"))
    assert asked["body"]["void_head"] not in (None, team.head)
    body = {"findings_packet": "packets/findings/none.yaml", "round": 1, "blocking_count": 1}
    peer.send("bob", "review_feedback", body, "--in-reply-to", asked["id"])
    assert team.do("intake")["loops"][0]["state"] == "changes_requested"
    peer.receive(team.do("question"))
    assert peer.receive(team.play("push", "addressed"))["body"]["commit_sha"] == team.head
    asked = peer.receive(team.do("request"))
    peer.send("bob", "review_lgtm", lgtm_body(team.head, round=2), "--in-reply-to", asked["id"])
    team.do("intake")
    assert team.check()["ok"] and rules() == ["loop.packet-invalid"]
    team.do("authorize")
    assert peer.receive(team.do("merge", "alice", notify="bob"))["body"] == {"merge_sha": team.head}


def test_two_rounds_as_the_reviewer(team, peer):
    conversation = ("--conversation-id", "conv-20260115-alice-7")
    peer.send("alice", "review_request", request_body(team.head), *conversation)
    verdict = peer.receive(team.do("feedback", model="model-a", turns=3, cost=0.5))
    packet = yaml.safe_load((peer.project / verdict["body"]["findings_packet"]).read_text())
    assert (packet["reviewed_head"], packet["summary"]["blocking_count"]) == (team.head, 1)
    fixed = {"commit_sha": team.push(), "changes_summary": "Fixed", "round": 1}
    peer.send("alice", "review_addressed", fixed, "--in-reply-to", verdict["id"])
    peer.send("alice", "review_request", request_body(team.head, 2), "--in-reply-to", verdict["id"])
    verdict = peer.receive(team.do("lgtm", nit=["Reword it"]))
    assert (verdict["body"]["merge_ready"], verdict["body"]["validated_head"]) == (True, team.head)
    assert verdict["conversation_id"] == conversation[1]
    assert team.check()["ok"] and rules() == []
    assert list(peer.project.glob("agents/bob/inbox/*.yaml")) == []


def test_signed_pins_count_only_as_they_were_signed(peer):
    peer.run("trust", "sign-policy", "--project", "harbor", "--agent", "bob")
    project = Project(peer.project)
    path = project.folder("bob", "trust/allowed_signers.yaml")
    signed = path.read_bytes()
    assert b"\nauth: " in signed and len(read_pins(project, "bob")[0]) == 1
    project.folder("alice", "trust/allowed_signers.yaml").write_bytes(signed)
    path.write_bytes(b"# edited\n" + signed)
    assert read_pins(project, "bob")[0] == read_pins(project, "alice")[0] == {}
    path.write_bytes(signed[: signed.index(b"\nauth: ") + 1])
    assert read_pins(project, "bob")[0] == {}
