import os
import pty
import signal
import socket
import subprocess
import sys
from hashlib import sha256

import pytest

from tests.commands.record.server.support import recorded, serving
from tests.support import LEDGER

RUN = ("run", "--skill", "lint", "--")
WRAP = f'"{LEDGER}" run --skill lint --'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs tee(2) and sigwaitinfo")


def digest(content):
    return {"size": len(content), "sha256": sha256(content).hexdigest()}


def shell(script):
    return subprocess.run(["bash", "-c", script], capture_output=True, timeout=60).stdout


@on_linux
def test_bytes_and_the_exit_code_pass_through_and_are_recorded(project):
    content = bytes(range(256)) * 5000
    result = project.run(*RUN, "sh", "-c", "cat; printf oops >&2; exit 3", stdin=content, code=3)
    assert (result.stdout, result.err) == (content, "oops")
    [event] = recorded(project)
    assert (event.type, event.stream, event.role) == ("skill.call", "skill/lint", "runtime")
    assert event.data.pop("duration_ms") > 0
    assert event.data == {
        "skill": "lint",
        "ok": False,
        "exit_code": 3,
        "reason": "exit code 3",
        "command": ["sh", "-c", "cat; printf oops >&2; exit 3"],
        "stdin": digest(content),
        "stdout": digest(content),
        "stderr": digest(b"oops"),
    }


def test_flags_after_the_command_are_its_own_and_secrets_are_masked(project):
    with serving(project):
        words = ("run", "--stream=run/7", "--skill=lint", "echo", "--help", "--token", "hunter2")
        assert project.run(*words, env={"LEDGER_KEYS": "none"}).out == "--help --token hunter2\n"
    [event] = recorded(project)
    assert (event.stream, event.data["ok"], event.data["command"][-1]) == (
        "run/7",
        True,
        "[masked]",
    )


@on_linux
@pytest.mark.parametrize("feed", ["printf 'a\\nb\\n' | {}", "printf 'a\\nb\\n' >f; {} <f"])
def test_input_that_the_command_leaves_stays_unread(project, feed):
    assert shell(feed.format(f"( {WRAP} true; {WRAP} sh -c 'read x'; cat )")) == b"b\n"
    assert [event.data["stdin"] for event in recorded(project)] == [digest(b""), digest(b"a\n")]


@on_linux
def test_input_from_a_socket_that_stays_open(project):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"a\nb\n")
        subprocess.run([LEDGER, *RUN, "sh", "-c", "read x"], stdin=theirs, check=True, timeout=60)
        assert theirs.recv(9) == b"b\n"
    assert recorded(project)[0].data["stdin"] == digest(b"a\n")


def test_shared_output_keeps_its_order_and_other_descriptors_pass(project):
    script = "for n in 1 2 3; do echo o; echo e >&2; done; echo three >&3"
    assert shell(f"{WRAP} sh -c '{script}' 2>&1 3>f <&-; cat f") == b"o\ne\n" * 3 + b"three\n"


def test_a_closed_reader_stops_the_command(project):
    assert shell(f"{WRAP} yes | head -n 1; echo ${{PIPESTATUS[0]}}") == b"y\n141\n"
    assert recorded(project)[0].data["signal"] == signal.SIGPIPE


@on_linux
def test_a_command_that_writes_nothing_more_sees_its_reader_go(project):
    watch = "import select; p = select.poll(); p.register(1, 0); exit(7 if p.poll(20000) else 0)"
    script = f"{WRAP} {sys.executable} -c '{watch}' | true; echo ${{PIPESTATUS[0]}}"
    assert shell(script) == b"7\n"


@on_linux
@pytest.mark.parametrize("command", ["echo hi", "yes"])
def test_output_that_cannot_be_written_is_a_failure(project, command):
    said = shell(f"{WRAP} {command} 2>&1 >/dev/full; echo $?")
    assert b"output was lost (No space left" in said and said.endswith(b"\n1\n")
    assert recorded(project)[0].data["ok"] is False


@on_linux
def test_the_locale_is_the_callers(project):
    show = f"{WRAP} sh -c 'echo ${{LC_CTYPE-unset}}'"
    assert shell(f"unset LANG LC_ALL LC_CTYPE; {show}; LC_CTYPE=C {show}") == b"unset\nC\n"


def test_a_script_without_a_first_line_runs_and_a_foreign_binary_does_not(project):
    make = "echo 'echo $1' >script; printf 'a\\0b' >binary; chmod +x script binary"
    assert shell(f"{make}; {WRAP} ./script hi; {WRAP} ./binary; echo $?") == b"hi\n126\n"


def test_it_runs_in_a_folder_that_was_removed(project):
    assert shell(f"mkdir gone; cd gone; rmdir ../gone; {WRAP} echo hi; echo $?") == b"hi\n0\n"


def test_it_returns_with_the_command_and_what_that_left_running_still_writes(project):
    script = f"mkfifo go; {WRAP} sh -c '(read x <go; echo late) & echo early'; echo back; echo >go"
    assert shell(script) == b"early\nback\nlate\n"


@pytest.mark.parametrize(
    ("script", "sent", "code"),
    [
        ("echo; exec sleep 60", signal.SIGTERM, -signal.SIGTERM),
        ("trap 'exit 7' USR1; echo; while :; do sleep 0.05; done", signal.SIGUSR1, 7),
        ("echo; kill -9 $$", None, -signal.SIGKILL),
    ],
)
def test_signals_pass_through_both_ways(project, script, sent, code):
    with subprocess.Popen([LEDGER, *RUN, "sh", "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        if sent:
            process.send_signal(sent)
        assert process.wait(60) == code
    data = recorded(project)[0].data
    assert (data["ok"], data.get("exit_code") or -data["signal"]) == (False, code)


COUNTING = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(os.isatty(0), os.isatty(1), flush=True)
signal.sigwait([signal.SIGINT])
raise SystemExit(9 if signal.sigtimedwait([signal.SIGINT], 0.3) else 5)
"""


@on_linux
def test_a_terminal_stays_a_terminal_and_ctrl_c_arrives_once(project):
    terminal, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    words = [sys.executable, "-c", login, LEDGER, *RUN, sys.executable, "-c", COUNTING]
    with subprocess.Popen(words, stdin=theirs) as process, open(terminal, "r+b", 0) as screen:
        os.close(theirs)
        assert screen.readline() == b"True True\r\n"
        screen.write(b"\x03")
        assert process.wait(60) == 5
    assert "stdout" not in recorded(project)[0].data


@pytest.mark.parametrize(("command", "code"), [("no-such-command", 127), ("/", 126), ("", 127)])
def test_a_command_that_cannot_start_is_recorded(project, command, code):
    assert "cannot run" in project.run(*RUN, command, code=code).err
    assert recorded(project)[0].data["exit_code"] == code


def test_without_a_ledger_it_runs_and_the_call_waits(empty):
    result = empty.run(*RUN, "echo", "hi")
    assert result.out == "hi\n" and "waits in" in result.err
    empty.init().run(*RUN, "true")
    assert [event.data["command"][0] for event in recorded(empty)] == ["echo", "true"]


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--skill", ""], 2),
        (["--skill", "lint", "--stream", "ledger"], 2),
        ([], 2),
        (["--skill", "self-review-impl-security"], 1),
    ],
)
def test_bad_usage_runs_nothing(project, flags, code):
    project.run("run", *flags, "--", "touch", "ran", code=code)
    assert not (project.path / "ran").exists() and recorded(project) == []
