import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from loop_ledger.commands.record.hosts import records
from loop_ledger.commands.sources.detection import import_path, import_sessions
from tests.commands.record.hosts.homes import (
    CAPTURES,
    HOSTS,
    added,
    copy_capture,
    recorded,
    results,
    tokens,
)

pytestmark = pytest.mark.usefixtures("project")


def _with_default(given):
    return {"replace_all": False} | given if isinstance(given, dict) else given


def truth_of(host):
    return json.loads((CAPTURES / host / "truth.json").read_text())


@pytest.mark.parametrize("host", HOSTS)
def test_a_capture_gives_what_the_script_did(host):
    copy_capture(host)
    assert added() > 0
    truth, events = truth_of(host), recorded()
    assert len({event["stream"] for event in events}) == len(recorded("session.started")) == 1
    assert [event["text"] for event in recorded("session.prompt")] == truth["prompts"]
    assert tokens() == truth["tokens"]
    final = [event["text"] for event in recorded("session.reply") if not event.get("interim")]
    assert final == [reply["text"] for reply in truth["replies"] if reply["by"] == "main"]
    for by in ("main", "subagent"):
        calls = [call for call in truth["tool_calls"] if call["by"] == by]
        ours = [event for event in results() if ("agent_id" in event) == (by == "subagent")]
        outcomes = ["failed" if call.get("exit_code") else "ok" for call in calls]
        assert [event["outcome"] for event in ours] == outcomes
        for call, event in zip(calls, ours, strict=True):
            assert event.get("exit_code") == call.get("exit_code")
            if call["name"] != "exec":
                assert event["tool"] == call["name"]
                assert event.get("input", {}) in (call["input"], _with_default(call["input"]))
    edited = [Path(path).name for e in results() if e["kind"] == "edit" for path in e["paths"]]
    assert edited == ["discount.py", "cart.py"]
    assert added() == 0


@pytest.mark.parametrize("host", ["claude-code", "codex", "codex-code-mode"])
def test_calls_have_the_ids_that_hooks_saw(host):
    copy_capture(host)
    added()
    payloads = map(json.loads, (CAPTURES / host / "hooks.jsonl").read_text().splitlines())
    hooked = {
        (f"session/{p['session_id']}", p["tool_use_id"]) for p in payloads if "tool_use_id" in p
    }
    assert {(event["stream"], event["call_id"]) for event in results()} == hooked


@pytest.mark.parametrize("host", HOSTS)
def test_a_file_that_grows_gives_the_same_events(host, tmp_path):
    main = copy_capture(host)
    whole = main.read_bytes()
    for size in range(3000, len(whole), len(whole) // 12):
        main.write_bytes(whole[:size])
        import_path(str(Path.home()))
    main.write_bytes(whole)
    added()
    assert tokens() == truth_of(host)["tokens"]
    assert len(results()) == len(truth_of(host)["tool_calls"])
    assert len(recorded("session.prompt")) == 2
    assert recorded("session.unreadable") == []


def test_a_fork_counts_only_what_is_new_in_it():
    main = copy_capture("claude-code")
    other = "0" * 8 + main.stem[8:]
    copied = main.read_text().replace(main.stem, other)
    own = {"type": "user", "sessionId": other, "uuid": "1" * 32, "message": {"content": "Go on."}}
    fork = main.with_stem(other)
    fork.write_text(copied + json.dumps(own) + "\n")
    os.utime(main, (0, 0))
    added()
    assert tokens() == truth_of("claude-code")["tokens"]
    forked = [event["type"] for event in recorded() if event["stream"] == f"session/{other}"]
    assert forked == ["session.started", "session.prompt"]


def test_what_was_redacted_rewritten_or_deleted_changes_nothing(project):
    main = copy_capture("claude-code")
    added()
    seq = recorded("session.prompt")[0]["seq"]
    project.run("redact", seq, "--reason", "private", "--as", "owner")
    assert added() == 0
    main.write_text("".join(main.read_text().replace("discount", "tax").splitlines(True)[1:-30]))
    assert added() == 0
    main.unlink()
    assert added() == 0
    assert "text" not in recorded("session.prompt")[0]
    assert "import.source-changed" not in {p["rule"] for p in project.replay()["problems"]}


@pytest.mark.parametrize("host", HOSTS)
def test_a_bad_line_costs_only_itself(host, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE", 100_000)
    main = copy_capture(host)
    lines = main.read_bytes().splitlines(keepends=True)
    bad = [b'{"type":"novel"}\n' * 40, b"\xff{\n[]\n", b"[" * 9000 + b"\n", b"x" * 300_000 + b"\n"]
    main.write_bytes(b"".join([*lines[:9], *bad, *lines[9:], b'{"type":"us']))
    notices = import_path(str(Path.home())).notices
    assert [source for source, _ in notices] == [
        f"{main}:{n}" for n in (10, 50, 53, len(lines) + 45)
    ]
    assert "39 others" in notices[0][1]
    assert tokens() == truth_of(host)["tokens"]
    assert len(results()) == len(truth_of(host)["tool_calls"])
    assert len(recorded("session.unreadable")) == 1


@pytest.mark.parametrize("host", HOSTS)
def test_a_field_of_the_wrong_type_never_stops_an_import(host):
    def spoiled(value, wrong):
        for key, inner in value.items() if isinstance(value, dict) else ():
            yield value | {key: wrong}
            yield from (value | {key: other} for other in spoiled(inner, wrong))
        if isinstance(value, list) and value:
            yield from ([other] for other in spoiled(value[0], wrong))

    main = copy_capture(host)
    originals = [json.loads(line) for line in main.read_text().splitlines()]
    with main.open("a") as file:
        for record, wrong in zip(originals[:45], [None, [{}], 7] * 15, strict=True):
            file.writelines(json.dumps(other) + "\n" for other in spoiled(record, wrong))
    assert import_path(str(main)).notices
    assert len(results()) >= 15


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_copy_saved_on_windows_reads_alike(encoding):
    main = copy_capture("gemini")
    main.write_text(main.read_text(), encoding, newline="\r\n")
    added()
    assert tokens() == truth_of("gemini")["tokens"]


def test_content_is_masked_cut_and_never_attached(project):
    main = copy_capture("claude-code")
    secret = "ghp_" + "Zq7X" * 9
    main.write_text(main.read_text().replace("Now show", f"Use {secret} \\ud83d" + "." * 9000))
    added()
    prompt = recorded("session.prompt")[1]
    assert prompt["text"].startswith("Use [masked] �") and len(prompt["text"]) == 8000
    assert prompt["imported_from"]["source"] == main.name
    exported = project.run("export").out
    assert secret not in exported and "_attachments" not in exported


def test_digests_only_keeps_outcomes_and_tokens(project):
    (project.folder / "settings.toml").write_text('[hooks]\ncontent = "digests"\n')
    copy_capture("codex")
    added()
    assert "discount" not in project.run("export").out
    assert 3 in [event.get("exit_code") for event in results()]
    assert tokens() == truth_of("codex")["tokens"]


def test_the_command_finds_this_projects_sessions_wherever_they_started(project, tmp_path):
    def git(*words):
        subprocess.run(["git", *words], check=True, capture_output=True)

    git("init")
    git("config", "user.email", "ann@example.com")
    git("-c", "user.name=Ann", "commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", str(tmp_path / "tree"))
    copy_capture("claude-code", cwd=project.path / "gone")
    copy_capture("codex", tmp_path / "elsewhere", cwd=tmp_path / "tree")
    copy_capture("gemini", tmp_path / "elsewhere", cwd=project.path)
    copy_capture("copilot", cwd=f"{project.path}-other")
    env = {"CODEX_HOME": tmp_path / "elsewhere/.codex", "GEMINI_CLI_HOME": tmp_path / "elsewhere"}
    said = project.run("import", "--sessions", env=env, cwd=tmp_path / "tree")
    assert said.out.startswith("Read 6 transcripts") and said.err == ""
    started = recorded("session.started")
    assert sorted(event["host"] for event in started) == ["claude-code", "codex", "gemini"]
    assert {event["person"] for event in started} == {"ann@example.com"}
    project.run("replay", "--strict")


def test_a_subfolder_with_its_own_ledger_is_another_project(project):
    (project.path / "inner/.ledger").mkdir(parents=True)
    copy_capture("copilot", cwd=project.path / "inner")
    assert import_sessions().added == 0


def test_a_checkouts_test_data_is_not_taken_for_its_history(project):
    (project.path / ".git").mkdir()
    copy_capture("claude-code", project.path / "tests")
    project.run("import", ".", code=2)
    project.run("import", code=2)
    project.run("import", "tests", "--sessions", code=2)
    assert added(project.path / "tests") > 0


def test_a_loose_transcript_beside_a_hosts_folder_counts_but_not_one_in_a_checkout(tmp_path):
    copy_capture("copilot")
    copy_capture("claude-code", tmp_path / "other").rename(Path.home() / "saved.jsonl")
    (Path.home() / "shop/.git").mkdir(parents=True)
    copy_capture("gemini", Path.home() / "shop/tests")
    added()
    assert {event["host"] for event in recorded()} == {"copilot", "claude-code"}


def compressed(path):
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    packed = path.with_name(f"{path.name}.zst")
    packed.write_bytes(zstd.compress(path.read_bytes()))
    path.unlink()
    return packed


def test_a_compressed_transcript_reads_as_the_plain_one():
    packed = compressed(copy_capture("codex"))
    assert added() > 0
    assert tokens() == truth_of("codex")["tokens"]
    packed.unlink()
    copy_capture("codex")
    assert added() == 0


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: b"x" + data])
def test_a_damaged_compressed_transcript_is_named(damage):
    packed = compressed(copy_capture("codex"))
    packed.write_bytes(damage(packed.read_bytes()))
    [(source, message)] = import_path(str(Path.home())).notices
    assert source == str(packed)
    assert "not whole Zstandard data" in message
