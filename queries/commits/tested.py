"""Whether tests ran on a commit."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from loop_ledger.projections.cross.check_runs import decisive_of_kind
from loop_ledger.projections.session.facts import CheckRun, SessionFact, likely_contents

_NEXT_COMMITS = 3


class Tested:
    def __init__(self, sessions: Sequence[SessionFact]) -> None:
        self._by_content: defaultdict[str, list[SessionFact]] = defaultdict(list)
        for session in sessions:
            made_at = [made.seq for made in session.commits]
            for run in session.runs:
                if "tests" in run.kinds and run.trees:
                    alone = replace(session, runs=[run])
                    for content in _contents(session, run, made_at):
                        self._by_content[content].append(alone)

    def __bool__(self) -> bool:
        return bool(self._by_content)

    def result(self, content: str | None) -> str:
        run = decisive_of_kind("tests", content, self._by_content.get(content or "", ()))
        return run.kinds["tests"] if run else "unknown"


def _contents(session: SessionFact, run: CheckRun, made_at: list[int]) -> set[str]:
    """A commit that takes only some of the untracked files is among the next of its session."""
    first = bisect_left(made_at, run.span.seq)
    following = (made.commit.content for made in session.commits[first : first + _NEXT_COMMITS])
    return likely_contents(session.trees[run.trees[0]]).union(filter(None, following))
