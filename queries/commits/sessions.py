"""Links commits to the sessions that made them, or wrote content that they introduce."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Final, NamedTuple

from ledger.vocabulary.worktree import Commit
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.session.authorship import Authorship, has_content, version_mark
from loop_ledger.projections.session.facts import CommitFact, SessionFact, subject_digest
from loop_ledger.queries.commits.graph import Branches, Node, present
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import Repository
from loop_ledger.queries.git.versions import (
    Changes,
    recent_versions,
    version_of,
    versions_around,
)

LINKS: Final = ("commit", "tree", "patch", "content")  # The surest first.
_SHORTEST_ID = 7
_LOOK_BACK = 5000  # Commits before a range, in which a file's earlier content is sought.


class Made(NamedTuple):
    """A commit on record, and the session that made it."""

    stream: str
    sha: str  # Its start.


class Makers:
    """Finds the recorded commits that a commit is, or was rewritten from."""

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

    def of(self, shas: Iterable[str], subject: str | None = None) -> set[Made]:
        """Calls that overlap in one working tree each list a commit: its own command decides."""
        found = set()
        for sha in shas:
            start = sha[:_SHORTEST_ID]
            seen = [
                (made.is_own, Made(stream, start))
                for made, stream in self._by_start.get(start, ())
                if sha.startswith(made.commit.sha)
                and (subject is None or made.subject in (None, subject_digest(subject)))
            ]
            found |= {made for is_own, made in seen if is_own} or {made for _, made in seen}
        return found

    def whole_ids(self, made: Made) -> list[str]:
        return [fact.commit.sha for fact, _ in self._by_start[made.sha]]

    def originals(self, node: Node, branches: Branches) -> set[Made]:
        """Find the single commits that had this one's patch, as before a rebase."""
        return self.of(branches.off_line(self._by_patch.get(node.patch_id or "", ())))

    def links(self, node: Node, branches: Branches) -> dict[str, set[Made]]:
        """Return the commits that each kind of link leads to."""
        # A revert has an old commit's tree too, so the branch must also start from the same place.
        start = next(iter(node.parents), None)
        same_tree = (sha for sha in self._by_tree.get(node.tree, ()) if sha != node.sha)
        tips = [sha for sha in same_tree if branches.fork_of(sha) == start]
        squashed = branches.tips_by_patch.get(node.patch_id or "", ())
        whole = self.of(sha for tip in squashed for sha in branches.commits_of(tip))
        return {
            "commit": self.of([node.sha], node.subject),
            "tree": self.of(sha for tip in tips for sha in branches.commits_of(tip)),
            "patch": self.originals(node, branches) | whole,
        }


def marks_of(changes: Changes) -> dict[bytes, str]:
    """Return, by path, the mark of each version that a commit introduces."""
    return {
        path: version_mark(path.decode(errors="replace"), version_of(blobs).decode())
        for path, blobs in changes.items()
    }


class Writers:
    """Finds the sessions that wrote the content that commits introduce."""

    def __init__(
        self,
        git: Repository,
        nodes: Sequence[Node],
        changes: dict[str, Changes],
        authors: list[Authorship],
    ) -> None:
        """`nodes` come parents first. A return to content that the path had before is nobody's."""
        # By mark: the sessions that wrote it, each with the branch that it was on.
        self._by_mark: defaultdict[str, set[tuple[str, str | None]]] = defaultdict(set)
        self._branch_of: dict[Made, str | None] = {}
        for author in _of_this_repository(git, authors):
            for write in author.writes:
                for mark in filter(has_content, write.marks):
                    self._by_mark[mark].add((author.stream, write.branch))
                for sha in write.commits:
                    self._branch_of[Made(author.stream, sha)] = write.branch
        self._marks = {
            sha: {path: mark for path, mark in marks_of(each).items() if mark in self._by_mark}
            for sha, each in changes.items()
        }
        if paths := {path for marks in self._marks.values() for path in marks}:
            had = recent_versions(git, nodes[0].parents, paths, _LOOK_BACK)
            for node in nodes:
                for path, (old, new) in changes.get(node.sha, {}).items():
                    if old == new or (path, version_of((old, new))) in had:
                        self._marks[node.sha].pop(path, None)
                had |= versions_around(changes.get(node.sha, {}))

    def of(self, sha: str, made: set[Made], branches: Sequence[str] = ()) -> dict[bytes, set[str]]:
        """Return a commit's writers by path. `made` has the recorded commits that it is linked to.

        Several may have written the same. Then those count, if there are any, that made the commit
        or wrote on its branch.
        """
        makers = {each.stream for each in made}
        own_branches = {*branches, *map(self._branch_of.get, made)} - {None}
        found = {}
        for path, mark in self._marks.get(sha, {}).items():
            writers = self._by_mark[mark]
            near = {who for who, branch in writers if who in makers or branch in own_branches}
            found[path] = near or {who for who, _ in writers}
        return found


def _of_this_repository(git: Repository, authors: list[Authorship]) -> list[Authorship]:
    """Leave out another repository's sessions. A fork has another name, but the same commits."""
    repo = identity_of(git.folder).get("repo")
    strangers = {each.head for each in authors if each.head and not same_repo(each.repo, repo)}
    absent = strangers - present(git, strangers)
    return [each for each in authors if same_repo(each.repo, repo) or each.head not in absent]
