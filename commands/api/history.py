"""`History`: what a program may ask of a verified ledger, export or team."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Self

import msgspec

from ledger.errors import InputError
from ledger.format.times import last_point, parse_time
from ledger.results import Event, MergeCheck, Replay
from loop_ledger.commands.api import arguments
from loop_ledger.commands.api.arguments import PathLike, path_of, require_texts, texts_of
from loop_ledger.commands.api.events import event_of
from loop_ledger.queries import inputs
from loop_ledger.queries.audit import history as audit
from loop_ledger.queries.audit.integrity import Checks
from loop_ledger.queries.audit.log import read_attachment
from loop_ledger.queries.audit.narrowed import narrowed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from loop_ledger.queries.answers import Question
    from loop_ledger.queries.receipt.model import ChangeReceipt
    from loop_ledger.queries.remote.team import Team
    from loop_ledger.queries.sql.database import Database


class History:
    """A verified chain, as it stood when it was read. Get one from `Ledger.history`."""

    def __init__(self, read: "audit.History | Team") -> None:
        self._read = read
        self._turn = threading.Lock()

    @classmethod
    def from_export(
        cls,
        path: PathLike,
        *,
        root: str | None = None,
        checkpoint: PathLike | None = None,
        intact_part: bool = False,
    ) -> Self:
        """Like `Ledger.history`, for what `ledger export` wrote. It needs no ledger or keys."""
        file = os.path.abspath(path_of("path", path))
        return cls(verified(None, file, root, checkpoint, intact_part))

    @classmethod
    def from_remote(cls, remote: str, *, team: PathLike, intact_part: bool = False) -> Self:
        """Like `Ledger.history`, for what a team pushed to a git remote. `team` lists its ledgers.

        Each event, problem, loop and SQL row then names its `ledger`.
        """
        from loop_ledger.queries.remote.team import read_team

        with arguments.translating_errors():
            checks = Checks(may_fork=False)
            ledgers = read_team(path_of("remote", remote), path_of("team", team), checks)
        return cls(ledgers if intact_part else ledgers.require_intact())

    def events(
        self, *, stream: str | None = None, type: str | None = None, after: int = 0
    ) -> list[Event]:
        """The events with a seq above `after`, in order. `type` may have wildcards: `review.*`."""
        require_texts(stream=stream, type=type)
        after = arguments.seq_of("after", after)
        with self._reading():
            return [
                event_of(entry, name)
                for name, history in self._read.by_name().items()
                for entry in history.entries(history.seqs_after(after, stream))
                if type is None or fnmatchcase(entry.header.type, type)
            ]

    def attachment(self, seq: int, name: str | None = None) -> bytes:
        """The content of an event's attachment, by its name or hash. With no name, the only one."""
        seq = arguments.seq_of("seq", seq)
        require_texts(name=name)
        history = self._one_ledger("`attachment`")
        if not history.holds(seq):
            raise InputError(f"this history has no entry {seq}. Ask for a newer one, or check it.")
        with self._reading():
            [entry] = history.entries([seq])
            return read_attachment(entry, name, history.attachment)

    def replay(
        self,
        *,
        stream: str | None = None,
        until: int | str | datetime | None = None,
        strict: bool = False,
    ) -> Replay:
        """Judge the history as `ledger replay` does. With `strict`, a warning fails it too.

        `until` is a seq, a date or a time.
        """
        require_texts(stream=stream)
        arguments.require("until", until, int | str | datetime | None, "a seq or a time")
        with self._reading():
            read = self._read
            if stream is not None or until is not None:
                read = narrowed(self._one_ledger("`stream` or `until`"), stream, _point(until))
            summary = read.summary(strict=strict)
            return msgspec.convert(summary | {"not_checked": read.not_checked()}, Replay)

    def receipt(
        self,
        revisions: str | None = None,
        *,
        pr: int | None = None,
        repo: str | None = None,
        require: str | Sequence[str] = (),
        with_prompts: bool = False,
    ) -> "ChangeReceipt":
        """What is known of a change, as in `ledger receipt`. `revisions` is like `main..HEAD`."""
        from loop_ledger.queries.git.checkout import Checkout
        from loop_ledger.queries.receipt.change import change_in_range
        from loop_ledger.queries.receipt.gate import Demands
        from loop_ledger.queries.receipt.reading import receipt_of

        require_texts(revisions=revisions, repo=repo)
        arguments.require("pr", pr, int | None, "a number")
        demands = Demands(pr, repo, texts_of("require", require), with_prompts=with_prompts)
        with self._reading():
            return receipt_of(self._read, change_in_range(revisions, Checkout(), repo), demands)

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

        arguments.require("pr", pr, int, "a number")
        arguments.require("head", head, str, "a string")
        require_texts(repo=repo, base=base)
        required = texts_of("require", require)
        with self._reading():
            answer = check_merge(self._read, pr, head, repo, None, required, base)
        notes = answer["integrity"]["not_checked"]
        return msgspec.convert(answer | {"not_checked": notes}, MergeCheck)

    def sql(
        self, query: str, parameters: Mapping[str, object] | Sequence[object] | None = None
    ) -> list[dict[str, Any]]:
        """The rows of one read-only query, as `ledger sql --json` gives them.

        `parameters` has a value for each `$name`, or is a list with one for each `?`. The first
        call builds the tables.
        """
        from loop_ledger.queries.answers import query_rows

        arguments.require("query", query, str, "a string")
        arguments.require("parameters", parameters, Mapping | list | tuple | None, "a dict or list")
        if isinstance(parameters, Mapping):
            values = {str(name): value for name, value in parameters.items()}
        else:
            values = {str(number): value for number, value in enumerate(parameters or (), 1)}
        return query_rows(self._question(query, values))[0]

    def duckdb(self) -> "DuckDBPyConnection":
        """A private connection to the tables of `ledger sql`, without files or the network."""
        from loop_ledger.queries.answers import open_tables
        from loop_ledger.queries.sql.confinement import locked_down

        return locked_down(open_tables(self._question("", {})))

    def _question(self, query: str, parameters: Mapping[str, object]) -> "Question":
        from loop_ledger.queries.answers import Question
        from loop_ledger.queries.remote.tables import put_to_team

        question = Question(query, parameters)
        if not isinstance(self._read, audit.History):
            question = put_to_team(question, self._read, question.warn)
        open_tables = question.tables or self._read.by_name()[None].tables

        def in_turn(*, rebuild: bool) -> "Database":
            with self._reading():
                return open_tables(rebuild=rebuild)

        return msgspec.structs.replace(question, tables=in_turn)

    def _one_ledger(self, purpose: str) -> audit.History:
        if isinstance(self._read, audit.History):
            return self._read
        raise InputError(f"{purpose} needs one ledger, not a team's. Ask it on that machine.")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._turn, arguments.translating_errors(), closing(self._read):
            yield


def verified(
    folder: str | None,
    file: str | None,
    root: str | None,
    checkpoint: PathLike | None,
    intact_part: bool,
) -> audit.History:
    require_texts(root=root)
    checks = Checks(file, root, folder=folder, may_fork=False)
    if isinstance(checkpoint, str) and "\n" in checkpoint:
        checks.checkpoint = inputs.checkpoint_in(checkpoint, "that text")
    elif checkpoint is not None:
        checks.checkpoint = os.path.abspath(path_of("checkpoint", checkpoint))
    with arguments.translating_errors():
        history = audit.read_history(checks)
    return history if intact_part else history.require_intact()


def _point(until: int | str | datetime | None) -> int | str | None:
    if isinstance(until, datetime):
        return parse_time(until)
    return None if until is None else last_point(str(until))
