"""What release 0.1 left on a laptop and its remote must work for ever. Never regenerate it.

It holds hooks, settings, adopted rules, a review, two waiting events and a remembered head. Its
view was pushed at entry 16 of 17. Its keys are those that `tests.forge` derives from each name.
"""

import json
import os
import shutil
import subprocess
from hashlib import sha256
from pathlib import Path

import pytest

from ledger.files.location import keys_folder
from ledger.keys import Keyring
from tests.forge import key_id, private_key
from tests.ledger.files.test_location import git
from tests.ledger.test_compatibility import within

STORED = Path(__file__).parent / "fixtures" / "release-0.1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
ROOT_KEY = key_id("owner")
REF = f"refs/ledger/{ROOT_KEY}"
APPROVED = ("--pr", 7, "--repo", "local/shop", "--head", "c9ec9d8b84b6e189082a311b54e6c0c007bf36f5")
NOTE = ("emit", "team.note", "--stream", "notes", "--as", "alice")


@pytest.fixture
def remote(tmp_path):
    git("clone", "--mirror", STORED / "remote.bundle", "shop.git", cwd=tmp_path)
    return tmp_path / "shop.git"


@pytest.fixture
def laptop(empty, remote, tmp_path):
    """The project, where what was kept under its old path is kept under its new one."""
    git("clone", "--branch", "tax", remote, ".", cwd=empty.path)
    subprocess.run(["tar", "-xozf", STORED / "laptop.tar.gz", "-C", tmp_path], check=True)
    shutil.copytree(tmp_path / "shop", empty.path, dirs_exist_ok=True)
    keys = Path(shutil.copytree(tmp_path / "keys", keys_folder()))
    [head] = (keys / "known-heads").iterdir()
    head.rename(head.with_stem(sha256(os.fsencode(empty.path / ".ledger")).hexdigest()))
    os.renames(keys / "unrecorded/srv/example/shop", f"{keys}/unrecorded{empty.path}")
    for name in ("owner", "runtime", "importer", "alice", "bob", "hana"):
        Keyring(ROOT_KEY).save(name, private_key(name))
    return empty


def test_it_opens_whole_and_reading_does_not_move_it(laptop):
    assert laptop.run("export").stdout == (STORED / "export.jsonl").read_bytes()
    report = laptop.replay(code=0)
    assert report["integrity"]["head"] == EXPECTED["integrity"]["head"]
    assert "rules.toml (adopted by hana at entry 7)" in report["rulebook"]["name"]
    for part in ("loops", "sessions", "problems"):
        assert within(report[part], EXPECTED[part]) == EXPECTED[part]
    laptop.run("review", "check", *APPROVED)
    assert laptop.folder == laptop.path / ".ledger"


def test_its_first_hook_moves_it_with_its_settings_rules_and_waiting_events(laptop):
    settings = json.loads((laptop.path / ".claude/settings.json").read_text())
    words = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].split("||")[0].split()[1:]
    call = {"tool_name": "Bash", "tool_input": {"command": "git push --force # ACME-654321"}}
    payload = {"session_id": "s1", "cwd": str(laptop.path), "hook_event_name": "PreToolUse"}
    assert "team.no-force-push" in laptop.run(*words, stdin=json.dumps(payload | call)).out
    assert laptop.folder == laptop.path / ".git/ledger" and not (laptop.path / ".ledger").exists()
    export = laptop.run("export").stdout
    assert export.startswith((STORED / "export.jsonl").read_bytes())
    assert b"This waits in the ledger." in export and b"This waits at home." in export
    assert b"ACME-654321" not in export
    assert not list(Path(keys_folder(), "unrecorded").rglob("*.json"))


def test_its_remembered_head_shows_a_rollback_after_the_move(laptop):
    laptop.run(*NOTE)
    laptop.tamper("DELETE FROM {table} WHERE originator_id = 'entries' AND originator_version > 16")
    assert (
        laptop.run("verify", "--json", code=3).json["integrity"]["error"]["code"] == "rolled-back"
    )


def read_in_ci(project, remote, *words):
    (runner := remote.parent / "runner").mkdir(exist_ok=True)
    (runner / "team.toml").write_text(f'[ledgers]\ndana = "{ROOT_KEY}"\n')
    reading = ("--remote", remote, "--team", "team.toml", "--json")
    return project.run(*words, *reading, cwd=runner, env={"HOME": runner}).json


def test_ci_reads_its_pushed_view(empty, remote):
    assert read_in_ci(empty, remote, "review", "check", *APPROVED)["ok"]
    assert read_in_ci(empty, remote, "replay")["ok"]


def test_it_pushes_on_to_the_same_ref_after_the_move(laptop, remote):
    before = git("rev-parse", REF, cwd=remote)
    laptop.run(*NOTE)
    assert laptop.folder == laptop.path / ".git/ledger"
    assert f"18 entries, 2 new, to {REF}" in laptop.run("push").out
    assert git("rev-parse", REF + "^", cwd=remote) == before
    assert read_in_ci(laptop, remote, "review", "check", *APPROVED)["ok"]
