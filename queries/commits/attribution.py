"""Who wrote a change: its commits, files and sessions, and the violations that hold it.

Sessions are looked up by what the change holds, so the size of a ledger does not matter.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from ledger.errors import InputError
from ledger.text import counted
from loop_ledger.projections.audit.streams import StreamAudit
from loop_ledger.projections.loop.policy import same_repo
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.problems import Problem
from loop_ledger.projections.session.authorship import Authorship, Write, has_content, path_part
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.team.adoptions import counts_against
from loop_ledger.projections.team.facts import Adopted, OnBranch
from loop_ledger.queries.audit.history import History
from loop_ledger.queries.commits.graph import (
    Branches,
    Graph,
    Node,
    fill_patches,
    read_graph,
    with_merged,
)
from loop_ledger.queries.commits.sessions import Made, Makers, Writers, marks_of
from loop_ledger.queries.git.commits import differences
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import NotKnownError, Repository
from loop_ledger.queries.git.versions import changes_in

_DEEPEN = "Run `git fetch --unshallow`; in GitHub Actions, check out with `fetch-depth: 0`."


class AttributedCommit(msgspec.Struct):
    sha: str
    sessions: list[str]


class Contributor(msgspec.Struct):
    """A session that contributed to the change."""

    ledger: str | None
    stream: str
    host: str | None
    model: str | None
    person: str | None
    calls: int  # Of the whole session, as is `denied`.
    denied: int
    seqs: list[int]  # The results of the calls that wrote or committed this change.
    prompt_seq: int | None  # The last prompt before the first of those.
    until: int | None  # Its next call that wrote something else.


class Held(msgspec.Struct):
    """A violation that stands, and holds the change."""

    ledger: str | None
    problem: Problem


class Attribution(msgspec.Struct):
    commits: list[AttributedCommit] = []  # Newest first.
    originals: list[str] = []  # The recorded commits that they are, or were rewritten from.
    files: dict[str, list[str]] = {}  # Each changed path, with the sessions that wrote its content.
    sessions: list[Contributor] = []
    violations: list[Held] = []
    not_checked: list[str] = []


def attribute(
    git: Repository,
    base: str,
    head: str,
    histories: Mapping[str | None, History],
    *,
    branches: Sequence[str] = (),
) -> Attribution:
    """Attribute what `head` adds to `base`. Both are whole ids.

    Violations on any of `branches` hold it too. Raises InputError if git cannot read the range.
    """
    try:
        graph = read_graph(git, f"{base}..{head}")
        if graph.cut:
            raise InputError(
                f"this clone is shallow, and lacks part of the change. {_DEEPEN}",
                code="unknown-range",
            )
        fork = git.ask("merge-base", base, head).decode().strip()
        change = _Change(git, graph, histories, branches)
        paths = sorted(differences(git, fork, head))
    except NotKnownError as error:
        raise InputError(
            f"cannot read what {head[:12]} adds to {base[:12]} ({error}). They need a common "
            f"ancestor, in a clone that is neither shallow nor without trees. {_DEEPEN}",
            code="unknown-range",
        ) from None
    repo = identity_of(git.folder).get("repo")
    violations = [
        Held(name, problem)
        for name, history in histories.items()
        for problem in _violations(history, change.shares_in(name), branches, repo)
    ]
    shares = [share for name in histories for share in change.shares_in(name)]
    return Attribution(
        commits=change.commits[::-1],
        originals=sorted(change.originals),
        files={path.decode(errors="replace"): change.sessions_of(path) for path in paths},
        sessions=[share.contributor() for share in shares],
        violations=violations,
        not_checked=[*graph.unread, *(note for share in shares for note in share.gaps())],
    )


class _Share:
    """The part of one session's work that the change takes."""

    def __init__(self, ledger: str | None, brief: StreamAudit) -> None:
        self.ledger = ledger
        self.brief = brief
        facts = (fact for fact in brief.facts if type(fact) is Authorship)
        self.author = next(facts, Authorship(stream=brief.stream))
        self.is_linked = False
        self._marks: set[tuple[int, str]] = set()  # Each with the seq of its write.
        self._commits: set[str] = set()
        self._by_path = defaultdict(list)
        self._committed_at = {}
        for write in self.author.writes:
            for mark in write.marks:
                self._by_path[path_part(mark)].append((write.seq, mark))
            self._committed_at.update(dict.fromkeys(write.commits, write.seq))

    def take_content(self, mark: str) -> None:
        self._marks.update(each for each in self._by_path[path_part(mark)] if each[1] == mark)

    def take_commit(self, sha: str) -> None:
        self._commits.add(sha)

    def take_last_write(self, mark: str, commit: str) -> str | None:
        """Take its last write of that file before it made that commit, and return its mark."""
        limit = self._committed_at.get(commit, 0)
        earlier = [each for each in self._by_path[path_part(mark)] if each[0] <= limit]
        self._marks.update(earlier[-1:])
        return earlier[-1][1] if earlier else None

    def take_plain_write(self, mark: str) -> bool:
        """Take its last write of that file, if that has no content id, as an empty file has not."""
        last = self._by_path[path_part(mark)][-1:]
        plain = [each for each in last if not has_content(each[1])]
        self._marks.update(plain)
        return bool(plain)

    def is_held_by(self, problem: Problem) -> bool:
        if problem.seq is None:
            return True
        return any(map(self._is_taken, self.author.written_from(problem.seq)))

    def _is_taken(self, write: Write) -> bool:
        if not self._commits.isdisjoint(write.commits):
            return True
        return any((write.seq, mark) in self._marks for mark in write.marks)

    def gaps(self) -> Iterator[str]:
        for write in filter(self._is_taken, self.author.writes):
            if write.unlisted:
                yield (
                    f"Who wrote {counted(write.unlisted, 'file')}: the call that ended at entry "
                    f"{write.end} changed more than a hook lists."
                )

    def contributor(self) -> Contributor:
        author = self.author
        taken = list(filter(self._is_taken, author.writes))
        later = (write.seq for write in author.writes if taken and write.seq > taken[-1].seq)
        return Contributor(
            ledger=self.ledger,
            stream=author.stream,
            host=author.host,
            model=author.model,
            person=author.person,
            calls=author.calls,
            denied=author.denied,
            seqs=[write.end for write in taken],
            prompt_seq=taken[0].prompt if taken else None,
            until=next(later, None),
        )


class _Change:
    """Goes through a range, parents first, and notes what each commit takes from each session."""

    def __init__(
        self,
        git: Repository,
        graph: Graph,
        histories: Mapping[str | None, History],
        branches: Sequence[str],
    ) -> None:
        self._branch_names = branches
        nodes = [node for group in with_merged(graph).values() for node in group]
        fill_patches(git, graph, nodes)
        changes = changes_in(git, [node.sha for node in nodes])
        self._marks = {sha: marks_of(each) for sha, each in changes.items()}
        marks = {mark for each in self._marks.values() for mark in each.values()}
        names = {subjects.of_version(mark) for mark in marks}
        names.update(name for node in nodes for name in subjects.of_links(node))
        self._shares = [
            _Share(name, brief)
            for name, history in histories.items()
            for brief in history.settle().about(names)
        ]
        self._by_stream = defaultdict(list)  # A session may be in two ledgers of a team.
        for share in self._shares:
            self._by_stream[share.brief.stream].append(share)
        facts = [fact for share in self._shares for fact in share.brief.facts]
        self._makers = Makers([fact for fact in facts if type(fact) is SessionFact])
        self._branches = Branches(git, graph, self._makers.recorded, ())
        self._writers = Writers(git, nodes, changes, [share.author for share in self._shares])
        self._sessions: defaultdict[bytes, set[str]] = defaultdict(set)  # Of any version of a file.
        self._unknown: set[bytes] = set()  # Files whose newest version no session wrote.
        self.originals: set[str] = set()
        self.commits = [self._add(node) for node in nodes]

    def shares_in(self, ledger: str | None) -> list[_Share]:
        return [share for share in self._shares if share.is_linked and share.ledger == ledger]

    def sessions_of(self, path: bytes) -> list[str]:
        return [] if path in self._unknown else sorted(self._sessions[path])

    def _add(self, node: Node) -> AttributedCommit:
        made = set().union(*self._makers.links(node, self._branches).values())
        rebased = self._makers.originals(node, self._branches)
        writers = self._writers.of(node.sha, made, self._branch_names)
        by_content = set().union(*writers.values())
        for each in made:
            self.originals.update(self._makers.whole_ids(each))
            for share in self._by_stream[each.stream]:
                share.take_commit(each.sha)
        for path, mark in self._marks.get(node.sha, {}).items():
            exact = writers.get(path, set())
            for share in self._shares_of(exact):
                share.take_content(mark)
            streams = exact or set(self._inferred(mark, made, rebased, by_content))
            self._sessions[path] |= streams
            if streams:
                self._unknown.discard(path)
            elif len(node.parents) < 2:  # A merge only joins the versions before it.
                self._unknown.add(path)
        streams = by_content | {each.stream for each in made}
        for share in self._shares_of(streams):
            share.is_linked = True
        return AttributedCommit(node.sha, sorted(streams))

    def _inferred(
        self, mark: str, made: set[Made], rebased: set[Made], by_content: set[str]
    ) -> Iterator[str]:
        """Yield those of a commit's sessions that wrote a file whose content links to none.

        A rebase may have merged the content, or the record may have no id for it.
        """
        for each in made:
            for share in self._by_stream[each.stream]:
                last = share.take_last_write(mark, each.sha)
                if last and (each in rebased or last == mark or not has_content(last)):
                    yield each.stream
        for share in self._shares_of(by_content):
            if share.take_plain_write(mark):
                yield share.brief.stream

    def _shares_of(self, streams: set[str]) -> list[_Share]:
        return [share for stream in streams for share in self._by_stream[stream]]


def _violations(
    history: History, shares: list[_Share], branches: Sequence[str], repo: str | None
) -> list[Problem]:
    """Return a ledger's violations that hold the change, by its content or by its branch."""
    near = history.settle().about([subjects.TEAM_RULES, *map(subjects.of_work_on, branches)])
    judgement = history.judge([*near, *(share.brief for share in shares)])
    found = [
        problem
        for share in shares
        for problem in judgement.problems_of(share.brief.stream)
        if problem.fails and share.is_held_by(problem)
    ]
    for fact in (fact for brief in near for fact in brief.facts):
        is_here = type(fact) is OnBranch and fact.branch in branches and same_repo(fact.repo, repo)
        if is_here or type(fact) is Adopted:
            problems = (each for each in judgement.problems_of(fact.stream) if each.fails)
            held = [each for each in problems if counts_against(fact, each, judgement.adoptions)]
            found += [problem for problem in held if problem not in found]
    return sorted(found, key=lambda problem: problem.seq or 0)
