import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from ledger.chain import Chain
from ledger.store.lock import FileLock
from loop_ledger.commands.admin import doctor
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hosts import host_named
from tests.commands.record.hosts.homes import copy_capture
from tests.commands.record.server.support import serving
from tests.support import LEDGER

pytestmark = pytest.mark.slow

CLAUDE = host_named("claude-code")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(doctor, "_WAIT", 0.3)
    monkeypatch.setenv("PATH", f"{Path(LEDGER).parent}:{os.environ['PATH']}")


def found(status="fault"):
    return [(f.check, f.message) for f in doctor.examine() if f.status == status]


def key_file(name):
    with Chain() as chain:
        return next(Path(chain.keyring.folder).glob(f"{name}.*"))


def install(project, command="ledger hook claude-code"):
    path = Path(CLAUDE.settings_path(project and str(project.path)))
    installation.add_hooks(CLAUDE, str(path), command).save()
    return path


def rewrite(path, change):
    change(settings := json.loads(path.read_text()))
    path.write_text(json.dumps(settings))


def cut_an_entry(project):
    with closing(sqlite3.connect(project.folder / "ledger.db")) as database, database:
        database.execute(
            "DELETE FROM stored_events WHERE originator_id = 'entries' AND originator_version = 2"
        )


def test_a_healthy_ledger_has_no_faults_on_either_store(any_store):
    install(any_store)
    report = any_store.run("doctor", "--json").json
    checks = [finding["check"] for finding in report["findings"] if finding["status"] == "ok"]
    assert report["ok"]
    assert checks == ["store", "keys", "modes", "settings", "hooks", "server", "unrecorded"]


def test_without_a_ledger_it_says_so_and_counts_what_waits(empty):
    install(empty)
    empty.run("hook", "claude-code", stdin="{}")
    shown = empty.run("doctor", code=1).out
    assert "Run `ledger setup`" in shown and f"1 event from {empty.path}" in shown
    assert shown.endswith("1 fault to fix.\n")


def test_broken_integrity_has_its_own_exit_code(project):
    cut_an_entry(project)
    assert project.run("doctor", code=3).out.startswith("BROKEN store ")


FAULTS = {
    "no runtime key": (lambda _: key_file("runtime").unlink(), "keys", "no runtime key"),
    "damaged key": (lambda _: key_file("bob").write_text("x"), "keys", "cannot use the key"),
    "exposed key": (lambda _: key_file("bob").chmod(0o644), "keys", "chmod 600"),
    "settings": (lambda p: (p.folder / "settings.toml").write_text("["), "settings", "Fix or"),
    "moved": (lambda p: install(p, "/gone/ledger hook claude-code"), "hooks", "need /gone/ledger"),
    "no folder": (
        lambda p: install(p, "LEDGER_DIR=/gone ledger hook claude-code"),
        "hooks",
        "need /gone,",
    ),
    "off": (
        lambda p: rewrite(install(p), lambda s: s.update(disableAllHooks=True)),
        "hooks",
        "disableAllHooks",
    ),
    "off in another file": (
        lambda p: install(p).with_suffix(".local.json").write_text('{"disableAllHooks": true}'),
        "hooks",
        "settings.local.json turns all hooks off",
    ),
    "twice": (
        lambda p: (install(p), install(None, "ledger hook claude-code --serve")),
        "hooks",
        "runs twice",
    ),
    "not JSON": (lambda p: install(p).write_text("{"), "hooks", "not valid JSON"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(project, fault):
    damage, check, words = FAULTS[fault]
    damage(project)
    assert any(name == check and words in message for name, message in found()), found()


MENDABLE = {
    "open store": lambda p: (p.folder / "ledger.db").chmod(0o666),
    "open keys": lambda _: key_file("bob").parent.chmod(0o755),
    "no runtime key": lambda _: key_file("runtime").unlink(),
    "not ignored": lambda p: (p.folder / ".gitignore").unlink(),
    "a hook is gone": lambda p: rewrite(install(p), lambda s: s["hooks"].pop("Stop")),
    "unrecorded": lambda p: p.run("hook", "codex", stdin="{}", env={"LEDGER_KEYS": p.path / "k"}),
}


@pytest.mark.parametrize("fault", MENDABLE)
def test_the_command_that_it_suggests_mends_the_fault(project, fault):
    MENDABLE[fault](project)
    [(_, message)] = found()
    subprocess.run(re.search("`(.*)`", message)[1], shell=True, check=True, capture_output=True)
    assert found() == []


def test_mending_hooks_keeps_how_they_were_installed(project):
    path = install(project, "ledger hook claude-code --serve")
    before = json.loads(path.read_text())
    rewrite(path, lambda s: s["hooks"].pop("Stop"))
    [(_, message)] = found()
    subprocess.run(re.search("`(.*)`", message)[1], shell=True, check=True, capture_output=True)
    assert json.loads(path.read_text()) == before


def test_a_project_can_switch_on_what_the_user_switched_off(project):
    rewrite(install(None), lambda s: s.update(disableAllHooks=True))
    rewrite(install(project), lambda s: s.update(disableAllHooks=False))
    assert found() == []


def test_a_held_lock_and_a_full_disk(project, monkeypatch):
    with FileLock(project.folder / "write.lock", 60):
        assert ["has held" in message for _, message in found()] == [True]
    usage = shutil.disk_usage(".")._replace(free=1 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert found() == [("store", "its disk has only 1 MiB left. Free some space.")]


def test_a_server_that_runs_hangs_or_was_killed(project):
    with serving(project) as server:
        assert f"process {server.pid}" in project.run("doctor").out
        server.send_signal(signal.SIGSTOP)
        assert [check for check, _ in found()] == ["server"]
    assert found() == [] and "was killed" in dict(found("note"))["server"]


def hook_faults():
    return [message for check, message in found() if check == "hooks"]


def test_codex_skips_hooks_until_each_is_trusted(project):
    project.run("hook", "install", "codex")
    events = [re.sub("(?<=[a-z])([A-Z])", r"_\1", e).lower() for e in host_named("codex").events]
    file = project.path / ".codex/hooks.json"
    tables = [f'[hooks.state."{file}:{event}:0:0"]\ntrusted_hash = "x"\n' for event in events]
    sandbox = (config := Path.home() / ".codex/config.toml").read_text()
    for text in ("", "hooks.state = 1\n", "".join(tables[1:])):
        config.write_text(text + sandbox)
        assert ["until you trust" in message for message in hook_faults()] == [True]
    config.write_text("[")
    assert "until you trust" in hook_faults()[0] and "not valid TOML" in hook_faults()[1]
    config.write_text("".join(tables) + sandbox)
    assert hook_faults() == []


def test_copilot_skips_hooks_in_an_untrusted_folder(project, monkeypatch):
    monkeypatch.setenv("COPILOT_ALLOW_ALL", "1")
    project.run("hook", "install", "copilot")
    (config := Path.home() / ".copilot/config.json").parent.mkdir()
    for folder, faults in ((Path.home(), 1), (project.path.parent, 0)):
        config.write_text(f'// Managed.\n{{"trustedFolders": ["{folder}"]}}')
        assert len(hook_faults()) == faults


def test_hooks_that_have_run_are_trusted_and_two_sets_run_twice(project):
    project.run("hook", "install", "codex")
    start = {"hook_event_name": "SessionStart", "cwd": str(project.path)}
    project.run("hook", "codex", stdin=json.dumps(start))
    assert hook_faults() == []
    project.run("hook", "install", "codex", "--user")
    assert "each runs twice" in hook_faults()[-1]


def test_hooks_that_are_gone_are_missed_until_a_person_lets_them_go(project):
    project.run("hook", "install", "claude-code")
    assert "folder below" in dict(found("note"))["hooks"]
    project.run("hook", "uninstall", "claude-code")
    assert ["are gone" in message for message in hook_faults()] == [True]
    for environment, faults in (({"GEMINI_CLI": "1"}, 1), ({}, 0)):
        ours, terminal = os.openpty()
        command, bare = [LEDGER, "hook", "uninstall", "claude-code"], {"HOME": os.environ["HOME"]}
        subprocess.run(command, stdin=terminal, env=bare | environment, check=True)
        for descriptor in (ours, terminal):
            os.close(descriptor)
        assert len(hook_faults()) == faults


def test_a_transcript_with_no_record_is_a_fault_if_hooks_should_have_seen_it(project):
    copy_capture("claude-code", cwd=project.path)
    assert found() == [] and "1 session" in dict(found("note"))["sessions"]
    os.utime(install(project), (0, 0))
    [(check, message)] = found()
    assert check == "sessions" and "never recorded 1 session" in message
    project.run("import", "--sessions")
    assert found() == [] and "sessions" in dict(found("ok"))
