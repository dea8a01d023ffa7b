"""The commits in question and the branches behind them, read from git in a few processes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import xor

import msgspec

from ledger.vocabulary.worktree import Commit, change_of, spelled
from loop_ledger.queries.git.commits import content_mark, patch_ids
from loop_ledger.queries.git.repository import NotKnownError, Repository
from loop_ledger.queries.git.versions import changes_in, lines_of

_BATCH = 2000  # A batch's patches are held in memory.
_FORM = ("--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%T%n%P%n%ct%n%ae%n%s")
_MAX_COMMITS = 1000  # Of one branch.


class Node(Commit, gc=False):
    time: int = 0  # When it was committed, in seconds.
    author: str = ""
    changes: dict[str, int] | None = None  # Since its first parent: the XOR of each file's marks.


class Graph(msgspec.Struct):
    nodes: dict[str, Node]  # All in the range.
    line: list[Node]  # Its first-parent history, newest first.
    tips: list[str]
    cut: set[str]  # Commits whose parents a shallow clone lacks.
    unread: list[str] = []  # Why git could not compare commits, so that links may be missing.

    def note_unread(self, error: NotKnownError) -> None:
        self.unread = self.unread or [
            "Git could not compare some commits, so a squash or a rebase may lack its session and "
            f"its approval ({error}). This needs git 2.39, and a clone that is not partial."
        ]


def read_graph(git: Repository, revisions: str) -> Graph:
    selection = ("--end-of-options", revisions, "--")
    listing, line = git.ask_at_once(
        ("log", *_FORM, *selection), ("rev-list", "--first-parent", *selection)
    )
    nodes = {}
    for row in filter(None, listing.decode(errors="replace").split("\0")):
        sha, tree, parents, time, author, subject = row.split("\n", 5)
        nodes[sha] = Node(sha, tree, parents.split(), subject, time=int(time or 0), author=author)
    known_parents = {parent for node in nodes.values() for parent in node.parents}
    tips = [sha for sha in nodes if sha not in known_parents]
    cut = {sha for sha, node in nodes.items() if not node.parents and _names_a_parent(git, sha)}
    return Graph(nodes, [nodes[sha] for sha in line.decode().split() if sha in nodes], tips, cut)


def _names_a_parent(git: Repository, sha: str) -> bool:
    """Read the commit itself. A shallow clone hides its parents everywhere else."""
    return b"\nparent " in git.ask("cat-file", "commit", sha).partition(b"\n\n")[0]


def with_merged(graph: Graph) -> dict[str, list[Node]]:
    """For each commit on the line, those that came with it and then itself, parents first."""
    seen = {node.sha for node in graph.line}
    groups = {}
    for node in reversed(graph.line):
        found = []
        waiting = [(node, node.parents[1:])]
        while waiting:
            child, parents = waiting[-1]
            if not parents:
                found.append(child)
                waiting.pop()
            elif (sha := parents.pop()) not in seen and sha in graph.nodes:
                seen.add(sha)
                waiting.append((graph.nodes[sha], list(graph.nodes[sha].parents)))
        groups[node.sha] = found
    return groups


def present(git: Repository, shas: Collection[str]) -> set[str]:
    """Those of these whole ids that are commits here. Others may be any text."""
    whole = [sha for sha in shas if len(sha) in (40, 64) and not sha.strip("0123456789abcdef")]
    listing = git.ask("cat-file", "--batch-check", given=lines_of(whole)).decode() if whole else ""
    return {row.split()[0] for row in listing.splitlines() if row.split()[1] == "commit"}


def parents_off_line(git: Repository, shas: Iterable[str], graph: Graph) -> dict[str, list[str]]:
    """Of these commits and their ancestors, as far as the range's history does not hold them."""
    given = lines_of([*shas, *(f"^{tip}" for tip in graph.tips)])
    rows = map(
        str.split, git.ask("rev-list", "--parents", "--stdin", given=given).decode().split("\n")
    )
    return {row[0]: row[1:] for row in rows if row}


def patches_of(git: Repository, graph: Graph, spans: Sequence[Sequence[str]]) -> dict[str, str]:
    """As `patch_ids`. Where git cannot tell, the graph gets a note."""
    found: dict[str, str] = {}
    try:
        for start in range(0, len(spans), _BATCH):
            found |= patch_ids(git, spans[start : start + _BATCH])
    except NotKnownError as error:
        graph.note_unread(error)
    return found


def fill_patches(git: Repository, graph: Graph, nodes: Sequence[Node]) -> None:
    whole = [node for node in nodes if node.sha not in graph.cut]
    patches = patches_of(git, graph, [(node.sha, *node.parents[:1]) for node in whole])
    for node in whole:
        node.patch_id = patches.get(node.sha)


def fill_contents(git: Repository, nodes: Sequence[Node]) -> None:
    """Fill in each commit's changes, and its content, which follows from that of the one before."""
    changes = changes_in(git, [" ".join((node.sha, *node.parents[:1])) for node in nodes])
    before = None
    content = 0
    for node in nodes:
        node.changes = {
            path.decode(errors="replace"): change_of(path, *blobs)
            for path, blobs in changes.get(node.sha, {}).items()
        }
        if node.parents[:1] == [before]:
            content = reduce(xor, node.changes.values(), content)
        else:
            content = content_mark(git, node.sha)
        node.content = spelled(content)
        before = node.sha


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
        self.whole_patches = patches_of(git, graph, forks)
        self.tips_by_patch: defaultdict[str, list[str]] = defaultdict(list)
        for tip, patch in self.whole_patches.items():
            self.tips_by_patch[patch].append(tip)
        self.last_patches = {sha: c.patch_id for sha, c in recorded.items() if c.patch_id}
        unrecorded = [sha for sha in in_git if sha in heads and sha not in self.last_patches]
        spans = [(sha, *in_git[sha][:1]) for sha in unrecorded]
        self.last_patches |= patches_of(git, graph, spans)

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
