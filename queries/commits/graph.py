"""The commits in question and the branches behind them, read from git in a few processes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

import msgspec

from ledger.vocabulary.worktree import Commit, mark_of, spelled
from loop_ledger.queries.git.commits import blob_or_none, content_mark, patch_ids
from loop_ledger.queries.git.repository import NotKnownError, Repository

_BATCH = 2000  # A batch's patches are held in memory.
_FORM = ("--no-show-signature", "--encoding=UTF-8", "-z", "--format=%H%n%T%n%P%n%ct%n%s")
_RAW = ("diff-tree", "-r", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none")
_MAX_COMMITS = 1000  # Of one branch.


class Node(Commit, gc=False):
    time: int = 0  # When it was committed, in seconds.


class Graph(msgspec.Struct):
    nodes: dict[str, Node]  # All in the range.
    line: list[Node]  # Its first-parent history, newest first.
    tips: list[str]


def read_graph(git: Repository, revisions: str) -> Graph:
    selection = ("--end-of-options", revisions, "--")
    listing, line = git.ask_at_once(
        ("log", *_FORM, *selection), ("rev-list", "--first-parent", *selection)
    )
    nodes = {}
    for row in filter(None, listing.decode(errors="replace").split("\0")):
        sha, tree, parents, time, subject = row.split("\n", 4)
        nodes[sha] = Node(sha, tree, parents.split(), subject, time=int(time or 0))
    known_parents = {parent for node in nodes.values() for parent in node.parents}
    tips = [sha for sha in nodes if sha not in known_parents]
    return Graph(nodes, [nodes[sha] for sha in line.decode().split() if sha in nodes], tips)


def brought_in(graph: Graph) -> dict[str, list[Node]]:
    """For each merge on the line, the commits that came with it."""
    seen = {node.sha for node in graph.line}
    brought = {}
    for merge in reversed(graph.line):
        waiting = merge.parents[1:]
        found = []
        while waiting:
            if (sha := waiting.pop()) not in seen and sha in graph.nodes:
                seen.add(sha)
                found.append(graph.nodes[sha])
                waiting += graph.nodes[sha].parents
        if found:
            brought[merge.sha] = found
    return brought


def present(git: Repository, shas: Collection[str]) -> set[str]:
    """Those of these whole ids that are commits here. Others may be any text."""
    whole = [sha for sha in shas if len(sha) in (40, 64) and not sha.strip("0123456789abcdef")]
    listing = git.ask("cat-file", "--batch-check", given=_lines(whole)).decode() if whole else ""
    return {row.split()[0] for row in listing.splitlines() if row.split()[1] == "commit"}


def parents_off_line(git: Repository, shas: Iterable[str], graph: Graph) -> dict[str, list[str]]:
    """Of these commits and their ancestors, as far as the range's history does not hold them."""
    given = _lines([*shas, *(f"^{tip}" for tip in graph.tips)])
    rows = map(
        str.split, git.ask("rev-list", "--parents", "--stdin", given=given).decode().split("\n")
    )
    return {row[0]: row[1:] for row in rows if row}


def patches_of(git: Repository, spans: Sequence[Sequence[str]]) -> dict[str, str]:
    """As `patch_ids`. Nothing where git is too old to tell."""
    found: dict[str, str] = {}
    with suppress(NotKnownError):
        for start in range(0, len(spans), _BATCH):
            found |= patch_ids(git, spans[start : start + _BATCH])
    return found


def fill_contents(git: Repository, nodes: Sequence[Node]) -> None:
    """Each follows from the one before it, by the files in which they differ."""
    if not nodes:
        return
    content = content_mark(git, nodes[0].sha)
    pairs = (f"{node.sha} {before.sha}" for before, node in pairwise(nodes))
    fields = iter(git.ask(*_RAW, "--stdin", given=_lines(pairs)).split(b"\0"))
    changes: dict[str, int] = {}
    sha = ""
    for field in fields:
        if not field.startswith(b":"):
            sha = field.decode()
            continue
        path = next(fields)
        for blob in filter(None, map(blob_or_none, field.split()[2:4])):
            changes[sha] = changes.get(sha, 0) ^ mark_of(path, blob)
    for node in nodes:
        content ^= changes.get(node.sha, 0)
        node.content = spelled(content)


def _lines(rows: Iterable[str]) -> bytes:
    return "".join(f"{row}\n" for row in rows).encode()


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
