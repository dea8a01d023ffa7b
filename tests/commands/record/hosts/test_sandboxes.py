import subprocess
import tomllib
from pathlib import Path

import pytest

from ledger.errors import InputError
from loop_ledger.commands.record.hooks import installation
from loop_ledger.commands.record.hosts import host_named

CODEX = host_named("codex")
CLAUDE = host_named("claude-code")
FOLDER = '/shop "é"\\/.git/ledger'


def config(text=None, top=None):
    path = (top or Path.home()) / ".codex" / "config.toml"
    if text is not None:
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
    return path


def roots(path):
    return tomllib.loads(path.read_text("utf-8-sig"))["sandbox_workspace_write"]["writable_roots"]


def save(changes):
    for change in changes:
        change.save()
    return [change.path for change in changes if change.diff()]


@pytest.mark.parametrize(
    "before",
    [
        '# Mine.\nmodel = "m" # Why.\n',
        "\ufeff[tui]\r\ntheme = 'dark'\r\n",
        "[sandbox_workspace_write]\n# network_access = true\n",
        "[sandbox_workspace_write]\nnetwork_access = true\n\n[tui]\ntheme = 'dark'\n",
        '[sandbox_workspace_write]\nwritable_roots = [\n  "/a", # One.\n  "/b",\n]\n',
        "sandbox_workspace_write.network_access = true\n[tui]\ntheme = 'dark'\n",
        'sandbox_workspace_write = { writable_roots = ["/a"] }\n',
    ],
)
def test_the_ledger_joins_the_list_once_and_leaves_no_trace(tmp_path, before):
    path, project = config(before), str(tmp_path)
    others = CODEX.writable_folders(None)
    assert save(CODEX.open_sandbox(project, FOLDER, None)) == [str(path)]
    assert roots(path) == [*others, FOLDER]
    assert save(CODEX.open_sandbox(project, FOLDER, None)) == []
    save(CODEX.close_sandbox(project, [FOLDER], None))
    assert path.read_bytes() == before.encode()


def test_a_projects_own_list_replaces_the_users_so_it_joins_both(tmp_path):
    own = config(before := "[sandbox_workspace_write]\nwritable_roots = []\n", tmp_path)
    save(CODEX.open_sandbox(str(tmp_path), FOLDER, None))
    assert roots(own) == roots(config()) == [FOLDER]
    save(CODEX.close_sandbox(str(tmp_path), [FOLDER], None))
    assert own.read_text() == before and not config().exists()


@pytest.mark.parametrize(
    "text", ["[", "sandbox_workspace_write = 1", "sandbox_workspace_write.writable_roots = '/a'"]
)
def test_a_file_that_cannot_be_read_is_refused(tmp_path, text):
    config(text)
    with pytest.raises(InputError, match="nothing was changed"):
        CODEX.open_sandbox(str(tmp_path), FOLDER, None)


@pytest.mark.slow
def test_installing_from_a_worktree_opens_the_ledger_until_the_last_hooks_go(empty, tmp_path):
    script = "git init -q; git -c user.name=A -c user.email=a@b commit -qm S --allow-empty"
    subprocess.run(f"{script}; git worktree add -q ../tree", shell=True, check=True)
    empty.init()
    tree = tmp_path / "tree"
    empty.run("hook", "install", "codex", cwd=tree)
    [folder] = roots(config())
    assert Path(folder, "ledger.db").exists() and Path(folder).is_relative_to(empty.path)
    config().unlink()
    assert "sandbox cannot write the ledger" in empty.run("doctor", cwd=tree, code=1).out
    empty.run("hook", "install", "codex", "--user")
    empty.run("hook", "uninstall", "codex", cwd=tree)
    assert roots(config()) == [folder]
    empty.run("hook", "uninstall", "codex", "--user", cwd=Path.home())
    assert not config().exists()


def test_a_ledger_that_is_about_to_move_is_opened_where_it_will_be(project):
    subprocess.run(["git", "init", "-q"], check=True)
    hooks = installation.add_hooks(CODEX, CODEX.settings_path("."), "ledger hook codex")
    save(installation.open_sandbox(CODEX, ".", hooks))
    assert (project.path / ".ledger").is_dir()
    assert roots(config()) == [str(project.path / ".git" / "ledger")]


@pytest.mark.parametrize(
    "before",
    [
        None,
        '{\n  "sandbox": {\n    "enabled": true\n  }\n}\n',
        '{"sandbox": {"filesystem": {"allowWrite": ["/a"]}}}',
    ],
)
def test_claude_codes_sandbox_is_opened_with_the_users_hooks_only(project, before):
    def install(path):
        hooks = installation.add_hooks(CLAUDE, path, "ledger hook claude-code")
        return save([hooks, *installation.open_sandbox(CLAUDE, ".", hooks)])

    users = Path(CLAUDE.settings_path(None))
    if before:
        users.parent.mkdir()
        users.write_text(before)
    others = CLAUDE.writable_folders(None)
    install(CLAUDE.settings_path("."))
    assert CLAUDE.writable_folders(None) == others
    install(str(users))
    assert CLAUDE.writable_folders(None) == [*others, str(project.folder)]
    assert install(str(users)) == []
    hooks = installation.remove_hooks(CLAUDE, str(users))
    save([hooks, *installation.close_sandbox(CLAUDE, ".", hooks)])
    assert (users.read_text() if users.exists() else None) == before
