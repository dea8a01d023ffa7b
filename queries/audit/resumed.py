"""The history as a workflow step needs it: judged as replay would, at a cost that does not grow."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ledger.chain import Chain
from ledger.format.times import now
from ledger.format.trust import Trust
from ledger.write.drafts import Draft
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.queries.audit.history import History, resume
from loop_ledger.queries.audit.integrity import require_remembered_head
from loop_ledger.queries.audit.stream import (
    Loaded,
    Step,
    load_stream,
    newly_raised,
    read_trust,
    rehearse,
)

_Answer = TypeVar("_Answer")


class ResumedHistory:
    """Reads a step's own stream with every signature checked, and resumes for all the others.

    It raises at once if the ledger is not the one that this user last verified.
    """

    def __init__(self, chain: Chain) -> None:
        require_remembered_head(chain)
        self.chain = chain

    @property
    def keys(self) -> Trust:
        return self.chain.reader.trust()

    def load(self, stream: str) -> Loaded:
        return load_stream(self.chain, stream)

    def ask(self, question: Callable[[dict[str | None, History]], _Answer]) -> _Answer:
        """Puts a question to all that is recorded: see `resume`."""
        return resume(self.chain, lambda history: question(history.by_name()))

    def streams_under(self, name: str) -> list[str]:
        """Lists the streams that have a fact with this subject or list."""
        return resume(self.chain, lambda history: history.streams_under(name))

    def judge(self, audits: Sequence[StreamAudit], *, drafted_at: str | None = None) -> Judgement:
        """Returns a judgement of the streams of `audits`, and of the merge of their PRs.

        SQL rules see what is recorded, so no step can be rehearsed against them.
        """
        if not any(audit.is_judged_with_others for audit in audits):
            adoptions = read_trust(self.chain).adoptions
            if not adoptions.queries:
                return Judgement(audits, "", adoptions)
        return resume(self.chain, lambda history: history.judge(audits, drafted_at=drafted_at))

    def rehearse(self, loaded: Loaded, drafts: Sequence[Draft]) -> Step:
        """Works out what replay would say if `drafts` were written now."""
        step = rehearse(self.chain, loaded, drafts)
        if drafts:
            stream = loaded.audit.stream
            before = self.judge([loaded.audit]).problems_of(stream)
            after = self.judge([step.after], drafted_at=now()).problems_of(stream)
            step.raised = newly_raised(before, after)
        return step
