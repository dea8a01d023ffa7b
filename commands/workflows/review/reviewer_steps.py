"""The reviewer's steps: `start`, `feedback` and `lgtm`."""

from collections.abc import Callable
from math import isfinite

from ledger.errors import InputError, RefusedError
from ledger.vocabulary import review
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.findings_file import Report, read_report
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Decision, Turn, open_turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.moves import is_correction
from loop_ledger.projections.loop.rules.ignored import VERDICT_WITHOUT_REQUEST
from loop_ledger.projections.loop.rules.sanctions import ROUND_PAST_CAP
from loop_ledger.projections.loop.rules.verdicts import LGTM_HEAD_MISMATCH
from loop_ledger.projections.loop.state import Loop, Request

_ON_GITHUB = (policy.COMMENTS, policy.SUBMITS_REVIEW)


def start(given: arguments.Step, actor: str) -> Result:
    """Say that you have begun to review. The author must then pause before any push."""
    with open_turn(given, actor) as turn:

        def decide(loop: Loop) -> Decision:
            turn.require_party(loop, loop.reviewer, "reviewer")
            turn.require_open(loop)
            if not loop.live:
                raise turn.refuse(loop, "no-request", "no request is live")
            if loop.live[-1].started:
                return next(step.seq for step in reversed(loop.timeline) if step.kind == "started")
            return [review.Started()]

        return turn.take(decide)


def feedback(given: arguments.Feedback, actor: str) -> Result:
    """Ask for changes to the commit that you have checked out."""
    report = _report(given)
    report.commands += [review.CommandRun(command, "fail") for command in given.failed]
    for written in given.finding:
        report.add(written)
    if not report.open_findings and not given.out_of_budget:
        raise InputError("feedback needs an open finding. Add --finding 'P1: TEXT', or use `lgtm`.")

    def build(loop: Loop, request: Request) -> review.Judgement:
        escalation = policy.ROUNDS_EXCEEDED if request.round >= request.limit else None
        return review.Feedback(
            round=request.round,
            blocking_count=sum(finding.blocking for finding in report.open_findings),
            escalation=policy.BUDGET_EXCEEDED if given.out_of_budget else escalation,
        )

    with open_turn(given, actor) as turn:
        return _Verdict(turn, given, report, build).give()


def lgtm(given: arguments.Lgtm, actor: str) -> Result:
    """Approve exactly the commit that you have checked out."""
    report = _report(given)
    for written in given.nit:
        report.add(written, "P3")

    def build(loop: Loop, request: Request) -> review.Judgement:
        if request.round > request.limit:
            why = f"no human sanctioned round {request.round}, so it cannot be approved"
            raise turn.refuse(loop, ROUND_PAST_CAP.id, why)
        return review.Lgtm(
            round=request.round,
            quality_gate_result="pass",
            merge_ready=True,
            nits=report.nits_for(loop),
        )

    with open_turn(given, actor) as turn:
        return _Verdict(turn, given, report, build).give()


def _report(given: arguments.Verdict) -> Report:
    if any(not isfinite(amount) or amount < 0 for amount in (given.seconds or 0, given.cost or 0)):
        raise InputError("--seconds and --cost are amounts of 0 or more. Correct them.")
    report = read_report(given.findings)
    report.commands += [review.CommandRun(command, "pass") for command in given.ran]
    return report


class _Verdict:
    def __init__(
        self,
        turn: Turn,
        given: arguments.Verdict,
        report: Report,
        build: Callable[[Loop, Request], review.Judgement],
    ) -> None:
        self._turn, self._given, self._report, self._build = turn, given, report, build
        self._head = turn.git.commit(given.commit)
        self._pull: PullRequest | None = None
        self._failed: set[str] = set()

    def give(self) -> Result:
        return self._turn.take(self._decide, check=self._check, act=self._post)

    def _decide(self, loop: Loop) -> Decision:
        turn, given, report = self._turn, self._given, self._report
        turn.require_party(loop, loop.reviewer, "reviewer")
        earlier = turn.newest(
            loop, review.Lgtm if type(given) is arguments.Lgtm else review.Feedback
        )
        # The same words on the same commit are a retry, unless that commit is asked about anew.
        if earlier and not any(request.head == self._head for request in loop.live):
            seq, sent = earlier
            if (sent.validated_head, sent.findings or []) == (self._head, report.findings):
                return seq
        turn.require_open(loop)
        request = loop.live[-1] if loop.live else loop.requests[-1]
        verdict = self._build(loop, request)
        verdict.to, verdict.parent_message_id = loop.author, request.message_id
        verdict.validated_head = self._head
        if not loop.live and not (type(verdict) is review.Lgtm and is_correction(loop, verdict)):
            raise turn.refuse(loop, VERDICT_WITHOUT_REQUEST.id, "no live request awaits a verdict")
        verdict.findings, verdict.commands_run = report.findings, report.commands
        usage = (given.model, given.turns, given.input_tokens, given.output_tokens)
        telemetry = review.Telemetry(*usage, given.seconds, given.cost)
        verdict.telemetry = None if telemetry == review.Telemetry() else telemetry
        declared = [effect for effect in _ON_GITHUB if effect in request.side_effects]
        done = [effect for effect in declared if given.github and effect not in self._failed]
        verdict.withheld_side_effects = [effect for effect in declared if effect not in done]
        verdict.performed_side_effects = [
            *(policy.DEFAULT_EFFECTS if turn.workspace else ()),
            *done,
        ]
        self._loop, self._request, self._verdict = loop, request, verdict
        return [verdict]

    def _check(self) -> None:
        loop, head, pr = self._loop, self._head, self._given.pr
        is_declared = head in (self._request.head, loop.head)
        if not is_declared and head != self._turn.git.live_head(loop.branch or "", pr):
            raise RefusedError(
                f"refused by {LGTM_HEAD_MISMATCH.id}: {self._given.commit} is {head}, which is "
                f"neither the requested head, {loop.head}, nor the live one. Check out the commit "
                "that you reviewed, or name it with --commit.",
                code=LGTM_HEAD_MISMATCH.id,
            )
        if self._given.github:
            self._pull = PullRequest(loop.repo, pr)
            self._pull.require(loop.branch, head, mergeable=False)

    def _post(self) -> None:
        """GitHub may say no, as to a review of one's own PR. The verdict stands all the same."""
        if (pull := self._pull) is None:
            return
        verdict, approve = self._verdict, type(self._verdict) is review.Lgtm
        outcome = "LGTM" if approve else f"{getattr(verdict, 'blocking_count', 0)} blocking"
        status = f"Review loop: round {verdict.round} reviewed at {self._head}: {outcome}."
        for effect in verdict.performed_side_effects:
            try:
                if effect == policy.COMMENTS:
                    pull.comment(status)
                elif effect == policy.SUBMITS_REVIEW:
                    pull.review(status, approve=approve)
            except RefusedError as error:
                self._failed.add(effect)
                self._turn.notes.append(
                    f"{effect} is withheld: {error.message.partition('. M')[0]}"
                )
