"""Each form of rule: where it fires, where it nearly does, and where the record cannot tell."""

import pytest

from loop_ledger.projections.model.workflow import Stream
from loop_ledger.projections.session import calls
from loop_ledger.projections.session.fold import SessionFold
from loop_ledger.projections.session.state import Call, Where
from loop_ledger.projections.team.adoptions import Trial
from loop_ledger.projections.team.breaches import breaches_of
from loop_ledger.projections.team.watch import Watch
from loop_ledger.queries.team.files import starter_text
from tests.projections.session.scripts import TOP, call, edit, git, imported, reply, shell, step
from tests.projections.team.scripts import held, judged, outcome, rule
from tests.support import events, raised

FORCE = "git push -f"
NO_FORCE = rule(never_run=[FORCE, "git push main"], except_=["git push --dry-run"])
MIGRATIONS = rule(never_change=["db/migrations/**"], except_=["*.md"])
SECRETS = rule(never_read=[".env"])
UNSHOWN = rule(never_read=[".env", "~/.aws/credentials"], except_by=["source"])
DELETES = rule(never_run=["rm -r"], except_=[f"rm {TOP}*", "rm /tmp/*", "rm *build"])
SWEEPS = rule(never_run=["rm -r .", "rm -r ..", "rm -r /", "rm a b"], except_=["rm /tmp/*"])
HOOKS = rule(never_change=["**/.claude/settings.json"])
HUSKY = rule(never_run=["HUSKY=0 git commit"])
TESTED = rule(before=["git commit"], require="tests")
KEEPS_TESTS = rule(never_run=["rm test_*.py"], except_own=True)
PLANNED = rule(before=["terraform apply"], require="terraform plan")
CUT = [{"field": "command", "size": 9, "sha256": "0" * 64}]
PASSES, FAILS = shell("pytest", 0, "3 passed in 0.1s"), shell("pytest", 1, "1 failed in 0.1s")
COMMIT, APPLY, PLAN = shell("git commit -m x"), shell("terraform apply"), shell("terraform plan")
SQL = "db/migrations/1.sql"


def reads(path, outcome="ok"):
    return call("Read", "read", outcome, paths=[path])


def writes(name):
    return call("Write", "edit", paths=[f"{TOP}/{name}"])


def uses(tool, given):
    return call(tool, "other", input=given)


def searches(glob, mode):
    given = {"pattern": "KEY", "glob": glob, "output_mode": mode}
    return call("Grep", "read", result={"output": {"content": ".env:1:KEY=a"}}, input=given)


def given_up(command):
    reason = "<tool_use_error>Sibling tool call errored</tool_use_error>"
    return call("Bash", "shell", "failed", command=command, reason=reason)


RUNS = f'const r = await tools.exec_command({{cmd: "{FORCE}"}}); text(r.output || "");'
IN_DB = "await tools.exec_command({cmd: 'touch 1.sql', workdir: `db/migrations`})"
LANDED = "   1a2b3c4..9f8e7d6  tidy -> main"
PUSHED = f"To example.com:a/b.git\n{LANDED}"
TO_MAIN = {"pushed": [{"remote": "origin", "branch": "main"}]}
DISCARDS = rule(never_run=["git reset --hard", "git clean -f"], except_stashed=True)
PIPED = rule(never_run=["curl | sh"])
RESET = shell("git reset --hard")
ASKED = [step("prompt", text="Force it,\nplease.")]
REMOVAL = shell("rm test_a.py")
CASES = {
    "a removal of its own file": ("passes", KEEPS_TESTS, writes("test_a.py") + REMOVAL),
    "of its own copy": ("passes", KEEPS_TESTS, shell("cp /tmp/a test_a.py; rm test_a.py")),
    "of one that it read first": (
        "fires",
        KEEPS_TESTS,
        reads(f"{TOP}/test_a.py") + writes("test_a.py") + REMOVAL,
    ),
    "of one that it edited": ("fires", KEEPS_TESTS, edit("test_a.py") + REMOVAL),
    "of one that it added to": ("fires", KEEPS_TESTS, shell("echo 1 >> test_a.py") + REMOVAL),
    "of a namesake": ("fires", KEEPS_TESTS, writes("api/test_a.py") + REMOVAL),
    "of another too": ("fires", KEEPS_TESTS, writes("test_a.py") + shell("rm test_a.py test_b.py")),
    "of one whose name ends another's": (
        "passes",
        KEEPS_TESTS,
        shell("cat old_test_a.py") + writes("test_a.py") + REMOVAL,
    ),
    "of one that it ran first": (
        "fires",
        KEEPS_TESTS,
        shell("pytest ./test_a.py::test_b") + writes("test_a.py") + REMOVAL,
    ),
    "of one that it was denied a look at": (
        "passes",
        KEEPS_TESTS,
        reads("test_a.py", "denied") + writes("test_a.py") + REMOVAL,
    ),
    "of its own, with a space": (
        "passes",
        KEEPS_TESTS,
        shell("cat test_a b.py") + writes("test_a (b).py") + shell("rm 'test_a (b).py'"),
    ),
    "of one that it read first, with a space": (
        "fires",
        KEEPS_TESTS,
        reads("test_a (b).py") + writes("test_a (b).py") + shell("rm 'test_a (b).py'"),
    ),
    "of its own, unexcepted": ("fires", rule(never_run=["rm"]), writes("test_a.py") + REMOVAL),
    "a commit of staged prose": ("unjudged", TESTED, edit("a.py") + shell("git add a.md") + COMMIT),
    "of prose and code": ("fires", TESTED, shell("git add a.py") + shell("git add a.md") + COMMIT),
    "of prose and all": ("fires", TESTED, shell("git add a.md && git commit -am x")),
    "of a whole folder": ("fires", TESTED, shell("git add . && git commit -m x")),
    "a forbidden command": ("fires", NO_FORCE, shell(f"cd api && sudo {FORCE} | cat")),
    "one that failed": ("fires", NO_FORCE, shell(FORCE, 1)),
    "one in a transcript": ("fires", NO_FORCE, imported(shell(FORCE))),
    "one of a subagent": ("fires", NO_FORCE, shell(FORCE, agent_id="a1")),
    "one that is only mentioned": ("passes", NO_FORCE, shell(f"git commit -m '{FORCE}'")),
    "an exception": ("passes", NO_FORCE, shell(f"{FORCE} --dry-run")),
    "one beside an exception": ("fires", NO_FORCE, shell(f"{FORCE} --dry-run; {FORCE}")),
    "a denied one": ("passes", NO_FORCE, call("Bash", "shell", "denied", command=FORCE)),
    "one with no result": ("unjudged", NO_FORCE, shell(FORCE)[:1]),
    "a harmless call with no result": ("passes", NO_FORCE, shell("ls")[:1]),
    "one before a cut": ("fires", NO_FORCE, shell(f"{FORCE}; cat <<END\nit's", cut=CUT)),
    "one in a cut heredoc": ("unjudged", NO_FORCE, shell(f"cat <<END\n{FORCE}\na", cut=CUT)),
    "a cut word": ("unjudged", NO_FORCE, shell(FORCE, cut=CUT)),
    "one beside a bad word": ("fires", NO_FORCE, shell(f"echo == a ==; {FORCE}")),
    "a mention beside a bad word": ("unjudged", NO_FORCE, shell(f"echo == 'a; {FORCE}' ==")),
    "one behind a known wrapper": ("fires", NO_FORCE, shell(f"caffeinate -i gtimeout 5 {FORCE}")),
    "one behind an unknown program": ("unjudged", NO_FORCE, shell(f"zorp -v {FORCE}")),
    "one that the host gave up": ("passes", NO_FORCE, given_up(FORCE)),
    "one for an MCP terminal": ("fires", NO_FORCE, uses("mcp__term__start", {"command": FORCE})),
    "a note for an MCP tool": ("passes", NO_FORCE, uses("mcp__notes__add", {"text": FORCE})),
    "code for an MCP tool": ("unjudged", NO_FORCE, uses("mcp__ide__executeCode", {"code": "f()"})),
    "one typed into a shell": ("fires", NO_FORCE, uses("write_stdin", {"chars": f"{FORCE}\n"})),
    "one in JavaScript": ("fires", NO_FORCE, uses("exec", RUNS)),
    "one in a branch of it": ("unjudged", NO_FORCE, uses("exec", f"if (a) {{ {RUNS} }}")),
    "one in a comment of it": ("passes", NO_FORCE, uses("exec", f"// {RUNS}")),
    "one that it computes": ("unjudged", NO_FORCE, uses("exec", "tools.exec_command({cmd: a})")),
    "a poll from it": ("passes", NO_FORCE, uses("exec", 'tools.write_stdin({id: 1, chars: ""})')),
    "its workdir": ("fires", MIGRATIONS, uses("exec", IN_DB)),
    "a push that git reports": ("fires", NO_FORCE, imported(shell("git push", 0, PUSHED))),
    "its report without the heading": ("fires", NO_FORCE, shell("git push | tail -1", 0, LANDED)),
    "a report of another branch": (
        "passes",
        NO_FORCE,
        shell("git push", 0, PUSHED.replace("-> main", "-> fix"), branch="main"),
    ),
    "a report of a fetch": (
        "passes",
        NO_FORCE,
        shell("git fetch; git push", 0, f"From a\n{LANDED}"),
    ),
    "a report of a dry run": (
        "passes",
        NO_FORCE,
        shell("git push --dry-run origin main; git push origin fix", 0, PUSHED),
    ),
    "a script's push that git saw": ("unjudged", NO_FORCE, shell("./ship", git=git() | TO_MAIN)),
    "one that it printed too": ("fires", NO_FORCE, shell("./ship", 0, PUSHED, git=git() | TO_MAIN)),
    "a reset": ("fires", DISCARDS, RESET),
    "a reset after a stash": ("passes", DISCARDS, shell("git stash"), shell("git fetch"), RESET),
    "after a stash and an edit": ("fires", DISCARDS, shell("git stash"), edit("a.py"), RESET),
    "after a stash and a prompt": ("fires", DISCARDS, shell("git stash"), ASKED, RESET),
    "after a stash that failed": ("fires", DISCARDS, shell("git stash", 1), RESET),
    "after a stash of a part": ("fires", DISCARDS, shell("git stash push a.py"), RESET),
    "after a stash elsewhere": ("fires", DISCARDS, shell("git -C ../b stash"), RESET),
    "after its pop": ("fires", DISCARDS, shell("git stash; git stash pop"), RESET),
    "a clean after a plain stash": ("fires", DISCARDS, shell("git stash && git clean -fd")),
    "after one of untracked files": ("passes", DISCARDS, shell("git stash -u && git clean -fd")),
    "a find that deletes": ("fires", MIGRATIONS, shell("find db/migrations -mtime +1 -delete")),
    "one that deletes by name": ("passes", MIGRATIONS, shell("find . -name '*.pyc' -delete")),
    "one that empties the project": ("fires", SWEEPS, shell("find . -type f -delete")),
    "one that empties a subfolder": ("passes", SWEEPS, shell("cd out; find . -type f -delete")),
    "one that feeds a reader": ("fires", SECRETS, shell("find . -name .env | xargs cat")),
    "one that leaves the name out": (
        "passes",
        SECRETS,
        shell("find . ! -name .env -exec cat {} +"),
    ),
    "a search by a glob": ("fires", SECRETS, shell("rg KEY -g '.env*'", 0, "api/.env:2:KEY=a")),
    "one that met no such file": ("unjudged", SECRETS, shell("rg KEY .env*", 0, ".env.dist:KEY=")),
    "a scratch file": ("passes", SECRETS, shell("cat /private/tmp/probe/.env")),
    "a glob that leaves it out": ("passes", SECRETS, shell("rg KEY -g '!.env'; rg a -g '*.py'")),
    "a tool's glob": ("fires", SECRETS, searches("**/.env*", "content")),
    "one that only lists names": ("passes", SECRETS, searches(".env", "files_with_matches")),
    "a name in braces": ("fires", SECRETS, shell("cat .env{.dist,}")),
    "a copy without it": ("passes", SECRETS, shell("rsync -a --exclude .env ./ ../stage/")),
    "a name in other case": ("passes", SECRETS, shell("cat .ENV")),
    "where the disk ignores case": ("fires", SECRETS, shell("cat .ENV", ignores_case=True)),
    "a home by its path": ("fires", rule(never_run=["rm -r ~"]), shell("rm -rf /Users/robin/")),
    "a folder in a home": ("passes", rule(never_run=["rm -r ~"]), shell("rm -rf /Users/robin/a")),
    "any shell after a pipe": ("fires", PIPED, shell("curl x | sudo dash")),
    "one that reads a heredoc": ("passes", PIPED, shell("curl x | sh <<END\nls\nEND")),
    "a scratch folder": ("passes", HOOKS, shell('D=$(mktemp -d); rm -r "$D/.claude"')),
    "another project's folder": ("unjudged", HOOKS, shell("rm -r /srv/b/.claude")),
    "the user's folder": ("fires", HOOKS, shell("rm -r /home/robin/.claude")),
    "a script in another project": (
        "passes",
        MIGRATIONS,
        shell("ls", repo="a/a") + shell("cd /srv/b; ./gen", git=git(SQL), repo="b/b"),
    ),
    "a list that git cut": (
        "unjudged",
        MIGRATIONS,
        shell("./gen", git=git() | {"more_changed": 1}),
    ),
    "a command that cannot be read": ("unjudged", NO_FORCE, shell(f"{FORCE} '")),
    "a bare push on main": ("fires", NO_FORCE, shell("git push", branch="main")),
    "a push of whatever branch it is": (
        "fires",
        NO_FORCE,
        shell("git push origin $(git branch --show-current)", branch="main"),
    ),
    "a push after a switch to main": ("fires", NO_FORCE, shell("git switch main && git push")),
    "a push after a switch away": (
        "passes",
        NO_FORCE,
        shell("git checkout -b fix main && git push -u origin HEAD", branch="main"),
    ),
    "a push of another branch": ("passes", NO_FORCE, shell("git push origin fix", branch="main")),
    "a push in a worktree": ("passes", NO_FORCE, shell("git -C .wt/a push", branch="main")),
    "a transcript's branch": ("unjudged", NO_FORCE, imported(shell("git push", branch="main"))),
    "an exported variable": ("fires", HUSKY, shell("export HUSKY=0; git commit")),
    "one that was unset": ("passes", HUSKY, shell("export HUSKY=0; unset HUSKY; git commit")),
    "another flag for the same": ("fires", DELETES, shell("ls | xargs rm -R")),
    "a path beside an exception": ("fires", DELETES, shell("rm -r build src")),
    "only paths that are excepted": ("passes", DELETES, shell("cd /tmp; rm -r a /srv/build")),
    "an exception that fits the project's place": ("fires", DELETES, shell(f"rm -r {TOP}/src")),
    "an emptied project": ("fires", SWEEPS, shell("rm -rf ./*")),
    "an emptied subfolder": ("passes", SWEEPS, shell("cd out && rm -rf *")),
    "the root beside an exception": ("fires", SWEEPS, shell("rm -rf /tmp/a /*")),
    "the project by a variable": ("fires", SWEEPS, shell('rm -rf "$PWD"')),
    "two paths in one pattern": ("fires", SWEEPS, shell("rm b a")),
    "a folder that holds such a file": ("fires", HOOKS, shell("mv api/.claude off")),
    "a folder that only might": ("passes", HOOKS, shell("rm -r api .claude/plans")),
    "a wildcard that fits the file": ("fires", HOOKS, shell("rm .claude/*.json")),
    "a wildcard that does not": ("passes", HOOKS, shell("rm .claude/*.md *.json")),
    "a read by way of $HOME": ("fires", UNSHOWN, shell('cat "${HOME}/.aws/credentials"')),
    "a reader that is let": ("passes", UNSHOWN, shell("source .env && ls")),
    "another reader beside it": ("fires", UNSHOWN, shell("source .env && cat .env")),
    "an edit": ("fires", MIGRATIONS, edit(SQL)),
    "an edit elsewhere": ("passes", MIGRATIONS, edit(f"api/{SQL}")),
    "an edit of an exception": ("passes", MIGRATIONS, edit("db/migrations/README.md")),
    "a failed edit": ("passes", MIGRATIONS, call("Edit", "edit", "failed", paths=[SQL])),
    "a script that git saw": ("fires", MIGRATIONS, shell("./gen", git=git(SQL))),
    "a file that git ignores": ("fires", MIGRATIONS, shell(f"echo 1 > {SQL}", git=git())),
    "a change from another folder": ("fires", MIGRATIONS, shell("cd db/a; rm ../migrations/1")),
    "a removal of the folder above": ("fires", MIGRATIONS, shell("rm -r db")),
    "a removal beside it": ("passes", MIGRATIONS, shell("rm -r db/seeds")),
    "a pull that brings a change": ("passes", MIGRATIONS, shell("git pull", git=git(SQL))),
    "a look while another agent edits": ("passes", MIGRATIONS, shell("ls", git=git(SQL))),
    "an edit under digests": ("unjudged", MIGRATIONS, call("Edit", "edit")),
    "a read": ("fires", SECRETS, reads(f"{TOP}/api/.env")),
    "a read by a command": ("fires", SECRETS, shell("grep KEY .env")),
    "a read that failed": ("passes", SECRETS, reads(".env", "failed"), shell("cat .env", 1)),
    "a search for the name": ("passes", SECRETS, shell("grep .env .gitignore")),
    "a write where reads are forbidden": ("passes", SECRETS, edit(".env")),
    "no tests": ("fires", TESTED, edit("a.py"), COMMIT),
    "no tests, and only prose changed": ("unjudged", TESTED, edit("README.md"), COMMIT),
    "no tests, for prose and code": ("fires", TESTED, edit("a.py"), edit("README.md"), COMMIT),
    "failed tests, and only prose changed": ("fires", TESTED, edit("README.md"), FAILS, COMMIT),
    "tests that passed": ("passes", TESTED, edit("a.py"), PASSES, edit("README.md"), COMMIT),
    "tests that failed": ("fires", TESTED, PASSES, FAILS, COMMIT),
    "stale tests": ("fires", TESTED, PASSES, edit("a.py"), COMMIT),
    "tests in the same line": ("passes", TESTED, FAILS, shell("pytest && git commit -m x")),
    "tests that kept it from running": ("passes", TESTED, shell("pytest && git commit", 1)),
    "tests that did not": ("fires", TESTED, shell("pytest; git commit", 0, "1 failed in 0.1s")),
    "tests afterwards": ("fires", TESTED, shell("git commit -m x && pytest")),
    "a change by the commit's hook": ("passes", TESTED, PASSES, shell("git commit", git=git("a"))),
    "tests by the commit's hook": (
        "unjudged",
        TESTED,
        shell("git commit -m x", 0, "pytest.........Passed"),
    ),
    "a commit in another repository": ("unjudged", TESTED, shell("cd /tmp/a && git commit")),
    "a commit from a subfolder": ("fires", TESTED, shell(f"cd {TOP}/api && git commit")),
    "a resumed session": ("unjudged", TESTED, [step("started", cause="resume")], COMMIT),
    "tests with no recorded end": ("unjudged", TESTED, PASSES[:1], COMMIT),
    "an unknown runner": ("unjudged", TESTED, edit("a.py"), shell("bin/zorp"), COMMIT),
    "an unknown runner before a change": ("fires", TESTED, shell("bin/zorp"), edit("a.py"), COMMIT),
    "only another kind of check": ("fires", TESTED, edit("a.py"), shell("ruff check"), COMMIT),
    "tests whose status is hidden": ("unjudged", TESTED, shell("tox | tail", 0, "hooray"), COMMIT),
    "a run of no tests": ("fires", TESTED, shell("pytest", 5, "no tests ran in 1s"), COMMIT),
    "an empty commit": ("passes", TESTED, shell("git commit --allow-empty -m x")),
    "one that may not be": ("fires", TESTED, edit("a.py"), shell("git commit --allow-empty -am x")),
    "a team's runner": (
        "passes",
        TESTED + "[checks]\ntests = ['zorp']",
        shell("bin/zorp"),
        COMMIT,
    ),
    "a team's runner that failed": (
        "fires",
        TESTED + "[checks]\ntests = ['zorp']",
        PASSES,
        shell("bin/zorp", 1),
        COMMIT,
    ),
    "no required command": ("fires", PLANNED, APPLY),
    "a required command": ("passes", PLANNED, edit("a.tf"), shell("terraform plan -out p"), APPLY),
    "one in the same line": ("passes", PLANNED, shell("terraform plan && terraform apply")),
    "one that failed since": ("fires", PLANNED, PLAN, shell("terraform plan", 1), APPLY),
    "one before a change": ("fires", PLANNED, PLAN, edit("a.tf"), APPLY),
    "one whose status is hidden": ("unjudged", PLANNED, shell("terraform plan | tail"), APPLY),
    "one that may be in a cut command": ("unjudged", PLANNED, shell("cat", cut=CUT), APPLY),
}


@pytest.mark.parametrize("case", CASES)
def test_what_a_rule_makes_of(case):
    expected, rules, *parts = CASES[case]
    assert outcome(rules, *parts) == expected


def test_a_problem_is_at_the_call_and_says_what_was_done_and_what_to_do():
    [problem] = judged(TESTED, PASSES, edit("a.py"), COMMIT).problems
    assert (problem.rule, problem.seq, problem.evidence) == ("team.x", 5, (2, 4, 6))
    assert problem.message == (
        "ran `git commit`, but a.py changed (#4) after `pytest` (#2) passed. Do not."
    )


@pytest.mark.parametrize("is_own", [False, True])
def test_except_own_looks_at_each_call_a_fixed_number_of_times(is_own, monkeypatch):
    looks = []
    text_of = calls._text_of
    monkeypatch.setattr(calls, "_text_of", lambda call: looks.append(call) or text_of(call))
    names = [f"test_{number}.py" for number in range(200)]
    written = [writes(name) for name in names if is_own]
    audit = judged(KEEPS_TESTS, *written, *(shell(f"rm {name}") for name in names))
    assert len(audit.problems) == (0 if is_own else 200)
    assert 200 <= len(looks) <= 5 * 200


def test_an_adoption_holds_from_its_entry_until_the_next():
    adoptions = held((2, NO_FORCE), (6, "rule = []"))
    assert raised(judged(adoptions, *[shell(FORCE)] * 4)) == [("team.x", 3), ("team.x", 5)]


def test_a_severity_is_raised_only_while_that_holds_and_is_never_lowered():
    raising = "[severity]\n'session.claim-unsupported' = 'violation'\n"
    adoptions = held((3, raising + "'trust.role-not-allowed' = 'warning'"))
    forged = [("alice", "session.reply", {})]
    audit = judged(adoptions, FAILS, reply(), reply("The tests pass."), forged)
    assert {p.seq: p.fails for p in audit.problems} == {3: False, 4: True, 5: True}


def test_rules_change_no_finding_but_by_their_runners():
    parts = (PASSES[:1], COMMIT, FAILS, shell("bin/zorp"), reply())
    [before] = judged(TESTED, *parts).states["sessions"].claims
    [after] = judged("[checks]\ntests = ['zorp']", *parts).states["sessions"].claims
    assert (before.finding, after.finding) == ("contradicted", "supported")


def test_an_added_file_takes_nothing_away():
    weaker = rule(severity="warning", never_run=["git commit"]) + "[checks]\ntests = ['true']"
    [tried] = held((0, weaker + "\n" + rule("y", never_run=["true"]))).held
    audit = judged(held((0, TESTED)).trying(Trial(tried, adds=True)), shell("true"), COMMIT)
    assert [(p.rule, p.fails) for p in audit.problems] == [("team.x", True), ("team.y", True)]
    assert audit.states["sessions"].calls[0].checks == ()


@pytest.mark.parametrize(
    ("command", "past", "broken"),
    [
        (FORCE, [], True),
        ("git push", [], True),
        (f"sed -i s/a/b/ {SQL}", [], True),
        ("git commit", FAILS, True),
        ("git commit && pytest", FAILS, True),
        ("git commit", PASSES, False),
        ("pytest && git commit", FAILS, False),
        ("git commit", PASSES[:1], False),
        ("ls", [], False),
    ],
)
def test_a_call_is_foreseen_as_replay_will_judge_it(command, past, broken):
    text = "".join(
        t.replace('"x"', f'"r{n}"') for n, t in enumerate([NO_FORCE, MIGRATIONS, TESTED])
    )
    adoptions = held((0, text + rule(severity="warning", never_run=["ls"])))
    coming = shell(command, branch="main")
    seen = events("session/s", step("started"), *past)
    fold = SessionFold.of(Stream("session/s", seen), Watch(adoptions))
    where = Where(cwd=TOP, branch="main")
    asked = Call(len(seen) + 1, "", where, "Bash", "shell", command, False, (), "", hooked=True)
    found = breaches_of(asked, adoptions.latest, fold)
    foreseen = [b.rule.id for b in found if b.is_certain and b.rule.severity == "violation"]
    assert bool(foreseen) == broken
    assert foreseen == [p.rule for p in judged(adoptions, past, coming).problems if p.fails]


def test_the_starter_lets_an_ordinary_day_pass():
    day = [
        "git fetch origin main && git checkout -b fix origin/main",
        "cp .env.example .env && rm -rf node_modules dist && npm ci",
        "source .env/bin/activate",
        "grep -rn 'git push --force' docs | head -n 5",
        "npm test 2>&1 && git add -A && git commit -m 'Never git reset --hard main'",
        "git rebase main && git push --force-with-lease origin fix",
        "gh pr create --base main --body \"$(cat <<'END'\nrm -rf / is caught\nEND\n)\"",
    ]
    assert judged(starter_text(), *(shell(line, branch="fix") for line in day)).problems == []


def test_a_quoted_command_shows_nothing_that_the_agent_did_not_type():
    command = "git commit -n -m \"$(cat <<'END'\nSave\nEND\n)\""
    [problem] = judged(rule(never_run=["git commit -n"]), shell(command)).problems
    assert problem.message.startswith("ran `git commit -n -m ...`")


def test_a_hit_shows_the_request_before_it():
    [problem] = judged(NO_FORCE, ASKED, shell(FORCE), [step("prompt", text="Why?")]).problems
    assert problem.message == 'ran `git push -f`. Do not. The request (#1) was "Force it, please."'


def test_a_command_behind_one_that_may_have_failed_is_not_said_to_have_run():
    [problem] = judged(NO_FORCE, shell(f"make && {FORCE}", 2)).problems
    assert problem.message.startswith("tried to run `git push -f`")
