"""Checkpoints, proofs and the export of one stream."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from ledger.errors import BrokenChainError
from ledger.evidence.checkpoints import parse_checkpoint, parse_verifier
from loop_ledger.queries.audit.integrity import Checks, verify
from tests.support import needs

pytestmark = pytest.mark.slow

REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}
GO_SOURCES = Path("/usr/share/gocode")


@pytest.fixture
def log(project):
    """Ten entries, with the checkpoints `old` (8 entries) and `new`."""
    for name, stream in (("old", "gate/IMPL-1"), ("new", "gate/IMPL-1")):
        for actor, where in (("alice", stream), ("bob", "private")):
            (project.path / "file").write_text(f"{name} file of {where}")
            project.emit("gate.review", where, actor, REVIEW | {"by": actor}, attach=["file"])
        (project.path / name).write_bytes(project.run("checkpoint").stdout)
    project.key = project.run("key", "list", "--json").json[1]["verifier_key"]
    (away := project.path.parent / "away").mkdir()
    project.offline = {"env": {"LEDGER_DIR": away / "none", "HOME": away}}
    return project


def flip(text, line, at=3):
    lines = text.split("\n")
    lines[line] = (
        lines[line][:at] + ("B" if lines[line][at] == "A" else "A") + lines[line][at + 1 :]
    )
    return "\n".join(lines)


def test_a_checkpoint_covers_a_prefix(log):
    assert log.key in log.run("key", "list").out
    integrity = log.run("verify", "--checkpoint", "old", "--json").json["integrity"]
    assert (integrity["events"], integrity["checkpoint_size"]) == (10, 8)
    log.run("key", "rotate", "runtime")
    (log.path / "saved").write_bytes(
        (log.path / "new").read_text().replace("\n", "\r\n").encode("utf-16")
    )
    log.run("verify", "--checkpoint", "saved")
    assert "not a checkpoint" in log.run("verify", "--checkpoint", "file", code=2).err


def test_any_changed_character_of_a_checkpoint_is_refused(log):
    note, verifier = (log.path / "new").read_text(), parse_verifier(log.key)
    parse_checkpoint(note + "\N{EM DASH} witness AAAAAAAA\n").require_signed_by([verifier])
    for at, character in enumerate(note):
        with pytest.raises((ValueError, BrokenChainError)):
            changed = note[:at] + chr(ord(character) ^ 1) + note[at + 1 :]
            parse_checkpoint(changed).require_signed_by([verifier])


def test_no_checkpoint_is_signed_for_a_broken_chain(log):
    log.edit_entry(7, b"0.9", b"1.0")
    assert log.run("checkpoint", code=3).out == ""


def test_an_inclusion_proof_verifies_offline(log):
    log.run("prove", 7, "-o", "proof")
    log.run("export", "-o", "export")
    check = ("check-proof", "proof", "--key", log.key)
    assert "entry 7" in log.run(*check, **log.offline).out
    assert "data matches" in log.run(*check, "--entry", "export", **log.offline).out
    (log.path / "export").write_bytes((log.path / "export").read_bytes().replace(b"0.9", b"1.0"))
    log.run(*check, "--entry", "export", code=3)
    proof = (log.path / "proof").read_text()
    for bad in (
        flip(proof, 1, 30),
        flip(proof, 3),
        proof.replace("index 6", "index 7"),
        flip(proof, -2, -9),
    ):
        log.run("check-proof", "-", "--key", log.key, stdin=bad, code=3)
    log.run("prove", 9, "--checkpoint", "old", code=2)


def test_a_consistency_proof_verifies_offline(log):
    proof = log.run("prove", "--from", "old", "--checkpoint", "new").out
    check = ("check-proof", "-", "--key", log.key, "--from")
    assert "begin with the 8" in log.run(*check, "old", stdin=proof, **log.offline).out
    log.run(*check, "old", stdin=flip(proof, 1), code=3)
    log.run(*check, "new", stdin=proof, code=3)
    log.run("prove", "--from", "new", "--checkpoint", "old", code=2)


@needs("Go", shutil.which("go"))
@needs("golang.org/x/mod", (GO_SOURCES / "src/golang.org/x/mod/sumdb").is_dir())
def test_go_agrees_on_checkpoints_and_proofs(log, tmp_path):
    env = os.environ | {"GO111MODULE": "off", "GOPATH": str(GO_SOURCES), "CGO_ENABLED": "0"}
    source = Path(__file__).parent / "outside_verifier.go"
    subprocess.run(
        ["go", "build", "-o", program := tmp_path / "check", source], env=env, check=True
    )

    def accepts(*texts):
        done = subprocess.run([program, log.key, *texts], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode == 0

    old, new = ((log.path / name).read_text() for name in ("old", "new"))
    assert accepts(new) and not accepts(new.replace("\n10\n", "\n11\n"))
    for seq in (1, 7, 10):
        proof = log.run("prove", seq).out
        assert accepts(proof) and not accepts(flip(proof, 3)) and not accepts(flip(proof, 1, 30))
    log.emit("team.note", "s", "alice")
    for name, note in (("old", old), ("new", new)):
        proof = log.run("prove", "--from", name).out
        assert accepts(proof, note) and not accepts(flip(proof, 1), note)
    assert not accepts(proof, old)


def test_a_stranger_replays_one_stream_and_learns_nothing_of_the_others(log):
    whole = log.replay("--stream", "gate/IMPL-1")
    export = log.run("export", "--stream", "gate/IMPL-1").stdout
    assert b"private" not in export and b'"by":"bob"' not in export
    assert export.count(b'{"blob"') == 2
    alone = log.run("replay", "-", "--json", stdin=export, code=1, **log.offline).json
    assert (alone["gates"], alone["problems"]) == (whole["gates"], whole["problems"])
    assert (alone["integrity"]["events"], alone["integrity"]["only_stream"]) == (8, "gate/IMPL-1")
    assert "later revocations" in log.run("verify", "-", stdin=export, **log.offline).out
    part = ("verify", "-", "--stream", "gate/IMPL-1", "--checkpoint")
    log.run(*part, "new", stdin=export)
    log.run(*part, "old", stdin=export, code=2)
    log.run("verify", "-", "--root", "A" * 43, stdin=export, code=3)
    log.run("verify", "-", "--root", "no-key", stdin=export, code=2)
    log.run("verify", "-", stdin=export.replace(b'"v":1', b'"v":2'), code=3)
    log.run("restore", "-", stdin=export, code=2, **log.offline)


def test_a_stream_can_be_proved_against_the_stranger_s_own_checkpoint(log):
    export = log.run("export", "--stream", "gate/IMPL-1", "--checkpoint", "old").stdout
    assert (
        log.run(
            "verify", "-", "--stream", "gate/IMPL-1", "--checkpoint", "old", "--json", stdin=export
        ).json["integrity"]["events"]
        == 7
    )
    log.run("redact", 7, "--reason", "leak")
    log.run("export", "--stream", "gate/IMPL-1", "--checkpoint", "old", code=2)
    log.run("verify", "-", stdin=log.run("export", "--stream", "gate/IMPL-1").stdout)


def test_any_damage_to_a_stream_s_export_is_refused(log):
    export = log.run("export", "--stream", "gate/IMPL-1").stdout
    lines = export.splitlines(keepends=True)

    def error_in(content):
        (log.path / "copy").write_bytes(content)
        return verify(Checks(file="copy")).verified.error

    assert error_in(export) is None
    for at in range(0, len(export), 23):
        changed = export[:at] + bytes([export[at] ^ 1]) + export[at + 1 :]
        assert isinstance(error_in(changed), BrokenChainError), at
    for at in range(len(lines)):
        assert error_in(b"".join(lines[:at] + lines[at + 1 :])), at
    first = next(at for at, line in enumerate(lines) if json.loads(line).get("proof") == 7)
    assert error_in(b"".join(lines[: first - 1] + lines[first + 1 :])).code == "bad-version"
    assert error_in(b"".join(lines[:3] + lines[5:])).code == "bad-version"
