"""Who wrote a change, with hooks around commands that really run."""

import os

import msgspec
import pytest

from ledger.errors import InputError
from loop_ledger.projections.session.authorship import Authorship
from loop_ledger.queries.commits.attribution import attribute
from loop_ledger.queries.git.repository import Repository
from loop_ledger.queries.origins import Origin
from tests.commands.workflows.agents import RIGHT, WRONG, Agent, open_shop, sh

pytestmark = pytest.mark.slow

A = ["session/a"]
COMMIT = "git add -A && git commit -qm 'By hand'"
RULES = """
[[rule]]
id = "migrations"
severity = "violation"
message = "A human must accept it."
never_change = ["migrations/**"]

[[rule]]
id = "no-whoami"
severity = "violation"
message = "Do not ask."
never_run = ["whoami"]
"""


@pytest.fixture
def alice(project):
    open_shop()
    return Agent(project, "a")


@pytest.fixture
def ruled(alice, tmp_path):
    (tmp_path / "rules.toml").write_text(RULES)
    alice.project.run("rules", "adopt", tmp_path / "rules.toml", "--as", "owner")
    sh("git switch -q main")
    return alice


def change(base="main", head="HEAD", folder=".", **more):
    git = Repository(os.path.abspath(folder), 60)
    ids = sh(f"git -C {folder} rev-parse {base} {head}").split()
    return Origin().ask(lambda histories: attribute(git, *ids, histories, **more))


def held(*span, **more):
    return [each.problem.rule for each in change(*span, **more).violations]


def test_a_persons_commit_leads_to_the_calls_that_wrote_it(alice):
    alice.hook("UserPromptSubmit", prompt="Add the tax")
    alice.write("tax.py", "RATE = 2\n")
    alice.run("rm test_cart.py; touch __init__.py")
    alice.write("later.py", "LATER = 1\n")
    sh("echo mine > own.py && git add -A && git reset -q later.py && git commit -qm Tax")
    found = change()
    assert found.files == {"__init__.py": A, "own.py": [], "tax.py": A, "test_cart.py": A}
    assert [each.sessions for each in found.commits] == [A]
    [session] = found.sessions
    assert (session.host, session.person, session.calls) == ("claude-code", "dev@example.com", 3)
    first = session.prompt_seq
    assert (session.seqs, session.until) == ([first + 2, first + 4], first + 5)


def test_it_survives_a_squash_a_deleted_branch_and_a_fresh_clone(alice):
    alice.commit("tax.py", "RATE = 2\n")
    Agent(alice.project, "b").write("fee.py", "FEE = 1\n")
    sh(f"echo 1 > own.py && {COMMIT} && git switch -q main && echo 1 > far.py && {COMMIT}")
    sh("git merge -q --squash work && git commit -qm Squash && git push -q origin main")
    sh("git clone -q --no-local ../shop.git ../fork")
    there = change("main~", folder="../fork")
    assert there.files == {"fee.py": ["session/b"], "own.py": [], "tax.py": A}
    assert there == change("main~")


def test_a_file_that_a_person_changed_last_is_unknown_whoever_commits_it(alice):
    alice.commit("tax.py", "RATE = 2\n")
    sh("echo 'RATE = 3' > tax.py")
    alice.run("git commit -qam Three")
    assert change().files == {"tax.py": []}
    Agent(alice.project, "b").commit("tax.py", "RATE = 4\n")
    assert change().files == {"tax.py": [*A, "session/b"]}


@pytest.mark.parametrize("update", ["git rebase -q main", "git merge -q --no-edit main"])
def test_a_file_that_git_merged_keeps_its_session(alice, update):
    sh(f"git switch -q main && seq 30 > n && {COMMIT} && git switch -qC work")
    alice.run("sed -i s/^3$/three/ n && git commit -qam Three")
    sh("git switch -q main")
    Agent(alice.project, "b").run(
        "sed -i s/^28$/x/ n && echo 1 > far && git add . && git commit -qm x"
    )
    sh(f"git switch -q work && {update}")
    found = change()
    assert found.files == {"n": A}
    assert [each.stream for each in found.sessions] == A


def test_an_empty_file_and_a_return_to_earlier_content_link_nothing(alice):
    alice.write("empty.py", "")
    sh(COMMIT)
    assert change().sessions == []
    alice.write("cart.py", WRONG)
    sh(f"{COMMIT} && echo 1 > cart.py && {COMMIT} && echo 2 > cart.py && {COMMIT}")
    sh(f"git checkout -q HEAD~2 cart.py && {COMMIT}")
    assert change("HEAD~").sessions == []
    assert [bool(each.sessions) for each in change().commits] == [False, False, False, True, False]
    Agent(alice.project, "b").write("cart.py", RIGHT)
    rows = alice.project.run("commits", "--json").json
    assert [row["sessions"] for row in rows] == [[], [], [], A, [], []]


def test_of_two_that_wrote_the_same_the_one_on_the_branch_or_that_committed_counts(alice):
    sh("git switch -qc other")
    Agent(alice.project, "b").write("tax.py", "RATE = 2\n")
    sh("rm tax.py && git switch -q work")
    alice.write("tax.py", "RATE = 2\n")
    sh(COMMIT)
    assert change().files == {"tax.py": [*A, "session/b"]}
    assert change(branches=["work"]).files == {"tax.py": A}
    alice.run("git commit -q --amend -m Mine")
    assert change().files == {"tax.py": A}
    assert alice.project.run("commits", "--json").json[0]["sessions"] == A


def test_the_same_content_in_another_repository_links_nothing(alice):
    alice.write("tax.py", "RATE = 2\n")
    sh("git init -q ../other && cd ../other && git commit -q --allow-empty -m Other")
    sh(f"cp tax.py ../other && cd ../other && {COMMIT}")
    assert change("HEAD~", folder="../other").files == {"tax.py": []}


@pytest.mark.parametrize("enter", ["cd ../side", 'D=../side; cd "$D"', "cd ..; pushd side"])
def test_a_commit_in_a_worktree_that_the_call_enters_is_its_own(alice, enter):
    sh("git worktree add -q -b side ../side && git worktree add -q -b theirs ../theirs")
    alice.run(f"git status -s; {enter} && echo 2 >> cart.py && git commit -qam Side")
    assert change(head="side").files == {"cart.py": A}
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "call"}
    alice.hook("PreToolUse", **call)
    sh("git -C ../theirs commit -q --allow-empty -m Theirs")
    alice.hook("PostToolUse", **call, tool_response={"stdout": ""})
    assert change(head="theirs").sessions == []


def test_a_violation_holds_what_that_call_wrote_and_nothing_later(ruled):
    ruled.write("migrations/1.sql", "drop table t;\n")
    sh(f"git switch -qc drop && {COMMIT} && git switch -q main")
    ruled.write("tax.py", "RATE = 2\n")
    sh(f"git switch -qc tax && {COMMIT}")
    assert held(head="drop") == ["team.migrations"]
    assert held(head="tax", branches=["tax"]) == []
    assert held(head="tax", branches=["main"]) == ["team.migrations"]
    seq = change(head="drop").violations[0].problem.seq
    ruled.project.run("waive", "team.migrations", "--seq", seq, "--reason", "Yes", "--as", "owner")
    assert held(head="drop") == []


def test_a_violation_that_wrote_nothing_holds_what_came_next_through_further_edits(ruled):
    ruled.write("before.py", "1\n")
    sh(f"git switch -qc before && {COMMIT} && git switch -q main")
    ruled.run("whoami")
    ruled.run("echo 1 > .coverage")
    sh("rm .coverage")
    ruled.write("tax.py", "RATE = 2\n")
    ruled.write("tax.py", "RATE = 3\n")
    sh(f"git switch -qc next && {COMMIT}")
    ruled.write("tax.py", "RATE = 4\n")
    sh(f"git switch -qc later && {COMMIT}")
    assert held(head="next") == ["team.no-whoami"]
    assert held(head="before") == held("next", "later") == []


def test_a_violation_during_a_rebase_holds_its_branch(ruled):
    sh(f"echo 1 > cart.py && {COMMIT} && git switch -q work && echo 2 > cart.py && {COMMIT}")
    sh("! git rebase -q main")
    ruled.run("whoami")
    sh("echo 3 > cart.py && git add . && GIT_EDITOR=true git rebase --continue")
    assert held(branches=["work"]) == ["team.no-whoami"]


def test_a_shallow_clone_is_read_only_as_far_as_it_goes(alice):
    alice.commit("tax.py", "RATE = 2\n")
    alice.push("fee.py", "FEE = 1\n")
    sh("git clone -q --no-local --depth=2 --no-single-branch -b work ../shop.git ../ci")
    assert change("HEAD~", folder="../ci").files == {"fee.py": A}
    with pytest.raises(InputError, match="shallow"):
        change("origin/main", folder="../ci")


def test_files_that_a_hook_did_not_list_are_counted(alice):
    alice.run("for n in $(seq 502); do echo $n > $n.py; done")
    sh(COMMIT)
    found = change()
    assert sum(map(bool, found.files.values())) == 500
    assert found.not_checked[0].startswith("Who wrote 2 files:")


def test_the_fact_holds_no_prompt_command_or_file_name(alice):
    alice.hook("UserPromptSubmit", prompt="zebra")
    alice.run("echo zebra | tee zebra.py")
    [fact] = Origin().ask(lambda histories: histories[None].judgement.facts(Authorship))
    assert fact.writes and b"zebra" not in msgspec.json.encode(fact)
