"""A checkout with a remote, and the review steps called in this process."""

import subprocess
from pathlib import Path

import msgspec
import pytest

from ledger.chain import Chain
from ledger.errors import LedgerError
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.catalog import STEPS, take
from loop_ledger.commands.workflows.review.status import status
from loop_ledger.queries.audit.history import read_history
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.receipt.reading import check_merge

STREAM = "loop/default/acme/shop/7"
# Who takes each step unless a test says otherwise, and what the step cannot do without.
USUAL = {
    "request": ("alice", {"to": "bob", "repo": "acme/shop"}),
    "supersede": ("alice", {"reason": "A new head"}),
    "addressed": ("alice", {"summary": "Fixed"}),
    "question": ("alice", {"finding": "F-001", "text": "Why?"}),
    "pause": ("alice", {"reason": "Hana asked for a change"}),
    "escalate": ("alice", {"reason": "We disagree"}),
    "nit": ("alice", {"status": "adopted"}),
    "start": ("bob", {}),
    "feedback": ("bob", {"finding": ["P1: Check the input"], "ran": ["make"]}),
    "lgtm": ("bob", {"ran": ["make"]}),
    "sanction": ("hana", {"scope": "One more round"}),
    "authorize": ("hana", {"merge": True}),
    "merge": ("hana", {}),
    "close": ("alice", {"reason": "Not needed"}),
}


def git(*words):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    done = subprocess.run(["git", *identity, *words], capture_output=True, text=True, check=True)
    return done.stdout.strip()


def replayed():
    return read_history(Checks()).summary()


def rules():
    return [problem["rule"] for problem in replayed()["problems"]]


def size():
    with Chain() as chain:
        return chain.reader.stored.size()


class Team:
    """Alice has pushed the branch `work`, which adds 100 lines to `main`."""

    def __init__(self, project):
        self.project, self.always, self.commits = project, {}, 0
        self.remote = project.path.parent / "shop.git"
        git("init", "--bare", str(self.remote))
        git("init", "--initial-branch", "main")
        git("remote", "add", "origin", str(self.remote))
        self.push("README")
        git("switch", "--create", "work")
        self.push(lines=100)

    def commit(self, name="cart.py", lines=1):
        self.commits += 1
        with Path(name).open("a") as file:
            file.write(f"change {self.commits}\n" * lines)
        git("add", name)
        git("commit", "--message", f"Change {self.commits}")
        self.head = git("rev-parse", "HEAD")
        return self.head

    def push(self, name="cart.py", lines=1):
        self.commit(name, lines)
        git("push", "origin", "HEAD")
        return self.head

    def do(self, name, actor=None, **given):
        usual_actor, usual = USUAL.get(name, ("alice", {}))
        shape = STEPS[name].arguments
        pr = {"pr": 7} if "pr" in shape.__struct_fields__ else {}
        fields = msgspec.convert(pr | usual | self.always | given, shape)
        return take(name, fields, actor or usual_actor).summary()

    def play(self, *names):
        for name in names:
            result = self.push() if name == "push" else self.do(name)
        return result

    def refusal(self, name, actor=None, **given):
        """The error of a step that must fail, and write nothing."""
        before = size()
        with pytest.raises(LedgerError) as caught:
            self.do(name, actor, **given)
        assert size() == before
        return caught.value

    def check(self, head=None, pr=7, repo=None, base=None):
        history = read_history(Checks())
        return check_merge(history, pr, head or self.head, repo, Checkout(), base=base)

    @property
    def loop(self):
        [loop] = status(arguments.Status(pr=7)).summary()["loops"]
        return loop

    def data(self, result):
        with Chain() as chain:
            return msgspec.json.decode(chain.reader.entries([result["seq"]])[0].data)

    def reach_the_cap(self):
        self.do("request")
        self.do("feedback", finding=["P1: One", "P0: Two"])
        return self.play("push", "addressed", "request", "feedback")
