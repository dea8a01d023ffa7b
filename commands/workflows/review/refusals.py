"""Which problems refuse a step, and what the refusal advises."""

from loop_ledger.commands.workflows.review.status import Judged
from loop_ledger.commands.workflows.steps import refusal
from loop_ledger.projections.loop import rules
from loop_ledger.projections.model.problems import Problem

# Only warnings in a replay, but a step that raises one would be ignored or is plainly a slip.
_POINTLESS = {
    rules.AFTER_CLOSE.id,
    rules.VERDICT_ON_VOID_REQUEST.id,
    rules.ADDRESSED_UNEXPECTED.id,
    rules.PACKET_INVALID.id,
    rules.NIT_MALFORMED.id,
}
_REMEDIES = {
    "loop.duplicate-request": "To change a live request, use `ledger review supersede`.",
    "loop.supersede-without-pause": "Run `ledger review pause` first.",
    "loop.round-past-cap": "A human must run `ledger review sanction` first.",
    "loop.continued-after-escalation": "A human must run `ledger review sanction` first.",
    "loop.breaker-passed": "A human must run `ledger review sanction --until merged --breaker N`.",
    "loop.cap-raised": "Leave out --max-rounds.",
    "loop.merge-unauthorized": "A human must merge, or run `ledger review authorize --merge`.",
    "loop.file-budget-exceeded": "Shrink the change, or ask for `ledger review authorize --files`.",
    "loop.lgtm-gate-failed": "Send `ledger review feedback` instead.",
    "loop.packet-invalid": "Mend the findings.",
    "loop.check-contradicted": "Send `ledger review feedback --failed COMMAND`, or run it again.",
    "loop.self-approved": "The reviewer must be another agent: another session, or a subagent.",
    "loop.effect-undeclared": "The author must replace the request, and declare it.",
}


def refuse_if_broken(raised: list[Problem], advice: str) -> None:
    if broken := [problem for problem in raised if problem.fails or problem.rule in _POINTLESS]:
        remedies = (_REMEDIES[problem.rule] for problem in broken if problem.rule in _REMEDIES)
        raise refusal(broken, next(remedies, advice))


def advice_for(judged: Judged) -> str:
    state = judged.loop.state
    if ways := judged.owed or judged.reopening:
        return f"The loop is {state}; next, {ways[0].action}: `{ways[0].command}`."
    return f"The loop is {state}, and nothing is owed."
