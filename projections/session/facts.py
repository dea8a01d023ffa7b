"""Defines what a session tells the rules over several streams. `fact_builder.py` derives it.

Facts may leave the machine, so they hold no prompt, reply, file content, output or command line.
A command is known only by its key: a digest that its usual spellings share.
"""

import posixpath
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import msgspec

from ledger.vocabulary.check import Report
from ledger.vocabulary.worktree import Commit, Files, Push, spelled
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import OPEN_SECONDS, Span, shifted
from loop_ledger.projections.session.checks.results import essential_commands, spelling_of
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.paths import is_litter, matters
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import word_set
from loop_ledger.projections.session.suites import essence_of

# Most of what an agent runs is one of these, and none is a check. Their runs are not kept.
_EVERYDAY = word_set(
    "awk basename cat chmod cp cut date dirname du file find gh git grep head kill ledger ln ls "
    "mkdir mv nl printf ps pwd rg rm sed sleep sort stat tail tee touch tr tree uniq wc which"
)
_WHOLE_SUITE = {"pytest": word_set("tests test"), "unittest": word_set("discover")}


class _During(msgspec.Struct, array_like=True, gc=False):
    span: Span


class StepCall(_During):
    """A call whose command writes to the ledger. None is what the command does not say."""

    writes: str  # The start of the event types that it may write.
    target: str | None  # The subject of its pull request or stream.
    signer: str | None
    agent_id: str | None
    place: str | None  # A digest of its working tree's folder and branch.
    branch: str | None
    hooked: bool
    asked_git: bool  # Hooks of earlier versions did not.


class CheckRun(_During):
    """One simple command that may be a check. With no `key`, a call that may have run any."""

    key: str | None
    result: str
    trees: list[int]  # It ran on one of these of the fact's `trees`. Empty: not known.
    attested: bool
    folder: str = ""  # From the top.
    setting: str = ""  # A digest of the variables that it sets.
    kinds: dict[str, str] = {}  # The result for each kind of check that it is.
    tool: str = ""
    part: bool = False  # It seems to pick some tests or files.
    known: bool = False  # Its result is its own exit status.
    whole: bool = False  # It is known to check all that its runner would.
    essence: str = ""  # A digest of the words that bear on what it checks,
    typed: str = ""  # and one of all its words.
    # The rest is of a run by `ledger check`.
    declared: str = ""  # The start of its `run_sha256`.
    scope: str | None = None
    report: Report | None = None
    failed_ids: list[str] = []  # The first of them.
    name: str = ""


class SessionPush(_During):
    """A push. With no `push.remote`, git did not tell where `push.branch` went."""

    push: Push
    repo: str | None
    is_own: bool  # Its command pushes. Otherwise a script may have, or a call beside it.
    precedes_steps: bool  # In its line, the push comes before any `ledger` step.


class Staging(_During):
    """A `git add` of everything."""

    repo: str | None
    branch: str | None
    agent_id: str | None
    acting_as: str | None


class Edit(_During):
    """A change of code. With no `path`, the record does not show an edit behind it."""

    place: str
    path: str | None
    before: str | None = None  # Marks of the whole working tree.
    after: str | None = None


class CommitFact(msgspec.Struct, array_like=True, gc=False):
    """A commit that the session made."""

    seq: int
    commit: Commit  # Without its subject. From a transcript, it has only the start of its id.
    subject: str | None  # A digest, to tell commits apart whose ids start alike.
    is_own: bool  # Its command commits. Otherwise a script may have, or a call beside it.


class SessionFact(Fact, kw_only=True):
    """The facts of one session, or of one `ledger run` outside any."""

    is_conversation: bool = True
    steps: list[StepCall] = []
    runs: list[CheckRun] = []
    trees: list[Files] = []
    pushes: list[SessionPush] = []
    stagings: list[Staging] = []
    edits: list[Edit] = []
    commits: list[CommitFact] = []
    cycle_places: list[tuple[str, str]] = []  # A run's stream, and where its files were written.

    def subjects(self) -> set[str]:
        return set(self._subjects())

    def lists(self) -> Iterator[str]:
        for made in self.commits:
            yield from subjects.of_links(made.commit)
        yield from {subjects.of_runs_on(files.head) for files in self.trees if files.head}
        yield from {subjects.of_content(run.scope) for run in self.runs if run.scope}

    def _subjects(self) -> Iterator[str]:
        for step in self.steps:
            start = step.span.start
            end = step.span.end
            yield subjects.of_hour_steps(start.at)
            yield subjects.of_hour_steps(end.at if end else shifted(start.at, OPEN_SECONDS))
            if step.target:
                yield step.target
            elif step.branch:
                yield subjects.of_branch(step.branch)
        yield from (subjects.of_content(c) for files in self.trees for c in likely_contents(files))
        yield from (subjects.of_branch(pushed.push.branch) for pushed in self.pushes)
        yield from (subjects.of_branch(staged.branch) for staged in self.stagings if staged.branch)
        yield from (subjects.of_day_edits(edit.span.start.at) for edit in self.edits)
        yield from (subjects.of_commit(made.commit.sha) for made in self.commits)
        yield from (subjects.of_stream_steps(stream) for stream, _ in self.cycle_places)


def whole_mark(files: Files) -> str:
    """Return the content of a commit that takes in every untracked file."""
    mark = int(files.content, 16)
    for untracked in files.untracked:
        mark ^= int(untracked, 16)
    return spelled(mark)


def likely_contents(files: Files) -> set[str]:
    """Return the contents of a commit that takes no untracked file, those that matter, or all.

    A commit that takes other ones is found by its parent, or by the session that made it.
    """
    with_code = int(files.content, 16)
    for path, mark in zip(files.names, files.untracked, strict=False):
        if matters(path) and not is_litter(path, int(mark, 16)):
            with_code ^= int(mark, 16)
    return {files.content, spelled(with_code), whole_mark(files)}


class Wanted(NamedTuple):
    """One simple command of a line that a verdict or a requirement names."""

    key: str
    folder: str
    kind: str | None
    tool: str
    is_recorded: bool  # Whether a run of it would be among the facts.
    essence: str


def digest(words: Iterable[str]) -> str:
    return sha256("\0".join(words).encode(errors="replace")).hexdigest()[:16]


def subject_digest(subject: str) -> str:
    """Digest only the start of a commit's subject, since long output is cut."""
    return digest([subject.strip()[:20]])


def key_of(command: Command) -> str:
    program, *arguments = spelling_of(command)
    return digest([program, *(w for w in arguments if w not in _WHOLE_SUITE.get(program, ()))])


def may_be_a_check(command: Command) -> bool:
    return bool(command.words) and command.program not in _EVERYDAY


@lru_cache(maxsize=1024)
def wanted_in(text: str) -> tuple[Wanted, ...]:
    """Return the commands that a line asks for: none if it cannot be read."""
    line = read_line(text)
    return () if line.unread else tuple(map(_wanted, essential_commands(line.commands)))


def _wanted(command: Command) -> Wanted:
    runner = next(iter(runners_of(command)), None)
    kind = runner.kind if runner else None
    tool = runner.tool if runner else ""
    is_elsewhere = posixpath.isabs(command.folder) or command.folder.startswith(("$", "~", ".."))
    folder = "" if is_elsewhere else command.folder
    essence = digest(essence_of(command))
    return Wanted(key_of(command), folder, kind, tool, may_be_a_check(command), essence)
