"""Waivers, backup, restore and recovery."""

import threading

import pytest

from ledger import Ledger
from tests.forge import Forge

REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}
UNGATED = "gate.review-without-gate"


def test_a_waived_problem_stays_visible_and_stops_failing(project):
    for persona in ("impl-architect", "impl-security"):
        project.emit("gate.review", "gate/IMPL-1", "alice", REVIEW | {"persona": persona})
    waive = ("waive", UNGATED, "--reason", "the gate was down")
    assert "--seq 7; --seq 8" in project.run(*waive, "--as", "hana", code=2).err
    project.run(*waive, "--seq", 7, "--as", "alice", code=1)
    project.run(*waive, "--seq", 6, "--as", "hana", code=2)
    project.run(*waive, "--seq", 7, "--as", "hana")
    assert [problem["waived"] for problem in project.replay(code=1)["problems"]] == [True, False]
    project.run(*waive, "--seq", 8, "--as", "hana")
    assert "already waived" in project.run(*waive, "--seq", 8, "--as", "hana").out
    assert "(waived by entry 10)" in project.run("replay", "--strict").out


def test_a_problem_of_a_whole_run_or_of_a_trust_entry_can_be_waived(project):
    project.emit("gate.review", "gate/IMPL-1", "alice", REVIEW)
    project.grant(second="owner")
    project.run("key", "revoke", "owner", "--reason", "leak", "--since", 8, "--as", "second")
    project.run("waive", "gate.unfinished", "--reason", "seen", "--as", "hana")
    project.run("waive", "trust.suspect-key", "--seq", 8, "--reason", "seen", "--as", "hana")
    waived = [problem["rule"] for problem in project.replay()["problems"] if problem["waived"]]
    assert waived == ["trust.suspect-key", "gate.unfinished"]


def test_broken_integrity_cannot_be_waived(project):
    project.emit("gate.review", "gate/IMPL-1", "alice", REVIEW)
    project.edit_entry(7, b"0.9", b"1.0")
    project.run("waive", "bad-digest", "--seq", 7, "--reason", "r", "--as", "hana", code=3)
    project.emit("problem.waived", "s", "hana", {"rule": "bad-digest", "seq": 7, "reason": "r"})
    project.run("replay", code=3)


def test_a_backup_taken_during_writes_is_a_prefix(any_store):
    stop = threading.Event()

    def write():
        with Ledger.open() as ledger:
            while not stop.wait(0.005):
                ledger.emit("team.note", stream="s", actor="alice")

    (writer := threading.Thread(target=write)).start()
    try:
        any_store.run("backup", "copy")
    finally:
        stop.set()
        writer.join()
    copy = any_store.run("export", env={"LEDGER_DIR": "copy"}).stdout
    assert copy.count(b"\n") > 6 and any_store.run("export").stdout.startswith(copy)
    any_store.run("backup", "copy", code=1)
    any_store.run("restore", "copy", env={"LEDGER_DIR": "restored"})
    assert any_store.run("export", env={"LEDGER_DIR": "restored"}).stdout == copy


def test_an_export_is_restored_byte_for_byte_and_takes_new_events(project, database):
    (project.path / "file").write_bytes(b"\0content")
    project.emit("team.note", "s", "alice", {"token": "x"}, id="first")
    project.emit("team.note", "s", "alice", attach=["file"])
    project.run("redact", 7, "--reason", "r")
    export = project.run("export").stdout
    there = {"env": {"LEDGER_DIR": "restored"}}
    restore = ("restore", "-", *(["--db", database] if database else []))
    project.run(*restore, stdin=export.replace(b'"seq":9', b'"seq":8'), code=3, **there)
    project.run("log", code=2, **there)
    project.run(*restore, stdin=export, **there)
    project.run(*restore, stdin=export, code=1, **there)
    assert project.run("export", **there).stdout == export
    note = ("emit", "team.note", "--stream", "s", "--as", "alice")
    assert project.run(*note, "--id", "first", **there).json["seq"] == 7
    assert project.run(*note, **there).json["version"] == 3
    project.run("verify", **there)


def test_a_restore_tolerates_a_repeated_id_and_leaves_out_redacted_data(empty):
    forge = Forge(alice="agent").add("alice", data={"token": "s3cret"}, id="x").add("alice", id="x")
    empty.run("restore", forge.redact(3).write(empty.path / "export"))
    assert empty.run("verify", "--json").json["integrity"]["head"] == forge.hashes[-1]
    assert b"s3cret" not in (empty.folder / "ledger.db").read_bytes()


@pytest.mark.parametrize(
    ("words", "kept"), [((), ".ledger-broken-1"), (("--to", "next"), ".ledger")]
)
def test_recover_names_the_last_good_head_and_changes_no_byte(project, words, kept):
    good = project.emit("team.note", "s", "alice")
    project.emit("team.note", "s", "alice", {"ok": False})
    assert "intact" in project.run("recover", *words, code=1).err
    root = project.replay()["integrity"]["root_key"]
    project.edit_entry(8, b"false", b"true")
    before = {file.name: file.read_bytes() for file in project.folder.iterdir()}
    assert "ledger key add alice --role agent" in project.run("recover", *words).out
    assert {file.name: file.read_bytes() for file in (project.path / kept).iterdir()} == before
    env = {"LEDGER_DIR": "next"} if words else {}
    first = project.run("show", 1, "--json", env=env).json["data"]["predecessor"]
    assert first == {"root_key": root, "seq": 7, "head": good.hash, "error": "bad-digest"}
    assert "succeeds a damaged one" in project.run("replay", env=env).out


def test_a_redaction_names_the_damaged_ledger_that_was_set_aside(project):
    project.edit_entry(
        project.emit("team.note", "s", "alice", {"ok": False}).seq, b"false", b"true"
    )
    project.run("recover")
    seq = project.emit("team.note", "s", "owner").seq
    assert ".ledger-broken-1" in project.run("redact", seq, "--reason", "private").out


def test_a_backup_is_private_and_brings_its_settings_back(project):
    (project.folder / "settings.toml").write_text('[hooks]\ncontent = "digests"\n')
    project.run("backup", "copy")
    assert (project.path / "copy").stat().st_mode & 0o777 == 0o700
    project.run("restore", "copy", env={"LEDGER_DIR": "restored"})
    assert "digests" in (project.path / "restored/settings.toml").read_text()


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("export -o out", "out"),
        ("report --html out", "out"),
        pytest.param("export --parquet out", "out/events.parquet", marks=pytest.mark.slow),
    ],
)
def test_a_file_of_recorded_text_is_private_until_it_is_shared(project, words, name):
    shown = project.run(*words.split()).out
    assert "--parquet" not in words or f"{name}: 6 rows" in shown
    assert (project.path / name).stat().st_mode & 0o777 == 0o600
    (project.path / name).chmod(0o640)
    project.run(*words.split())
    assert (project.path / name).stat().st_mode & 0o777 == 0o640


def test_redact_warns_of_pushed_data_with_no_outbox_to_show_a_push(project):
    seq = project.emit("team.note", "s", "alice").seq
    assert "what was pushed" in project.run("redact", seq, "--reason", "r").out
