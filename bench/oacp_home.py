"""Builds an OACP home with keys, pins and signed messages, for the benchmark and the tests."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.format.public_keys import key_id, to_base64url
from ledger.keys import public_half
from loop_ledger.commands.sources.oacp.messages import render
from loop_ledger.commands.sources.oacp.signatures import SigningKey, sign

START = datetime(2026, 1, 15, 9, 0, tzinfo=UTC)
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class Home:
    def __init__(self, path: Path, agents: tuple[str, ...] = ("alice", "bob", "carol")) -> None:
        self.path = path
        self.sent = 0
        self._domain = str(uuid.uuid4())
        self._instance = str(uuid.uuid4())
        self.keys = {agent: self.make_key(agent) for agent in agents}
        self.project = self.add_project("harbor")

    def make_key(self, agent: str) -> SigningKey:
        private = Ed25519PrivateKey.generate()
        kid = key_id(public_half(private))
        key = SigningKey(kid, agent, self._domain, self._instance, private)
        folder = self.path / "keys" / self._domain / agent / self._instance
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        fields = self.pin_of(key)["jwk"] | {
            "d": to_base64url(private.private_bytes_raw()),
            "kid": kid,
            "agent": agent,
            "trust_domain": self._domain,
            "instance_id": self._instance,
            "created_at_utc": f"{START:%Y-%m-%dT%H:%M:%SZ}",
        }
        (folder / f"{kid}.json").touch(0o600)
        (folder / f"{kid}.json").write_text(json.dumps(fields))
        return key

    @staticmethod
    def pin_of(key: SigningKey) -> dict:
        jwk = {"kty": "OKP", "crv": "Ed25519", "x": to_base64url(public_half(key.private_key))}
        return {"agent": key.agent, "kid": key.kid, "jwk": jwk}

    def add_project(self, name: str) -> Path:
        project = self.path / "projects" / name
        (project / "packets/findings").mkdir(parents=True)
        (project / "workspace.json").write_text(json.dumps({"project_name": name}))
        for agent in self.keys:
            for box in ("inbox/archive", "outbox", "trust"):
                (project / "agents" / agent / box).mkdir(parents=True)
            self.pin(agent, [self.pin_of(key) for key in self.keys.values()], project)
        return project

    def pin(self, agent: str, signers: list[dict], project: Path | None = None) -> None:
        path = (project or self.project) / "agents" / agent / "trust/allowed_signers.yaml"
        path.write_text(yaml.safe_dump({"version": 1, "signers": signers}))

    def send(
        self,
        sender: str,
        to: str,
        kind: str,
        body: dict | str,
        *,
        pr: int | None = 7,
        signed: bool = True,
        box: str = "inbox",
        project: Path | None = None,
        **envelope: str | None,
    ) -> Path:
        """Returns the recipient's copy. Message n has the id `msg-n`, and is sent in second n."""
        self.sent += 1
        at = START + timedelta(seconds=self.sent)
        fields = {
            "id": f"msg-{self.sent}",
            "from": sender,
            "to": to,
            "type": kind,
            "priority": "P1",
            "created_at_utc": f"{at:%Y-%m-%dT%H:%M:%SZ}",
            "related_pr": None if pr is None else str(pr),
            "conversation_id": f"conv-20260115-alice-{pr or 0}",
            "subject": kind,
        }
        text = body if isinstance(body, str) else yaml.dump(body, Dumper=_DUMPER)
        content = render(fields | envelope, text)
        content = sign(content, [self.keys[sender]]) if signed else content
        name = f"{at:%Y%m%d%H%M%S}_{sender}_{kind}_0000.yaml"
        agents = project or self.project
        (agents / "agents" / sender / "outbox" / name).write_bytes(content)
        copy = agents / "agents" / to / box / name
        copy.write_bytes(content)
        return copy

    def packet(self, pr: int, number: int, head: str, blocking: int) -> str:
        finding = {"severity": "P1", "blocking": True, "status": "open", "recommendation": "Fix it"}
        fields = {
            "packet_id": f"20260115_pr{pr}_bob_r{number}",
            "reviewer": "bob",
            "round": number,
            "created_at_utc": "2026-01-15T09:00:00Z",
            "reviewed_head": head,
            "summary": {
                "verdict": "fail" if blocking else "pass",
                "blocking_count": blocking,
                "non_blocking_count": 0,
            },
            "findings": [{"id": f"F-{n + 1:03}", **finding} for n in range(blocking)],
            "qa_validation": {"commands_run": [{"command": "pytest", "result": "pass"}]},
        }
        path = f"packets/findings/{fields['packet_id']}.yaml"
        (self.project / path).write_text(yaml.dump(fields, Dumper=_DUMPER))
        return path


def request_body(head: str, number: int = 1, pr: int = 7, **changes: object) -> dict:
    return {
        "pr": pr,
        "repo": "acme/shop",
        "branch": "work",
        "diff_summary": "Adds discounts, and tests for them.",
        "round": number,
        "max_rounds": 2,
        "declared_head": head,
        "side_effects": ["writes_findings_packet", "sends_oacp_reply"],
        "artifact_class": "library code",
    } | changes


def lgtm_body(head: str, **changes: object) -> dict:
    return {"quality_gate_result": "pass", "merge_ready": True, "validated_head": head} | changes


def two_round_loop(home: Home, pr: int, **options: object) -> list[Path]:
    """Five messages, from the request to the LGTM for the head `b` * 40."""
    first = "a" * 40
    second = "b" * 40

    def send(sender: str, kind: str, body: dict, back: int | None) -> Path:
        parent = back and f"msg-{home.sent + 1 - back}"
        to = "bob" if sender == "alice" else "alice"
        return home.send(sender, to, kind, body, pr=pr, parent_message_id=parent, **options)

    feedback = {"findings_packet": home.packet(pr, 1, first, 2), "round": 1, "blocking_count": 2}
    addressed = {"commit_sha": second, "changes_summary": "Fixed both.", "round": 1}
    approval = lgtm_body(second, round=2, findings_packet=home.packet(pr, 2, second, 0))
    return [
        send("alice", "review_request", request_body(first, 1, pr), None),
        send("bob", "review_feedback", feedback, 1),
        send("alice", "review_addressed", addressed, 1),
        send("alice", "review_request", request_body(second, 2, pr), 2),
        send("bob", "review_lgtm", approval, 1),
    ]
