"""What the fold needs of each event: a few dozen bytes, in place of several thousand."""

import msgspec

from ledger.vocabulary.worktree import Git
from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.claims import Claim
from loop_ledger.projections.session.claims.outputs import NOTHING_SHOWN, Shown
from loop_ledger.projections.session.state import Tokens, Where


class Note(msgspec.Struct, gc=False):
    """By itself, an event that tells no more than where it arose."""

    where: Where
    late: bool


class Start(Note, gc=False):
    continues: bool  # There is an earlier part, which the stream may lack.


class Gap(Note, gc=False):
    """An event that was erased, or cannot be read."""


class Usage(Note, gc=False):
    tokens: Tokens


class Words(Note, gc=False):
    text: str | None  # Its start.
    key: str  # Alike in a hook's event and a transcript's.


class Prompt(Words, gc=False):
    is_typed: bool  # By a person.
    summed_up: tuple[Kind, ...]  # It holds the output of checks of these kinds.


class Reply(Words, gc=False):
    claims: tuple[Claim, ...]
    is_whole: bool
    interim: bool
    was_sent_back: bool  # By a stop hook, earlier in this turn.
    last_line: str  # If it has claims.


class Asked(msgspec.Struct, frozen=True, gc=False):
    """What a call was to do. Its request and its result share one."""

    call_id: str | None
    tool: str | None
    kind: str
    command: str | None
    is_cut: bool
    paths: tuple[str, ...]
    about: str
    digest: str  # Of an input that has no command or path, or that was not kept.

    @property
    def content(self) -> object:
        return self.command or self.paths or self.digest


class Request(Note, gc=False):
    asked: Asked
    git: Git | None


class Result(Request, gc=False):
    outcome: str
    exit_code: int | None
    background: bool
    task_id: str | None
    shown: Shown = NOTHING_SHOWN
    tail: str | None = None
    commits: tuple[tuple[str, str], ...] = ()  # The sha and subject of each that git printed.


class TaskEnd(Note, gc=False):
    call_id: str | None
    task_id: str | None
    outcome: str
    exit_code: int | None
    printed: str | None
    git: Git | None
