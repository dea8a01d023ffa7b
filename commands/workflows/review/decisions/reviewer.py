"""Decides the reviewer's steps: `start`, `feedback` and `lgtm`."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from ledger.vocabulary import review
from ledger.vocabulary.review import Fingerprint
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.decisions.situation import (
    Decision,
    Situation,
    add_fingerprint,
)
from loop_ledger.commands.workflows.review.findings_file import Report
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.findings import free_ids, if_unmentioned, lasting_ids
from loop_ledger.projections.loop.rules import ROUND_PAST_CAP, VERDICT_WITHOUT_REQUEST
from loop_ledger.projections.loop.state import Loop, Request
from loop_ledger.projections.loop.transitions import is_correction, is_withdrawal
from loop_ledger.projections.model.findings import NIT, OPEN, WITHDRAWN

_Verdict = TypeVar("_Verdict", bound=review.Judgement)
_ON_GITHUB = (policy.COMMENTS, policy.SUBMITS_REVIEW)


class Reviewed(msgspec.Struct):
    """What a reviewer found, and in which commit."""

    report: Report
    head: str
    live_head: str | None = None  # None if the remote does not say.
    fingerprint: Fingerprint | None = None


def start(at: Situation, _: arguments.Step) -> Decision:
    loop = at.loop
    at.require_party("reviewer")
    at.require_open()
    if not loop.live:
        raise at.refuse("no-request", "no request is live")
    if loop.live[-1].started:
        return at.last_seq("started")
    return [review.Started()]


def feedback(at: Situation, given: arguments.Feedback, reviewed: Reviewed) -> Decision:
    at.require_party("reviewer")
    last = at.loop.last_verdict
    findings = reviewed.report.findings
    escalation = policy.BUDGET_EXCEEDED if given.out_of_budget else None
    # Bad news after an approval is never a retry, even in words that were used before.
    if (earlier := _earlier_verdict(at, review.Feedback, reviewed)) and not (
        last and last.approves
    ):
        seq, sent = earlier
        news = _not_among(sent.findings or [], findings)
        if not news and escalation in (None, sent.escalation):
            return seq
        findings = [*(sent.findings or []), *news]
    findings = _with_lasting_ids(at.loop, findings)
    request = _request_to_answer(at)
    if request.round >= request.limit:
        escalation = escalation or policy.ROUNDS_EXCEEDED
    blocking = sum(
        finding.blocking for finding in findings if finding.status not in policy.RESOLVED
    )
    verdict = review.Feedback(
        round=request.round, blocking_count=blocking, escalation=escalation, findings=findings
    )
    return [_completed(at, verdict, request, given, reviewed)]


def lgtm(at: Situation, given: arguments.Lgtm, reviewed: Reviewed) -> Decision:
    at.require_party("reviewer")
    report = reviewed.report
    earlier = _earlier_verdict(at, review.Lgtm, reviewed)
    if earlier and _unnumbered(earlier[1].findings or []) == _unnumbered(report.findings):
        return earlier[0]
    request = _request_to_answer(at)
    if request.round > request.limit:
        why = f"no human sanctioned round {request.round}, so it cannot be approved"
        raise at.refuse(ROUND_PAST_CAP.id, why)
    verdict = review.Lgtm(
        round=request.round,
        quality_gate_result="pass",
        merge_ready=True,
        findings=_with_lasting_ids(at.loop, report.findings),
        live_head=None if reviewed.live_head == reviewed.head else reviewed.live_head,
    )
    _completed(at, verdict, request, given, reviewed)
    verdict.nits = _nits(at.loop, verdict, report)
    return [verdict]


def _nits(loop: Loop, lgtm: review.Lgtm, report: Report) -> list[review.Nit]:
    """List the review's own nits, and one for each other finding that is left open."""
    findings = lgtm.findings or []
    id_of_given = {
        given.id or f"F-{number:03}": finding.id
        for number, (given, finding) in enumerate(zip(report.findings, findings, strict=True), 1)
    }
    nits = [
        replace(nit, source=id_of_given.get(nit.source or "", nit.source)) for nit in report.nits
    ]
    earlier = {id for id, tracked in loop.findings.items() if tracked.disposition == NIT}
    nit_id_of = {nit.source: nit.nit_id for nit in loop.nits.values() if nit.source in earlier}
    fresh = free_ids("NIT", {*loop.nits, *(nit.nit_id for nit in nits)})
    for finding in [*findings, *_left_from_earlier_rounds(loop, lgtm)]:
        has_nit = any(nit.source == finding.id for nit in nits)
        if not (finding.blocking or finding.status in policy.RESOLVED or has_nit):
            nit = review.Nit(
                nit_id=nit_id_of.get(finding.id) or next(fresh),
                tier=finding.severity,
                summary=finding.title or finding.recommendation,
                owner=loop.author,
                next_action="Track it after the merge",
                source=finding.id,
            )
            nits.append(nit)
    return nits


def _left_from_earlier_rounds(loop: Loop, lgtm: review.Lgtm) -> Iterator[review.Finding]:
    """Yield the findings that an approval would leave open. A correction repeats them."""
    corrected = loop.last_verdict.seq if loop.last_verdict and not loop.live else None
    for tracked in loop.findings.values():
        if any(finding.id == tracked.id for finding in lgtm.findings or ()):
            continue
        if tracked.closed is None:
            is_left = if_unmentioned(tracked, lgtm, approves=True) == OPEN
        else:
            is_left = tracked.disposition == NIT and (
                tracked.reports[0][0].seq < (corrected or 0) <= tracked.closed.seq
            )
        if is_left:
            yield replace(tracked.latest, id=tracked.id)


def unmentioned_blockers(loop: Loop) -> list[str]:
    """Tell the reviewer what became of each unfixed blocker that the last verdict leaves out."""
    if (verdict := loop.last_verdict) is None:
        return []
    notes = []
    for tracked in loop.findings.values():
        step, finding = tracked.reports[-1]
        is_older = tracked.closed is not None and tracked.closed.seq != verdict.seq
        is_unfixed = tracked.disposition in (OPEN, WITHDRAWN)
        if finding.blocking and is_unfixed and step.seq < verdict.seq and not is_older:
            fate = "stays open" if tracked.closed is None else "counts as withdrawn"
            notes.append(f"{tracked.id} ({finding.severity}) was not fixed, so it {fate}")
    return notes


def withhold_effects(verdict: review.Judgement, effects: list[str]) -> Decision:
    """Correct a verdict whose effects GitHub has refused."""
    performed = [effect for effect in verdict.performed_side_effects if effect not in effects]
    return [
        replace(
            verdict,
            performed_side_effects=performed,
            withheld_side_effects=verdict.withheld_side_effects + effects,
            telemetry=None,  # Or its cost would count twice.
        )
    ]


def _earlier_verdict(
    at: Situation, shape: type[_Verdict], reviewed: Reviewed
) -> tuple[int, _Verdict] | None:
    """Return this reviewer's last such verdict on this commit, unless a new one is asked for."""
    earlier = at.newest(shape)
    is_asked = any(request.head == reviewed.head for request in at.loop.live)
    return (
        earlier if earlier and earlier[1].validated_head == reviewed.head and not is_asked else None
    )


def _unnumbered(findings: list[review.Finding]) -> list[review.Finding]:
    return [replace(finding, id="") for finding in findings]


def _not_among(known: list[review.Finding], findings: list[review.Finding]) -> list[review.Finding]:
    unnumbered = _unnumbered(known)
    return [finding for finding in findings if replace(finding, id="") not in unnumbered]


def _with_lasting_ids(loop: Loop, findings: list[review.Finding]) -> list[review.Finding]:
    ids = lasting_ids(loop, findings, are_ids_meant=True)
    return [replace(finding, id=id) for finding, id in zip(findings, ids, strict=True)]


def _request_to_answer(at: Situation) -> Request:
    at.require_open()
    if not at.loop.requests:
        raise at.refuse(VERDICT_WITHOUT_REQUEST.id, "no live request awaits a verdict")
    answered = [request for request in at.loop.requests if request.verdict]
    return (at.loop.live or answered or at.loop.requests)[-1]


def _completed(
    at: Situation,
    verdict: review.Judgement,
    request: Request,
    given: arguments.Verdict,
    reviewed: Reviewed,
) -> review.Judgement:
    """Fill in what feedback and an LGTM share, or refuse a verdict that nobody awaits."""
    loop = at.loop
    verdict.to = loop.author
    verdict.lasting_ids = True
    verdict.parent_message_id = request.message_id
    verdict.validated_head = reviewed.head
    verdict.commands_run = reviewed.report.commands
    if not (loop.live or is_correction(loop, verdict) or is_withdrawal(loop, verdict)):
        raise at.refuse(VERDICT_WITHOUT_REQUEST.id, "no live request awaits a verdict")
    add_fingerprint(verdict, reviewed.fingerprint)
    usage = (given.model, given.turns, given.input_tokens, given.output_tokens)
    telemetry = review.Telemetry(*usage, given.seconds, given.cost)
    verdict.telemetry = None if telemetry == review.Telemetry() else telemetry
    declared = [effect for effect in _ON_GITHUB if effect in request.side_effects]
    verdict.performed_side_effects = list(policy.DEFAULT_EFFECTS) if at.has_workspace else []
    if given.github:
        verdict.performed_side_effects += declared
    else:
        verdict.withheld_side_effects = declared
    return verdict
