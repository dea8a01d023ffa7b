import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ledger import Ledger
from ledger.files.location import find_folder, folder_to_create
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
    assert "Run `ledger setup`" in empty.run("log", code=2).err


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


@pytest.fixture
def repository(empty):
    git("init", cwd=empty.path)
    git("commit", "--allow-empty", "-m", "start", cwd=empty.path)
    return empty


def test_in_a_repository_it_is_private_and_out_of_git_s_reach(repository):
    (deep := repository.path / "a" / "b").mkdir(parents=True)
    repository.run("init", cwd=deep, umask=0)
    folder = repository.path / ".git/ledger"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert (folder / "ledger.db").stat().st_mode & 0o777 == 0o600
    git("stash", "--all", cwd=repository.path)
    git("clean", "-xffd", cwd=repository.path)
    with Ledger.open(repository.path) as ledger:
        assert ledger.verify() == 3


def test_where_each_kind_of_checkout_keeps_it(repository, tmp_path):
    top = repository.path
    git("worktree", "add", tmp_path / "linked", cwd=top)
    git("clone", "--bare", top, "bare.git", cwd=tmp_path)
    git("worktree", "add", tmp_path / "of-bare", cwd=tmp_path / "bare.git")
    git("-c", "protocol.file.allow=always", "submodule", "add", top, "module", cwd=top)
    git("init", "nested", cwd=top)
    git("init", "--separate-git-dir", tmp_path / "apart.git", "apart", cwd=tmp_path)
    (tmp_path / "stub/.git").mkdir(parents=True)
    expected = {
        "project/.git/refs": "project/.git/ledger",
        "linked": "project/.git/ledger",
        "bare.git/refs": "bare.git/ledger",
        "of-bare": "bare.git/ledger",
        "project/module": "project/.git/modules/module/ledger",
        "project/nested": "project/nested/.git/ledger",
        "apart": "apart.git/ledger",
        "stub": "stub/.ledger",
    }
    for start, folder in expected.items():
        assert folder_to_create(str(tmp_path / start)) == str(tmp_path / folder)

    (top / ".git/ledger").mkdir()
    for inner in ("module", "nested"):  # Until they have their own.
        assert find_folder(str(top / inner)) == str(top / ".git/ledger")
    for start, folder in expected.items():
        (tmp_path / folder).mkdir(exist_ok=True)
        assert find_folder(str(tmp_path / start)) == str(tmp_path / folder)


def test_another_repository_s_git_dir_is_not_followed(repository, tmp_path):
    git("init", "other", cwd=tmp_path)
    repository.run("init", env={"GIT_DIR": tmp_path / "other/.git"})
    assert repository.folder == repository.path / ".git/ledger"


def test_a_folder_that_was_opened_to_others_on_purpose_stays_so(empty):
    empty.folder.mkdir()
    empty.folder.chmod(0o711)
    empty.run("init")
    assert empty.folder.stat().st_mode & 0o777 == 0o711
    assert (empty.folder / "ledger.db").stat().st_mode & 0o777 == 0o600
