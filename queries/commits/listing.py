"""`ledger commits`: one row for each commit of the first-parent history."""

from collections import defaultdict
from datetime import UTC, datetime

import msgspec

from ledger.errors import InputError
from ledger.format.times import stored_form
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.queries.commits.approvals import Matcher, approvals_in
from loop_ledger.queries.commits.graph import (
    Branches,
    Graph,
    Node,
    brought_in,
    fill_contents,
    patches_of,
    read_graph,
)
from loop_ledger.queries.commits.sessions import Makers, Tested
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of

_SECONDS = 3600
_LINKS = ("commit", "tree", "patch")  # The surest first.
_LAST_SECOND = 253_402_300_799


class Row(msgspec.Struct, gc=False):
    sha: str
    subject: str
    sessions: list[str]
    matched_by: str | None
    loop: str | None
    approved_by: str | None
    tests: str

    @property
    def has_record(self) -> bool:
        return bool(self.sessions or self.loop) or self.tests != "unknown"

    def meets(self, requirement: str) -> bool:
        return self.tests == "passed" if requirement == "tests" else self.loop is not None


def list_commits(
    judgement: Judgement,
    revisions: str = "HEAD",
    *,
    since: str | None = None,
    until: str | None = None,
    most: int | None = None,
) -> list[Row]:
    """Lists the commits, newest first. `since` and `until` go by the committer's time."""
    if (top := top_of(".")) is None:
        raise InputError("this is no git repository. Run it in a checkout.", code="no-repository")
    try:
        git = Repository(top, _SECONDS)
        graph = read_graph(git, revisions)
        first = (since or "")[:19]  # Git has only whole seconds.
        last = until or "9"
        shown = [node for node in graph.line if first <= _time_of(node) <= last]
        return _rows(judgement, git, graph, shown[:most])
    except NotKnownError as error:
        message = f"cannot list the commits of {revisions}: {error}. Name a range that git knows."
        raise InputError(message, code="unknown-range") from None


def _rows(judgement: Judgement, git: Repository, graph: Graph, shown: list[Node]) -> list[Row]:
    sessions = judgement.facts(SessionFact)
    makers = Makers(sessions)
    tested = Tested(sessions)
    approvals = list(approvals_in(judgement, identity_of(git.folder).get("repo")))
    brought = brought_in(graph)
    if makers.recorded or approvals:
        nodes = [each for node in shown for each in (node, *brought.get(node.sha, ()))]
        patches = patches_of(git, [(node.sha, *node.parents[:1]) for node in nodes])
        for node in nodes:
            node.patch_id = patches.get(node.sha)
    if tested:
        fill_contents(git, shown)
    branches = Branches(git, graph, makers.recorded, {each.change.sha for each in approvals})
    approved = Matcher(git, graph, shown, branches).match(approvals)
    squashed = defaultdict(list)
    for tip, patch in branches.whole_patches.items():
        squashed[patch].append(tip)
    for approval in approvals:
        squashed[approval.change.patch_id or "none"].append(approval.change.sha)

    def row(node: Node) -> Row:
        links = [makers.links(n, branches, squashed) for n in (node, *brought.get(node.sha, ()))]
        held = [kind for kind in _LINKS if any(each[kind] for each in links)]
        streams = {stream for each in links for found in each.values() for stream in found}
        result = Row(node.sha, node.subject or "", [], None, None, None, "")
        if match := approved.get(node.sha):
            result.loop = match.approval.stream
            result.approved_by = match.approval.reviewer
            held.append(match.by)
            if not streams and (match.is_alone or node.sha == match.approval.merge_sha):
                streams = makers.of(branches.commits_of(match.approval.change.sha))
        result.sessions = sorted(streams)
        result.matched_by = next(iter(held), None)
        result.tests = tested.result(node.content)
        return result

    return [row(node) for node in shown]


def _time_of(node: Node) -> str:
    return stored_form(datetime.fromtimestamp(max(0, min(node.time, _LAST_SECOND)), UTC))
