"""What the sessions tell of a commit: which of them made it, and whether tests ran on it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ledger.vocabulary.worktree import Commit
from loop_ledger.projections.cross.check_runs import decisive_of_kind
from loop_ledger.projections.session.facts import (
    CheckRun,
    CommitFact,
    SessionFact,
    likely_contents,
    subject_digest,
)
from loop_ledger.queries.commits.graph import Branches, Node

_SHORTEST_ID = 7
_NEXT_COMMITS = 3


class Makers:
    def __init__(self, sessions: Sequence[SessionFact]) -> None:
        self.recorded: dict[str, Commit] = {}
        self._by_start: defaultdict[str, list[tuple[CommitFact, str]]] = defaultdict(list)
        self._by_tree: defaultdict[str, set[str]] = defaultdict(set)
        self._by_patch: defaultdict[str, set[str]] = defaultdict(set)
        for session in sessions:
            for made in session.commits if session.is_conversation else ():
                commit = made.commit
                self._by_start[commit.sha[:_SHORTEST_ID]].append((made, session.stream))
                if commit.tree:
                    self.recorded[commit.sha] = commit
                    self._by_tree[commit.tree].add(commit.sha)
                if commit.patch_id:
                    self._by_patch[commit.patch_id].add(commit.sha)

    def of(self, shas: Iterable[str], subject: str | None = None) -> set[str]:
        """Calls that overlap in one working tree each list a commit: its own command decides."""
        streams = set()
        for sha in shas:
            seen = [
                (made.is_own, stream)
                for made, stream in self._by_start.get(sha[:_SHORTEST_ID], ())
                if sha.startswith(made.commit.sha)
                and (subject is None or made.subject in (None, subject_digest(subject)))
            ]
            streams |= {stream for is_own, stream in seen if is_own} or {s for _, s in seen}
        return streams

    def links(
        self, node: Node, branches: Branches, squashed: dict[str, list[str]]
    ) -> dict[str, set[str]]:
        """The sessions that each kind of link leads to. `squashed` has tips by whole patch."""
        # A revert has an old commit's tree too, so the branch must also start from the same place.
        start = next(iter(node.parents), None)
        same_tree = (sha for sha in self._by_tree.get(node.tree, ()) if sha != node.sha)
        tips = [sha for sha in same_tree if branches.fork_of(sha) == start]
        patch = node.patch_id or ""
        whole = (sha for tip in squashed.get(patch, ()) for sha in branches.commits_of(tip))
        return {
            "commit": self.of([node.sha], node.subject),
            "tree": self.of(sha for tip in tips for sha in branches.commits_of(tip)),
            "patch": self.of([*branches.off_line(self._by_patch.get(patch, ())), *whole]),
        }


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
