import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import InputError
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hooks.opt_in import project_root
from loop_ledger.commands.record.hosts import all_hosts, host_named
from loop_ledger.commands.record.hosts.config_files import JsonDocument
from tests.commands.record.server.support import recorded

each_host = pytest.mark.parametrize("host", all_hosts(), ids=lambda host: host.name)
CLAUDE = host_named("claude-code")
THEIRS = {"type": "command", "command": "my-ledger hook claude-code"}
SETTINGS = {
    "model": "é",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [THEIRS]}], "Notification": []},
    "limit": 1.50,
}


def install(host, path, flags=""):
    change = installation.add_hooks(host, str(path), f"ledger hook {host.name}{flags}")
    change.save()
    return change


def uninstall(host, path):
    installation.remove_hooks(host, str(path)).save()


@each_host
def test_the_installed_commands_record_with_a_bare_environment(empty, host, monkeypatch):
    monkeypatch.setenv("LEDGER_KEYS", str(empty.path.parent / "it's my keys"))
    empty.init()
    (empty.path / "src").mkdir()
    shown = empty.run("hook", "install", host.name, "--no-serve", cwd=empty.path / "src").out
    assert f"hook {host.name}" in shown and host.next_step in shown
    assert "--program ledger" in shown
    hooks = json.loads((empty.path / host.project_file).read_text())["hooks"]
    assert list(hooks) == list(host.events)
    [item] = hooks[next(iter(host.events))]
    command = item["hooks"][0]["command"] if host.groups_handlers else item["bash"]
    payload = {"session_id": "c"} | (
        {"hook_event_name": "SessionStart"} if host.groups_handlers else {}
    )
    bare = {"HOME": os.environ["HOME"]}
    subprocess.run(command, shell=True, input=json.dumps(payload), text=True, env=bare, check=True)
    assert [(e.type, e.data["host"]) for e in recorded(empty)] == [("session.started", host.name)]


def test_the_empty_git_folder_that_a_sandbox_leaves_marks_no_project(empty):
    (empty.path.parent / ".git").mkdir()
    assert project_root() == str(empty.path)


def test_each_host_gets_its_own_shape_and_unit():
    def handler(name, event):
        return host_named(name).handler(event, "c")

    assert handler("claude-code", "Stop") == {"type": "command", "command": "c", "timeout": 10}
    assert handler("codex", "SessionEnd")["timeout"] == 3
    assert (
        handler("gemini", "AfterTool").items()
        >= {"command": "c || true", "timeout": 10_000}.items()
    )
    assert handler("copilot", "preToolUse")["bash"] == "c --event preToolUse || true"


def test_the_commands_say_what_they_did(empty):
    path = Path.home() / ".codex" / "hooks.json"
    assert "dry run" in empty.run("hook", "install", "codex", "--user", "--dry-run").out
    assert not path.exists()
    empty.run("hook", "install", "codex", "--user", "--program", "ledger")
    assert '"ledger hook codex --serve"' in path.read_text()
    assert "no ledger hooks" in empty.run("hook", "uninstall", "codex").out
    assert "\n-  " in empty.run("hook", "uninstall", "codex", "--user").out
    assert not path.exists()
    assert "Choose one of" in empty.run("hook", "install", "vim", code=2).err
    assert "--program" in empty.run("hook", "install", "codex", "--program", "x", code=2).err


@each_host
@pytest.mark.parametrize("indent", [2, 4, "\t", None])
def test_everything_else_stays_and_uninstalling_restores_each_byte(tmp_path, host, indent):
    before = json.dumps({"version": 1} | SETTINGS, indent=indent).replace("\n", "\r\n").encode()
    (path := tmp_path / "settings.json").write_bytes(before := b"\xef\xbb\xbf" + before)
    path.chmod(0o640)
    install(host, path)
    after = json.loads(path.read_bytes())
    assert after["hooks"]["PreToolUse"][0] == SETTINGS["hooks"]["PreToolUse"][0]
    assert after | {"hooks": None} == {"version": 1} | SETTINGS | {"hooks": None}
    assert install(host, path).diff() == []
    uninstall(host, path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (before, 0o640)


def test_comments_and_links_survive(tmp_path):
    before = '// mine\n{\n  /* "hooks": { */\n  "url": "http://x" // last\n}\n'
    (real := tmp_path / "dotfile").write_text(before)
    (path := tmp_path / "settings.json").symlink_to(real)
    install(CLAUDE, path)
    assert path.is_symlink() and '"http://x", // last\n  "hooks": {\n' in real.read_text()
    uninstall(CLAUDE, path)
    assert real.read_text() == before


def test_installing_again_with_other_flags_replaces_only_ours(tmp_path):
    ours = {"type": "command", "command": "'/old path/ledger' hook claude-code"}
    (path := tmp_path / "s.json").write_text(
        json.dumps({"hooks": {"Stop": [{"hooks": [ours, THEIRS]}]}})
    )
    install(CLAUDE, path)
    install(CLAUDE, path, " --serve")
    found = installation.read_hooks(CLAUDE, str(path))
    settings = json.loads(path.read_text())
    assert [each.command for each in found] == ["ledger hook claude-code --serve"] * 12
    assert settings["hooks"]["Stop"][0] == {"hooks": [THEIRS]}


@pytest.mark.parametrize("text", ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": 1}}', "\udcff"])
def test_settings_that_cannot_be_read_are_left_alone(tmp_path, text):
    (path := tmp_path / "settings.json").write_bytes(before := os.fsencode(text))
    with pytest.raises(InputError, match="nothing was changed"):
        install(CLAUDE, path)
    assert path.read_bytes() == before


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["//", "/*", '"', "\\", ",]}", "é"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=6,
)


@given(st.lists(JSON, min_size=1, max_size=4), JSON, st.sampled_from([None, 2]), st.data())
def test_an_edit_changes_only_its_place(items, added, indent, data):
    text = json.dumps({"a": items}, indent=indent).replace("\n", " // ,]\n")
    document = JsonDocument(text)
    document.remove(["a", at := data.draw(st.integers(0, len(items) - 1))])
    document.add(["a"], added)
    assert document.value == {"a": [*items[:at], *items[at + 1 :], added]}
