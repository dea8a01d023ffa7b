"""`ledger waive`: a human accepts one problem, with a signed reason."""

from ledger.chain import Chain
from ledger.errors import InputError
from ledger.vocabulary.common import ProblemWaived
from ledger.write.drafts import draft_of
from loop_ledger.commands.replaying import verify_and_replay
from loop_ledger.commands.verification import Checks
from loop_ledger.projections.audit.admission import BAD_VOUCH
from loop_ledger.projections.audit.waivers import waiver_stream
from loop_ledger.projections.model.problems import Problem


def waive(rule: str, *, seq: int | None, stream: str | None, reason: str, actor: str) -> str:
    if not reason.strip():
        raise InputError("the reason is empty. Say why this problem is accepted.")
    integrity, result = verify_and_replay(Checks(every_signature=rule == BAD_VOUCH.id))
    integrity.verified.require_intact()
    matches = [
        problem
        for problem in result.problems
        if problem.rule == rule and seq in (None, problem.seq) and stream in (None, problem.stream)
    ]
    if not matches:
        raise InputError(f"replay raises no such {rule}. `ledger replay` lists what can be waived.")
    if len(places := list(dict.fromkeys(map(_place, matches)))) > 1:
        listed = "; ".join(places[:5]) + "; ..." * (len(places) > 5)
        raise InputError(f"{rule} is raised {len(places)} times. Pick one: {listed}.")
    problem = matches[0]
    if problem.waived_by is not None:
        return f"{rule} ({_place(problem)}) was already waived by entry {problem.waived_by}."
    waiver = ProblemWaived(rule=rule, reason=reason, seq=problem.seq)
    with Chain() as chain:
        [receipt] = chain.append(
            [draft_of(waiver, stream=waiver_stream(problem.stream), actor=actor)]
        )
    return f"Waived {rule} in {problem.stream}, as entry {receipt.seq}. Replay still shows it."


def _place(problem: Problem) -> str:
    return f"--stream {problem.stream}" if problem.seq is None else f"--seq {problem.seq}"
