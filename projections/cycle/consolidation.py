"""Merges the reviewers' findings, and gives each the id that it had in earlier cycles."""

import re
from collections.abc import Iterable
from itertools import chain, count

import msgspec

from ledger.vocabulary.cycle import Consolidated
from loop_ledger.projections.cycle.locations import UNKNOWN_FILE, split_location
from loop_ledger.projections.cycle.policy import CREATOR, RANK, category_of, role_order, route
from loop_ledger.projections.cycle.similarity import SimilarityIndex
from loop_ledger.projections.cycle.state import Finding, Run, Verdict

_ID = re.compile(r"(.+?):([^:]+?)(?::[0-9]+)?", re.DOTALL).fullmatch
_UNNUMBERED = 10**18  # Sorts an id of someone else's making after all of ours.


def consolidate(run: Run, verdicts: Iterable[Verdict]) -> list[Finding]:
    """The findings of the cycle that follows `run.cycles`."""
    kinds: dict[tuple[str, str], list[Finding]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: role_order(verdict.role)):
        role = verdict.role
        for given in verdict.findings:
            file, line = split_location(given.location)
            category, text = category_of(given.category, role), given.description
            target = route(role, category, text, given.fix)
            finding = Finding("", file, line, category, given.severity, [role], text, target)
            kinds.setdefault((file, category), []).append(finding)
    findings: list[Finding] = []
    taken: set[str] = set()
    for kind, members in kinds.items():
        groups = _merge(members) if len(members) > 1 else members
        _name(groups, run.seen.get(kind, {}), len(run.cycles), taken)
        findings += groups
    return sorted(findings, key=_file_order)


def as_listed(listed: list[Consolidated]) -> list[Finding]:
    """A findings file's entries, with their ids as recorded. Of a repeated id the gravest stays."""
    findings = []
    for entry in listed:
        file, category = entry.file, entry.category
        if not (file and category) and (parts := _ID(entry.id)):
            file, category = file or parts[1], category or parts[2]
        findings.append(
            Finding(
                entry.id,
                file or UNKNOWN_FILE,
                entry.line,
                (category or "").strip().lower(),
                entry.severity.upper(),
                entry.source,
                entry.description,
                entry.routes_to,
            )
        )
    unique: dict[str, Finding] = {}
    for finding in sorted(findings, key=_file_order):
        unique.setdefault(finding.id, finding)
    return list(unique.values())


def as_entry(finding: Finding) -> dict[str, object]:
    """A finding as the findings file lists it."""
    fields = msgspec.structs.asdict(finding)
    del fields["life"]
    return fields


def _file_order(finding: Finding) -> tuple[int, str]:
    return RANK[finding.severity], finding.id


def _merge(members: list[Finding]) -> list[Finding]:
    groups: list[Finding] = []
    firsts = SimilarityIndex()
    for member in members:
        if (match := next(firsts.similar(member), None)) is None:
            groups.append(member)
            firsts.add(member)
            continue
        group = groups[match[0]]
        if RANK[member.severity] < RANK[group.severity]:
            group.severity, group.line = member.severity, member.line
            group.description = member.description
        if member.source[0] not in group.source:
            group.source += member.source
        if member.routes_to == CREATOR:
            group.routes_to = CREATOR
    return groups


def _name(
    groups: list[Finding], seen: dict[str, tuple[Finding, int]], last_cycle: int, taken: set[str]
) -> None:
    base = f"{groups[0].file}:{groups[0].category}"
    earlier = sorted(seen.values(), key=lambda known: (_number(known[0].id, base), known[0].id))
    if earlier:
        known = SimilarityIndex()
        for finding, _ in earlier:
            known.add(finding)
        pairs = [
            (-index, -earlier[place][1], place, number)
            for number, group in enumerate(groups)
            for place, index in known.similar(group)
        ]
        for _, _, place, number in sorted(pairs):
            if not groups[number].id and (id := earlier[place][0].id) not in taken:
                groups[number].id = id
                taken.add(id)
    candidates = chain(
        (finding.id for finding, cycle in earlier if cycle == last_cycle),
        (base,),
        (f"{base}:{number}" for number in count(2)),
    )
    for group in groups:
        if not group.id:
            group.id = next(id for id in candidates if id not in taken)
            taken.add(group.id)


def _number(id: str, base: str) -> int:
    if id == base:
        return 1
    suffix = id.removeprefix(base + ":")
    return int(suffix) if suffix.isdecimal() and len(suffix) < 18 else _UNNUMBERED
