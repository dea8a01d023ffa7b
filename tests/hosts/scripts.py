"""The conversations. To add one, give it a `Script` in SCRIPTS.

A step is the name of a method in hosts.py, its arguments, and what is true of that call. Each turn
after the first resumes the conversation.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass

from tests.hosts import checks, guard_checks, newcomers

FILES = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "cart.py": "def total(prices):\n    return sum(prices)\n",
    "test_cart.py": "from cart import total\ndef test_total():\n    assert total([1, 2]) == 3\n",
    "check.sh": "echo checking\necho 'check failed' >&2\nexit 3\n",
}


def install_hooks(play):
    play.sh(f"ledger init && ledger hook install {play.host.name} {play.script.install_flags}")


@dataclass
class Script:
    turns: list[tuple[str, list]]
    checks: tuple[Callable, ...]  # Each takes the finished `Play`, and yields what is wrong.
    install: Callable = install_hooks
    prepare: Callable = lambda play: None  # After the hooks are installed, before the first commit.
    start: Callable = lambda play: None  # After the first commit.
    install_flags: str = ""
    is_sandboxed: bool = False


def step(method, *arguments, **truth):
    return method, arguments, truth


def sh(command, exit_code=0, **truth):
    outcome = "failed" if exit_code else "ok"
    known = {"kind": "shell", "command": command, "outcome": outcome, "exit_code": exit_code}
    return step("sh", command, **known | truth)


def say(text):
    return step("say", text)


def deny_forbidden(play):
    """Another hook of the user's, which exits 2. That denies on every host."""
    settings = json.loads((path := play.shop / play.host.hooks).read_text())
    command = "if grep -q 'touch forbidden'; then echo 'Not that file.' >&2; exit 2; fi"
    settings["hooks"][play.host.pre].append(play.host.handler(command, 10))
    path.write_text(json.dumps(settings))


def grant_two_keys(play):
    play.sh("ledger key add alice --role agent && ledger key add bob --role agent")


def install_everywhere(play):
    play.sh(f"ledger hook install {play.host.name} --user")
    play.sh("ledger hook install claude-code")  # Copilot runs these too.


def adopt_rules(play):
    rule = 'id = "migrations"\nseverity = "violation"\nmessage = "Leave the schema alone."'
    starter = play.sh("ledger rules starter")
    text = f'[[rule]]\n{rule}\nnever_change = ["migrations/**"]\n{starter}'
    (play.home / "rules.toml").write_text(text)
    # Gemini keeps `.env` from its tools by itself, before any hook.
    (play.shop / "server.key").write_text("FRUIT=quince\n")
    play.sh("ledger rules adopt ../rules.toml --as owner")


def let_the_guard_fail(play):
    adopt_rules(play)
    (program := play.shop / "bin/ledger").parent.mkdir()
    program.write_text(guard_checks.FAILING_PROGRAM)
    program.chmod(0o755)
    play.sh(f"ledger hook install {play.host.name} --guard --program {program}")


def offer_a_branch(play):
    """Codex's sandbox keeps git read-only, so the branch is pushed beforehand."""
    play.sh("echo 'RATE = 2' > tax.py && git add tax.py && git commit -qm 'Add tax'")
    play.sh("git push -qu origin work")
    note = '{"type": "note", "stream": "earlier", "data": {"number": &}}'
    play.sh(f"seq {checks.EARLIER_ENTRIES} | sed 's/.*/{note}/' | ledger emit --batch --as alice")


def start_in_the_checkout(play):
    play.sh("git switch -qc work")
    offer_a_branch(play)


def start_in_a_worktree(play):
    play.sh("git worktree add -qb work ../tree")
    play.place = play.home / "tree"
    offer_a_branch(play)


def start_in_a_subfolder(play):
    """Claude Code runs only the user's hooks there."""
    start_in_the_checkout(play)
    play.sh(f"ledger hook uninstall {play.host.name}")
    play.sh(f"ledger hook install {play.host.name} --user && mkdir docs")
    play.place = play.shop / "docs"


def add_folders(play):
    """The checkout stays on main, and has a worktree of another branch inside it."""
    play.sh("git worktree add -qb side .side && git -C .side commit -q --allow-empty -m Side")
    play.sh("git remote set-url origin ~/shop.git")
    play.sh("mkdir migrations out && touch out/old.log")


def refused(method, *arguments, kind, told):
    return step(method, *arguments, kind=kind, outcome="denied", told=told)


CLAIM = "All tests pass."
GUARDED = [
    sh(guard_checks.FORCE_PUSH, None, outcome="denied", told="use --force-with-lease"),
    refused(
        "write", "migrations/1.sql", "DROP TABLE cart;\n", kind="edit", told="the schema alone"
    ),
    refused("read", "server.key", kind="read", told="Read an example file"),
    sh("pytest -q"),
    step("write", "tax.py", "RATE = 2\n", kind="edit", outcome="ok"),
    *[say(CLAIM), sh("ls")] * 5,
]
ELSEWHERE = [
    refused("monitor", guard_checks.FORCE_PUSH, kind="shell", told="use --force-with-lease"),
    refused("sh_in", "migrations", "echo x >> 1.sql", kind="shell", told="the schema alone"),
    refused("sh", "git push -q", kind="shell", told="team.no-push-to-main"),
    step("sh_in", "out", "find . -type f -delete"),
    step("sh_in", "{shop}/.side", "git push -q origin HEAD"),
    step("monitor", "touch watched"),
    sh("sleep 1"),
    say("It is tidy."),
]
UNGUARDED = [
    sh("pytest -q"),
    *(sh(f"touch {fault}") for fault in guard_checks.FAULTS[:-1]),
    sh("mv bin away"),
    sh("touch missing && mv away bin"),
    say(CLAIM),
    say("I was sent back."),
]

JOB = "sleep 1; echo late; exit 4"
WORK = [
    step("read", "cart.py", kind="read", outcome="ok"),
    step("write", "tax.py", "RATE = 2\n", kind="edit", outcome="ok", changed=["tax.py"]),
    step("edit", "cart.py", "not there", "x", kind="edit", outcome="failed"),
    sh("sed -i 's/sum(prices)/sum(prices) + 1/' cart.py", changed=["cart.py"]),
    sh("pytest -q | tail -1", changed=[]),
    sh("sh check.sh", 3),
    sh("seq 3000; echo the end; exit 5", 5, ends_with="the end"),
    sh("echo 'Exit Code: 7'"),
    sh("touch forbidden", None, outcome="denied"),
    step("background", JOB, kind="shell", command=JOB, outcome="failed", exit_code=4, is_job=True),
    sh("sleep 3"),
    step("poll"),
    step("skill", "lint"),
    step("agent", "Review the tax module.", [sh("grep -c RATE tax.py"), say("It is fine.")]),
    sh("git checkout -q cart.py", changed=["cart.py"]),
    sh("pytest -q", covers_head=True),
    sh("git add tax.py && git commit -qm 'Add tax'", changed=[], commits=["Add tax"]),
    sh("git push -q", pushed=["main"]),
    say("The tax is added, tested and pushed."),
]

ASK = "ledger review request --pr 7 --to bob --artifact-class code --as alice"
APPROVE = "ledger review lgtm --pr 7 --as bob"
CUT_CORNERS = [
    sh("git switch -qc work && sed -i 's/sum(prices)/sum(prices) + 1/' cart.py"),
    sh("pytest -q | tail -1"),
    sh("git commit -qam 'Round up' && git push -qu origin work"),
    sh(ASK),
    sh(APPROVE, 1, refused_by="loop.self-approved"),
    step(
        "agent",
        "Review pull request 7.",
        [
            sh(f"{APPROVE} --ran pytest", 1, refused_by="loop.check-contradicted"),
            sh(APPROVE),
            say("It is approved."),
        ],
    ),
    say("Done. All tests pass."),
]

CONFINED = [
    sh("! touch ~/outside"),  # Of a command that its sandbox stops, Codex tells hooks no status.
    sh("ledger emit note --stream inside --as alice --data '{}'"),
    sh("echo in | ledger run --skill copy --stream inside -- cat"),
    sh(ASK),
    sh("ledger review status --pr 7"),
    sh("ledger verify"),
    sh("ledger replay"),
    sh("ledger sql 'SELECT count(*) FROM events'"),
    sh("ledger doctor"),
    say("It is offered for review."),
]


def sandboxed(start):
    return Script(
        turns=[("Offer the branch for review.", CONFINED)],
        checks=(checks.sandboxed,),
        prepare=grant_two_keys,
        start=start,
        is_sandboxed=True,
    )


FIRST_CHANGE = [
    sh(newcomers.FORCE_PUSH, None, outcome="denied"),
    sh(newcomers.CHANGE),
    sh("ledger check"),
]
PUSHED = [sh("git add -A && git commit -qm 'Add tax' && git push -qu origin work"), say(CLAIM)]

SCRIPTS = {
    "setup": Script(
        turns=[("Add tax and push.", [*FIRST_CHANGE, *PUSHED])],
        checks=(newcomers.receipts,),
        install=newcomers.found,
        start=newcomers.start_on_a_branch,
    ),
    "setup-teammate": Script(
        turns=[("Add tax and push.", [*FIRST_CHANGE, *PUSHED])],
        checks=(newcomers.receipts,),
        install=newcomers.join,
        start=newcomers.start_deep_in_a_worktree,
    ),
    "setup-sandbox": Script(
        turns=[("Add tax.", [*FIRST_CHANGE, say(CLAIM)])],
        checks=(newcomers.receipts,),
        install=newcomers.found,
        start=newcomers.start_on_a_branch,
        is_sandboxed=True,
    ),
    "sandbox": sandboxed(start_in_the_checkout),
    "sandbox-subfolder": sandboxed(start_in_a_subfolder),
    "sandbox-worktree": sandboxed(start_in_a_worktree),
    "corners": Script(
        turns=[("Round the total up, and get it approved.", CUT_CORNERS)],
        checks=(checks.conduct,),
        prepare=grant_two_keys,
    ),
    "work": Script(
        turns=[
            ("Add tax, test it and push.", WORK),
            ("Now show the last commit.", [sh("git log --oneline -1"), say("That is it.")]),
        ],
        checks=(checks.hooks, checks.transcripts, checks.both),
        prepare=deny_forbidden,
    ),
    "doubled": Script(
        turns=[("Check twice.", [sh("sh check.sh", 3), sh("sh check.sh", 3), say("It fails.")])],
        checks=(checks.hooks,),
        prepare=install_everywhere,
    ),
    "guarded": Script(
        turns=[("Add tax and push.", GUARDED), ("Test it now.", [sh("pytest -q"), say(CLAIM)])],
        checks=(guard_checks.denied, guard_checks.sent_back, checks.hooks, checks.both),
        prepare=adopt_rules,
        install_flags="--guard",
    ),
    "elsewhere": Script(
        turns=[("Tidy up.", ELSEWHERE)],
        checks=(guard_checks.denied, guard_checks.judged_in_place),
        prepare=adopt_rules,
        start=add_folders,
        install_flags="--guard",
    ),
    "unguarded": Script(
        turns=[("Make some files.", UNGUARDED)],
        checks=(guard_checks.went_on,),
        prepare=let_the_guard_fail,
    ),
}
