"""Asks the gate how the checks stand on each commit of a history, in time linear in its length.

For each commit the gate is given only the calls that can have covered it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from msgspec.structs import replace

from ledger.vocabulary.worktree import spelled
from loop_ledger.projections.cross.coverage import Head, Marks
from loop_ledger.projections.cross.requirements import CheckAnswer, judge_checks
from loop_ledger.projections.model import subjects
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.facts import SessionFact, likely_contents
from loop_ledger.projections.session.paths import matters
from loop_ledger.queries.commits.graph import Graph, Node, fill_contents
from loop_ledger.queries.git.contents import Contents
from loop_ledger.queries.git.repository import Repository

_MOST_SINCE = 100  # Commits that change nothing that matters, after the one that a run was on.


class _Commit(Head):
    """A head whose scopes follow from its parent's, so that its files need not be listed."""

    scopes: Mapping[tuple[str, ...], int] = {}  # By the check's `paths`.

    def scope_of(self, check: DeclaredCheck) -> str | None:
        return spelled(self.scopes[check.paths])


class CheckedCommits:
    def __init__(
        self,
        git: Repository,
        graph: Graph,
        sessions: Mapping[str, Sequence[SessionFact]],
        declared: Sequence[DeclaredCheck],
    ) -> None:
        self._git = git
        self._graph = graph
        self._declared = declared
        # By subject: a ledger's name, and a session's fact with the runs of one call.
        self._calls: defaultdict[str, list[tuple[str | None, SessionFact]]] = defaultdict(list)
        self._same_content: defaultdict[str | None, list[str]] = defaultdict(list)
        for name, facts in sessions.items():
            for fact in facts:
                self._index(name, fact)

    def _index(self, ledger: str | None, fact: SessionFact) -> None:
        for made in fact.commits:
            if made.commit.content:
                self._same_content[made.commit.content] += [made.commit.sha, *made.commit.parents]
        for _, group in groupby(fact.runs, lambda run: run.span.start.seq):
            runs = list(group)
            trees = [fact.trees[number] for run in runs for number in run.trees]
            contents = {content for files in trees for content in likely_contents(files)}
            contents.update(run.scope for run in runs if run.scope)
            names = {subjects.of_content(content) for content in contents}
            names.update(subjects.of_runs_on(files.head) for files in trees if files.head)
            call = (ledger, replace(fact, runs=runs))
            for name in names:
                self._calls[name].append(call)

    def answers(self, nodes: Sequence[Node]) -> dict[str, CheckAnswer]:
        """Judge commits of the first-parent history, which come oldest first."""
        if not self._calls:
            nothing = judge_checks(Head("", None), {}, self._declared)
            return {node.sha: nothing for node in nodes}
        fill_contents(self._git, nodes)
        answers = {}
        head = None
        for node in nodes:
            is_next = head is not None and node.parents[:1] == [head.sha]
            head = self._head(node, head if is_next else None)
            ledgers = defaultdict(list)
            calls = (
                call for name in self._subjects(node, head) for call in self._calls.get(name, ())
            )
            for ledger, fact in {id(call): call for call in calls}.values():
                ledgers[ledger].append(fact)
            answers[node.sha] = judge_checks(head, ledgers, self._declared)
        return answers

    def _head(self, node: Node, parent: _Commit | None) -> _Commit:
        contents = Contents(self._git.folder, node.sha)
        scopes = {}
        for check in self._declared:
            if parent:  # Each scope holds that of no files, which must stay in once.
                change = int(check.scope_of(node.changes or {}), 16) ^ int(check.scope_of({}), 16)
                scopes[check.paths] = parent.scopes[check.paths] ^ change
            else:
                scopes[check.paths] = int(check.scope_of(contents.files() or {}), 16)

        def changes_since(sha: str) -> Marks | None:
            near = (changes for earlier, changes in self._ancestors(node) if earlier == sha)
            changes = next(near, None)
            return contents.changes_since(sha) if changes is None else changes

        changed = list(node.changes or ())
        return _Commit(node.sha, node.content, changed, changes_since=changes_since, scopes=scopes)

    def _subjects(self, node: Node, head: _Commit) -> Iterator[str]:
        for content in filter(None, (head.content, *map(head.scope_of, self._declared))):
            yield subjects.of_content(content)
        heads = [sha for sha, _ in self._ancestors(node)]
        # The commits of its branch, before a merge or a squash.
        for merged in filter(None, map(self._graph.nodes.get, node.parents[1:])):
            heads += [merged.sha, *merged.parents]
        heads += self._same_content.get(node.content, ())
        yield from map(subjects.of_runs_on, heads)

    def _ancestors(self, node: Node) -> Iterator[tuple[str, Marks]]:
        """Yield the commit and its ancestors, each with the changes since, until those matter."""
        changes: dict[str, int] = {}
        yield node.sha, changes
        current: Node | None = node
        for _ in range(_MOST_SINCE):
            if current is None or current.changes is None or not current.parents:
                return
            changes = changes | {p: changes.get(p, 0) ^ m for p, m in current.changes.items()}
            yield current.parents[0], changes
            if any(map(matters, current.changes)):
                return
            current = self._graph.nodes.get(current.parents[0])
