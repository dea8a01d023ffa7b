"""The fields of any session event, read in one pass. The bulky ones are decoded only on demand."""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from ledger.vocabulary.base import ImportedFrom
from ledger.vocabulary.session import Count
from ledger.vocabulary.worktree import Git
from loop_ledger.projections.session.state import Where

_Value = TypeVar("_Value")
_ABSENT = msgspec.Raw(b"null")
_NONE: list[Any] = []  # One for all, as nothing changes what was read.


class _Cut(msgspec.Struct, gc=False):
    field: str
    sha256: str


class _Details(msgspec.Struct, gc=False):
    stop_hook_active: Any = None
    is_interrupt: Any = None


class Recorded(msgspec.Struct, gc=False):
    host: str | None = None
    cwd: str | None = None
    agent_id: str | None = None
    person: str | None = None
    acting_as: str | None = None
    repo: str | None = None
    branch: str | None = None
    model: str | None = None
    late: bool = False
    imported_from: ImportedFrom | msgspec.UnsetType = msgspec.UNSET
    details: _Details | None = None
    cut: list[_Cut] = []
    cause: str | None = None
    text: str | None = None
    interim: bool = False
    skill: str | None = None
    typed: bool = False
    tool: str | None = None
    call_id: str | None = None
    kind: str | None = None
    command: str | list[str] | None = None  # A list from `ledger run`.
    paths: tuple[str, ...] = ()
    input: msgspec.Raw = _ABSENT
    output: msgspec.Raw = _ABSENT
    git: msgspec.Raw = _ABSENT
    output_tail: str | None = None
    reason: str | None = None
    ok: bool | None = None
    outcome: str | None = None
    exit_code: int | None = None
    background: bool = False
    task_id: str | None = None
    input_tokens: Count = 0
    cache_read_tokens: Count = 0
    cache_write_tokens: Count = 0
    output_tokens: Count = 0

    def where(self) -> Where:
        who = (self.agent_id or None, self.person, self.acting_as)
        return _where(self.host, self.cwd, *who, self.repo, self.branch, self.model)

    def git_facts(self) -> Git | None:
        return None if self.git is _ABSENT else _git(bytes(self.git))

    def digest_of(self, *fields: str) -> str | None:
        """That of the first of these fields which was cut, or not kept at all."""
        return next((cut.sha256 for cut in self.cut if cut.field in fields), None)


read_recorded = msgspec.json.Decoder(Recorded).decode
_where = lru_cache(maxsize=1024)(Where)


def decoded(value: msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:  # A number out of range.
        return None


def shared(value: _Value) -> _Value:
    """An equal value that was seen of late, so that memory holds only one."""
    return _remembered(value)  # type: ignore[no-any-return]


@lru_cache(maxsize=4096)
def _remembered(value: Any) -> Any:
    return value


@lru_cache(maxsize=256)
def _git(text: bytes) -> Git | None:
    try:
        git = msgspec.json.decode(text, type=Git | None)
    except msgspec.DecodeError:
        return Git(unknown="its record cannot be read")
    if git is not None:
        git.top, git.head = shared(git.top), shared(git.head)
        git.commits, git.pushed = git.commits or _NONE, git.pushed or _NONE
        if git.changed is not None:
            git.changed = git.changed or _NONE
        for files in filter(None, (git.files, git.before)):
            files.content = shared(files.content)
            files.untracked = _marks(tuple(files.untracked))
    return git


@lru_cache(maxsize=64)
def _marks(marks: tuple[str, ...]) -> list[str]:
    return list(map(shared, marks))
