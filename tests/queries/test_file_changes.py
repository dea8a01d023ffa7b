"""`ledger session --file`."""

import subprocess

import pytest

from loop_ledger.queries.file_changes import sessions_that_changed
from loop_ledger.queries.origins import Origin
from tests.projections.session import scripts
from tests.queries.support import STEERING, record_steps, redact


def git(*words):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *map(str, words)], check=True, capture_output=True)


@pytest.fixture
def repo(empty):
    """A repository named `project`, which has a package of that name too."""
    git("init")
    for folder in ("src", "docs", "project"):
        (empty.path / folder).mkdir()
    return empty.init()


def imported_edit(start, path):
    return scripts.imported(scripts.call("Edit", "edit", paths=[str(path)], cwd=str(start)))


def hooked_write(top, path, **more):
    seen = scripts.git(path) | {"top": str(top)}
    return scripts.shell("./generate", git=seen, cwd=str(top), **more)


def changers(path):
    found = Origin().ask(lambda histories: sessions_that_changed(histories, str(path)))
    return {each.listed.id: [change.seq for change in each.changes] for each in found}


@pytest.mark.parametrize(
    ("start", "edited", "wanted", "not_wanted"),
    [
        ("{top}", "src/a.py", "src/a.py", "a.py"),
        ("{top}", "src/a.py", "src", "sr"),
        ("{top}/src", "a.py", "src/a.py", "a.py"),
        ("{top}/docs", "../src/a.py", "src/a.py", "docs/src/a.py"),
        ("{top}", ".worktrees/gone/src/a.py", "src/a.py", "a.py"),
        ("{top}", "/etc/a.conf", "/etc/a.conf", "a.conf"),
        ("{top}", "/gone/vendor/a.py", "/gone/vendor/a.py", "a.py"),
        ("/gone/feature", "src/a.py", "src/a.py", "a.py"),
        ("/gone/feature/src", "a.py", "src/a.py", "a.py"),
        ("/gone/project", "a.py", "a.py", "project/a.py"),
        ("/gone/project/project", "a.py", "project/a.py", "a.py"),
        ("C:\\work\\project", "src\\a.py", "src/a.py", "a.py"),
    ],
)
def test_a_transcripts_path_is_placed_in_the_project(repo, start, edited, wanted, not_wanted):
    seqs = record_steps(repo, imported_edit(start.format(top=repo.path), edited))
    assert changers(wanted) == {"s": seqs[1:]}
    assert changers(not_wanted) == {}


def test_a_file_is_the_same_in_each_worktree_but_not_in_another_repository(repo, monkeypatch):
    linked = repo.path.parent / "docs"
    other = repo.path.parent / "other"
    git("commit", "--allow-empty", "-m", "Start")
    git("worktree", "add", linked)
    git("init", other)
    sessions = {
        "main": hooked_write(repo.path, "src/a.py"),
        "gone": hooked_write("/gone/src", "src/a.py", repo="fork/project"),
        "linked": imported_edit(repo.path, linked / "src/a.py"),
        "hooked-elsewhere": hooked_write(other, "src/a.py", repo="local/other"),
        "imported-elsewhere": imported_edit(other, "src/a.py"),
        "reader": scripts.call("Read", "read", paths=["src/a.py"], cwd=str(repo.path)),
        "denied": scripts.call("Edit", "edit", "denied", paths=["src/a.py"], cwd=str(repo.path)),
    }
    for name, steps in sessions.items():
        record_steps(repo, steps, stream=f"session/{name}")
    for folder, typed in ((repo.path / "docs", "../src/a.py"), (linked, "./src/a.py")):
        monkeypatch.chdir(folder)
        assert list(changers(typed)) == ["linked", "gone", "main"]


def test_the_newest_change_comes_first_and_an_erased_one_is_left_out(project):
    def edit(second):
        return scripts.timed(imported_edit(project.path, f"a{STEERING}.py"), second)

    new = record_steps(project, scripts.prompt("Fix."), edit(1), edit(9), stream="session/new")
    old = record_steps(project, edit(5), stream="session/old")
    listed = project.run("session", "--file", f"a{STEERING}.py", "--json").json
    assert [(each["id"], [change["seq"] for change in each["changes"]]) for each in listed] == [
        ("new", [new[4], new[2]]),
        ("old", [old[1]]),
    ]
    out = project.run("session", "--file", ".").out
    assert f"#{new[4]} #{new[2]}" in out and "Fix." in out and out.replace("\n", "").isprintable()
    redact(project, old[1], erase=False)
    assert list(changers(".")) == ["new"]
    assert project.run("session", "--file", "b.py").out == "No recorded session changed b.py.\n"
    assert "Leave out" in project.run("session", "new", "--file", "a.py", code=2).err


@pytest.mark.slow
def test_a_view_that_withholds_a_session_still_tells_that_it_changed_a_file(repo):
    seqs = record_steps(repo, hooked_write("/gone", "src/a.py"))
    remote = repo.path.parent / "remote.git"
    team = repo.path.parent / "team.toml"
    git("init", "--bare", remote)
    team.write_text(f"[ledgers]\n{repo.run('push', remote).out.splitlines()[-1]}\n")
    words = ("session", "--json", "--remote", remote, "--team", team, "--file")
    [found] = repo.run(*words, "src/a.py").json
    assert [change["seq"] for change in found["changes"]] == seqs[1:]
    assert repo.run(*words, "src/b.py").json == []
