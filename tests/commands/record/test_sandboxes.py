"""Commands under the limits of the hosts' sandboxes. `make hosts` runs the real ones."""

import socket
import subprocess

import pytest

from ledger.files.location import keys_folder
from tests import sandbox
from tests.commands.record.server.support import recorded, serving
from tests.support import LEDGER

pytestmark = pytest.mark.skipif(not sandbox.IS_AVAILABLE, reason="seccomp is Linux's")
in_both = pytest.mark.parametrize("limits", [sandbox.claude_code, sandbox.codex])

NOTE = ("emit", "note", "--stream", "s", "--as", "alice")


@pytest.mark.slow
@in_both
def test_commands_write_directly_beside_a_server_that_they_cannot_reach(project, limits):
    with serving(project) as server:
        assert project.run(*NOTE, preexec_fn=limits).err == ""
        assert project.run("hook", "codex", stdin="{}", preexec_fn=limits).err == ""
        assert project.run("run", "--skill", "lint", "--", "true", preexec_fn=limits).err == ""
        report = project.run("doctor", "--json", preexec_fn=limits).out
        assert "a sandbox keeps this command" in report and "--allow" not in report
        assert (
            "outside the sandbox" in project.run("serve", "--stop", code=4, preexec_fn=limits).err
        )
        assert server.poll() is None
    assert [event.type for event in recorded(project)] == ["note", "session.other", "skill.call"]


@in_both
def test_with_no_server_the_sandbox_is_not_blamed(project, limits):
    assert "No server is running" in project.run("serve", "--stop", preexec_fn=limits).out


def test_a_wrapped_command_gets_its_input_from_a_socket(project):
    ours, theirs = socket.socketpair()
    with ours:
        ours.sendall(b"hello")
    with theirs:
        command = [LEDGER, "run", "--skill", "echo", "--", "cat"]
        assert subprocess.check_output(command, stdin=theirs, preexec_fn=sandbox.codex) == b"hello"
    assert recorded(project)[0].data["stdin"]["size"] == 5


def read_only(folder, *words):
    """Run `ledger` with that folder mounted read-only, as the sandboxes do."""
    mount = 'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", mount, folder, LEDGER, *words]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


@pytest.mark.slow
def test_read_only_folders_are_put_down_to_the_sandbox(project):
    if subprocess.run(["sh", "-c", "unshare -rm true"]).returncode:
        pytest.skip("this machine allows no user namespaces")
    refused = read_only(project.folder, *NOTE)
    assert refused.returncode == 4 and "writable root" in refused.stderr
    assert read_only(keys_folder(), *NOTE).returncode == 0
    without_keys = read_only(keys_folder(), "doctor")
    assert without_keys.returncode == 0 and "`ledger verify` outside it" in without_keys.stdout
    without_ledger = read_only(project.folder, "doctor")
    assert without_ledger.returncode == 1 and "writable root" in without_ledger.stdout
    assert "sandbox" not in project.run("doctor").out
