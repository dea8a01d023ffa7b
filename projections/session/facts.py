"""What a session tells the rules over several streams. `testimony.py` derives it.

Facts may leave the machine, so they hold no prompt, reply, file content, output or command line.
A command is known only by a digest.
"""

from collections.abc import Iterator

import msgspec

from ledger.vocabulary.worktree import Commit, Files, Push, holds, spelled
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import OPEN_SECONDS, Span, shifted


class _Part(msgspec.Struct, array_like=True, gc=False):
    span: Span


class StepCall(_Part):
    """A call whose command writes to the ledger. None is what the command does not say."""

    writes: str  # The start of the event types that it may write.
    target: str | None  # The subject of its pull request or stream.
    signer: str | None
    agent_id: str | None
    place: str | None  # A digest of its working tree's folder and branch.
    branch: str | None
    hooked: bool
    asked_git: bool  # Hooks of earlier versions did not.


class Run(_Part):
    """One simple command that may be a check. With no `key`, a call that may have run any."""

    key: str | None
    result: str
    trees: list[int]  # It ran on one of these of the fact's `trees`. Empty: not known.
    attested: bool
    folder: str = ""  # From the top.
    setting: str = ""  # A digest of the variables that it sets.
    kinds: dict[str, str] = {}  # The result for each kind of check that it is.
    tool: str = ""
    part: bool = False


class Pushed(_Part):
    """With no `push.remote`, a command pushed from `push.branch` and git did not tell where to."""

    push: Push
    repo: str | None
    is_own: bool  # Its command pushes. Otherwise a script may have, or a call beside it.
    precedes_steps: bool  # In its line, the push comes before any `ledger` step.


class Staged(_Part):
    """`git add` of everything."""

    repo: str | None
    branch: str | None
    agent_id: str | None
    acting_as: str | None


class Edit(_Part):
    """Code changed. With no `path`, the record does not show an edit behind the change."""

    place: str
    path: str | None
    before: str | None = None  # Marks of the whole working tree.
    after: str | None = None


class Made(msgspec.Struct, array_like=True, gc=False):
    seq: int
    commit: Commit  # Without its subject. From a transcript, it has only the start of its id.
    subject: str | None  # A digest, to tell commits apart whose ids start alike.
    is_own: bool  # Its command commits. Otherwise a script may have, or a call beside it.


class SessionFact(Fact, kw_only=True):
    """Of one session, or of one `ledger run` outside any."""

    is_conversation: bool = True
    steps: list[StepCall] = []
    runs: list[Run] = []
    trees: list[Files] = []
    pushes: list[Pushed] = []
    stagings: list[Staged] = []
    edits: list[Edit] = []
    commits: list[Made] = []
    cycle_places: list[tuple[str, str]] = []  # A run's stream, and where its files were written.

    def subjects(self) -> set[str]:
        return set(self._subjects())

    def _subjects(self) -> Iterator[str]:
        for step in self.steps:
            start, end = step.span.start, step.span.end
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

    def covers(self, run: Run, content: str | None) -> bool | None:
        """Whether it ran on a commit's content. None if the record cannot tell."""
        if content is None:
            return None
        answers = {holds(self.trees[number], content) for number in run.trees}
        return answers.pop() if len(answers) == 1 else None


def whole_mark(files: Files) -> str:
    """The content of a commit that takes in every untracked file."""
    mark = int(files.content, 16)
    for untracked in files.untracked:
        mark ^= int(untracked, 16)
    return spelled(mark)


def likely_contents(files: Files) -> set[str]:
    """A commit that takes only some untracked files is found by the session that made it."""
    return {files.content, whole_mark(files)}
