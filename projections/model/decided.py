"""What a findings cycle or a self-review tells the receipt: how it stands, and on which change."""

from collections.abc import Iterator
from typing import Final

from ledger.vocabulary.judged import Judged
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact

CYCLE: Final = "cycle"
SELF_REVIEW: Final = "self-review"

PASSED: Final = "passed"
STOPPED: Final = "stopped"
EXHAUSTED: Final = "exhausted"
OPEN: Final = "open"


class RunFact(Fact, kw_only=True):
    """One run. A run that recorded nothing of what it judged has no such fact."""

    kind: str
    state: str
    seq: int  # The entry that left it in this state.
    round: int  # Its last cycle or round.
    judged: list[Judged]  # One, or one for each persona if the files changed between them.
    approved_by: list[str] = []  # Who signed the approvals, if it passed.
    findings: dict[str, int] = {}  # Their counts by disposition.

    def lists(self) -> Iterator[str]:
        # A commit that adds files which were untracked has other content, but follows the head.
        for each in self.judged:
            yield subjects.of_content(each.files.content)
            if each.head:
                yield subjects.of_commit(each.head)
            if each.branch:
                yield subjects.of_branch(each.branch)

    def covers(self, content: str) -> bool:
        """Whether its state is known to be about a commit with this content.

        A pass takes every persona's, and a failure any.
        """
        covered = [each.covers(content) for each in self.judged]
        return all(covered) if self.state == PASSED else any(covered)
