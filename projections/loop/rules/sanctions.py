"""Whether a request may go on: the cap on rounds, and a human's leave to pass it."""

from collections.abc import Iterator

from ledger.vocabulary.review import Requested
from loop_ledger.projections.loop.inputs import Input
from loop_ledger.projections.loop.moves import Ask
from loop_ledger.projections.loop.policy import HIGHEST_CAP, breaker_in, is_standing, passes_breaker
from loop_ledger.projections.loop.state import Loop
from loop_ledger.projections.model.problems import VIOLATION, WARNING, Problem, Rule

CAP_RAISED = Rule("loop.cap-raised", VIOLATION)
ROUND_PAST_CAP = Rule("loop.round-past-cap", VIOLATION)
CONTINUED_AFTER_ESCALATION = Rule("loop.continued-after-escalation", VIOLATION)
SANCTION_INCOMPLETE = Rule("loop.sanction-incomplete", WARNING)
SANCTION_REUSED = Rule("loop.sanction-reused", VIOLATION)
BREAKER_PASSED = Rule("loop.breaker-passed", VIOLATION)
NOT_CONVERGING_IGNORED = Rule("loop.not-converging-ignored", WARNING)


def judge(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    request = move.request
    if not request.direction:
        yield from _judge_unsanctioned(loop, item, move)
    elif request.round > move.cap:
        yield from _judge_sanction(loop, item, move)
    at_breaker = loop.breaker and request.round >= loop.breaker and not move.restart
    if at_breaker and not passes_breaker(request.direction, request.round):
        yield BREAKER_PASSED.at(
            item.event,
            f"round {request.round} reaches the breaker, round {loop.breaker}; that takes a "
            "human's words `continue until merged`, and a later breaker",
        )


def _judge_unsanctioned(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    event, request, cap = item.event, move.request, move.cap
    if request.max_rounds > (most := cap if move.spent else HIGHEST_CAP):
        message = f"`max_rounds` is {request.max_rounds}; without a sanction the most is {most}"
        yield CAP_RAISED.at(event, message)
    if request.round > cap:
        message = f"round {request.round} is past the cap of {cap}, and no human sanctioned it"
        yield ROUND_PAST_CAP.at(event, message)
    elif loop.halted:
        message = f"the loop is {loop.state}, and no human sanctioned going on"
        yield CONTINUED_AFTER_ESCALATION.at(event, message)
    if (last := move.previous) and last.not_converging and not last.followed:
        message = "the loop was not converging, and no human decided its scope"
        yield NOT_CONVERGING_IGNORED.at(event, message)


def _judge_sanction(loop: Loop, item: Input[Requested], move: Ask) -> Iterator[Problem]:
    event, request, last = item.event, move.request, move.previous
    direction, standing = request.direction, is_standing(request.direction)
    follows_addressed = last and last.addressed_id and not last.followed
    if request.max_rounds < request.round:
        message = f"`max_rounds` is {request.max_rounds}, below the sanctioned round"
        yield SANCTION_INCOMPLETE.at(event, message)
    # A signed sanction stands by itself. Only an author's word needs to be on both messages.
    elif item.imported and last and follows_addressed and last.addressed_direction != direction:
        yield SANCTION_INCOMPLETE.at(event, "the addressed before it has another `human_direction`")
    elif standing and breaker_in(direction) is None:
        yield SANCTION_INCOMPLETE.at(event, "the standing sanction names no breaker round")
    if item.imported and not standing:
        for earlier in loop.requests:
            if earlier.direction == direction and earlier.round < request.round:
                message = f"its `human_direction` was already spent on round {earlier.round}"
                yield SANCTION_REUSED.at(event, message)
                break
