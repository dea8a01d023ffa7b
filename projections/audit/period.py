"""The filters `--since` and `--until`. Each bound is a seq, or a time in stored form."""

from collections.abc import Iterable, Sequence

from ledger.format.entry import Entry
from loop_ledger.projections.audit.streams import audited_with
from loop_ledger.projections.loop.policy import identity_in
from loop_ledger.projections.model.problems import Problem


class Period:
    """Watches a chain's entries go by, and then tells which of them lie in the period.

    What comes after `until` is not folded. What comes before `since` is folded, and not shown.
    """

    def __init__(self, since: int | str | None = None, until: int | str | None = None) -> None:
        self.since = since
        self.until = until
        self._since_time: set[int] = set()  # The seqs that a time lets through.
        self._until_time: set[int] = set()
        self._too_late: dict[int | str, list[int]] = {}  # By pull request, or else by stream.

    def take(self, entries: Iterable[Entry]) -> None:
        if isinstance(self.since, str):
            recent = (entry for entry in entries if entry.header.occurred_at >= self.since)
            self._since_time.update(entry.header.seq for entry in recent)
        if isinstance(self.until, str):
            for entry in entries:
                self._take_until(entry, self.until)

    def _take_until(self, entry: Entry, time: str) -> None:
        """Keeps an entry that is in time, and all before it in its run or PR, however dated.

        An import is not recorded in the order in which it happened, so there only the time counts.
        """
        header = entry.header
        is_in_time = header.occurred_at <= time
        if entry.role == "importer":
            if is_in_time:
                self._until_time.add(header.seq)
            return
        group = identity_in(header.stream)[2] or audited_with(header.stream)
        self._too_late.setdefault(group, []).append(header.seq)
        if is_in_time:
            self._until_time.update(self._too_late.pop(group))

    def folded(self, seqs: Sequence[int]) -> Sequence[int]:
        """Returns those of these entries that do not come after the period."""
        if isinstance(self.until, int):
            return [seq for seq in seqs if seq <= self.until]
        if isinstance(self.until, str):
            return [seq for seq in seqs if seq in self._until_time]
        return seqs

    def reaches(self, seqs: Sequence[int]) -> bool:
        """Says whether any of these folded entries lies in the period."""
        if isinstance(self.since, int):
            return any(seq >= self.since for seq in seqs)
        if isinstance(self.since, str):
            return not self._since_time.isdisjoint(seqs)
        return bool(seqs)

    def holds(self, problem: Problem) -> bool:
        """Says whether a problem that names an entry arose in the period."""
        if isinstance(self.since, int):
            return problem.known_at >= self.since
        return max(problem.at or "", problem.due or "") >= (self.since or "")
