import subprocess

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ledger.format.public_keys import to_base64url


def git(*words, cwd):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.run(
        ["git", *identity, *words], cwd=cwd, check=True, capture_output=True
    ).stdout


def test_the_nearest_ledger_above_is_used(project):
    (deep := project.path / "a" / "b").mkdir(parents=True)
    assert project.run("emit", "x", "--stream", "s", "--as", "bob", cwd=deep).json["seq"] == 7


def test_a_worktree_uses_the_main_checkout_s_ledger_which_git_ignores(project):
    git("init", cwd=project.path)
    git("commit", "--allow-empty", "-m", "start", cwd=project.path)
    git("worktree", "add", tree := project.path.parent / "linked", cwd=project.path)
    (tree / "sub").mkdir()
    assert (
        project.run("emit", "x", "--stream", "s", "--as", "bob", cwd=tree / "sub").json["seq"] == 7
    )
    assert "already holds" in project.run("init", cwd=tree).out
    assert git("status", "--porcelain", cwd=project.path) == b""


def test_ledger_dir_may_have_any_characters(empty):
    env = {"LEDGER_DIR": empty.path / "é 100% ?#mode=memory" / "l"}
    empty.run("init", env=env)
    assert empty.run("emit", "x", "--stream", "s", "--as", "owner", env=env).json["seq"] == 4
    assert "Run `ledger init`" in empty.run("log", code=2).err


def test_init_leaves_a_folder_with_other_files_alone(empty):
    (empty.path / ".gitignore").write_text("mine")
    empty.run("init", env={"LEDGER_DIR": empty.path}, code=2)
    assert (empty.path / ".gitignore").read_text() == "mine"


def test_private_keys_stay_outside_the_ledger(empty):
    empty.run("init", env={"LEDGER_KEYS": empty.folder / "keys"}, code=2)
    empty.run("init")
    owner = empty.run("key", "list", "--json").json[0]
    [path] = (empty.path.parent / "home/.local/share/ledger/keys" / owner["key"]).glob("owner.*")
    assert path.stat().st_mode & 0o777 == 0o600
    key = load_pem_private_key(path.read_bytes(), None)
    assert to_base64url(key.public_key().public_bytes_raw()) == owner["public_key"]
    assert not any(b"PRIVATE" in file.read_bytes() for file in empty.folder.iterdir())
