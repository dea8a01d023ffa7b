"""Follows each finding of a run through its cycles, back to what the reviewers wrote."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec

from ledger.vocabulary.cycle import Reported
from loop_ledger.projections.cycle.policy import CRITICAL, INFO, RANK, split_location
from loop_ledger.projections.cycle.state import Cycle, RoleVerdict, Run, TrackedFinding
from loop_ledger.projections.model.findings import (
    FIXED,
    NIT,
    OPEN,
    WITHDRAWN,
    Life,
    Mention,
    every_wording,
    recognise,
    whole_text,
)


class Written(msgspec.Struct, gc=False):
    """What the reviewers wrote of one finding in one cycle."""

    body: str
    original_severity: str | None  # Before any downgrade. None if the record does not tell.


def endings(run: Run) -> dict[str, tuple[str, Cycle | None]]:
    """Give each finding's disposition by id, with the cycle that closed it."""
    ended: dict[str, tuple[str, Cycle | None]] = {}
    files_before = None
    for cycle in run.cycles:
        judged = cycle.recorded.judged
        is_same_code = judged is not None and judged.files == files_before
        files_before = judged.files if judged else None
        withdrawn = {id for verdict in cycle.record.verdicts.values() for id in verdict.withdrawn}
        for finding in cycle.derived.resolved:
            is_withdrawn = is_same_code or finding.id in withdrawn
            ended[finding.id] = WITHDRAWN if is_withdrawn else FIXED, cycle
        for finding in cycle.derived.findings:
            is_left = cycle.recorded_decision == "merge" and finding.severity != CRITICAL
            ended[finding.id] = (NIT, cycle) if is_left else (OPEN, None)
    return ended


def dispositions(run: Run) -> list[tuple[str, str]]:
    """List when each finding was raised, and its disposition."""
    newest_first = reversed(run.cycles)
    raised = {f.id: cycle.event for cycle in newest_first for f in cycle.derived.findings}
    return [(raised[id].occurred_at, ending) for id, (ending, _) in endings(run).items()]


def lives(run: Run, written: list[dict[str, Written]] | None = None) -> list[Life]:
    """List every finding of a run, in the order in which they were raised.

    `written` is `written_in` of each cycle, for a caller who has that already.
    """
    written = written or [written_in(cycle) for cycle in run.cycles]
    reports: defaultdict[str, list[tuple[Cycle, TrackedFinding]]] = defaultdict(list)
    for cycle in run.cycles:
        for finding in cycle.derived.findings:
            reports[finding.id].append((cycle, finding))
    ended = endings(run)
    found = []
    for id, listed in reports.items():
        first, finding = listed[0]
        last, latest = listed[-1]
        severity = min((each.severity for _, each in listed), key=RANK.__getitem__)
        texts = ((cycle.number, written[cycle.number - 1][id].body) for cycle, _ in listed)
        disposition, closing = ended[id]
        judged = closing.recorded.judged if closing else None
        life = Life(
            seq=first.event.seq,
            at=first.event.occurred_at,
            id=id,
            severity=severity,
            blocking=severity == CRITICAL,
            file=latest.file,
            line=latest.line,
            title=finding.description,
            body=every_wording(texts, "Cycle"),
            reviewer=" + ".join(finding.source),
            first_round=first.number,
            last_round=last.number,
            disposition=disposition,
            closed_seq=closing.event.seq if closing else None,
            closed_at=closing.event.occurred_at if closing else None,
            closed_commit=judged.commit if judged else None,
        )
        found.append(life)
    return found


def written_in(cycle: Cycle) -> dict[str, Written]:
    """Trace each finding of a cycle, by id, to the verdicts that report it."""
    findings = cycle.derived.findings
    written = {f.id: Written(f.description, f.severity) for f in findings}
    for verdict in cycle.record.verdicts.values():
        listed = [finding for finding in findings if verdict.role in finding.source]
        severities = _original_severities(cycle, verdict)
        for position, finding in _pairs(verdict.findings, listed):
            given = verdict.findings[position]
            entry = written[finding.id]
            text = whole_text(given.description, given.body, evidence=given.evidence, fix=given.fix)
            if entry.body in text:
                entry.body = text
            elif text not in entry.body:
                entry.body += f"\n\n{verdict.role}: {text}"
            severity = severities[position]
            if severity not in (finding.severity, INFO) and entry.original_severity:
                graver = severity and min(severity, entry.original_severity, key=RANK.__getitem__)
                entry.original_severity = graver
    return written


def _pairs(
    given: list[Reported], listed: list[TrackedFinding]
) -> Iterator[tuple[int, TrackedFinding]]:
    """Pair the place of each reported finding with the one that it was merged into."""
    by_wording = {(finding.file, finding.description): finding for finding in listed}
    reworded = {}
    for position, finding in enumerate(given):
        file, line = split_location(finding.location)
        if same := by_wording.get((file, finding.description)):
            yield position, same
        else:
            reworded[position] = Mention(file, line, finding.description)
    if reworded:
        positions = list(reworded)
        mentions = [Mention(f.file, f.line, f.description) for f in listed]
        for new, old in recognise(mentions, list(reworded.values())).items():
            yield positions[new], listed[old]


def _original_severities(cycle: Cycle, verdict: RoleVerdict) -> list[str | None]:
    """List the severities that a reviewer gave. An imported verdict has only the gated ones."""
    findings = verdict.findings
    severities: list[str | None] = [
        verdict.downgraded.get(position, finding.severity)
        for position, finding in enumerate(findings)
    ]
    if not verdict.event.imported_from:
        return severities
    logged = [event.fields() for event in cycle.record.downgrades]
    logged = [each for each in logged if str(each.get("role")).lower() == verdict.role]
    infos = [position for position, finding in enumerate(findings) if finding.severity == INFO]
    for number, downgrade in enumerate(logged):
        named = [at for at in infos if findings[at].description == downgrade.get("description")]
        if not named and len(infos) == len(logged):
            named = [infos[number]]
        before = str(downgrade.get("from")).upper()
        for position in named or infos:  # ArcheFlow's log does not say which finding it was.
            severities[position] = before if named and before in RANK else None
    return severities
