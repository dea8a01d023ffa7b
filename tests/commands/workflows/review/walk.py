"""Random steps by several parties over two loops of one pull request, beside a plain model."""

import json
import shlex
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from random import Random

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.format.times import stored_form
from ledger.write import writer
from loop_ledger.commands.admin.keys import revoke_key
from loop_ledger.commands.admin.rules import Selection, waive
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.status import status
from tests.commands.workflows.review.team import git, size
from tests.queries.support import redact

REPO = "acme/shop"
PROJECTS = {"default": "bob", "security": "carol"}
VARIANTS = {
    "request": [{}, {"reason": "A blocker"}, {"max_rounds": 1}, {"max_rounds": 3}],
    "feedback": [{}, {"finding": ["P0: One", "P1: Two"]}, {"out_of_budget": True}],
    "lgtm": [{}, {}, {"nit": ["Reword it"]}],
    "sanction": [{}, {"restart": True}, {"until": "lgtm", "breaker": 4}],
}
STEPS = "request lgtm lgtm feedback addressed start pause supersede head escalate sanction"
STEPS += " timeout timeout"


@dataclass
class Model:
    """What the walk has seen done to one loop. It shares no code with the folds."""

    approves: str | None = None  # The commit, if the reviewer's newest word is an approval.
    stopped: bool = False
    set_aside: bool = False
    escalation: tuple | None = None  # Adding findings to that feedback is no second stop.

    def see(self, name, actor, head, data):
        if name == "lgtm":
            self.approves, self.escalation = head, None
        elif name == "feedback":
            said = (data["parent_message_id"], data["escalation"]) if "escalation" in data else None
            self.stopped = self.stopped or said not in (None, self.escalation)
            self.approves, self.escalation = None, said
        elif name == "escalate":
            self.stopped = True
        elif name == "sanction":
            assert actor == "hana"
            self.stopped = self.set_aside = False
        elif name == "close":
            self.set_aside = actor == "hana"


class Walk:
    def __init__(self, team, seed, monkeypatch):
        self.team, self.random, self.monkeypatch = team, Random(seed), monkeypatch
        self.heads = [team.head, team.push()]
        self.reviewers = dict(PROJECTS)
        self.seen = Counter()
        team.project.grant(carol="agent")

    def begin(self, pr):
        self.pr, self.first_seq, self.models = pr, size() + 1, {}
        self.asked = {}  # The reviewer that each loop has, revoked or not.
        self.projects = list(PROJECTS)[: self.random.choice([1, 2, 2])]
        for project in self.projects:
            self.do("request", project, max_rounds=self.random.choice([1, 3, 3]))
        if self.random.random() < 0.6:
            self.approve()

    def loops(self):
        return status(arguments.Status(pr=self.pr)).summary()["loops"]

    def do(self, name, project, actor=None, **given):
        """Returns None if the step is refused."""
        reviewer = self.asked.setdefault(project, self.reviewers[project])
        if name == "request":
            given["to"] = reviewer
        actor = actor or (reviewer if name in ("start", "feedback", "lgtm") else None)
        try:
            result = self.team.do(name, actor, pr=self.pr, repo=REPO, project=project, **given)
        except (RefusedError, InputError):
            return None
        self._see(name, project, result)
        return result

    def _see(self, name, project, result):
        if not result["duplicate"]:
            self.seen[name] += 1
            self.asked[project] = result["loop"]["reviewer"] or self.reviewers[project]
            with Chain() as chain:
                [entry] = chain.reader.entries([result["seq"]])
            model = self.models.setdefault(project, Model())
            model.see(name, entry.header.actor, self.team.head, json.loads(entry.data))

    def step(self):
        random = self.random
        project, name = random.choice(self.projects), random.choice(STEPS.split())
        actor = random.choice(["alice", "bob", "hana"]) if random.random() < 0.1 else None
        self.do(name, project, actor, **random.choice(VARIANTS.get(name, [{}])))

    def approve(self):
        for project in self.projects:
            self.do("lgtm", project)

    def push(self):
        self.team.head = self.random.choice(self.heads)
        git("reset", "--hard", self.team.head)
        git("push", "--force", "origin", "work")

    def close(self):
        self.do("close", self.random.choice(self.projects), self.random.choice(["alice", "hana"]))

    def skewed_step(self):
        wrong = datetime.now(UTC) + timedelta(days=self.random.choice([-400, 400]))
        with self.monkeypatch.context() as patch:
            patch.setattr(writer, "now", lambda: stored_form(wrong))
            self.step()

    def revoke(self):
        project = self.random.choice(self.projects)
        with Chain() as chain:
            revoke_key(chain, self.reviewers[project], owner="owner", reason="left", since=None)
        self.reviewers[project] += "x"
        self.team.project.grant(**{self.reviewers[project]: "agent"})
        self.seen["revoke"] += 1

    def erase(self):
        """Returns the seq of the erased entry, whose `trust.redacted` a human has waived."""
        entries = self.team.project.log("--since", self.first_seq, "--type", "review.*")
        if not (seqs := [entry["seq"] for entry in entries if entry["data"] is not None]):
            return None
        redact(self.team.project, seq := self.random.choice(seqs))
        waive(Selection(rule="trust.redacted", seq=seq), reason="A secret", actor="hana")
        self.seen["erase"] += 1
        return seq

    def follow(self, loop):
        """Run the command that `status` gives, as a user would."""
        approvals = [other for other in loop["other_commands"] if " lgtm " in other]
        command = self.random.choice([loop["next_command"], *approvals, *approvals])
        words = shlex.split(command.replace("HUMAN", "hana"))[1:]
        project = words[words.index("--project") + 1] if "--project" in words else "default"
        fill = dict.fromkeys(("NAME", "REVIEWER"), self.reviewers[project])
        words = [fill.get(word, word) for word in words]
        if words[0] == "waive":
            self.team.project.run(*words)
            return None
        done = self.team.project.run(*words, "--json", code=None)
        if words[1] == "merge" and self.team.head != loop["approved_head"]:
            # Only the remote knew of that push. The step records it, and `status` moves on.
            assert done.json["error"]["code"] == "loop.merge-without-approval"
            return None
        assert "error" not in done.json, f"{command}: {done.err}"
        self._see(words[1], project, done.json)
        self.seen["followed"] += 1
        return done.json
