"""Merges the reviewers' findings, and gives each the id that it had in earlier cycles."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count

import msgspec

from ledger.vocabulary.cycle import Consolidated
from loop_ledger.projections.cycle.policy import (
    CREATOR,
    RANK,
    UNKNOWN_FILE,
    category_of,
    role_order,
    route,
    split_location,
)
from loop_ledger.projections.cycle.state import RoleVerdict, Run, TrackedFinding

_ID = re.compile(r"(.+?):([^:]+?)(?::[0-9]+)?", re.DOTALL).fullmatch
_UNNUMBERED = 10**18  # Sorts an id of someone else's making after all of ours.


def consolidate(run: Run, verdicts: Iterable[RoleVerdict]) -> list[TrackedFinding]:
    """The findings of the cycle that follows `run.cycles`."""
    kinds: dict[tuple[str, str], list[TrackedFinding]] = {}
    for verdict in sorted(verdicts, key=lambda verdict: role_order(verdict.role)):
        role = verdict.role
        for given in verdict.findings:
            file, line = split_location(given.location)
            category, text = category_of(given.category, role), given.description
            target = route(role, category, text, given.fix)
            finding = TrackedFinding("", file, line, category, given.severity, [role], text, target)
            kinds.setdefault((file, category), []).append(finding)
    findings: list[TrackedFinding] = []
    taken: set[str] = set()
    for kind, members in kinds.items():
        groups = _merge(members) if len(members) > 1 else members
        _name(groups, run.seen.get(kind, {}), len(run.cycles), taken)
        findings += groups
    return sorted(findings, key=_file_order)


def as_listed(listed: list[Consolidated]) -> list[TrackedFinding]:
    """A findings file's entries, with their ids as recorded. Of a repeated id the gravest stays."""
    findings = []
    for entry in listed:
        file, category = entry.file, entry.category
        if not (file and category) and (parts := _ID(entry.id)):
            file, category = file or parts[1], category or parts[2]
        findings.append(
            TrackedFinding(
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
    unique: dict[str, TrackedFinding] = {}
    for finding in sorted(findings, key=_file_order):
        unique.setdefault(finding.id, finding)
    return list(unique.values())


def as_entry(finding: TrackedFinding) -> dict[str, object]:
    """A finding as the findings file lists it."""
    fields = msgspec.structs.asdict(finding)
    del fields["life"]
    return fields


def _file_order(finding: TrackedFinding) -> tuple[int, str]:
    return RANK[finding.severity], finding.id


def _merge(members: list[TrackedFinding]) -> list[TrackedFinding]:
    groups: list[TrackedFinding] = []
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
    groups: list[TrackedFinding],
    seen: dict[str, tuple[TrackedFinding, int]],
    last_cycle: int,
    taken: set[str],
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


_WORDS = re.compile(r"[a-z0-9]{3,}").findall


class SimilarityIndex:
    def __init__(self) -> None:
        self._words: list[set[str]] = []
        self._with_word: defaultdict[str, int] = defaultdict(int)
        self._with_size: defaultdict[int, int] = defaultdict(int)
        self._on_line: defaultdict[int | None, int] = defaultdict(int)

    def add(self, finding: TrackedFinding) -> None:
        bit = 1 << len(self._words)
        self._words.append(words := _words_of(finding))
        for word in words:
            self._with_word[word] |= bit
        self._with_size[len(words)] |= bit
        if finding.line is not None:
            self._on_line[finding.line] |= bit

    def similar(self, finding: TrackedFinding) -> Iterator[tuple[int, float]]:
        """The place and Jaccard index of each similar finding, in the order they were added."""
        words, same_line = _words_of(finding), self._on_line.get(finding.line, 0)
        digits, found = self._count_shared(words), 0
        for size, of_size in self._with_size.items():
            # An index of 1/2 takes a third of the two sizes together, and one of 1/4 a fifth.
            both = len(words) + size
            found |= _at_least(-(-both // 3), digits, of_size)
            found |= _at_least(-(-both // 5), digits, of_size & same_line)
        while found:
            place = (found & -found).bit_length() - 1
            found &= found - 1
            other = self._words[place]
            yield place, len(words & other) / len(words | other) if words else 1.0

    def _count_shared(self, words: set[str]) -> list[int]:
        """Every finding's count in binary: item k is the set whose count has digit k."""
        digits: list[int] = []
        for word in words:
            carry, place = self._with_word.get(word, 0), 0
            while carry:
                if place == len(digits):
                    digits.append(0)
                digits[place], carry = digits[place] ^ carry, digits[place] & carry
                place += 1
        return digits


def _at_least(count: int, digits: list[int], among: int) -> int:
    if not among or count >> len(digits):
        return 0
    enough = among
    for place, digit in enumerate(digits):
        enough = enough & digit if count >> place & 1 else enough | digit
    return enough & among


def _words_of(finding: TrackedFinding) -> set[str]:
    return set(_WORDS(finding.description.lower()))
