import os
import subprocess
from pathlib import Path

import pytest

from ledger.vocabulary.worktree import Push
from loop_ledger.queries.git import activity, snapshots
from loop_ledger.queries.git.commits import content_of, describe
from loop_ledger.queries.git.merges import fingerprint
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import NotKnownError, Repository
from tests.projections.cross.stories import covers


def sh(script):
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def during(script):
    before = snapshots.take(Repository(os.getcwd(), 60))
    sh(script)
    git = Repository(os.getcwd(), 60)
    return activity.since(git, before, snapshots.take(git), script)


@pytest.fixture(autouse=True)
def shop():
    (Path.home() / ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
    sh("""git init -qb main; git init -qb main --bare ../shop.git; git remote add origin ../shop.git
        mkdir src; echo 1 > a; echo 1 > src/b; echo '*.log' > .gitignore
        git add .; git commit -qm Start; git push -qu origin main""")


@pytest.mark.parametrize(
    ("earlier", "script", "changed"),
    [
        ("", "touch a; echo x > out.log; chmod +x src/b", []),
        ("", "echo 2 > a; rm src/b; echo > 'né w'; ln -s a link", ["a", "link", "né w", "src/b"]),
        ("echo 2 > a; echo 1 > new", "git add .; git commit -qm x", []),
        ("echo 2 > a", "echo 3 > a", ["a"]),
        ("echo 2 > a; echo 1 > new", "git stash -qu", ["a", "new"]),
        ("", "echo 2 > a; git commit -qam x", ["a"]),
        ("echo 2 > a; git commit -qam x", "git reset -q HEAD~; git rm -q --cached src/b", []),
        ("echo 2 > a; git commit -qam x", "git checkout -q HEAD~", ["a"]),
        ("", "git checkout -q --orphan other", []),
        ("", "git mv a c", ["a", "c"]),
        (
            "git switch -qc x; echo 2 > a; git commit -qam x; git switch -q -; echo 3 > a",
            "git commit -qam y; ! git merge x",
            ["a"],
        ),
    ],
)
def test_a_file_has_changed_only_if_its_content_has(earlier, script, changed):
    sh(earlier)
    seen = during(script)
    assert (seen.changed, seen.unknown) == (changed, None)


def test_a_run_covers_a_commit_of_its_content_made_before_or_after():
    start = content_of("HEAD")
    sh("git config core.autocrlf true; printf '2\\r\\n' > a; rm src/b; ln -s a link")
    sh("echo > one; echo > two; echo > stray.md; touch .bashrc")
    run = during("echo > made-by-the-run.log")
    sh("git add a src one link; git commit -qm x; git add two; git commit -qm y")
    assert covers(run, content_of("HEAD")) is covers(during("true"), content_of("HEAD")) is True
    assert covers(run, content_of("HEAD~")) is False  # It lacks `two`, which was there.
    sh("echo 2 > stray; git add stray; git commit -qm z")
    assert covers(run, content_of("HEAD")) is covers(run, start) is False
    assert content_of("HEAD~3") == start and content_of("nothing") is None


def test_a_submodule_with_changes_covers_no_commit():
    sh("git -c protocol.file.allow=always submodule -q add $PWD/../shop.git lib; git commit -qm x")
    assert covers(during("true"), content_of("HEAD")) is True
    assert during("echo 2 > lib/a").changed == during("echo 3 > lib/a").changed == ["lib"]
    assert covers(during("true"), content_of("HEAD")) is False


def test_too_many_untracked_files_leave_coverage_open_and_changes_exact(monkeypatch):
    monkeypatch.setattr(snapshots, "_AT_ONCE", 2)
    sh("for n in 1 2 3 4; do echo $n > new$n; done")
    run = during("true")
    assert during("git add .; git commit -qm x").changed == []
    assert covers(run, content_of("HEAD")) is None


def test_commits_made_and_pushed_are_told_from_those_fetched():
    sh("git clone -q ../shop.git ../other; cd ../other; echo > c; git add c; git commit -qm Theirs")
    sh("git -C ../other push -q")
    pulled = during("git pull -q")
    assert (pulled.changed, pulled.commits, pulled.pushed) == (["c"], [], [])
    seen = during("echo 2 > a; git commit -qam Ours; git push -q; git push -q origin main:x/y")
    [commit], head = seen.commits, sh("git rev-parse HEAD")
    assert [commit] == describe(Repository(".", 60), [head])
    assert (commit.sha, commit.subject, commit.parents) == (head, "Ours", [pulled.head])
    assert commit.tree == sh("git rev-parse HEAD^{tree}")
    assert commit.patch_id == sh("git show | git patch-id --verbatim").split()[0]
    assert sorted(seen.pushed, key=lambda push: push.branch) == [
        Push("origin", "main", pulled.head, head),
        Push("origin", "x/y", None, head),
    ]
    assert during("git push -q origin :x/y").pushed == [Push("origin", "x/y", head, None)]


def test_a_squash_has_the_patch_id_of_its_whole_branch():
    sh("git switch -qc x; echo 2 > a; git commit -qam 1; echo 3 > a; git commit -qam 2")
    sh("git switch -q main; echo > c; git add c; git commit -qm Moved")
    [squash] = during("git merge -q --squash x; git commit -qm Squash").commits
    head, last, start = sh("git rev-parse x x~ x~2").split()
    assert squash.patch_id == fingerprint(head, start).patch_id != fingerprint(head, last).patch_id


def test_nothing_in_the_repository_is_written_or_locked():
    def listing():
        return {path: path.stat().st_mtime_ns for path in Path(".git").rglob("*")}

    sh("touch -d 2001-01-01 src/b; echo 2 > a; echo > new; touch .git/index.lock")
    before = listing()
    assert during("echo 3 > a").changed == ["a"]
    assert listing() == before


@pytest.mark.parametrize("where", [".", "lib"])
def test_a_filter_in_the_repositorys_own_settings_is_not_run(where):
    sh("git -c protocol.file.allow=always submodule -q add $PWD/../shop.git lib; git commit -qm x")
    sh(f"""cd {where}; echo '* filter=x' > .gitattributes; git config filter.x.required true
        git config filter.x.clean 'touch ~/ran; cat'""")
    assert during(f"echo 2 > {where}/a").changed == ["a" if where == "." else "lib"]
    assert not (Path.home() / "ran").exists()
    sh("git diff")
    assert (Path.home() / "ran").exists()


def test_past_the_time_limit_nothing_is_known():
    with pytest.raises(NotKnownError, match="took over"):
        snapshots.take(Repository(os.getcwd(), 0))


def test_a_linked_worktree_has_its_own_branch_and_the_url_stays_out():
    sh("git remote set-url origin https://me:pw@example.com/acme/shop; git worktree add -q ../x")
    expected = {"person": "dev@example.com", "repo": "acme/shop", "branch": "x"}
    assert identity_of(os.path.abspath("../x")) == expected


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_a_check_sees_an_edit_that_git_was_told_to_overlook(flag):
    def content():
        return snapshots.take(Repository(os.getcwd(), 60), is_for_check=True).files.content

    clean = content()
    sh(f"git update-index {flag} a src/b")
    assert content() == clean
    sh("echo 2 > src/b")
    hidden = content()
    sh(f"git update-index --no-{flag[2:]} src/b && git commit -qam Edit")
    assert hidden == content_of("HEAD") != clean
