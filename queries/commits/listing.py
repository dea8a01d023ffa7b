"""`ledger commits`: one row for each commit of the first-parent history."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from ledger.errors import InputError
from ledger.format.times import stored_form
from loop_ledger.projections.audit.judgement import Judgement
from loop_ledger.projections.cross.requirements import without_doubted_passes
from loop_ledger.projections.session.authorship import Authorship
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.queries.audit.checks import declared_by
from loop_ledger.queries.commits.approvals import Matcher, approvals_in
from loop_ledger.queries.commits.checks import CheckedCommits
from loop_ledger.queries.commits.graph import (
    Branches,
    Graph,
    Node,
    fill_patches,
    read_graph,
    with_merged,
)
from loop_ledger.queries.commits.sessions import LINKS, Makers, Writers
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of
from loop_ledger.queries.git.versions import changes_in

_SECONDS = 3600
_LAST_SECOND = 253_402_300_799
_SHALLOW = "This clone is shallow, so older commits are missing. Run `git fetch --unshallow`."


class Row(msgspec.Struct, gc=False):
    sha: str
    subject: str
    sessions: list[str] = []
    matched_by: str | None = None
    loop: str | None = None
    approved_by: str | None = None
    tests: str = "unknown"
    committed_at: str = ""
    author: str = ""  # As git has it.
    people: list[str] = []  # Of its sessions, as are the next two.
    hosts: list[str] = []
    models: list[str] = []
    checks: dict[str, str] = {}  # The result of each, by name.
    ledgers: list[str] | msgspec.UnsetType = msgspec.UNSET  # Of a team: those that record it.

    @property
    def has_record(self) -> bool:
        results = {self.tests, *self.checks.values()}
        return bool(self.sessions or self.loop) or results != {"unknown"}

    def meets(self, requirement: str) -> bool:
        return self.tests == "passed" if requirement == "tests" else self.loop is not None


class Listing(msgspec.Struct):
    rows: list[Row]  # Newest first.
    lacks_commits: bool
    gaps: list[str]  # Why it is not complete.


def list_commits(
    judgements: Mapping[str, Judgement],
    revisions: str = "HEAD",
    *,
    since: str | None = None,
    until: str | None = None,
    most: int | None = None,
    repo: str | None = None,
) -> Listing:
    """Lists the commits. `since` and `until` go by the committer's time.

    `judgements` are by the name of each ledger in a team. That of a lone one is empty.
    `repo` is this repository's name in the record, by default that of its remote.
    """
    if (top := top_of(".")) is None:
        raise InputError("this is no git repository. Run it in a checkout.", code="no-repository")
    try:
        git = Repository(top, _SECONDS)
        graph = read_graph(git, revisions)
        first = (since or "")[:19]  # Git has only whole seconds.
        last = until or "9"
        shown = [node for node in graph.line if first <= _time_of(node) <= last][:most]
        rows = _Rows(judgements, git, graph, shown, repo or identity_of(top).get("repo"))
    except NotKnownError as error:
        raise InputError(
            f"cannot list the commits of {revisions}: {error}. Name a range that git knows, in a "
            "clone that is not partial.",
            code="unknown-range",
        ) from None
    is_cut = any(first <= _time_of(graph.nodes[sha]) for sha in graph.cut)
    gaps = [_SHALLOW, *graph.unread] if is_cut else graph.unread
    return Listing([rows.of(node) for node in shown], is_cut, gaps)


class _Rows:
    """Asks git what the record gives it cause to ask, for all the shown commits at once."""

    def __init__(
        self,
        judgements: Mapping[str, Judgement],
        git: Repository,
        graph: Graph,
        shown: list[Node],
        repo: str | None,
    ) -> None:
        self._names = list(judgements)
        self._sessions = {name: each.facts(SessionFact) for name, each in judgements.items()}
        authors = {name: each.facts(Authorship) for name, each in judgements.items()}
        self._authors = {each.stream: each for facts in authors.values() for each in facts}
        self._streams = {
            name: {fact.stream for fact in (*self._sessions[name], *authors[name])}
            for name in judgements
        }
        self._makers = Makers([fact for facts in self._sessions.values() for fact in facts])
        declared = declared_by({name: each.adoptions for name, each in judgements.items()})
        believed = {
            name: _believed(each, self._sessions[name]) for name, each in judgements.items()
        }
        checked = CheckedCommits(git, graph, believed, declared)
        self._checks = checked.answers(shown[::-1])
        self._groups = with_merged(graph)
        nodes = [each for node in reversed(shown) for each in self._groups[node.sha]]
        approvals = approvals_in(judgements, repo)
        if self._makers.recorded or approvals:
            fill_patches(git, graph, nodes)
        every = [each for facts in authors.values() for each in facts]
        whole = [node for node in nodes if node.sha not in graph.cut] if every else []
        self._writers = Writers(git, whole, changes_in(git, [node.sha for node in whole]), every)
        heads = {each.change.sha for each in approvals}
        self._branches = Branches(git, graph, self._makers.recorded, heads)
        self._approved = Matcher(git, graph, shown, self._branches).match(approvals)
        for change in (approval.change for approval in approvals):
            if change.patch_id:
                self._branches.tips_by_patch[change.patch_id].append(change.sha)

    def of(self, node: Node) -> Row:
        row = Row(node.sha, node.subject or "", committed_at=_time_of(node), author=node.author)
        streams, kinds = self._links(node)
        ledgers = set()
        if match := self._approved.get(node.sha):
            approval = match.approval
            row.loop = approval.stream
            row.approved_by = approval.reviewer
            row.matched_by = match.by
            ledgers.add(approval.ledger)
            if kinds <= {"content"} and (match.is_alone or node.sha == approval.merge_sha):
                made = self._makers.of(self._branches.commits_of(approval.change.sha))
                streams.update(each.stream for each in made)
                kinds.update(match.by for _ in made)
        row.matched_by = min(kinds, key=LINKS.index, default=row.matched_by)
        row.sessions = sorted(streams)
        authors = [self._authors[stream] for stream in streams if stream in self._authors]
        row.people = sorted({each.person for each in authors if each.person})
        row.hosts = sorted({each.host for each in authors if each.host})
        row.models = sorted({each.model for each in authors if each.model})
        answer = self._checks[node.sha]
        row.tests = answer.result_of("tests")
        row.checks = {check.name: check.result for check in answer.checks}
        ledgers.update(check.ledger for check in answer.checks if check.seq and check.ledger)
        if self._names != [""]:
            ledgers.update(name for name, own in self._streams.items() if own & streams)
            row.ledgers = [name for name in self._names if name in ledgers]
        return row

    def _links(self, node: Node) -> tuple[set[str], set[str]]:
        """Return the sessions of a commit and of those that it merges, and the kinds of link."""
        streams: set[str] = set()
        kinds = set()
        for each in self._groups[node.sha]:
            links = self._makers.links(each, self._branches)
            for kind, found in links.items():
                if found:
                    streams.update(made.stream for made in found)
                    kinds.add(kind)
            if writers := self._writers.of(each.sha, set().union(*links.values())):
                streams.update(*writers.values())
                kinds.add("content")
        return streams, kinds


def _believed(judgement: Judgement, sessions: Sequence[SessionFact]) -> list[SessionFact]:
    streams = {fact.stream for fact in sessions if fact.runs}
    problems = {stream: judgement.problems_of(stream) for stream in streams}
    return [without_doubted_passes(fact, problems[fact.stream]) for fact in sessions if fact.runs]


def _time_of(node: Node) -> str:
    return stored_form(datetime.fromtimestamp(max(0, min(node.time, _LAST_SECOND)), UTC))
