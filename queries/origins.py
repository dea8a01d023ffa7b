"""Puts a question to whichever history the user named: the ledger, an export or a team's views."""

from collections.abc import Callable
from typing import TypeVar

import msgspec

from ledger.chain import Chain
from loop_ledger.queries.audit.history import History, read_history, resume
from loop_ledger.queries.audit.integrity import Checks, partial_export_note
from loop_ledger.queries.progress import Progress, silent

_Answer = TypeVar("_Answer")
Histories = dict[str | None, History]  # By the ledger's name in a team. A lone one has none.


class Origin(msgspec.Struct, frozen=True):
    """Where a reader reads. By default, that is the local ledger."""

    export: str | None = None
    remote: str | None = None
    team: str | None = None
    progress: Progress = silent
    warn: Callable[[str], None] = lambda _message: None

    @property
    def is_team(self) -> bool:
        return self.remote is not None or self.team is not None

    @property
    def is_local(self) -> bool:
        return self.export is None and not self.is_team

    def ask(self, question: Callable[[Histories], _Answer]) -> _Answer:
        """Raises unless each history is intact. The local ledger resumes: see `resume`."""
        checks = Checks(file=self.export, progress=self.progress)
        if self.is_team:
            from loop_ledger.queries.remote.team import read_team

            team = read_team(self.remote, self.team, checks).require_intact()
            for note in (*(each.seen_text() for each in team.members), *team.withheld_notes()):
                self.warn(note)
            return question(team.by_name())
        if self.export is not None:
            history = read_history(checks).require_intact()
            if stream := history.verified.only_stream:
                self.warn(partial_export_note(stream))
            return question(history.by_name())
        with Chain() as ledger:
            return resume(ledger, lambda history: question(history.by_name()), checks)
