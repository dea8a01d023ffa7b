"""One test for each row of the table in docs/threat-model.md."""

import json
import shutil
from hashlib import sha256
from pathlib import Path

import pytest

from ledger.evidence.exports import blob_line
from tests.commands.admin.test_witnesses import go_back, witnessed
from tests.forge import Forge

pytestmark = pytest.mark.slow

NOTE = ("emit", "team.note", "--stream", "s", "--as")


@pytest.fixture
def watched(project):
    """Nine entries, a copy from when there were seven, and an auditor's checkpoint."""
    project.emit("verdict.given", "s", "bob", {"verdict": "rejected"})
    shutil.copytree(project.folder, project.path / "earlier")
    project.emit("verdict.given", "s", "bob", {"verdict": "rejected"})
    project.emit("team.note", "s", "alice")
    (project.path / "checkpoint").write_bytes(project.run("checkpoint").stdout)
    return project


def roll_back(project):
    shutil.rmtree(project.folder)
    shutil.copytree(project.path / "earlier", project.folder)


def fault(project, *words, stranger=False):
    """The code that verification fails with. A stranger remembers nothing about this ledger."""
    env = {"LEDGER_KEYS": project.path / "stranger"} if stranger else {}
    shutil.rmtree(project.path / "stranger", ignore_errors=True)
    result = project.run("verify", "--json", *words, env=env, code=None)
    error = result.json["integrity"]["error"]
    assert result.code == (3 if error else 0)
    return error and error["code"]


def forged_rules(project, forge):
    return [
        problem["rule"] for problem in project.replay(forge.write(project.path / "x"))["problems"]
    ]


def test_files_edit_an_entry(watched):
    watched.edit_entry(7, b"rejected", b"approved")
    assert fault(watched, stranger=True) == "bad-digest"


def test_files_erase_data(watched):
    lines = watched.run("export").out.splitlines()
    lines[6] = lines[6].partition('"salt"')[0] + '"salt":null,"data":null}'
    (watched.path / "export").write_text("\n".join(lines))
    assert fault(watched, "export") == "missing-data"


def test_files_cut_the_tail(watched):
    roll_back(watched)
    assert fault(watched, stranger=True) is None
    assert fault(watched, "--checkpoint", "checkpoint", stranger=True) == "cut-short"
    assert fault(watched) == "rolled-back"
    assert "--accept-restore" in watched.run("replay", code=3).out
    watched.run("backup", "copy", code=3)
    assert fault(watched, "--accept-restore") is fault(watched) is None


def test_files_pass_off_a_part_as_the_whole(watched):
    part = watched.run("export", "--stream", "ledger", "--checkpoint", "checkpoint").stdout
    for command in ("verify", "replay"):
        refused = watched.run(command, "-", "--checkpoint", "checkpoint", stdin=part, code=2)
        assert "only the stream ledger" in refused.err


def test_files_slip_an_attachment_into_an_export(watched):
    stowaway = blob_line(sha256(b"hi").hexdigest(), b"hi")
    (watched.path / "export").write_bytes(watched.run("export").stdout + stowaway)
    assert fault(watched, "export") == "bad-attachment"
    assert "no entry lists" in watched.run("restore", "export", env={"LEDGER_DIR": "x"}, code=3).err
    assert not list(watched.path.glob("x/*.db"))


def test_files_replace_the_ledger(watched):
    root = watched.replay()["integrity"]["root_key"]
    shutil.rmtree(watched.folder)
    assert "--accept-restore" in watched.run("init").out
    assert fault(watched, stranger=True) is None
    assert fault(watched, "--root", root, stranger=True) == "wrong-root"
    assert fault(watched, "--checkpoint", "checkpoint", stranger=True) == "wrong-origin"
    assert fault(watched) == "replaced"


def test_agent_speaks_as_another(empty):
    assert (
        Forge(alice="agent", bob="agent").add("bob", label="alice").verify().error.code
        == "wrong-actor"
    )
    forge = Forge(alice="agent", bob="agent").add("bob", signed_by="alice")
    assert forge.verify().error.code == "bad-signature"


def test_agent_oversteps_its_role(empty):
    assert Forge(alice="agent").grant("me", "human", by="alice").verify().error.code == "bad-trust"
    forge = Forge(alice="agent").add("alice", "problem.waived", data={"rule": "r", "reason": "r"})
    assert forged_rules(empty, forge) == ["trust.role-not-allowed"]


def test_agent_disowns_an_entry(empty):
    forge = Forge(alice="agent").add("alice", signed_by="nobody").add("alice")
    report = empty.replay(forge.write(empty.path / "x"), "--every-signature", code=1)
    assert (report["integrity"]["ok"], report["problems"][0]["rule"]) == (True, "trust.bad-vouch")


def test_agent_cuts_the_tail_and_goes_on(watched):
    roll_back(watched)
    for _ in range(3):
        watched.emit("team.note", "s", "alice")
    assert fault(watched, stranger=True) is None
    assert fault(watched, "--checkpoint", "checkpoint", stranger=True) == "rewritten"
    assert fault(watched) == "rewritten"
    watched.run("checkpoint", code=3)


def test_agent_key_is_stolen(watched):
    watched.run("key", "revoke", "bob", "--reason", "stolen", "--since", 8)
    watched.run(*NOTE, "bob", code=1)
    assert [(p["rule"], p["seq"]) for p in watched.replay(code=1)["problems"]] == [
        ("trust.suspect-key", 8)
    ]


def test_agent_reads_a_human_s_key_file(watched):
    (secret := watched.path / "secret").write_text("correct horse")
    watched.run("key", "rotate", "hana", "--passphrase", env={"LEDGER_PASSPHRASE_FILE": secret})
    watched.run(*NOTE, "hana", code=1, start_new_session=True)
    key = watched.run("key", "list", "--json").json[-1]["key"]
    [file] = Path.home().glob(f"**/hana.{key}.key")
    assert set(json.loads(file.read_text())) == {"scheme", "salt", "sealed"}


def test_owner_erases_data(watched):
    watched.run("redact", 7, "--reason", "inconvenient")
    [problem] = watched.replay("--checkpoint", "checkpoint")["problems"]
    assert (problem["rule"], problem["seq"]) == ("trust.redacted", 7)


def test_owner_rewrites_history(watched):
    root = watched.replay()["integrity"]["root_key"]
    first_entries = b"".join(watched.run("export").stdout.splitlines(keepends=True)[:3])
    shutil.rmtree(watched.folder)
    watched.run("restore", "-", stdin=first_entries)
    watched.grant(bob="agent")
    for _ in range(5):
        watched.emit("verdict.given", "s", "bob", {"verdict": "approved"})
    assert fault(watched, "--root", root, stranger=True) is None
    assert fault(watched, "--checkpoint", "checkpoint", stranger=True) == "rewritten"


def test_the_memory_does_not_apply_to_exports(watched):
    lines = watched.run("export").stdout.splitlines(keepends=True)
    watched.run("verify", "-", stdin=b"".join(lines[:7]))


WITNESSED = ("--checkpoint", "checkpoint", "--policy", "policy")


def test_machine_signs_another_history(watched):
    with witnessed(watched):
        Path("checkpoint").write_text(watched.run("checkpoint", "--policy", "policy").out)
        assert fault(watched, *WITNESSED) is None
        go_back(watched, "earlier", "known-heads", "signed-heads")
        watched.run("checkpoint", "--policy", "policy", code=3)
    Path("checkpoint").write_text(watched.run("checkpoint").out)
    assert fault(watched, *WITNESSED[:2]) is None
    assert fault(watched, *WITNESSED) == "no-quorum"


def test_machine_serves_an_old_checkpoint(watched):
    with witnessed(watched, hours_ago=2):
        Path("checkpoint").write_text(watched.run("checkpoint", "--policy", "policy").out)
    assert fault(watched, *WITNESSED, "--max-age", "3h") is None
    refused = watched.run("verify", "--json", *WITNESSED, "--max-age", "1h", code=1)
    assert refused.json["error"]["code"] == "checkpoint-too-old"
