"""Merges the reviewers' findings, and gives each the id that it had in earlier cycles."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain, count

import msgspec

from ledger.vocabulary.cycle import Consolidated
from loop_ledger.projections.cycle import policy
from loop_ledger.projections.cycle.policy import RANK
from loop_ledger.projections.cycle.state import RoleVerdict, Run, TrackedFinding

_ID = re.compile(r"(.+?):([^:]+?)(?::[0-9]+)?", re.DOTALL).fullmatch
_WORDS = re.compile(r"[a-z0-9]{3,}").findall
_UNNUMBERED = 10**18  # Sorts an id of someone else's making after all of ours.


def consolidate(run: Run, verdicts: Iterable[RoleVerdict]) -> list[TrackedFinding]:
    """Work out the findings of the cycle that follows `run.cycles`."""
    by_file_and_category: defaultdict[tuple[str, str], list[TrackedFinding]] = defaultdict(list)
    for verdict in sorted(verdicts, key=lambda verdict: policy.role_order(verdict.role)):
        for given in verdict.findings:
            file, line = policy.split_location(given.location)
            category = policy.category_of(given.category, verdict.role)
            finding = TrackedFinding(
                id="",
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
        _assign_ids(merged, run.seen.get(key, {}).values(), len(run.cycles), used_ids)
        findings += merged
    return sorted(findings, key=_gravest_first)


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
    """Finds similar findings by their words, without comparing every pair.

    Two are similar if the Jaccard index of their words is at least 1/2, or 1/4 on the same line.
    """

    def __init__(self) -> None:
        self._lines_and_sizes: list[tuple[int | None, int]] = []
        self._places_of_word: defaultdict[str, list[int]] = defaultdict(list)

    def add(self, finding: TrackedFinding) -> None:
        words = _words_of(finding)
        for word in words:
            self._places_of_word[word].append(len(self._lines_and_sizes))
        self._lines_and_sizes.append((finding.line, len(words)))

    def similar(self, finding: TrackedFinding) -> dict[int, float]:
        """Map the place at which each similar finding was added to its Jaccard index."""
        words = _words_of(finding)
        shared_words = Counter(chain.from_iterable(self._places_of_word[word] for word in words))
        found = {}
        for place, shared in shared_words.items():
            line, size = self._lines_and_sizes[place]
            index = shared / (len(words) + size - shared)
            if index >= 0.5 or (index >= 0.25 and line is not None and line == finding.line):
                found[place] = index
        return found


def _words_of(finding: TrackedFinding) -> set[str]:
    # Descriptions with no word at all are similar to each other.
    return set(_WORDS(finding.description.lower())) or {""}


def _merge_similar(reported: list[TrackedFinding]) -> list[TrackedFinding]:
    """Merge each finding into the first that it resembles, as that one was first worded."""
    merged: list[TrackedFinding] = []
    index = _SimilarityIndex()
    for finding in reported:
        places = index.similar(finding)
        if not places:
            merged.append(finding)
            index.add(finding)
            continue
        first = merged[min(places)]
        if RANK[finding.severity] < RANK[first.severity]:
            first.severity = finding.severity
            first.line = finding.line
            first.description = finding.description
        if finding.source[0] not in first.source:
            first.source += finding.source
        if finding.routes_to == policy.CREATOR:
            first.routes_to = policy.CREATOR
    return merged


def _assign_ids(
    findings: list[TrackedFinding],
    seen: Iterable[tuple[TrackedFinding, int]],
    last_cycle: int,
    used_ids: set[str],
) -> None:
    """Give ids to the findings of one file and category. `seen` pairs old ones with their cycle.

    Each takes the id of the most similar old finding. The rest take the ids that the last cycle
    had and, after those, new ones.
    """
    base = f"{findings[0].file}:{findings[0].category}"
    earlier = sorted(seen, key=lambda pair: (_number_in(pair[0].id, base), pair[0].id))
    if earlier:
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
    spare_ids = chain(
        (old.id for old, cycle in earlier if cycle == last_cycle),
        (base,),
        (f"{base}:{number}" for number in count(2)),
    )
    for finding in findings:
        if not finding.id:
            finding.id = next(id for id in spare_ids if id not in used_ids)
            used_ids.add(finding.id)


def _number_in(id: str, base: str) -> int:
    if id == base:
        return 1
    suffix = id.removeprefix(base + ":")
    return int(suffix) if suffix.isdecimal() and len(suffix) < 18 else _UNNUMBERED
