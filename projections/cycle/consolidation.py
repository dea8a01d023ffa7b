"""Merges the reviewers' findings, and gives each the id that it had in earlier cycles."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count

import msgspec

from ledger.vocabulary.cycle import Consolidated, Reported
from loop_ledger.projections.cycle import policy
from loop_ledger.projections.cycle.policy import RANK
from loop_ledger.projections.cycle.state import RoleVerdict, Run, TrackedFinding
from loop_ledger.projections.model.findings import NEAR, Mention, WordIndex, recognise, words_of

_ID = re.compile(r"(.+?):([^:]+?)(?::[0-9]+)?", re.DOTALL).fullmatch
_WORDS = re.compile(r"[a-z0-9]{3,}").findall
_UNNUMBERED = 10**18  # Sorts an id of someone else's making after all of ours.


def consolidate(
    run: Run, verdicts: Iterable[RoleVerdict], *, as_archeflow: bool = True
) -> list[TrackedFinding]:
    """Work out the findings of the cycle that follows `run.cycles`.

    ArcheFlow passes the id of a finding that is gone to any other of its file and category.
    `ledger act` does not, and it signs its ids, so replay need not work those out.
    """
    by_file_and_category: defaultdict[tuple[str, str], list[TrackedFinding]] = defaultdict(list)
    earlier = {id: old for seen in run.seen.values() for id, (old, _) in seen.items()}
    for verdict in sorted(verdicts, key=lambda verdict: policy.role_order(verdict.role)):
        repeated = {}
        if not as_archeflow:
            others = [*earlier.values(), *chain(*by_file_and_category.values())]
            repeated = _repeated(verdict.findings, others, earlier)
        for position, given in enumerate(verdict.findings):
            file, line = policy.split_location(given.location)
            category = policy.category_of(given.category, verdict.role)
            id = ""
            if other := repeated.get(position):
                file = other.file
                category = other.category
                id = other.id if other.id == given.id else ""
            finding = TrackedFinding(
                id=id,
                file=file,
                line=line,
                category=category,
                severity=given.severity,
                source=[verdict.role],
                description=given.description,
                routes_to=policy.route(verdict.role, category, given.description, given.fix),
            )
            by_file_and_category[file, category].append(finding)
    findings: list[TrackedFinding] = []
    used_ids: set[str] = set()
    for key, reported in by_file_and_category.items():
        merged = _merge_similar(reported) if len(reported) > 1 else reported
        base = ":".join(key)
        seen = run.seen.get(key, {}).values()
        old = sorted(seen, key=lambda pair: (_number_in(pair[0].id, base), pair[0].id))
        _keep_ids(merged, old, used_ids)
        gone = [finding for finding, cycle in old if cycle == len(run.cycles)]
        numbered = chain([base], (f"{base}:{number}" for number in count(2)))
        for finding in (finding for finding in merged if not finding.id):
            if as_archeflow:
                spare = chain((each.id for each in gone), numbered)
            else:
                unused = (id for id in numbered if id not in earlier)
                spare = chain(_reworded(run, gone, finding), unused)
            finding.id = next(id for id in spare if id not in used_ids)
            used_ids.add(finding.id)
        findings += merged
    return sorted(findings, key=_gravest_first)


def _repeated(
    given: list[Reported], others: list[TrackedFinding], earlier: dict[str, TrackedFinding]
) -> dict[int, TrackedFinding]:
    """Map the place of a reported finding to another whose file and category it takes.

    That is the one whose id it names or, if it states no category, one that it repeats.
    """
    repeated = {}
    uncategorized = {}
    for position, finding in enumerate(given):
        file, line = policy.split_location(finding.location)
        named = earlier.get(finding.id or "")
        if named and file in (named.file, policy.UNKNOWN_FILE):
            repeated[position] = named
        elif not finding.category:
            uncategorized[position] = Mention(file, line, finding.description)
    if uncategorized and others:
        positions = list(uncategorized)
        mentions = [Mention(other.file, other.line, other.description) for other in others]
        for new, old in recognise(mentions, list(uncategorized.values())).items():
            repeated[positions[new]] = others[old]
    return repeated


def _reworded(run: Run, gone: list[TrackedFinding], finding: TrackedFinding) -> Iterator[str]:
    """Yield the ids of the last cycle that a finding in other words may have, nearest first."""

    def distance(old: TrackedFinding) -> int:
        if old.line is None or finding.line is None:
            return NEAR if run.is_archeflows else NEAR + 1
        return abs(old.line - finding.line)

    words = words_of(finding.description)
    for old in sorted((old for old in gone if distance(old) <= NEAR), key=distance):
        if run.is_archeflows or distance(old) == 0 or words & words_of(old.description):
            yield old.id


def as_listed(listed: list[Consolidated]) -> list[TrackedFinding]:
    """Take a findings file's entries with their own ids. Of a repeated id the gravest stays."""
    unique: dict[str, TrackedFinding] = {}
    for finding in sorted(map(_from_entry, listed), key=_gravest_first):
        unique.setdefault(finding.id, finding)
    return list(unique.values())


def _from_entry(entry: Consolidated) -> TrackedFinding:
    file = entry.file
    category = entry.category
    if not (file and category) and (parts := _ID(entry.id)):
        file = file or parts[1]
        category = category or parts[2]
    return TrackedFinding(
        id=entry.id,
        file=file or policy.UNKNOWN_FILE,
        line=entry.line,
        category=(category or "").strip().lower(),
        severity=entry.severity.upper(),
        source=entry.source,
        description=entry.description,
        routes_to=entry.routes_to,
    )


def as_entry(finding: TrackedFinding) -> dict[str, object]:
    """Give a finding as the findings file lists it."""
    fields = msgspec.structs.asdict(finding)
    del fields["life"]
    return fields


def _gravest_first(finding: TrackedFinding) -> tuple[int, str]:
    return RANK[finding.severity], finding.id


class _SimilarityIndex:
    """Finds the findings that ArcheFlow calls similar.

    Two are similar if the Jaccard index of their words is at least 1/2, or 1/4 on the same line.
    """

    def __init__(self) -> None:
        self._lines: list[int | None] = []
        self._words = WordIndex()

    def add(self, finding: TrackedFinding) -> None:
        self._words.add(_archeflow_words(finding))
        self._lines.append(finding.line)

    def similar(self, finding: TrackedFinding) -> dict[int, float]:
        """Map the place at which each similar finding was added to its Jaccard index."""
        line = finding.line
        return {
            place: index
            for place, index in self._words.overlaps(_archeflow_words(finding)).items()
            if index >= 0.5 or (index >= 0.25 and line is not None and line == self._lines[place])
        }


def _archeflow_words(finding: TrackedFinding) -> set[str]:
    # Descriptions with no word at all are similar to each other.
    return set(_WORDS(finding.description.lower())) or {""}


def _merge_similar(reported: list[TrackedFinding]) -> list[TrackedFinding]:
    """Merge each finding into the first that it resembles, as that one was first worded."""
    merged: list[TrackedFinding] = []
    index = _SimilarityIndex()
    for finding in reported:
        places = [place for place in index.similar(finding) if _may_join(merged[place], finding)]
        if finding.id:
            places = [place for place, each in enumerate(merged) if each.id == finding.id] or places
        if not places:
            merged.append(finding)
            index.add(finding)
            continue
        first = merged[min(places)]
        first.id = first.id or finding.id
        if RANK[finding.severity] < RANK[first.severity]:
            first.severity = finding.severity
            first.line = finding.line
            first.description = finding.description
        if finding.source[0] not in first.source:
            first.source += finding.source
        if finding.routes_to == policy.CREATOR:
            first.routes_to = policy.CREATOR
    return merged


def _may_join(first: TrackedFinding, finding: TrackedFinding) -> bool:
    return not (first.id and finding.id) or first.id == finding.id


def _keep_ids(
    findings: list[TrackedFinding], earlier: list[tuple[TrackedFinding, int]], used_ids: set[str]
) -> None:
    """Give each finding the id of the most similar earlier one, which comes with its cycle."""
    used_ids.update(finding.id for finding in findings if finding.id)
    if not earlier:
        return
    index = _SimilarityIndex()
    for old, _ in earlier:
        index.add(old)
    matches = []
    for position, finding in enumerate(findings):
        for place, similarity in index.similar(finding).items():
            old, cycle = earlier[place]
            matches.append((-similarity, -cycle, place, position, old.id))
    for *_, position, id in sorted(matches):
        if not findings[position].id and id not in used_ids:
            findings[position].id = id
            used_ids.add(id)


def _number_in(id: str, base: str) -> int:
    if id == base:
        return 1
    suffix = id.removeprefix(base + ":")
    return int(suffix) if suffix.isdecimal() and len(suffix) < 18 else _UNNUMBERED
