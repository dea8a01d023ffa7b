"""What a session wrote, by content, so that it is found again in whichever commit takes it.

The fact may leave the machine, so it names a file's version only by a mark: a digest of the path,
then a digest of the content id. Where that id would tell nothing, the mark is the first part alone.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from operator import attrgetter
from typing import Final

import msgspec

from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.session.shell import Command
from loop_ledger.projections.session.shell.command import word_set
from loop_ledger.projections.session.state import Call, Session

_PATH_DIGITS: Final = 8
_CONTENT_DIGITS: Final = 12
_EMPTY_FILE: Final = (  # Its blob id, with SHA-1 and with SHA-256.
    "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)
_BRINGS_FILES: Final = word_set(
    "checkout switch merge pull rebase stash cherry-pick revert reset restore bisect worktree"
)


class Write(msgspec.Struct, array_like=True, gc=False):
    """A call that wrote files, or made commits."""

    seq: int  # Of its first entry,
    end: int  # and of its result.
    prompt: int | None  # The seq of the last prompt before it.
    base: int  # Goes up whenever the head has moved, so writes that share it await one commit.
    marks: list[str]
    commits: list[str] = []  # The start of each id.


class Authorship(Fact, kw_only=True):
    """Whose a session was, and what it wrote."""

    host: str | None = None
    model: str | None = None
    person: str | None = None
    repo: str | None = None
    head: str | None = None  # The first that it saw. It tells the repository where `repo` does not.
    calls: int = 0
    denied: int = 0
    writes: list[Write] = []

    def lists(self) -> Iterator[str]:
        for write in self.writes:
            yield from (subjects.of_version(mark) for mark in write.marks if has_content(mark))

    def written_from(self, seq: int) -> list[Write]:
        """Return what it wrote in the call at `seq`, or else next after it.

        That includes its further edits of the same files, until they are committed.
        """
        later = [write for write in self.writes if write.seq >= seq or write.end == seq]
        if not later:
            return []
        first = later[0]
        paths = {path_part(mark) for mark in first.marks}
        found = [first]
        for write in later[1:]:
            if write.base == first.base:
                marks = [mark for mark in write.marks if path_part(mark) in paths]
                found.append(msgspec.structs.replace(write, marks=marks, commits=[]))
        return found


def version_mark(path: str, version: str) -> str:
    """Return the mark of a file's version. An empty file could be anybody's."""
    mark = _digest(path)[:_PATH_DIGITS]
    if version and version.removeprefix("-") not in _EMPTY_FILE:
        mark += _digest(version)[:_CONTENT_DIGITS]
    return mark


def path_part(mark: str) -> str:
    return mark[:_PATH_DIGITS]


def has_content(mark: str) -> bool:
    return len(mark) > _PATH_DIGITS


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()


def written_by(call: Call, *, may_commit: bool) -> dict[str, str]:
    """Pick out what a call wrote from the files that it changed, and from its commits."""
    git = call.git
    if not call.changed and not (git and git.written):
        return {}
    commands = call.line.commands if call.line else ()
    brings = any(map(_brings_files, commands))
    if git is None or git.changed is None:
        return dict.fromkeys(call.changed, "")
    if git.written is None:  # Git's share is not known.
        return {} if brings else dict.fromkeys(call.changed, "")
    if brings and all(map(_writes_nothing_new, commands)):
        return {}  # What git merged is in no commit yet, and is still not the call's work.
    others = set(git.changed).difference(call.changed)
    own = git.written.keys() - others if may_commit and git.commits else set(call.changed)
    return {path: version for path, version in git.written.items() if path in own}


def _brings_files(command: Command) -> bool:
    return command.program == "git" and not _BRINGS_FILES.isdisjoint(command.arguments[:1])


def _writes_nothing_new(command: Command) -> bool:
    if set(command.outputs) - {"/dev/null"}:
        return False
    if command.program == "git":
        return set(command.arguments[:1]).isdisjoint(("am", "apply", "mv", "rm"))
    return command.program in ("cd", "echo", "head", "tail", "true")


def authorship_of(session: Session) -> list[Fact]:
    """Return the fact of a conversation that wrote or committed anything."""
    if not session.is_conversation or not (writes := _writes_of(session)):
        return []
    heads = (_head_before(call) for call in session.calls)
    fact = Authorship(
        stream=session.stream,
        host=session.host,
        model=session.model,
        person=session.person,
        repo=session.repo,
        head=next(filter(None, heads), None),
        calls=len(session.calls),
        denied=sum(call.outcome == "denied" for call in session.calls),
        writes=writes,
    )
    return [fact]


def _writes_of(session: Session) -> list[Write]:
    commits = defaultdict(list)
    for made in session.commits:
        commits[made.call.seq].append(made.sha[:7])
    prompts = sorted(prompt.seq for prompt in session.prompts if prompt.agent_id is None)
    writes = []
    head = None
    base = 0
    for call in sorted(session.calls, key=attrgetter("seq")):
        if (seen := _head_before(call)) and seen != head:
            head = seen
            base += 1
        inside = (item for item in call.written.items() if item[0][:1] not in "/~")
        marks = [version_mark(path, version) for path, version in inside]
        made_here = commits.get(call.seq, [])
        if marks or made_here:
            asked = bisect_left(prompts, call.seq)
            prompt = prompts[asked - 1] if asked else None
            end = call.result_seq or call.seq
            writes.append(Write(call.seq, end, prompt, base, marks, made_here))
        if made_here:
            base += 1
    return writes


def _head_before(call: Call) -> str | None:
    git = call.git_before or call.git
    return git.head if git else None
