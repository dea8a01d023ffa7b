import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from loop_ledger.commands.sources.detection import import_path
from loop_ledger.commands.sources.research_runner import check_chain
from tests.forge import canonical, private_key
from tests.support import SHARED, needs_shared

TWO_EPOCHS = Path(__file__).parent / "fixtures" / "self-review"
REVIEW = {"persona": "impl-architect", "round": 1, "score": 1, "severity": "PASS"}


def pem(label):
    return (
        private_key(label)
        .public_key()
        .public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )


class Upstream:
    """Writes a chain as research-runner does. Its payloads avoid what Python spells differently."""

    def __init__(self, key="one"):
        self.lines, self.keys = [], {1: key}

    def add(self, kind="gap_loop", payload=None, origin="agent", drop=(), **fields):
        line = {
            "event_id": len(self.lines) + 1,
            "ts": "2026-01-15T09:30:00.000Z",
            "okr_id": "OKR-1",
            "run_id": "IMPL-1",
            "intent_thread_uuid": "u",
            "phase": "implementation",
            "event_kind": kind,
            "payload": (payload or {}) | {"emitted_by": origin},
            "prev_event_hash": self.lines[-1]["event_hash"] if self.lines else None,
            "public_key": None,
        } | ({} if origin == "workflow" else {"signer_epoch": 1})
        line = {name: value for name, value in (line | fields).items() if name not in drop}
        digest = sha256(canonical(line | {"event_hash": "", "signature": ""})).hexdigest()
        key = private_key(self.keys.get(line.get("signer_epoch"), "other"))
        signature = "" if origin == "workflow" else key.sign(digest.encode()).hex()
        self.lines.append({"event_hash": digest, "signature": signature} | line)
        return self

    @property
    def content(self):
        return b"".join(canonical(line) + b"\n" for line in self.lines)

    def reason(self, content=None):
        keys = {
            str(n): private_key(k).public_key().public_bytes_raw() for n, k in self.keys.items()
        }
        return check_chain(content or self.content, keys).reason

    def import_into(self, project, content=None):
        audit = project.path / ".maintainability" / "audit"
        for folder in ("events", "keys"):
            (audit / folder).mkdir(parents=True, exist_ok=True)
        (audit / "events" / "IMPL-1.jsonl").write_bytes(
            self.content if content is None else content
        )
        for epoch, label in self.keys.items():
            (audit / "keys" / f"IMPL-1.epoch-{epoch}.pub.pem").write_bytes(pem(label))
        return import_path(str(project.path)).added


def rules(project):
    return [problem["rule"] for problem in project.replay()["problems"]]


def assert_matches(project, runs):
    report = project.replay()
    position = {
        entry["seq"]: entry["data"].get("imported_from", {}).get("position")
        for entry in project.log()
    }
    checks = {e["data"]["run_id"]: e["data"] for e in project.log("--type", "gate.chain")}
    assert {gate["run_id"] for gate in report["gates"]} == set(runs)
    for gate in report["gates"]:
        run = runs[gate["run_id"]]
        derived, verifier = run["derived_from_rules"], json.loads(run["verifier"]["stdout"])
        assert (gate["outcome"], gate["tier"]) == (derived["outcome"], derived["run_tier"])
        assert derived["findings"] == [
            {"rule": problem["rule"], "event_id": position.get(problem["seq"])}
            for problem in report["problems"]
            if problem["stream"] == gate["stream"]
        ]
        check = checks[gate["run_id"]]
        if verifier["ok"]:
            assert (check["head"], check["events"]) == (
                verifier["chainHead"],
                verifier["eventCount"],
            )
        else:
            assert check["reason"] == verifier["reason"].partition(":")[0]


@needs_shared
@pytest.mark.parametrize(("folder", "expected"), [("workspace", "."), ("public", "public")])
def test_the_fixture_sets(project, folder, expected):
    base = SHARED / "self-review"
    project.run("import", base / folder)
    assert_matches(project, json.loads((base / expected / "expected.json").read_text())["runs"])
    assert project.run("import", base / folder, "--json").json["added"] == 0


def test_awkward_text_and_numbers_verify_and_the_original_is_kept(project):
    shutil.copytree(TWO_EPOCHS, source := project.path / "repo")
    [file] = source.glob("**/*.jsonl")
    project.run("import", source)
    assert project.replay(code=0)["gates"][0]["outcome"] == "converged"
    assert rules(project) == ["gate.epoch-changed"]
    assert "half a pair: \ufffd" in project.log("--type", "gate.review")[1]["data"]["summary"]
    assert project.run("show", 15, "--attachment", file.name).stdout == file.read_bytes()
    for other_way_in in (file, file.parent, file.parent.parent, source / ".maintainability"):
        assert import_path(str(other_way_in)).added == 0


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("event-id-mismatch", lambda c: c.add(event_id=3)),
        ("prev-hash-mismatch", lambda c: c.add(prev_event_hash=None)),
        ("missing-event-hash", lambda c: c.add(event_hash=7)),
        ("forged-hash", lambda c: c.add(event_hash="00")),
        ("unknown-event-kind", lambda c: c.add("other")),
        ("origin-kind-mismatch", lambda c: c.add("skill_call")),
        (
            "workflow-event-with-signature",
            lambda c: c.add("human_gate", origin="workflow", signature="x"),
        ),
        (
            "workflow-event-with-signer-epoch",
            lambda c: c.add("human_gate", origin="workflow", signer_epoch=None),
        ),
        ("unsigned-agent-event", lambda c: c.add(signature="")),
        ("missing-signer-epoch", lambda c: c.add(drop=["signer_epoch"])),
        ("pub-key-missing-for-epoch-2", lambda c: c.add(signer_epoch=2)),
        ("signature-mismatch", lambda c: c.add(signature="00" * 64)),
    ],
)
def test_each_failure_of_the_chain_s_own_checks(reason, spoil):
    assert (chain := Upstream().add()).reason() is None
    assert spoil(chain).reason() == f"{reason}-line-2"


def test_how_lines_are_read():
    chain = Upstream().add(payload={"text": "a\u2028b\x85"}).add()
    assert chain.reason(b"\n" + chain.content.replace(b"\n", b"\r\n\r\n").rstrip()) is None
    assert chain.reason(b"\xef\xbb\xbf" + chain.content) == "bad-jsonl-line-1"
    assert chain.reason(chain.content + b"null") == "event-id-mismatch-line-3"
    assert chain.reason(b"[" * 100_000) == "bad-jsonl-line-1"
    assert check_chain(chain.content, {}).reason == "public-key-missing"


@pytest.mark.parametrize(
    ("rule", "breaks", "nearly"),
    [
        ("chain-invalid", lambda c: c.add(signature="00"), lambda c: c.add()),
        ("identity-mismatch", lambda c: c.add(run_id="IMPL-2"), lambda c: c.add(okr_id="OKR-2")),
        (
            "identity-mismatch",
            lambda c: c.add().add(drop=["phase"]),
            lambda c: c.add().add(payload={"phase": "what"}),
        ),
        (
            "key-mismatch",
            lambda c: c.add(public_key=pem("two").decode()),
            lambda c: c.add(public_key=pem("one").decode().strip()),
        ),
        (
            "unsealed",
            lambda c: c.add("human_gate", origin="workflow"),
            lambda c: c.add("human_gate", origin="workflow").add(),
        ),
        (
            "epoch-changed",
            lambda c: c.add().add(signer_epoch=2),
            lambda c: (
                c.add(signer_epoch=2).add("human_gate", origin="workflow").add(signer_epoch=2)
            ),
        ),
    ],
)
@pytest.mark.parametrize("fires", [True, False])
def test_rules_about_the_source(project, rule, breaks, nearly, fires):
    (chain := Upstream()).keys[2] = "two"
    (breaks if fires else nearly)(chain).import_into(project)
    assert rules(project) == ([f"gate.{rule}"] if fires else [])


def test_a_chain_that_grew_adds_only_what_is_new(project):
    assert (chain := Upstream().add().add()).import_into(project) == 3
    assert chain.add().import_into(project, chain.content[:-20]) == 1  # Caught in mid-write.
    assert rules(project) == ["gate.chain-invalid"]
    assert chain.import_into(project) == 2
    assert chain.import_into(project, chain.content.replace(b"\n", b"\r\n")) == 1
    assert rules(project) == []


@pytest.mark.parametrize(
    ("later", "change"),
    [
        (Upstream().add(), "cut-short"),
        (Upstream(), "cut-short"),
        (Upstream().add().add(payload={"edited": True}).add(), "altered"),
        (Upstream("two").add().add(), "key-changed"),
    ],
)
def test_a_chain_that_changed_is_a_violation(project, later, change):
    Upstream().add().add().import_into(project)
    assert (later.import_into(project), later.import_into(project)) == (1, 0)
    [problem] = project.replay(code=1)["problems"]
    assert problem["rule"] == "import.source-changed" and change in problem["message"]


def test_a_payload_too_large_for_data_keeps_the_fields_that_rules_read(project):
    Upstream().add("self_review", REVIEW | {"summary": "x" * (2 << 20)}).import_into(project)
    assert "gate.review-without-gate" in rules(project)


def test_a_redacted_line_does_not_come_back(project):
    (chain := Upstream().add(payload={"token": "s3cret-text"})).import_into(project)
    assert "--shared-too" in project.run("redact", 7, "--reason", "leak", code=1).err
    project.run("redact", 7, "--reason", "leak", "--shared-too")
    assert chain.add().import_into(project) == 2
    assert not any(b"s3cret-text" in file.read_bytes() for file in project.folder.iterdir())
    project.run("verify")


def test_a_folder_with_nothing_to_import(project):
    assert ".maintainability/audit" in project.run("import", project.path, code=2).err
