"""Follows each finding of a loop from the verdict that raises it to the one that closes it."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from ledger.vocabulary import review
from ledger.vocabulary.review import Finding
from loop_ledger.projections.loop import policy
from loop_ledger.projections.loop.state import Loop, LoopFinding, Step, Verdict
from loop_ledger.projections.model.findings import (
    DISPUTED,
    FIXED,
    NIT,
    OPEN,
    WITHDRAWN,
    Life,
    Mention,
    Progress,
    every_wording,
    recognise,
    whole_text,
)

_DISPOSITION_OF_STATUS = {"fixed": FIXED, "wont_fix": WITHDRAWN}
_CITED_ID = re.compile(r"\W*(F-[0-9]+)\b").match


def free_ids(prefix: str, taken: Collection[str | None]) -> Iterator[str]:
    """Yield the ids of a series, such as `F-001`, that are not taken."""
    ids = (f"{prefix}-{number:03}" for number in count(1))
    return (id for id in ids if id not in taken)


def lasting_ids(loop: Loop, findings: Sequence[Finding], *, are_ids_meant: bool) -> list[str]:
    """Give each of a verdict's findings the id that it has in the loop, or a new one.

    `are_ids_meant` says that a known id names the earlier finding. It need not otherwise, since
    an OACP packet numbers its findings afresh.
    """
    mentions = [_mention(finding) for finding in findings]
    known = {id: _mention(tracked.latest) for id, tracked in loop.findings.items()}
    ids: dict[int, str] = {}
    for position, mention in enumerate(mentions):
        if (cited := _CITED_ID(mention.title)) and known.pop(cited[1], None):
            ids[position] = cited[1]
    rest = [position for position in range(len(findings)) if position not in ids]
    candidates = list(known)
    for new, old in recognise(list(known.values()), [mentions[at] for at in rest]).items():
        ids[rest[new]] = candidates[old]
        del known[candidates[old]]
    for position, finding in enumerate(findings):
        if position in ids or finding.id not in known:
            continue
        is_meant = are_ids_meant and known[finding.id].may_be(mentions[position])
        if is_meant or finding.status in policy.RESOLVED:
            ids[position] = finding.id
            del known[finding.id]
    used = set(loop.findings)
    fresh = free_ids("F", used | {finding.id for finding in findings})
    for position, finding in enumerate(findings):
        if position not in ids:
            ids[position] = finding.id if finding.id and finding.id not in used else next(fresh)
            used.add(ids[position])
    return [ids[position] for position in range(len(findings))]


def title_of(finding: Finding) -> str:
    return finding.title or finding.recommendation.strip().partition("\n")[0]


def text_of(finding: Finding) -> str:
    """Give all that the reviewer wrote about a finding."""
    fix = finding.recommendation.removeprefix(f"{finding.title} Fix: ")
    return whole_text(
        finding.title or finding.recommendation,
        finding.body,
        recommendation=fix,
        repro=finding.repro,
        expected=finding.expected,
        evidence=finding.evidence,
    )


def _mention(finding: Finding) -> Mention:
    return Mention(finding.file, finding.line, title_of(finding))


def take_verdict(loop: Loop, data: review.Judgement, step: Step) -> None:
    """Note what the verdict of `step`, which has just been applied, does to each finding."""
    verdict = loop.last_verdict
    if verdict is None or (data.findings is None and not verdict.approves):
        return
    if verdict.seq == step.seq:
        verdict.inherited = frozenset(_standing(loop))
    reported = _take_reported(loop, data, verdict, step)
    # A reviewer who ran out of time says nothing by leaving a finding out.
    if verdict.escalation != policy.BUDGET_EXCEEDED:
        unmentioned = [each for id, each in loop.findings.items() if id not in reported]
        _take_unmentioned(unmentioned, data, verdict, step)
    standing = _standing(loop)
    critical = sum(finding.blocking for finding in standing.values())
    info = sum(finding.severity == "P3" and not finding.blocking for finding in standing.values())
    persistent = len(standing.keys() & verdict.inherited)
    verdict.progress = Progress(
        critical=critical,
        warning=len(standing) - critical - info,
        info=info,
        resolved=len(verdict.inherited) - persistent,
        new=len(standing) - persistent,
        persistent=persistent,
    )


def _standing(loop: Loop) -> dict[str, Finding]:
    return {
        id: tracked.latest
        for id, tracked in loop.findings.items()
        if tracked.closed is None or tracked.disposition == NIT
    }


def _take_reported(loop: Loop, data: review.Judgement, verdict: Verdict, step: Step) -> list[str]:
    """Take in the findings that a verdict names, and return their ids."""
    given = data.findings or []
    ids = [finding.id for finding in given]
    if given and not data.lasting_ids:
        ids = lasting_ids(loop, given, are_ids_meant=False)
    is_correction = verdict.seq != step.seq
    for id, finding in zip(ids, given, strict=True):
        tracked = loop.findings.setdefault(id, LoopFinding(id, []))
        is_milder = finding.status in policy.RESOLVED and not verdict.approves
        if is_correction and tracked.reports and (is_milder or finding == tracked.latest):
            continue
        tracked.reports.append((step, finding))
        tracked.marks = _marks_of(data)
        tracked.is_claimed_fixed = None
        disposition = _DISPOSITION_OF_STATUS.get(finding.status, NIT if verdict.approves else OPEN)
        _dispose(tracked, disposition, step)
    return ids


def _take_unmentioned(
    unmentioned: list[LoopFinding], data: review.Judgement, verdict: Verdict, step: Step
) -> None:
    is_correction = verdict.seq != step.seq
    nit_sources = {nit.source for nit in data.nits} - {each.id for each in data.findings or ()}
    for tracked in unmentioned:
        name = tracked.id if data.lasting_ids else tracked.latest.id
        if tracked.closed is None and verdict.approves and name in nit_sources:
            _dispose(tracked, NIT, step)
        elif tracked.closed is None and not is_correction:
            _dispose(tracked, if_unmentioned(tracked, data, approves=verdict.approves), step)
        elif tracked.disposition == NIT and tracked.reports[0][0].seq >= verdict.seq:
            _dispose(tracked, WITHDRAWN, step)  # A corrected approval replaces its nits.


def if_unmentioned(tracked: LoopFinding, verdict: review.Judgement, *, approves: bool) -> str:
    """Say what becomes of an open finding that the next verdict does not repeat.

    It is fixed only if the author said so and the code has changed. An author who asks for the
    next round with no word on the findings says that of the blocking ones.
    """
    if tracked.disposition == DISPUTED:
        return DISPUTED
    blocks = tracked.latest.blocking
    is_same_code = bool(tracked.marks & _marks_of(verdict))
    is_claimed = blocks if tracked.is_claimed_fixed is None else tracked.is_claimed_fixed
    if is_claimed and not is_same_code:
        return FIXED
    return WITHDRAWN if approves and blocks else OPEN


def _marks_of(verdict: review.Judgement) -> frozenset[str]:
    """Name the reviewed code in each way. An amend keeps its tree, and a rebase its patch."""
    return frozenset(filter(None, (verdict.validated_head, verdict.tree, verdict.patch_id)))


def _dispose(tracked: LoopFinding, disposition: str, step: Step) -> None:
    tracked.disposition = disposition
    tracked.closed = None if disposition == OPEN else step


def take_question(loop: Loop, data: review.Question, sender: str) -> None:
    if sender == loop.author and (tracked := loop.pending_findings.get(data.finding_id or "")):
        tracked.disposition = DISPUTED


def take_addressed(loop: Loop, data: review.Addressed) -> None:
    """Note which findings the author calls fixed. With none listed, it is all but the disputed."""
    listed = data.addressed_finding_ids
    for id, tracked in loop.pending_findings.items():
        tracked.is_claimed_fixed = id in listed if listed else tracked.disposition != DISPUTED
        if tracked.is_claimed_fixed:
            tracked.disposition = OPEN


def dispositions(loop: Loop) -> list[tuple[str, str]]:
    """List when each finding was raised, and its disposition."""
    return [(each.reports[0][0].at, each.disposition) for each in loop.findings.values()]


def lives(loop: Loop) -> list[Life]:
    """List every finding of a loop, in the order in which they were raised."""
    return [life_of(tracked) for tracked in loop.findings.values()]


def life_of(tracked: LoopFinding) -> Life:
    first, finding = tracked.reports[0]
    findings = [finding for _, finding in tracked.reports]
    placed = next((finding for finding in reversed(findings) if finding.file), finding)
    texts = ((step.round or 1, text_of(finding)) for step, finding in tracked.reports)
    closed = tracked.closed
    return Life(
        seq=first.seq,
        at=first.at,
        id=tracked.id,
        severity=min(finding.severity for finding in findings),
        blocking=any(finding.blocking for finding in findings),
        file=placed.file,
        line=placed.line,
        title=title_of(finding),
        body=every_wording(texts, "Round"),
        reviewer=first.sender,
        first_round=first.round or 1,
        last_round=tracked.reports[-1][0].round or 1,
        disposition=tracked.disposition,
        closed_seq=closed.seq if closed else None,
        closed_at=closed.at if closed else None,
        closed_commit=closed.head if closed else None,
    )
