import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ledger.evidence.anchors import HeadMemory
from ledger.format.times import now
from ledger.store.lock import FileLock
from tests.commands.record.hooks.payloads import camel, prompt, snake, tool
from tests.commands.record.server.support import (
    ask,
    emit_fields,
    eventually,
    files_holding,
    recorded,
    serving,
)
from tests.support import LEDGER, Project

IMPORTS = """from loop_ledger.commands import main
from loop_ledger.commands.record import wire
"""
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture(autouse=True)
def no_host(monkeypatch):
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)


@pytest.fixture(params=["direct", "served"])
def either(project, request):
    if request.param == "direct":
        yield project
    else:
        with serving(project):
            yield project


def hook(project, payload, *words, **options):
    stdin = json.dumps(payload) if isinstance(payload, dict) else payload
    result = project.run("hook", *(words or ["claude-code"]), stdin=stdin, **options)
    assert result.stdout == b"" and "may be lost" not in result.err
    return result.err


def texts(project):
    return [event.data.get("text") for event in recorded(project)]


def test_a_conversation_is_signed_by_the_runtime_once_and_masked(either, tmp_path):
    call = tool("PostToolUse", tool_response={"stdout": TOKEN + "x " * 400_000})
    for payload in (prompt(TOKEN), prompt(TOKEN), call, call, call | {"duration_ms": 4}):
        assert hook(either, payload) == ""
    hook(either, camel(sessionId="c-2"), "copilot", "--event", "agentStop")
    assert [(e.type, e.stream, e.role) for e in recorded(either)] == [
        ("session.prompt", "session/c-1", "runtime"),
        ("session.prompt", "session/c-1", "runtime"),
        ("session.tool.finished", "session/c-1", "runtime"),
        ("session.reply", "session/c-2", "runtime"),
    ]
    assert files_holding(TOKEN, tmp_path) == []
    assert either.replay(code=0)["problems"] == []


def test_a_setting_records_digests_only_and_so_does_a_broken_one(either):
    for text in ('[hooks]\ncontent = "digests"', "[hooks]\ncontnet = 1", "[", "# nothing"):
        (either.folder / "settings.toml").write_text(text)
        hook(either, prompt("private"))
    assert texts(either) == [None, None, None, "private"]


@pytest.mark.parametrize(
    "words",
    [
        ["codex", "--bogus", "-x", "extra"],
        ["--bogus", "codex", "--event"],
        ["codex", "--help"],
        ["cursor"],
        ["--version"],
        ["\udcff"],
    ],
)
def test_bad_flags_cost_nothing(project, words):
    hook(project, prompt(), *words)
    assert texts(project) == ["hello"]


def test_bad_input_is_marked_and_none_is_said(project):
    hook(project, b"\x00\xffnot json")
    assert "no payload" in hook(project, b"") and project.run("hook").stdout == b""
    assert [event.type for event in recorded(project)] == ["session.unreadable"]


@pytest.mark.slow
def test_it_exits_0_with_closed_streams_or_input_left_open(project):
    script = f'"{LEDGER}" hook codex <&- >&- 2>&- && echo {{}} | "{LEDGER}" hook codex >&- 2>&-'
    subprocess.run(script, shell=True, check=True)
    with subprocess.Popen([LEDGER, "hook", "codex"], stdin=subprocess.PIPE) as process:
        process.stdin.write(json.dumps(prompt()).encode())
        process.stdin.flush()
        assert process.wait(60) == 0
    assert texts(project) == [None, "hello"]


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGINT, signal.SIGTERM])
def test_a_signal_from_a_closing_host_does_not_cost_the_event(project, number):
    with subprocess.Popen([LEDGER, "hook", "codex"], stdin=subprocess.PIPE, bufsize=0) as process:
        # More than a pipe holds, so the hook is reading by the time that this returns.
        process.stdin.write(json.dumps(prompt("last words")).encode() + b" " * (2 << 20))
        process.send_signal(number)
    assert process.returncode == 0 and texts(project) == ["last words"]


def test_it_exits_0_when_nothing_can_be_written(empty):
    empty.run("hook", "install", "codex")
    result = empty.run("hook", "codex", stdin="{}", env={"HOME": "/dev/null"})
    assert result.stdout == b"" and "may be lost" in result.err


@pytest.mark.slow
def test_events_wait_out_a_locked_store_masked_and_in_order(either, tmp_path):
    with FileLock(either.folder / "write.lock", 60):
        assert "waits in" in hook(either, prompt(f"first {TOKEN}"))
        assert hook(either, prompt("second"), "gemini") == ""
        waiting = list((either.folder / "unrecorded").iterdir())
        assert [path.stat().st_mode & 0o777 for path in waiting] == [0o600] * 2
        assert files_holding(TOKEN, tmp_path) == []
        unlocked = now()
    hook(either, prompt("third"))
    assert texts(either) == ["first [masked]", "second", "third"]
    assert [event.occurred_at < unlocked for event in recorded(either)] == [True, True, False]
    # A server that was waiting for the lock records the first one itself.
    assert [event.data.get("late") for event in recorded(either)[1:]] == [True, None]
    assert not (either.folder / "unrecorded").exists()


@pytest.mark.slow
def test_a_frozen_server_does_not_hold_the_hook_or_double_the_event(project):
    with serving(project) as server:
        server.send_signal(signal.SIGSTOP)
        hook(project, prompt())
        assert texts(project) == ["hello"]
        server.send_signal(signal.SIGCONT)
        project.run("serve", "--stop")
    assert texts(project) == ["hello"]


def test_events_from_before_the_ledger_reach_it_and_no_other(empty, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (inner := empty.path / "src").mkdir()
    for place in (empty.path, elsewhere):
        empty.run("hook", "install", "claude-code", cwd=place)
    subprocess.run(["git", "init", "-q"], check=True)
    assert "ledger init" in hook(empty, prompt("early"), cwd=inner)
    hook(empty, prompt("unrelated"), cwd=elsewhere)
    empty.init()
    (empty.folder / "settings.toml").write_text('hooks.content = "digests"')
    assert empty.run("hook", "flush").out == "Recorded 1 waiting event.\n"
    assert [(e.data.get("text"), e.data["cut"][0]["size"]) for e in recorded(empty)] == [(None, 5)]
    assert files_holding("early", tmp_path) == [] and files_holding("unrelated", tmp_path)


@pytest.mark.parametrize("is_in_home", [False, True])
def test_a_users_hooks_keep_nothing_of_a_project_without_a_ledger(empty, tmp_path, is_in_home):
    empty.run("hook", "install", "claude-code", "--user")
    before = sorted(tmp_path.rglob("*"))
    place = Path.home() if is_in_home else empty.path
    for payload in (snake("SessionStart"), tool("PreToolUse"), b"not JSON"):
        assert hook(empty, payload, "claude-code", "--serve", "--guard", cwd=place) == ""
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("sign", ["named", "link", "verified"])
def test_a_ledger_that_is_away_for_a_while_loses_nothing(project, tmp_path, sign):
    if sign == "verified":
        project.run("verify")
    else:
        Path(HeadMemory(str(project.folder)).path).unlink(missing_ok=True)
    project.folder.rename(tmp_path / "away")
    if sign == "link":
        project.folder.symlink_to(tmp_path / "unmounted")
    env = {"LEDGER_DIR": project.folder} if sign == "named" else {}
    assert "waits in" in hook(project, prompt(), env=env)
    project.folder.unlink(missing_ok=True)
    (tmp_path / "away").rename(project.folder)
    project.run("hook", "flush")
    assert texts(project) == ["hello"]


def test_a_ledger_that_is_long_gone_is_not_waited_for(project, tmp_path):
    project.run("verify")
    os.utime(HeadMemory(str(project.folder)).path, (0, 0))
    shutil.rmtree(project.folder)
    assert hook(project, prompt("private")) == "" and files_holding("private", tmp_path) == []


def test_a_damaged_waiting_file_is_marked_and_blocks_nothing(project):
    assert "waits in" in hook(project, prompt("kept"), env={"LEDGER_KEYS": project.path / "none"})
    (project.folder / "unrecorded" / "0.json").write_text('{"type": "gate.rev')
    (abandoned := project.folder / "unrecorded" / ".1.json.ab.tmp").touch()
    os.utime(abandoned, (0, 0))
    hook(project, prompt("next"))
    assert not abandoned.parent.exists()
    assert recorded(project)[0].type == "session.unreadable"
    assert texts(project)[1:] == ["kept", "next"]


def test_the_projects_ledger_is_found_from_outside_it(project, tmp_path):
    hook(project, prompt("a"), cwd=tmp_path, env={"CLAUDE_PROJECT_DIR": project.path})
    hook(project, prompt("b") | {"cwd": str(project.path)}, "codex", cwd=tmp_path)
    assert texts(project) == ["a", "b"]


@pytest.mark.slow
def test_concurrent_hooks_lose_nothing(project):
    payloads = [tool("PostToolUse", call=f"call-{number // 2}") for number in range(8)]
    processes = []
    for payload in payloads:
        processes.append(subprocess.Popen([LEDGER, "hook", "codex"], stdin=subprocess.PIPE))
        with processes[-1].stdin as stdin:
            stdin.write(json.dumps(payload).encode())
    assert [process.wait(60) for process in processes] == [0] * 8
    project.run("hook", "flush")
    assert sorted(e.data["call_id"] for e in recorded(project)) == [f"call-{n}" for n in range(4)]


@pytest.mark.slow
def test_serve_has_the_hook_start_a_server(project):
    hook(project, prompt(), "codex", "--serve")
    try:
        pid = json.loads(eventually(lambda: ask(project, [b"status"]).output))["pid"]
        assert os.getsid(pid) != os.getsid(0)
        hook(project, prompt(), "codex", "--serve", env={"LEDGER_KEYS": project.path / "none"})
    finally:
        project.run("serve", "--stop")
    assert texts(project) == ["hello", "hello"]


@pytest.mark.slow
def test_a_server_that_hooks_started_ends_with_the_last_conversation(project):
    def send(event, conversation):
        hook(project, snake(event, session_id=conversation), "claude-code", "--serve")

    send("SessionStart", "a")
    try:
        eventually(lambda: ask(project, [b"status"]).output)
        send("SessionStart", "b")
        send("SessionEnd", "a")
        assert ask(project, [b"status"]).exit_code == 0
        send("SessionEnd", "b")
        eventually(lambda: ask(project, [b"status"]).code == "no-server")
    finally:
        project.run("serve", "--stop")
    assert len(recorded(project)) == 4


@pytest.mark.slow
def test_it_also_ends_if_its_conversation_did_while_it_started(project):
    hook(project, snake("SessionEnd"))
    program = [sys.executable, "-m", "loop_ledger.commands.record.server"]
    subprocess.run([*program, project.folder, "session/c-1"], timeout=60, check=True)


@pytest.mark.slow
def test_a_server_of_an_older_install_is_passed_by_and_replaced(project):
    older = IMPORTS + "wire.BUILD = 1; wire.installed_build = lambda: 1; main.main()"
    with serving(project, program=(sys.executable, "-c", older)) as server:
        assert ask(project, emit_fields()).code == "bad-request"
        assert "older install" in project.run("doctor", code=1).out
        hook(project, prompt(), "codex", "--serve")
        assert server.wait(60) == 0
    try:
        eventually(lambda: ask(project, emit_fields()).exit_code == 0)
    finally:
        project.run("serve", "--stop")
    assert texts(project) == ["hello", None]


@pytest.mark.slow
def test_a_server_stops_when_its_own_code_is_replaced(project):
    upgraded = IMPORTS + "wire.BUILD -= 1; main.main()"
    with serving(project, program=(sys.executable, "-c", upgraded)) as server:
        assert server.wait(60) == 4


def test_the_payloads_folder_wins_over_the_processs(project, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    other = Project(elsewhere).init()
    payload = json.dumps({"tool_input": {"cwd": str(elsewhere)}, "cwd": str(project.path)})
    for encoding in ("utf-8", "utf-16"):
        hook(other, payload.encode(encoding), "codex", env={"CLAUDE_PROJECT_DIR": elsewhere})
    assert (len(recorded(project)), len(recorded(other))) == (2, 0)


def test_a_misspelt_command_is_a_usage_error(project):
    assert "Choose install" in project.run("hook", "instal", "claude", code=2).err


def test_an_event_that_full_disks_lose_leaves_a_mark(project):
    def forbid_writing():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    stdin = json.dumps(prompt())
    assert "may be lost" in project.run("hook", "codex", stdin=stdin, preexec_fn=forbid_writing).err
    project.run("hook", "flush")
    [gap] = recorded(project)
    assert (gap.type, gap.stream, gap.data["event"]) == (
        "session.unreadable",
        "session/c-1",
        "lost",
    )
