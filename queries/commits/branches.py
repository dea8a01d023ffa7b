"""The branches that were squashed, rebased or amended away: from git, or else from the record."""

from collections.abc import Collection, Iterable, Mapping

from ledger.vocabulary.worktree import Commit
from loop_ledger.queries.commits.graph import Graph, parents_off_line, patches_of, present
from loop_ledger.queries.git.repository import Repository

_MAX_COMMITS = 1000  # Of one branch.


class Branches:
    def __init__(
        self, git: Repository, graph: Graph, recorded: Mapping[str, Commit], heads: Collection[str]
    ) -> None:
        """`heads` are the approved commits, which no session need have made."""
        wanted = {*recorded, *heads} - graph.nodes.keys()
        here = present(git, wanted)
        in_git = parents_off_line(git, sorted(here), graph) if here else {}
        gone = {sha: recorded[sha].parents for sha in wanted - here if sha in recorded}
        self._parents = gone | in_git
        continued = {parent for parents in in_git.values() for parent in parents}
        tips = sorted(sha for sha in in_git if sha in heads or sha not in continued)
        forks = [(tip, fork) for tip in tips if (fork := self.fork_of(tip))]
        # By tip: the patch of its whole branch, and that of its last commit alone.
        self.whole_patches = patches_of(git, forks)
        self.last_patches = {sha: c.patch_id for sha, c in recorded.items() if c.patch_id}
        unrecorded = [sha for sha in in_git if sha in heads and sha not in self.last_patches]
        self.last_patches |= patches_of(git, [(sha, *in_git[sha][:1]) for sha in unrecorded])

    def commits_of(self, tip: str) -> list[str]:
        """Those that the history lacks, from `tip` back."""
        found: dict[str, bool] = {}
        waiting = [tip]
        while waiting and len(found) < _MAX_COMMITS:
            if (sha := waiting.pop()) in self._parents and sha not in found:
                found[sha] = True
                waiting += reversed(self._parents[sha])
        return list(found)

    def fork_of(self, tip: str) -> str | None:
        """Where it last met the history: the base that it merged in, or else the one it left."""
        for sha in self.commits_of(tip):
            for parent in reversed(self._parents[sha]):
                if parent not in self._parents:
                    return parent
        return None

    def off_line(self, shas: Iterable[str]) -> list[str]:
        """A commit that is in the history is not also the origin of another there."""
        return [sha for sha in shas if sha in self._parents]
