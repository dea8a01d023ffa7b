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

from ledger.vocabulary.worktree import EMPTY_BLOBS
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.session.paths import is_litter
from loop_ledger.projections.session.shell.command import word_set
from loop_ledger.projections.session.state import Call, Session

_PATH_DIGITS: Final = 8
_CONTENT_DIGITS: Final = 12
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
    unlisted: int = 0  # Further files that changed.
    branch: str | None = None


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
    if version and version.removeprefix("-").encode(errors="replace") not in EMPTY_BLOBS:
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
    if git is None or git.changed is None:
        return dict.fromkeys(call.changed, "")
    if git.written is None:  # Git's share is not known.
        return {} if _may_have_brought(call) else dict.fromkeys(call.changed, "")
    others = set(git.changed).difference(call.changed)
    own = git.written.keys() - others if may_commit and git.commits else set(call.changed)
    return {path: version for path, version in git.written.items() if path in own}


def _may_have_brought(call: Call) -> bool:
    """Say whether git may have brought files. A new branch where the head is brings none."""
    has_stayed = call.git_before and call.git and call.git_before.head == call.git.head
    commands = call.line.commands if call.line else ()
    actions = (command.arguments for command in commands if command.program == "git")
    return any(
        not (has_stayed and (words[0] == "switch" or "-b" in words))
        for words in actions
        if words and words[0] in _BRINGS_FILES
    )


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
        calls=sum(call.ran is None for call in session.calls),  # `ledger check` adds its runs.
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
        marks = [version_mark(*item) for item in call.written.items() if _is_work(item[0])]
        made_here = commits.get(call.seq, [])
        if marks or made_here:
            asked = bisect_left(prompts, call.seq)
            prompt = prompts[asked - 1] if asked else None
            end = call.result_seq or call.seq
            unlisted = call.git.more_changed if call.git else 0
            branch = call.where.branch
            writes.append(Write(call.seq, end, prompt, base, marks, made_here, unlisted, branch))
        if made_here:
            base += 1
    return writes


def _is_work(path: str) -> bool:
    """A cache that a run leaves behind must not count as what the session wrote next."""
    return path[:1] not in "/~" and not is_litter(path, 0)


def _head_before(call: Call) -> str | None:
    git = call.git_before or call.git
    return git.head if git else None
