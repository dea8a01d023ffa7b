"""What format version 1 stored must open in every later release. Never regenerate the fixture.

It holds all three workflows, a hook's events, an import, an attachment and a redaction. Its keys
are those that `tests.forge` derives from each name.
"""

import json
import shutil
from pathlib import Path

import pytest

from ledger import Ledger
from ledger.keys import Keyring
from tests.forge import key_id, private_key

STORED = Path(__file__).parent / "fixtures" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(empty):
    empty.folder.mkdir()
    shutil.copy(STORED / "ledger.db", empty.folder)
    return empty


def within(found, expected):
    """`found`, less the fields that later releases have added."""
    if isinstance(expected, dict):
        return {name: within(found[name], value) for name, value in expected.items()}
    if isinstance(expected, list):
        return [within(*pair) for pair in zip(found, expected, strict=True)]
    return found


@pytest.mark.parametrize("source", [(), (STORED / "export.jsonl",)], ids=["store", "export"])
def test_it_replays_as_it_did(stored, source):
    report = stored.replay(*source, "--checkpoint", STORED / "checkpoint", "--every-signature")
    assert within(report, EXPECTED) == EXPECTED


def test_it_exports_the_same_bytes(stored):
    assert stored.run("export").stdout == (STORED / "export.jsonl").read_bytes()


def test_one_stream_s_export_still_verifies(empty):
    report = empty.replay(STORED / "stream.jsonl", "--root", key_id("owner"), code=1)
    assert [problem["rule"] for problem in report["problems"]] == ["gate.review-without-gate"]


def test_it_takes_new_events_and_remembers_its_ids(stored):
    (keyring := Keyring(key_id("owner"))).save("alice", private_key("alice"))
    locked = Path(shutil.copy(STORED / "locked-key.json", keyring.path_of("bob", key_id("bob"))))
    locked.chmod(0o600)
    with Ledger.open(passphrase="format 1") as ledger:
        assert ledger.emit("team.note", stream="notes", actor="alice", id="kept").duplicate
        assert ledger.emit("team.note", stream="notes", actor="bob").version == 3
        assert ledger.verify() == EXPECTED["integrity"]["events"] + 1
