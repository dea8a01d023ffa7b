import json
import os
import pty
import shutil
import subprocess
import sys

import pytest

from ledger.chain import Chain
from ledger.write.drafts import Draft

REVIEW = {"persona": "impl-architect", "round": 1, "score": 0.9, "severity": "MINOR"}


@pytest.fixture
def history(project):
    """Entries 7 to 10 are a clean run. Entry 11 is a review with no gate call, in another."""
    for minute, persona in enumerate(("architect", "security")):
        call = {"skill": f"self-review-impl-{persona}", "ok": True, "tier": "supervised"}
        call |= {"round": 1, "max_auto_rounds": 2, "should_proceed": True}
        at = f"2026-01-15T09:3{minute}:00Z"
        project.emit("skill.call", "gate/IMPL-1", "runtime", call, at=at)
        project.emit(
            "gate.review", "gate/IMPL-1", "alice", REVIEW | {"persona": f"impl-{persona}"}, at=at
        )
    project.emit("gate.review", "gate/IMPL-2", "bob", REVIEW)
    return project


def outcomes(report):
    return [gate["outcome"] for gate in report["gates"]]


def test_the_account_names_the_rule_the_event_and_what_was_not_checked(history):
    text = history.run("replay", code=1).out
    assert "gate/IMPL-1: converged (tier supervised, cap 2)" in text
    assert "violation gate.review-without-gate, entry 11 of gate/IMPL-2" in text
    assert "expected a gate call" in text and "not pinned" in text and "cut tail" in text
    assert text.splitlines()[-1].startswith("FAIL: 1 violation, 2 warnings.")


def test_the_json_has_the_promised_fields(history):
    report = history.replay(code=1)
    assert {"ok", "integrity", "gates", "loops", "runs", "problems"} <= set(report)
    promised = {"ok", "events", "head", "root_key", "root_pinned", "checkpoint_size", "error"}
    assert promised <= set(report["integrity"])
    assert list(report["problems"][0]) == [
        "rule",
        "severity",
        "stream",
        "seq",
        "message",
        "waived",
        "evidence",
    ]


def test_an_export_replays_to_the_same_bytes_with_no_ledger_or_keys(history):
    local = history.run("replay", "--json", code=1).stdout
    (away := history.path.parent / "away").mkdir()
    history.run("export", "-o", away / "export")
    env = {"HOME": away, "TZ": "Pacific/Auckland", "LC_ALL": "C", "PYTHONHASHSEED": 7}
    assert history.run("replay", "export", "--json", cwd=away, env=env, code=1).stdout == local
    assert os.listdir(away) == ["export"]


def test_stream_and_until_limit_only_the_fold(history):
    assert outcomes(history.replay("--stream", "gate/IMPL-1", "--strict", code=0)) == ["converged"]
    for until in (8, "2026-01-15T10:30:30+01:00"):
        report = history.replay("--until", until, code=0)
        assert (outcomes(report), report["integrity"]["events"]) == (["open"], 11)
    history.replay("--until", 8, "--strict", code=1)
    assert "no stream" in history.run("replay", "--stream", "gate/IMPL-3", code=2).err
    history.edit_entry(11, b"0.9", b"1.0")
    history.replay("--until", 8, "--stream", "gate/IMPL-1", code=3)


def test_a_broken_chain_is_reported_with_its_intact_part(history):
    history.edit_entry(10, b"0.9", b"1.0")
    report = history.replay(code=3)
    assert (report["integrity"]["error"]["seq"], outcomes(report)) == (10, ["open"])
    text = history.run("replay", code=3).out
    assert "BROKEN at entry 10" in text and "only the intact part: entries 1 to 9" in text
    assert [entry["seq"] for entry in history.run("log", "--json", code=3).json_lines][-1] == 9
    for words in (("show", 10), ("log", "--stream", "gate/IMPL-1"), ("log", "-n", 2)):
        assert history.run(*words, code=3).out == ""


def test_a_file_that_is_no_database_is_broken(history):
    (history.folder / "ledger.db").write_bytes(b"garbage" * 1000)
    assert history.replay(code=3)["integrity"]["error"]["code"] == "store-damaged"


def test_recorded_text_cannot_steer_the_terminal(project):
    hostile = "\x1b[2J\x9b\u202e\nPASS"
    data = json.dumps(REVIEW | {"persona": hostile}, separators=(",", ":")).encode()
    with Chain(project.folder) as chain:  # `emit` would refuse that persona.
        chain.append([Draft("gate.review", "gate/IMPL-\u202e", "alice", data)])
    for words in (["replay"], ["replay", "--json"], ["log"], ["log", "--json"], ["show", 7]):
        text = project.run(*words, code=None).out
        assert "2J" in text and not set(text) & set("\x1b\x9b\u202e") and "\nPASS" not in text
    assert project.log()[-1]["data"]["persona"] == hostile


def test_a_long_account_is_cut_and_says_so(project):
    events = [
        {"type": "gate.review", "stream": f"gate/IMPL-{n}", "data": REVIEW} for n in range(60)
    ]
    project.run("emit", "--batch", "--as", "alice", stdin="\n".join(map(json.dumps, events)))
    text = project.run("replay", code=1).out
    assert "and 40 more" in text and "and 130 more" in text and "FAIL: 60 violations" in text


@pytest.mark.parametrize(
    ("words", "seqs"),
    [
        (("--type", "gate.*"), [8, 10, 11]),
        (("--stream", "gate/IMPL-1", "--actor", "alice"), [8, 10]),
        (("--since", 9, "--until", 10), [9, 10]),
        (("--until", "2026-01-15T09:30:00Z"), [7, 8]),
        (("--last", 2), [10, 11]),
        (("--stream", "\udcff"), []),
        (("--last", 1, "--actor", "runtime"), [9]),
    ],
)
def test_log_filters(history, words, seqs):
    assert [entry["seq"] for entry in history.log(*words)] == seqs


def test_show(history):
    assert history.run("show", 8, "--json").json == history.log()[7]
    assert '"severity": "MINOR"' in history.run("show", 8).out
    assert "from 1 to 11" in history.run("show", 12, code=2).err


def test_export_never_overwrites_the_ledger(history):
    shutil.copy(history.folder / "ledger.db", before := history.path / "before")
    history.run("export", "-o", history.folder / "ledger.db", code=2)
    assert (history.folder / "ledger.db").read_bytes() == before.read_bytes()


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.slow
def test_a_long_run_shows_progress_only_on_a_terminal(is_terminal):
    program = (
        "import time\nfrom loop_ledger.commands.terminal.progress import progress\n"
        "with progress('Verifying', 9) as advance:\n    time.sleep(0.6)\n    advance(4)"
    )
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    subprocess.run(
        [sys.executable, "-c", program],
        stderr=theirs,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    os.write(theirs, b"end")
    assert (b"4/9" in os.read(ours, 1 << 16)) is is_terminal
