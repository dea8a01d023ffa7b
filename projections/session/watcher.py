"""How rules that a session knows nothing of follow its fold."""

from typing import Protocol, TypeVar

from loop_ledger.projections.model.problems import Unjudged
from loop_ledger.projections.session.checks import TeamChecks
from loop_ledger.projections.session.state import Call

_Fold_contra = TypeVar("_Fold_contra", contravariant=True)


class Watcher(Protocol[_Fold_contra]):
    def checks_at(self, seq: int) -> TeamChecks:
        """Further commands that count as checks at that entry."""

    def ran(self, call: Call, fold: _Fold_contra) -> None:
        """A call has its result, and was not denied. The evidence has yet to hear of it."""

    def unjudged(self, fold: _Fold_contra) -> list[Unjudged]: ...
