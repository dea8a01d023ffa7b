"""The public Python API. It alone may call `queries`, and only late, to keep `import` cheap."""

import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Self

import msgspec

from ledger.chain import Chain, acting_name
from ledger.errors import InputError
from ledger.files.location import ledger_at
from ledger.format import jsondata
from ledger.format.entry import SHOWN_FIELDS, Entry
from ledger.format.jsondata import require_json_types
from ledger.results import Event, MergeCheck, Replay
from ledger.write.drafts import Draft, Receipt, make_draft, read_attachment

if TYPE_CHECKING:
    from loop_ledger.queries.audit import history as audit
    from loop_ledger.queries.remote.team import Team
    from loop_ledger.queries.sql.database import Database


class _Event(msgspec.Struct, forbid_unknown_fields=True):
    type: str
    stream: str
    data: Any = None
    id: str | None = None
    at: Any = None


class Ledger:
    """An open ledger. Threads may share one; each process opens its own."""

    def __init__(self, chain: Chain) -> None:
        self._chain: Chain | None = chain
        self._turn = threading.Lock()

    @classmethod
    def open(
        cls, path: str | os.PathLike[str] | None = None, *, passphrase: str | None = None
    ) -> Self:
        """Open the ledger at `path`, or the one that the `ledger` command would find.

        `path` is a ledger folder, or the top of a project that has one.
        """
        folder = None if path is None else os.path.abspath(path)
        if folder:
            folder = ledger_at(folder) or folder
        return cls(Chain(folder, passphrase=passphrase))

    def emit(
        self,
        type: str,
        *,
        stream: str,
        data: Mapping[str, object] | None = None,
        actor: str | None = None,
        id: str | None = None,
        at: str | datetime | None = None,
        attach: Iterable[str | os.PathLike[str]] = (),
    ) -> Receipt:
        """Record one event, signed as `actor` (by default LEDGER_AS). It is on disk on return.

        Repeating an `id` with the same content returns the first receipt, so after a
        StoreUnavailableError it is safe to call again. `attach` names files to store with it.
        """
        paths = [attach] if isinstance(attach, str | os.PathLike) else attach
        files = [(os.path.basename(p), read_attachment(os.fspath(p))) for p in paths]
        draft = _draft(_Event(type, stream, data, id, at), acting_name(actor), files)
        with self._turn:
            return self._open_chain().append([draft])[0]

    def emit_batch(
        self, events: Iterable[Mapping[str, object]], *, actor: str | None = None
    ) -> list[Receipt]:
        """Record many events, each with `type`, `stream` and maybe `data`, `id` and `at`.

        All are checked before any is written. They are then committed in chunks, so give them
        ids if the call may have to be repeated.
        """
        name = acting_name(actor)
        drafts = []
        for number, event in enumerate(events, 1):
            try:
                drafts.append(_draft(msgspec.convert(event, _Event), name, []))
            except (InputError, msgspec.ValidationError) as error:
                raise InputError(f"event {number}: {error}") from None
        with self._turn:
            return [r for chunk in self._open_chain().writer.append_batch(drafts) for r in chunk]

    def verify(self) -> int:
        """Verify the whole chain and return its number of entries, or raise BrokenChainError."""
        from loop_ledger.queries.audit.integrity import Checks, verify_intact

        return verify_intact(checks=Checks(folder=self._open_chain().folder, may_fork=False)).size

    def history(
        self,
        *,
        root: str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        intact_part: bool = False,
    ) -> "History":
        """Verify the whole chain as `ledger verify` does, and return it for reading.

        `root` is the root key's id. `checkpoint` is a checkpoint's text, or the path of a file that
        holds one. Raises BrokenChainError, unless you ask for the `intact_part`.
        """
        return History(_verified(self._open_chain().folder, None, root, checkpoint, intact_part))

    def close(self) -> None:
        with self._turn:
            if self._chain is not None:
                self._chain.close()
            self._chain = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_chain(self) -> Chain:
        if self._chain is None:
            raise InputError("this Ledger is closed. Call Ledger.open() again.")
        return self._chain


class History:
    """A verified chain, as it stood when it was read. Get one from `Ledger.history`."""

    def __init__(self, read: "audit.History | Team") -> None:
        self._read = read
        self._turn = threading.Lock()

    @classmethod
    def from_export(
        cls,
        path: str | os.PathLike[str],
        *,
        root: str | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        intact_part: bool = False,
    ) -> Self:
        """Like `Ledger.history`, for what `ledger export` wrote. It needs no ledger or keys."""
        return cls(_verified(None, os.path.abspath(path), root, checkpoint, intact_part))

    @classmethod
    def from_remote(
        cls, remote: str, *, team: str | os.PathLike[str], intact_part: bool = False
    ) -> Self:
        """Like `Ledger.history`, for what a team pushed to a git remote. `team` lists its ledgers.

        Each event, problem, loop and SQL row then names its `ledger`.
        """
        from loop_ledger.queries.audit.integrity import Checks
        from loop_ledger.queries.remote.team import read_team

        ledgers = read_team(os.fspath(remote), os.fspath(team), Checks(may_fork=False))
        return cls(ledgers if intact_part else ledgers.require_intact())

    def events(
        self, *, stream: str | None = None, type: str | None = None, after: int = 0
    ) -> list[Event]:
        """The events with a seq above `after`, in order. `type` may have wildcards: `review.*`."""
        with self._turn, closing(self._read):
            return [
                _event_of(entry, name)
                for name, history in self._read.by_name().items()
                for entry in history.entries(history.seqs_after(max(after, 0), stream))
                if type is None or fnmatchcase(entry.header.type, type)
            ]

    def replay(self, *, strict: bool = False) -> Replay:
        """Judge the history as `ledger replay` does. With `strict`, a warning fails it too."""
        with self._turn, closing(self._read):
            summary = self._read.summary(strict=strict)
            return msgspec.convert(summary | {"not_checked": self._read.not_checked()}, Replay)

    def check_merge(
        self,
        *,
        pr: int,
        head: str,
        repo: str | None = None,
        require: str | Sequence[str] = (),
        base: str | None = None,
    ) -> MergeCheck:
        """Ask the merge gate, as `ledger review check` does. `head` is a whole commit id.

        Without `repo`, the loops with that number in every repository count. `require` names kinds
        of check, or commands, that must have passed on the head. `base` is the branch that it
        merges into, which must be the one that the review names.
        """
        from loop_ledger.queries.receipt.reading import check_merge

        _require_types(("pr", pr, int, "a number"), ("head", head, str, "a string"))
        if base is not None:
            _require_types(("base", base, str, "a string"))
        required = list(require) if isinstance(require, list | tuple | set) else [require]
        _require_types(*(("require", each, str, "a list of strings") for each in required))
        question = (pr, head, repo, None, list(map(str, required)), base)
        with self._turn, closing(self._read):
            answer = check_merge(self._read, *question)
        notes = answer["integrity"]["not_checked"]
        return msgspec.convert(answer | {"not_checked": notes}, MergeCheck)

    def sql(
        self, query: str, parameters: Mapping[str, object] | None = None
    ) -> list[dict[str, Any]]:
        """The rows of one read-only query, as `ledger sql --json` gives them.

        `parameters` has a value for each `$name`. The first call builds the tables.
        """
        from loop_ledger.queries import answers
        from loop_ledger.queries.remote.tables import put_to_team
        from loop_ledger.queries.remote.team import Team

        question = answers.Question(query, parameters or {})
        if isinstance(self._read, Team):
            question = put_to_team(question, self._read, question.warn)
        open_tables = question.tables or self._read.by_name()[None].tables

        def in_turn(*, rebuild: bool) -> "Database":
            with self._turn, closing(self._read):
                return open_tables(rebuild=rebuild)

        return answers.query_rows(msgspec.structs.replace(question, tables=in_turn))[0]


def _verified(
    folder: str | None,
    file: str | None,
    root: str | None,
    checkpoint: str | os.PathLike[str] | None,
    intact_part: bool,
) -> "audit.History":
    from loop_ledger.queries import inputs
    from loop_ledger.queries.audit import history as audit
    from loop_ledger.queries.audit.integrity import Checks

    checks = Checks(file, root, folder=folder, may_fork=False)
    if isinstance(checkpoint, str) and "\n" in checkpoint:
        checks.checkpoint = inputs.checkpoint_in(checkpoint, "that text")
    elif checkpoint is not None:
        checks.checkpoint = os.path.abspath(checkpoint)
    history = audit.read_history(checks)
    return history if intact_part else history.require_intact()


def _event_of(entry: Entry, ledger: str | None) -> Event:
    named = {name: getattr(entry.header, name) for name in SHOWN_FIELDS}
    data = jsondata.decode(entry.data) if entry.data else None
    return Event(**named, role=entry.role, hash=entry.hash, data=data, ledger=ledger)


def _require_types(*arguments: tuple[str, object, Any, str]) -> None:
    for name, value, kinds, wanted in arguments:
        if not isinstance(value, kinds):
            raise InputError(f"`{name}` is of type {type(value).__name__}. Pass {wanted}.")


def _draft(event: _Event, actor: str, files: list[tuple[str, bytes]]) -> Draft:
    data = {} if event.data is None else event.data
    _require_types(
        ("type", event.type, str, "a string"),
        ("stream", event.stream, str, "a string"),
        ("data", data, Mapping, "a dict"),
        ("id", event.id, str | None, "a string"),
        ("at", event.at, str | datetime | None, "a string or a datetime"),
    )
    draft = make_draft(
        event.type,
        stream=event.stream,
        actor=actor,
        data=dict(data),
        id=event.id,
        at=event.at,
        attachments=files,
    )
    require_json_types(dict(data))
    return draft
