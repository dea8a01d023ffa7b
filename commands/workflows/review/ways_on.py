"""The commands that take a loop further. Words in capitals are for the caller to fill in."""

import shlex
from typing import Final

import msgspec

from loop_ledger.commands.workflows.review.lookup import DEFAULT_PROJECT
from loop_ledger.projections.cross import merge_gate
from loop_ledger.projections.cross.merge_gate import Objection
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.state import APPROVED, CLOSED, MERGED, STALE_LGTM, Loop

HUMAN: Final = "HUMAN"
_NEEDS = {
    "feedback": "--finding 'P1: TEXT' --ran COMMAND",
    "lgtm": "--ran COMMAND",
    "addressed": "--summary TEXT",
    "question": "--finding ID --text TEXT",
    "supersede": "--reason TEXT",
    "escalate": "--reason TEXT",
    "close": "--reason TEXT",
    "nit": "--status tracked --ref TEXT",
}
_ALTERNATIVES = {"feedback": "lgtm", "addressed": "question", "sanction": "close"}


class Way(msgspec.Struct):
    signer: str  # A name, or HUMAN.
    action: str
    command: str


class Guide(msgspec.Struct):
    oacp_dir: str | None
    revoked: frozenset[str]  # Names that have no valid key left.

    def ways(self, loop: Loop) -> list[Way]:
        """The first is what is owed. Any other is an alternative."""
        owed_by, action, step = next_of(loop)
        if step is None or action is None:
            return []
        signer = {"reviewer": loop.reviewer, "human": HUMAN}.get(owed_by or "", loop.author)
        if signer in self.revoked and loop.state in (APPROVED, MERGED):
            signer = HUMAN
        elif signer in self.revoked:
            side = "reviewer" if signer == loop.reviewer else "author"
            return [self.replacing(loop, side, f"the key of {signer} is revoked")]
        names = filter(None, (step, _ALTERNATIVES.get(step)))
        return [self._way(loop, name, signer or "NAME", action) for name in names]

    def past(self, objection: Objection, loop: Loop, objector: Loop) -> list[Way]:
        """For an approved loop whose merge the gate holds."""
        if problem := objection.cause:
            command = f"ledger waive {problem.rule} --seq {problem.seq} --reason TEXT --as {HUMAN}"
            return [Way(HUMAN, f"accept or reject {problem.rule}", command)]
        if objection.rule is merge_gate.APPROVED_BY_AUTHOR and objector.state != MERGED:
            return [self.replacing(objector, "reviewer", "an author has approved")]
        if objector.state == MERGED:
            return [self._way(loop, "close", HUMAN, f"close it, as {objector.stream} is merged")]
        close = self._way(objector, "close", HUMAN, f"set {objector.stream} aside")
        if objection.rule is not merge_gate.LOOP_NOT_APPROVED or objector.state == CLOSED:
            return [close]
        if objector.state == APPROVED:
            action = f"record the live head in {objector.stream}"
            return [self._way(objector, "head", HUMAN, action), close]
        return [*self.ways(objector), close]

    def reopening(self, loop: Loop) -> list[Way]:
        if loop.state != CLOSED or loop.moved_to is not None:
            return []
        return [self._way(loop, "sanction", HUMAN, "a human may reopen it")]

    def replacing(self, loop: Loop, side: str, why: str) -> Way:
        way = self._way(loop, "sanction", HUMAN, f"name another {side}, as {why}")
        way.command += f" --{side} NAME"
        return way

    def _way(self, loop: Loop, step: str, signer: str, action: str) -> Way:
        project = None if loop.project == DEFAULT_PROJECT else loop.project
        flags = {"repo": loop.repo, "project": project, "oacp-dir": self.oacp_dir, "as": signer}
        words = [f"--{name} {shlex.quote(value)}" for name, value in flags.items() if value]
        command = f"ledger review {step} --pr {loop.pr} {' '.join(words)} {_needs(loop, step)}"
        return Way(signer, action, command.rstrip())


def pushed_after_lgtm(loop: Loop, head: str | None) -> bool:
    verdict = loop.last_verdict
    if verdict is None or loop.state not in (APPROVED, STALE_LGTM):
        return False
    return head != verdict.head and verdict.head == loop.requests[-1].head


def _needs(loop: Loop, step: str) -> str:
    if step == "request" and loop.reviewer is None:
        return "--to REVIEWER"
    if step == "request" and pushed_after_lgtm(loop, loop.head):
        return "--reason TEXT"
    if step == "merge" and any(taken.kind == "merging" for taken in loop.timeline):
        return "--github"
    if step != "sanction":
        return _NEEDS.get(step, "")
    if loop.breaker is not None and loop.next_round >= loop.breaker:
        return f"--scope TEXT --until merged --breaker {loop.next_round + 1}"
    return "--scope TEXT"
