"""The commands that take a loop further. Words in capitals are for the caller to fill in."""

import shlex
from typing import Final

import msgspec

from loop_ledger.commands.workflows.review.decisions.situation import pushed_after_lgtm
from loop_ledger.projections.cross import merge_gate
from loop_ledger.projections.cross.merge_gate import Objection
from loop_ledger.projections.cross.requirements import CHECK_FAILED, UNMET
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.state import APPROVED, CLOSED, MERGED, Loop

DEFAULT_PROJECT: Final = "default"
HUMAN: Final = "HUMAN"
_NEEDED_FLAGS = {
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


class Advice(msgspec.Struct):
    signer: str  # A name, or HUMAN.
    action: str
    command: str


class Adviser(msgspec.Struct):
    oacp_dir: str | None
    revoked: frozenset[str]  # Names that have no valid key left.

    def owed(self, loop: Loop) -> list[Advice]:
        """Return the step that is owed, and then any alternative to it."""
        owed_by, action, step = next_of(loop)
        if step is None or action is None:
            return []
        signer = {"reviewer": loop.reviewer, "human": HUMAN}.get(owed_by or "", loop.author)
        if signer in self.revoked and loop.state in (APPROVED, MERGED):
            signer = HUMAN
        elif signer in self.revoked:
            side = "reviewer" if signer == loop.reviewer else "author"
            return [self._replacement(loop, side, f"the key of {signer} is revoked")]
        names = filter(None, (step, _ALTERNATIVES.get(step)))
        return [self._advice(loop, name, signer or "NAME", action) for name in names]

    def past_objection(self, objection: Objection, loop: Loop, objector: Loop) -> list[Advice]:
        """Return the steps that free an approved loop whose merge the gate holds."""
        if problem := objection.cause:
            command = f"ledger waive {problem.rule} --seq {problem.seq} --reason TEXT --as {HUMAN}"
            return [Advice(HUMAN, f"accept or reject {problem.rule}", command)]
        if objection.rule is merge_gate.APPROVED_BY_AUTHOR and objector.state != MERGED:
            return [self._replacement(objector, "reviewer", "an author has approved")]
        if objector.state == MERGED:
            return [self._advice(loop, "close", HUMAN, f"close it, as {objector.stream} is merged")]
        close = self._advice(objector, "close", HUMAN, f"set {objector.stream} aside")
        if objection.rule is not merge_gate.LOOP_NOT_APPROVED or objector.state == CLOSED:
            return [close]
        if objector.state == APPROVED:
            action = f"record the live head in {objector.stream}"
            return [self._advice(objector, "head", HUMAN, action), close]
        return [*self.owed(objector), close]

    def past_other_objection(self, objection: Objection, loop: Loop) -> list[Advice]:
        """Return the step that frees an approved head which a session, check or run holds."""
        if objection.cause:
            return self.past_objection(objection, loop, loop)
        if objection.rule in (CHECK_FAILED, UNMET):
            return [Advice(loop.author or HUMAN, "make its checks pass", "ledger check")]
        return []

    def reopening(self, loop: Loop) -> list[Advice]:
        if loop.state != CLOSED or loop.moved_to is not None:
            return []
        return [self._advice(loop, "sanction", HUMAN, "a human may reopen it")]

    def _replacement(self, loop: Loop, side: str, why: str) -> Advice:
        advice = self._advice(loop, "sanction", HUMAN, f"name another {side}, as {why}")
        advice.command += f" --{side} NAME"
        return advice

    def _advice(self, loop: Loop, step: str, signer: str, action: str) -> Advice:
        project = None if loop.project == DEFAULT_PROJECT else loop.project
        flags = {"repo": loop.repo, "project": project, "oacp-dir": self.oacp_dir, "as": signer}
        words = [f"--{name} {shlex.quote(value)}" for name, value in flags.items() if value]
        command = (
            f"ledger review {step} --pr {loop.pr} {' '.join(words)} {_needed_flags(loop, step)}"
        )
        return Advice(signer, action, command.rstrip())


def _needed_flags(loop: Loop, step: str) -> str:
    if step == "request" and loop.reviewer is None:
        return "--to REVIEWER"
    if step == "request" and pushed_after_lgtm(loop, loop.head):
        return "--reason TEXT"
    if step == "merge" and any(taken.kind == "merging" for taken in loop.timeline):
        return "--github"
    if step != "sanction":
        return _NEEDED_FLAGS.get(step, "")
    if loop.breaker is not None and loop.next_round >= loop.breaker:
        return f"--scope TEXT --until merged --breaker {loop.next_round + 1}"
    return "--scope TEXT"
