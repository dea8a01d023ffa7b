"""`Ledger`: each method calls the use case that its command calls.

A program that only emits should start quickly, so all else is imported when it is first used.
"""

import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, Literal, Self

import msgspec

from ledger.chain import Chain, working_on
from ledger.errors import ConflictError, InputError, RefusedError, StoreUnavailableError
from ledger.files.location import folder_named_by, ledger_at
from ledger.results import CycleDecision, Event, GateAnswer, Verdict
from ledger.store.layout import id_index
from ledger.write.drafts import Receipt
from loop_ledger.commands.api.arguments import (
    PathLike,
    path_of,
    require,
    require_texts,
    seq_of,
    texts_of,
    translating_errors,
)
from loop_ledger.commands.api.events import Attachment, Data, NewEvent, draft_of, event_of

if TYPE_CHECKING:
    from eventsourcing.projection import Projection

    from loop_ledger.commands.api.history import History
    from loop_ledger.commands.api.review import Review
    from loop_ledger.commands.api.skill import Skill
    from loop_ledger.commands.record.check import CheckResults


class Ledger:
    """An open ledger. Threads may share one; each process opens its own."""

    def __init__(self, folder: str | None, actor: str | None, passphrase: str | None) -> None:
        require_texts(actor=actor, passphrase=passphrase)
        with translating_errors():
            self._chain = Chain(folder, passphrase=passphrase)
        self._actor = actor
        self._passphrase = passphrase
        self._turn = threading.Lock()
        self._closer = weakref.finalize(self, self._chain.close)
        self._closer.atexit = False  # A program's own exit handler may still emit.

    @classmethod
    def open(
        cls,
        path: PathLike | None = None,
        *,
        actor: str | None = None,
        passphrase: str | None = None,
    ) -> Self:
        """Open the ledger at `path`, or the one that the `ledger` command would find.

        `path` is a ledger folder, or the top of a project that has one. `actor` signs whatever
        names no other signer, and is by default LEDGER_AS.
        """
        folder = None if path is None else os.path.abspath(path_of("path", path))
        return cls(folder and (ledger_at(folder) or folder), actor, passphrase)

    @classmethod
    def create(
        cls,
        path: PathLike | None = None,
        *,
        actor: str | None = None,
        origin: str | None = None,
        db: str | None = None,
    ) -> Self:
        """Create a ledger as `ledger init` does, and open it. One that exists is only opened.

        A `path` that exists is a project, which gets its ledger in the usual place. Any other
        becomes the ledger folder. `db` is the URL of a PostgreSQL database.
        """
        from loop_ledger.commands.admin.lifecycle import initialize

        require_texts(actor=actor, origin=origin, db=db)
        with translating_errors():
            folder = None if path is None else folder_named_by(path_of("path", path))
            with working_on(folder):
                made = initialize(origin=origin, lock_owner_key=False, url=db)
        return cls(made.folder, actor, None)

    def add_key(
        self,
        name: str,
        *,
        role: Literal["agent", "human", "runtime", "importer", "owner"],
        public_key: str | None = None,
    ) -> str:
        """Grant `name` a key, as `ledger key add` does, and return its id. It is safe to repeat."""
        from loop_ledger.commands.admin.keys import add_key, owner_name

        require("name", name, str, "a string")
        require_texts(role=role, public_key=public_key)
        with self._working(), Chain() as chain:
            owner = owner_name(chain, None)
            grant, _ = add_key(chain, name, role, owner=owner, public_key=public_key, locked=False)
        return grant.key

    # Recording.

    def emit(
        self,
        type: str,
        *,
        stream: str,
        data: Data | None = None,
        actor: str | None = None,
        id: str | None = None,
        at: str | datetime | None = None,
        attach: Iterable[Attachment] = (),
        expected_version: int | None = None,
    ) -> Receipt:
        """Record one signed event. It is on disk on return.

        Repeating an `id` with the same content returns the first receipt, so after a
        StoreUnavailableError it is safe to call again. `attach` has paths, or pairs of a name and
        bytes. Raises RefusedError unless the stream has exactly `expected_version` events.
        """
        draft = draft_of(NewEvent(type, stream, data, id, at), self._signer(actor), attach)
        require("expected_version", expected_version, int | None, "a number")
        expect = None if expected_version is None else {stream: expected_version}
        with self._turn:
            chain = self._open_chain()
            try:
                return chain.append([draft], expect)[0]
            except ConflictError:
                if id is not None and chain.store.newest([id_index(draft.actor, id)]):
                    return chain.append([draft])[0]  # A retry, of what moved the stream.
                raise RefusedError(
                    f"the stream {stream} is not at version {expected_version}. Nothing was "
                    "recorded. Read its events, and decide again.",
                    code=ConflictError.code,
                ) from None

    def emit_batch(
        self, events: Iterable[Mapping[str, object]], *, actor: str | None = None
    ) -> list[Receipt]:
        """Record many events, each with `type`, `stream` and maybe `data`, `id` and `at`.

        All are checked before any is written. They are then committed in chunks, so give them
        ids if the call may have to be repeated.
        """
        require("events", events, Iterable, "a list of dicts")
        name = self._signer(actor)
        drafts = []
        for number, event in enumerate(events, 1):
            try:
                drafts.append(draft_of(msgspec.convert(event, NewEvent), name, ()))
            except (InputError, msgspec.ValidationError) as error:
                raise InputError(f"event {number}: {error}") from None
        with self._turn:
            return [r for chunk in self._open_chain().writer.append_batch(drafts) for r in chunk]

    def skill(self, name: str, *, stream: str | None = None, actor: str | None = None) -> "Skill":
        """Record a block, or each call of a function, as a `skill.call` with how it ended."""
        from loop_ledger.commands.api.skill import Skill

        signer = self._signer(actor)
        place = f"skill/{name}" if stream is None else stream
        draft_of(NewEvent("skill.call", place, {"skill": name}), signer, ())
        with self._turn:  # A name that cannot sign must show before the work is done.
            chain = self._open_chain()
            chain.keyring.signer(signer, chain.reader.trust())

        def record(data: dict[str, object]) -> None:
            self.emit("skill.call", stream=place, data=data, actor=signer)

        return Skill(name, chain, record)

    # Workflows. Git is asked in the working directory, as it is by the commands.

    def review(
        self,
        *,
        pr: int,
        actor: str | None = None,
        repo: str | None = None,
        project: str | None = None,
    ) -> "Review":
        """Return a pull request's review loop, with a method for each step of `ledger review`."""
        from loop_ledger.commands.api.review import Review

        loop = {"pr": pr, "repo": repo, "project": project}
        return Review(loop, lambda: self._signer(actor), self._working)

    def verdict(
        self,
        review: str | Mapping[str, object],
        *,
        pr: int | None = None,
        run: str | None = None,
        actor: str | None = None,
        role: str | None = None,
        commit: str | None = None,
        repo: str | None = None,
        project: str | None = None,
        github: bool = False,
        dry_run: bool = False,
    ) -> Verdict:
        """Sign a review, as `ledger verdict` does. `review` is its text, or its JSON as a dict."""
        from loop_ledger.commands.record.background import push_soon
        from loop_ledger.commands.workflows.review.arguments import parse
        from loop_ledger.commands.workflows.verdict import GiveVerdict, give_verdict

        given = {"review": review, "pr": pr, "run": run, "role": role, "commit": commit}
        given |= {"repo": repo, "project": project, "github": github, "dry_run": dry_run}
        with self._working():
            result = give_verdict(parse(given, GiveVerdict, "verdict"), self._signer(actor))
            push_soon()
        return msgspec.convert(result.summary(), Verdict)

    def act(
        self,
        run: str,
        *,
        actor: str | None = None,
        go_on: bool = False,
        commit: str | None = None,
        dry_run: bool = False,
    ) -> CycleDecision:
        """Decide a run's open cycle, as `ledger act` does. `go_on` is its `--continue`."""
        from loop_ledger.commands.workflows.cycle.act import decide_cycle

        require("run", run, str, "a string")
        require_texts(actor=actor, commit=commit)
        with self._working(), Chain() as chain:
            signer = self._named(actor) or chain.name_with_role("runtime")
            result = decide_cycle(
                chain, run, actor=signer, dry_run=dry_run, go_on=go_on, commit=commit
            )
        return msgspec.convert(result.summary(), CycleDecision)

    def gate(
        self,
        skill: Literal["self-review-impl-architect", "self-review-impl-security"],
        *,
        okr_id: str,
        run_id: str,
        tier: str,
        round: int,
        actor: str | None = None,
    ) -> GateAnswer:
        """Ask whether a self-review round may start, as `ledger skill` does, and record that."""
        from loop_ledger.commands.workflows.self_review import ask_gate

        require_texts(skill=skill, actor=actor)
        with self._working():
            answer = ask_gate(skill, okr_id, run_id, tier, round, self._named(actor))
        if not answer.output["ok"]:
            raise InputError(f"the gate cannot answer: {answer.output['reason']}.")
        if answer.warning:
            raise StoreUnavailableError(answer.warning.removeprefix("::warning::"))
        return msgspec.convert(answer.output, GateAnswer, strict=False)  # Its 1 is 1.0.

    def check(
        self, names: str | Sequence[str] = (), *, output: int | IO[Any] | None = None
    ) -> "CheckResults":
        """Run the declared checks with these names or kinds, or all, as `ledger check` does.

        `output` is an open file, or `subprocess.DEVNULL`, that takes what they print.
        """
        from loop_ledger.commands.record.background import push_soon
        from loop_ledger.commands.record.check import run_checks

        with self._working():
            results = run_checks(texts_of("names", names), output=output)
            push_soon()
        return results

    # Reading.

    def verify(self) -> int:
        """Verify the whole chain and return its number of entries, or raise BrokenChainError."""
        from loop_ledger.queries.audit.integrity import Checks, verify_intact

        with self._working():
            return verify_intact(checks=Checks(may_fork=False)).size

    def history(
        self,
        *,
        root: str | None = None,
        checkpoint: PathLike | None = None,
        intact_part: bool = False,
    ) -> "History":
        """Verify the whole chain as `ledger verify` does, and return it for reading.

        `root` is the root key's id. `checkpoint` is a checkpoint's text, or the path of a file that
        holds one. Raises BrokenChainError, unless you ask for the `intact_part`.
        """
        from loop_ledger.commands.api.history import History, verified

        return History(verified(self._open_chain().folder, None, root, checkpoint, intact_part))

    def follow(self, *, after: int = 0) -> Iterator[Event]:
        """Yield each verified event with a seq above `after`, and wait for more until `close`."""
        return self._follow(self._open_chain().folder, seq_of("after", after))

    def _follow(self, folder: str, after: int) -> Iterator[Event]:
        from loop_ledger.queries.audit.feed import Feed

        with _reading_on(folder) as chain:
            for entries in Feed(chain, after).follow():
                for entry in entries:
                    if not self._closer.alive:
                        return
                    yield event_of(entry)
                if not self._closer.alive:
                    return

    def project(self, projection: "Projection[Any]", *, follow: bool = False) -> int:
        """Hand a projection the verified events that its view lacks, and return the last seq read.

        With `follow`, go on until `close`. Raises BrokenChainError if the view was made from a
        history that this ledger does not extend. The projection's own errors pass through.
        """
        from loop_ledger.commands.api.projecting import project

        with _reading_on(self._open_chain().folder) as chain:
            return project(chain, projection, follow=follow, goes_on=lambda: self._closer.alive)

    def close(self) -> None:
        """Let go of the ledger. That also ends `follow` and `project` in other threads."""
        with self._turn:
            self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _named(self, actor: str | None) -> str | None:
        return actor or self._actor or os.environ.get("LEDGER_AS")

    def _signer(self, actor: str | None) -> str:
        require("actor", actor, str | None, "a string")
        if name := self._named(actor):
            return name
        raise InputError("say who signs this: pass actor=NAME, or set LEDGER_AS.", code="no-actor")

    def _open_chain(self) -> Chain:
        if not self._closer.alive:
            raise InputError("this Ledger is closed. Call Ledger.open() again.")
        return self._chain

    @contextmanager
    def _working(self) -> Iterator[None]:
        with translating_errors(), working_on(self._open_chain().folder, self._passphrase):
            yield


@contextmanager
def _reading_on(folder: str) -> Iterator[Chain]:
    """Open a connection for a long read, which must not keep other threads from emitting."""
    from loop_ledger.queries.audit.integrity import require_remembered_head

    with Chain(folder) as chain:
        require_remembered_head(chain)
        yield chain
