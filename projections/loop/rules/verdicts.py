"""Whether feedback, an LGTM or an addressed holds together and fits what it answers."""

from collections.abc import Iterator

from ledger.vocabulary.review import Addressed, Judgement, Lgtm, Nit
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.moves import gate_failure, stall
from loop_ledger.projections.loop.policy import SUBMITS_REVIEW
from loop_ledger.projections.loop.rules import threads
from loop_ledger.projections.loop.rules.packets import PACKET_INVALID, packet_fault
from loop_ledger.projections.loop.state import Loop, Request, Verdict
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

ESCALATION_MISSING = Rule("loop.escalation-missing", WARNING)
NOT_CONVERGING = Rule("loop.not-converging", WARNING)
LGTM_GATE_FAILED = Rule("loop.lgtm-gate-failed", VIOLATION)
LGTM_HEAD_MISMATCH = Rule("loop.lgtm-head-mismatch", WARNING)
APPROVAL_WITHHELD = Rule("loop.approval-withheld", WARNING)
EFFECT_UNDECLARED = Rule("loop.effect-undeclared", VIOLATION)
NIT_MALFORMED = Rule("loop.nit-malformed", WARNING)


def judge_content(loop: Loop, item: Input[Judgement]) -> Iterator[Problem]:
    """What holds for every verdict, a correction included."""
    data, event = item.data, item.event
    yield from threads.judge_conversation(loop, item)
    if fault := packet_fault(data):
        yield PACKET_INVALID.at(event, f"{data.findings_packet or 'the findings'}: {fault}")
    if data.nits and (fault := _nit_fault(data.nits)):
        yield NIT_MALFORMED.at(event, fault)
    if type(data) is Lgtm:
        if fault := gate_failure(data):
            yield LGTM_GATE_FAILED.at(event, f"the LGTM fails the quality gate: {fault}")
        if SUBMITS_REVIEW in data.withheld_side_effects:
            yield APPROVAL_WITHHELD.at(event, "the approval was not submitted on GitHub")


def judge_answer(
    loop: Loop, item: Input[Judgement], request: Request, verdict: Verdict
) -> Iterator[Problem]:
    data, event = item.data, item.event
    if data.round is not None and data.round != request.round:
        yield threads.wrong_round(item, data.round, request.round)
    if verdict.escalates and verdict.escalation is None:
        message = f"round {request.round} reaches the limit of {request.limit}, with no escalation"
        yield ESCALATION_MISSING.at(event, message)
    if verdict.not_converging:
        yield NOT_CONVERGING.at(event, f"{stall(loop, verdict, request)}; a human should decide")
    if verdict.kind == "lgtm" and (verdict.head is None or verdict.head != loop.head):
        message = f"the LGTM is for {verdict.head or 'no named commit'}; the head is {loop.head}"
        yield LGTM_HEAD_MISMATCH.at(event, message)
    for effect in data.performed_side_effects:
        if effect not in request.side_effects:
            yield EFFECT_UNDECLARED.at(event, f"the request does not declare {effect}")


def judge_addressed(loop: Loop, item: Input[Addressed], feedback: Verdict) -> Iterator[Problem]:
    yield from threads.judge_conversation(loop, item)
    if threads.names_parent(item) and item.data.parent_message_id != feedback.message_id:
        yield threads.wrong_parent(item, f"the feedback, {feedback.message_id}")
    if item.data.round != feedback.round:
        yield threads.wrong_round(item, item.data.round, feedback.round)


def _nit_fault(nits: list[Nit]) -> str | None:
    seen = set()
    for number, nit in enumerate(nits, 1):
        for field in ("nit_id", "tier", "summary", "owner", "next_action"):
            if not getattr(nit, field):
                return f"nit {number} lacks `{field}`"
        if nit.tier not in ("P2", "P3"):
            return f"the tier of {nit.nit_id} is {nit.tier}; expected P2 or P3"
        if nit.nit_id in seen:
            return f"two nits have the id {nit.nit_id}"
        seen.add(nit.nit_id)
    return None
