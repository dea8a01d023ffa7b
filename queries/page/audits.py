"""One ledger's part of the page: its replay, its limits, and a way to its entries."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from hashlib import sha256
from typing import Final

from ledger.errors import BrokenChainError
from ledger.vocabulary.check import CheckRan
from loop_ledger.projections.audit.rulebook import name_of
from loop_ledger.projections.audit.streams import audited_with
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.session.story import Overview
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.page.entries import ShownEntry, agent_called, show_entry

_MOST_CHECKS_IN_A_CALL: Final = 10


class Audit:
    """What the page tells of one ledger. In a team, it has a `name` and its own `limits`."""

    def __init__(
        self, history: History, name: str | None = None, limits: list[str] | None = None
    ) -> None:
        self.history = history
        self.name = name
        self.result = history.replay
        self.verified = history.verified
        self.rulebook = name_of(self.result.adoptions)
        if limits is None:
            limits = history.integrity.not_checked()
        self.not_checked = self.result.not_checked + limits
        self.stream = history.source.checks.stream or history.verified.only_stream
        self.is_copy = bool(name or history.source.checks.file)

    @property
    def scope(self) -> str:
        """The stream and the period in words, or nothing for the whole history."""
        period = self.history.period
        bounds = [
            f"{word} entry {bound}" if isinstance(bound, int) else f"{word} {bound[:19]}Z"
            for word, bound in (("from", period.since), ("up to", period.until))
            if bound is not None
        ]
        if not self.stream and not bounds:
            return ""
        return " ".join([f"the stream {self.stream}" if self.stream else "the history", *bounds])

    def anchor(self, *names: object) -> str:
        """Makes an element's id. Seqs and streams repeat between the ledgers of a team."""
        return sha256(repr((self.name, names)).encode()).hexdigest()[:16]

    @cached_property
    def raised(self) -> dict[str, list[Problem]]:
        """The problems and the remarks, by stream."""
        by_stream = defaultdict(list)
        for problem in self.result.problems + self.result.remarks:
            by_stream[audited_with(problem.stream)].append(problem)
        return dict(by_stream)

    def read(self, seqs: Iterable[int | None]) -> dict[int, ShownEntry]:
        """Returns those of these entries that can still be read as they were verified."""
        held = sorted({seq for seq in seqs if seq and self.history.holds(seq)})
        found = {}
        with suppress(BrokenChainError):
            for entry in self.history.entries(held):
                found[entry.header.seq] = show_entry(entry)
        return found

    def read_evidence(self, seqs: Iterable[int | None]) -> dict[int, ShownEntry]:
        """Reads entries that are shown alone, and adds what only their session can tell."""
        entries = self.read(seqs)
        for entry in entries.values():
            header = entry.header
            overview = self.overviews.get(header.stream)
            is_observed = entry.role in ("runtime", "importer") and entry.who == header.actor
            if is_observed and overview and overview.host:
                entry.who = agent_called(overview.host, overview.person)
            if header.type == CheckRan.TYPE and entry.ending:
                entry.output = self._output_around(header.stream, header.seq)
        return entries

    @cached_property
    def overviews(self) -> dict[str, Overview]:
        sessions = self.result.accounts["sessions"]
        return {account.stream: account.overview for account in sessions if account.overview}

    def _output_around(self, stream: str, seq: int) -> str:
        """Returns the output of the one call in which `ledger check` ran. It records none."""
        seqs = self.history.seqs_of(stream)
        place = bisect_left(seqs, seq)
        near = seqs[max(place - _MOST_CHECKS_IN_A_CALL, 0) : place + _MOST_CHECKS_IN_A_CALL + 1]
        calls = [entry for entry in self.read(near).values() if entry.call_id]
        before = [entry for entry in calls if entry.header.seq < seq]
        after = [entry for entry in calls if entry.header.seq > seq]
        is_inside = before and after and before[-1].call_id == after[0].call_id
        return after[0].output if is_inside else ""

    def time_of(self, bound: int | str | None) -> str | None:
        if not isinstance(bound, int):
            return bound
        entries = self.read([max(1, min(bound, self.verified.size))])
        return next((entry.header.recorded_at for entry in entries.values()), None)
