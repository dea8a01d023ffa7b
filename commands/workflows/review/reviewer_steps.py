"""The reviewer's verdicts."""

from contextlib import suppress
from copy import deepcopy
from math import isfinite

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.vocabulary import review
from ledger.vocabulary.review import Fingerprint
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions import verdicts
from loop_ledger.commands.workflows.review.decisions.situation import Decision
from loop_ledger.commands.workflows.review.findings_file import Report
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.status import Result
from loop_ledger.commands.workflows.review.turn import Turn
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.rules import LGTM_HEAD_MISMATCH
from loop_ledger.queries.git.merges import fingerprint


def feedback(turn: Turn, given: arguments.Feedback) -> Result:
    report = _report(turn, given)
    report.commands += [review.CommandRun(command, "fail") for command in given.failed]
    for written in given.finding:
        report.add(written)
    if not report.open_findings and not given.out_of_budget:
        raise InputError("feedback needs an open finding. Add --finding 'P1: TEXT', or use `lgtm`.")
    reviewed = _reviewed(turn, given, report)
    return _give(turn, given, reviewed, verdicts.feedback(turn.at, given, reviewed))


def lgtm(turn: Turn, given: arguments.Lgtm) -> Result:
    report = _report(turn, given)
    for written in given.nit:
        report.add(written, "P3")
    reviewed = _reviewed(turn, given, report)
    report.require_approval(reviewed.head)
    return _give(turn, given, reviewed, verdicts.lgtm(turn.at, given, reviewed))


def _report(turn: Turn, given: arguments.Verdict) -> Report:
    if any(not isfinite(amount) or amount < 0 for amount in (given.seconds or 0, given.cost or 0)):
        raise InputError("--seconds and --cost are amounts of 0 or more. Correct them.")
    report = deepcopy(turn.read_report(given.findings))
    report.commands += [review.CommandRun(command, "pass") for command in given.ran]
    turn.notes += report.notices
    return report


def _reviewed(turn: Turn, given: arguments.Verdict, report: Report) -> verdicts.Reviewed:
    reviewed = verdicts.Reviewed(report, turn.git.commit(given.commit))
    reviewed.fingerprint = _fingerprint(turn, reviewed.head)
    try:
        reviewed.live_head = turn.live_head()
    except StoreUnavailableError:
        if reviewed.head not in _declared_heads(turn):
            raise
        turn.notes.append("the remote did not answer, so a push since the request would not show")
    return reviewed


def _fingerprint(turn: Turn, head: str) -> Fingerprint:
    """Against the base that the request named, where this checkout's own may be out of date."""
    asked = turn.at.last_request
    start = turn.git.find(asked.base_commit) if asked and asked.base_commit else None
    if start is None or (asked and asked.declared_head != head):
        with suppress(StoreUnavailableError):
            found = turn.refs.base(asked.base if asked else None, turn.at.loop.branch)
            start = found[1] if found else None
    return fingerprint(head, start)


def _declared_heads(turn: Turn) -> list[str | None]:
    loop = turn.at.loop
    judged = loop.last_verdict.head if loop.last_verdict and not loop.live else None
    return [loop.head, judged, *(request.head for request in loop.requests[-1:])]


def _give(
    turn: Turn, given: arguments.Verdict, reviewed: verdicts.Reviewed, decision: Decision
) -> Result:
    plan, loop = turn.judge(decision), turn.at.loop
    if plan.is_new and reviewed.head not in (*_declared_heads(turn), reviewed.live_head):
        raise RefusedError(
            f"refused by {LGTM_HEAD_MISMATCH.id}: {given.commit} is {reviewed.head}, which is "
            f"neither the requested head, {loop.head}, nor the live one. Check out the commit "
            "that you reviewed, or name it with --commit.",
            code=LGTM_HEAD_MISMATCH.id,
        )
    pull = turn.on_github() if given.github else None
    if pull and plan.is_new:
        pull.require(loop.branch, reviewed.head, mergeable=False)
    result = turn.record(plan)
    if pull and not given.dry_run:
        _post(turn, pull, result)
    return result


def _post(turn: Turn, pull: PullRequest, result: Result) -> None:
    """GitHub may say no, as to a review of one's own PR. The verdict stands all the same."""
    seq = result["seq"]
    verdict = turn.at.data_at(seq, review.Lgtm) or turn.at.data_at(seq, review.Feedback)
    assert verdict is not None
    approve = type(verdict) is review.Lgtm
    outcome = "LGTM" if approve else f"{getattr(verdict, 'blocking_count', 0)} blocking"
    status = f"Review loop: round {verdict.round} reviewed at {verdict.validated_head}: {outcome}."
    # A review lands on the present head, so a late retry must not post one that is out of date.
    last = turn.at.loop.last_verdict
    is_current = last is not None and (last.approves, last.head) == (
        approve,
        verdict.validated_head,
    )
    if not is_current or pull.view.head_ref_oid != verdict.validated_head:
        result["notes"].append(f"nothing was posted, as {pull.name} has moved on from this verdict")
        return
    refused = []
    for effect in verdict.performed_side_effects:
        with turn.after_record(result):
            try:
                if effect == policy.COMMENTS:
                    pull.comment(status)
                elif effect == policy.SUBMITS_REVIEW:
                    pull.review(status, approve=approve, is_retry=result["duplicate"])
            except RefusedError:
                refused.append(effect)
                raise
    if refused:
        corrected = turn.record(turn.judge(verdicts.withholding(verdict, refused), is_fact=True))
        result["notes"].append(f"withheld: {', '.join(refused)}")
        result["raised"] += corrected["raised"]
        result["loop"] = corrected["loop"]
