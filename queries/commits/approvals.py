"""Which commits of the history hold exactly a change that the merge gate passes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ledger.vocabulary.review import Fingerprint, Lgtm
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.cross.conduct import is_in_repo
from loop_ledger.projections.cross.merge_gate import team_objections
from loop_ledger.projections.loop.facts import LoopFact, LoopRecord
from loop_ledger.queries.commits.graph import Branches, Graph, Node, patches_of
from loop_ledger.queries.git.merges import match_merge
from loop_ledger.queries.git.repository import NotKnownError, Repository

_SQUASHED_PULL = re.compile(r"\(#\d+\)$")  # How a forge ends the subject.


class Approval(NamedTuple):
    ledger: str
    stream: str
    pr: int
    reviewer: str | None
    change: Fingerprint
    merge_sha: str | None
    is_here: bool  # Its loop is of this repository. Otherwise only its commit's id links it.


class Approved(NamedTuple):
    approval: Approval
    by: str
    is_alone: bool = False  # This one commit holds the whole change.


def approvals_in(team: Mapping[str, Judgement], repo: str | None) -> list[Approval]:
    """List the approvals that the merge gate passes, in one ledger or in those of a team."""
    return [approval for name in team for approval in _approvals_of(name, team, repo)]


def _is_contested(team: Mapping[str, Judgement], pr: int, head: str, repo: str | None) -> bool:
    answers = [judgement.answer_as(name, pr, head, repo) for name, judgement in team.items()]
    return bool(team_objections(answers, head))


def _approvals_of(name: str, team: Mapping[str, Judgement], repo: str | None) -> Iterator[Approval]:
    judgement = team[name]
    records = {record.stream: record for record in judgement.facts(LoopRecord)}
    for loop in judgement.facts(LoopFact):
        standing = loop.standings[-1]
        record = records.get(loop.stream)
        if not (record and (head := standing.approved_head)):
            continue
        if judgement.check_merge(record.pr, head, loop.repo).approval is None:
            continue
        if len(team) > 1 and _is_contested(team, record.pr, head, loop.repo):
            continue
        # The reviewer's word on the change, else the author's.
        named = [step for step in reversed(record.steps) if step.head == head and step.tree]
        step = next((s for s in named if s.type == Lgtm.TYPE and s.patch_id), None)
        step = step or next(iter(named), None)
        change = Fingerprint(head)
        if step:
            change = Fingerprint(head, step.tree, step.content, step.base_commit, step.patch_id)
        is_here = is_in_repo(loop.repo, repo)
        yield Approval(
            name, loop.stream, record.pr, standing.reviewer, change, record.merge_sha, is_here
        )


class Matcher:
    """Ids settle nearly all. Git is asked about a single merge only where they leave it open."""

    def __init__(
        self, git: Repository, graph: Graph, shown: list[Node], branches: Branches
    ) -> None:
        self._git = git
        self._graph = graph
        self._branches = branches
        self._places = {node.sha: place for place, node in enumerate(graph.line)}
        self._shown = {node.sha for node in shown}
        # By patch, tree, merged parent, or the pull request that its subject names.
        self._by: defaultdict[str | None, list[Node]] = defaultdict(list)
        for node in shown:
            pulls = _SQUASHED_PULL.findall(node.subject or "")
            for key in filter(None, (node.patch_id, node.tree, *node.parents[1:], *pulls)):
                self._by[key].append(node)

    def match(self, approvals: list[Approval]) -> dict[str, Approved]:
        found: dict[str, Approved] = {}
        open_ones = []
        for approval in approvals:
            if matched := dict(self._by_ids(approval)):
                found |= {sha: Approved(approval, by) for sha, by in matched.items()}
            else:
                open_ones.append(approval)
        rebased = {a.stream: list(self._if_rebased(a)) for a in open_ones}
        spans = [(run[0].sha, run[-1].parents[0]) for runs in rebased.values() for run in runs]
        patches = patches_of(self._git, self._graph, spans)
        for approval in open_ones:
            wanted = self._patch_of(approval)
            runs = [r for r in rebased[approval.stream] if patches.get(r[0].sha, "") == wanted]
            matched = {node.sha: "patch" for run in runs for node in run} or self._ask(approval)
            is_alone = len(matched) == 1
            found.update((sha, Approved(approval, by, is_alone)) for sha, by in matched.items())
        return found

    def _patch_of(self, approval: Approval) -> str | None:
        return approval.change.patch_id or self._branches.whole_patches.get(approval.change.sha)

    def _by_ids(self, approval: Approval) -> Iterator[tuple[str, str]]:
        change = approval.change
        if change.sha in self._places:
            yield from ((node.sha, "commit") for node in self._fast_forwarded(change))
            return
        for node in self._by.get(self._patch_of(approval), ()):
            if change.sha in node.parents:
                yield node.sha, "commit"
            elif approval.is_here:
                yield node.sha, "tree" if node.tree == change.tree else "patch"

    def _fast_forwarded(self, change: Fingerprint) -> list[Node]:
        start = self._places[change.sha]
        line = self._graph.line
        if change.base_commit in (None, change.sha):
            return line[start : start + 1]
        end = self._places.get(change.base_commit or "")
        return line[start:end] if end and end > start else []

    def _if_rebased(self, approval: Approval) -> Iterator[list[Node]]:
        """As many commits as the branch had, up to one with the patch of its last."""
        head = approval.change.sha
        count = len(self._branches.commits_of(head)) if approval.is_here else 0
        fork = self._places.get(self._branches.fork_of(head) or "")
        base = self._places.get(approval.change.base_commit or "")
        if count and fork is not None and base is not None:  # Its first commits kept their ids.
            count += max(0, base - fork)
        for node in self._by.get(self._branches.last_patches.get(head), ()) if count > 1 else ():
            place = self._places[node.sha]
            run = self._graph.line[place : place + count]
            if len(run) == count and all(len(each.parents) == 1 for each in run):
                yield run

    def _ask(self, approval: Approval) -> dict[str, str]:
        change = approval.change
        candidates = [change.sha] if change.sha in self._places else []
        candidates += [node.sha for node in self._by.get(change.sha, ())]
        if approval.merge_sha in self._shown:
            candidates.append(approval.merge_sha)
        if approval.is_here:
            last_patch = self._branches.last_patches.get(change.sha)
            keys = (change.tree, last_patch, f"(#{approval.pr})")
            candidates += [node.sha for key in keys for node in self._by.get(key, ())]
        for sha in dict.fromkeys(candidates):
            try:
                if match := match_merge(sha, change, self._git.folder):
                    return dict.fromkeys(match.commits, match.by)
            except NotKnownError as error:
                self._graph.note_unread(error)
        return {}
