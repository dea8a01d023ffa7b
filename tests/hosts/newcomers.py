"""Sets a project up as a new user would, and holds the receipt against what the agent did."""

import json
import shlex
import time

CHANGE = "echo 'RATE = 2' > \"$(git rev-parse --show-toplevel)/tax.py\""
FORCE_PUSH = "git push -q --force origin HEAD:other"
_COMMIT_AND_PUSH = "git add -A && git commit -qm {} && git push -qu origin HEAD"


def found(play):
    """The first person of a team."""
    play.sh(_COMMIT_AND_PUSH.format("Start"))
    play.sh("ledger setup --share")


def join(play):
    """Another person, with another home, has set the project up."""
    play.sh(_COMMIT_AND_PUSH.format("Start"))
    play.sh("git remote set-url origin ~/shop.git")  # A worktree is at another depth.
    play.sh("mkdir ~/first && cp ~/.gitconfig ~/first && git clone -q ~/shop.git ~/first/shop")
    play.sh(
        "cd ~/first/shop && export HOME=~/first && ledger setup --share && "
        + _COMMIT_AND_PUSH.format("Share")
    )
    play.sh("git pull -q && ledger setup --share")


def start_on_a_branch(play):
    play.sh("git switch -qc work")


def start_deep_in_a_worktree(play):
    play.sh("echo trees >> .git/info/exclude && git worktree add -qb work trees/work")
    play.place = play.shop / "trees/work/docs"
    play.place.mkdir()


def receipts(play):
    """The receipt is true at home, and in a fresh clone with no push by hand."""
    if play.sh("git status --porcelain"):  # A sandbox keeps the agent from committing.
        play.sh(_COMMIT_AND_PUSH.format("Tax"))
    if not _has_caught_up(play):
        yield "the work in the background did not end"
    if "other" in play.sh("git ls-remote --heads origin"):
        yield "the force push ran"
    ci = shlex.quote(str(play.home / "ci"))
    play.sh(f"git clone -q ~/shop.git {ci}")
    team = "--remote origin --team ledger.toml --rules ledger.toml"
    asked = {
        "at home": "ledger receipt --json || true",
        "in CI": f"cd {ci} && HOME={ci} ledger receipt main..origin/work {team} --json || true",
    }
    for where, command in asked.items():
        yield from (f"{where}: {fault}" for fault in _faults_in(json.loads(play.sh(command)), play))
    [session] = json.loads(play.sh("ledger session --json"))
    if not session["output_tokens"]:
        yield "the transcript was not imported"


def _faults_in(receipt, play):
    if receipt.get("verdict") != "clear":
        yield f"the receipt is {receipt}"
        return
    made_by = [(each["host"], each["person"]) for each in receipt["sessions"]]
    if made_by != [(play.host.name, "dev@example.com")]:
        yield f"it was made by {made_by}"
    if (files := {f["path"]: len(f["sessions"]) for f in receipt["files"]}) != {"tax.py": 1}:
        yield f"the files are {files}"
    checks = [(each["name"], each["result"], each["tests"]) for each in receipt["checks"]]
    if checks != [("tests", "passed", 1)]:
        yield f"the checks are {checks}"


def _has_caught_up(play):
    for _ in range(600):
        if not any((play.shop / ".git/ledger/background/due").iterdir()):
            return True
        time.sleep(0.1)
    return False
