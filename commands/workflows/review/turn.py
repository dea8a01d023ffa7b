"""What all steps share: find the loop, judge the step by the fold, record it, then deliver it."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TypeAlias, TypeVar

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.format.times import now
from ledger.text import storable
from ledger.vocabulary import may_write
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import Message
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.oacp.acceptance import slot_id
from loop_ledger.commands.sources.oacp.delivery import deliver_newest
from loop_ledger.commands.sources.oacp.outgoing import compose
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments, lookup
from loop_ledger.commands.workflows.review.mailbox import Mailbox
from loop_ledger.commands.workflows.review.status import Result, next_commands, standing
from loop_ledger.commands.workflows.steps import Loaded, Step, take_step
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.loop.guidance import next_of
from loop_ledger.projections.loop.policy import loop_stream
from loop_ledger.projections.loop.rules import ignored, packets, verdicts
from loop_ledger.projections.loop.state import FINAL, NONE, Loop
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.git.checkout import Checkout

_Data = TypeVar("_Data", bound=Payload)
# The events to record, or the seq of the entry that took this same step before.
Decision: TypeAlias = Sequence[Payload] | int

# Only warnings in a replay, but a step that raises one would be ignored or is plainly a slip.
_POINTLESS = {
    ignored.AFTER_CLOSE.id,
    ignored.VERDICT_ON_VOID_REQUEST.id,
    ignored.ADDRESSED_UNEXPECTED.id,
    packets.PACKET_INVALID.id,
    verdicts.NIT_MALFORMED.id,
}
_REMEDIES = {
    "loop.duplicate-request": "To change a live request, use `ledger review supersede`.",
    "loop.supersede-without-pause": "Run `ledger review pause` first.",
    "loop.round-past-cap": "A human must run `ledger review sanction` first.",
    "loop.continued-after-escalation": "A human must run `ledger review sanction` first.",
    "loop.breaker-passed": "A human must run `ledger review sanction --until merged --breaker N`.",
    "loop.cap-raised": "Leave out --max-rounds.",
    "loop.merge-unauthorized": "A human must merge, or run `ledger review authorize --merge`.",
    "loop.file-budget-exceeded": "Shrink the change, or ask for `ledger review authorize --files`.",
    "loop.lgtm-gate-failed": "Send `ledger review feedback` instead.",
    "loop.packet-invalid": "Mend the findings.",
    "loop.effect-undeclared": "The author must replace the request, and declare it.",
}


class Turn:
    """One run of one step, by one actor."""

    def __init__(self, chain: Chain, given: arguments.Step, actor: str) -> None:
        self.chain, self.given, self.actor = chain, given, actor
        self.role = chain.keyring.grant_held(actor, chain.reader.trust()).role
        self.git, self.time = Checkout(), now()
        self.notes: list[str] = []
        self.workspace = find_project(given.oacp_dir, given.project)
        self.mailbox = (
            Mailbox(chain, self.workspace, actor, dry_run=given.dry_run) if self.workspace else None
        )
        self.project = self.workspace.name if self.workspace else given.project
        self.stream = self._locate()
        self._repeats: int | None = None
        self._remedy = ""

    @property
    def is_human(self) -> bool:
        return self.role in HUMANS

    @cached_property
    def streams(self) -> list[str]:
        return self.mailbox.streams if self.mailbox else lookup.review_streams(self.chain)

    @cached_property
    def siblings(self) -> list[Loop]:
        """Every loop with this number, of any project or repository."""
        found = lookup.load_loops(self.chain, self.streams, self.given.pr)
        audits = {loaded.audit.stream: loaded.audit for loaded in found}
        if self.mailbox:
            audits |= {stream: self.mailbox.load(stream).audit for stream in self.mailbox.unwritten}
        return [loop for a in audits.values() if (loop := lookup.loop_of(a)).pr == self.given.pr]

    def _locate(self) -> str:
        given, project = self.given, self.project or lookup.DEFAULT_PROJECT
        repo = given.repo or self.git.hosted_repo
        if repo and self.chain.reader.stored.seqs_of(usual := loop_stream(project, repo, given.pr)):
            return usual
        if loop := lookup.choose(self.siblings, self.project, repo):
            return loop.stream
        if isinstance(given, arguments.Request | arguments.Authorize):
            return loop_stream(project, repo or self.git.repo, given.pr)
        others = ", ".join(loop.stream for loop in self.siblings if loop.state != NONE)
        advice = f"For {others}, pass --repo and --project" if others else "Request a review first"
        raise InputError(
            f"there is no review loop for PR {given.pr} here. {advice}.", code="no-loop"
        )

    def take(
        self,
        decide: Callable[[Loop], Decision],
        *,
        check: Callable[[], object] | None = None,
        act: Callable[[], object] | None = None,
        is_fact: bool = False,
    ) -> Result:
        """Record what `decide` returns, which has no effects, as it may run more than once.

        `check` and then `act` run only for a step that the rules allow and that is new. `act` is
        for effects elsewhere, and is left out of a dry run. A fact is recorded even if it is bad.
        """
        dry_run = self.given.dry_run
        if check or act or dry_run:
            step = self._attempt(decide, dry_run=True, is_fact=is_fact)
            if check and self._repeats is None:
                check()
            if act and self._repeats is None and not dry_run:
                act()
        delivered, archived = [], []
        if not dry_run:
            delivered += self._deliver()
            step = self._attempt(decide, dry_run=False, is_fact=is_fact)
            delivered += self._deliver()
            if self.mailbox:
                archived = self.mailbox.archive_finished(self.stream, self.notes)
        return self._result(step, delivered, archived)

    def _attempt(self, decide: Callable[[Loop], Decision], *, dry_run: bool, is_fact: bool) -> Step:
        def drafts(loaded: Loaded) -> list[Draft]:
            if self.mailbox:
                self.mailbox.suppose_recorded(loaded)
            self._loaded, loop = loaded, lookup.loop_of(loaded.audit)
            decision = decide(loop)
            self._repeats = decision if isinstance(decision, int) else None
            return [] if isinstance(decision, int) else [self._draft(loop, p) for p in decision]

        def refuses(problem: Problem) -> bool:
            is_bad = not is_fact and (problem.fails or problem.rule in _POINTLESS)
            if is_bad:
                self._remedy = self._remedy or _REMEDIES.get(problem.rule, "")
            return is_bad

        def advice(loaded: Loaded) -> str:
            return self._remedy or self.advice(lookup.loop_of(loaded.audit))

        return take_step(
            self.chain, self.stream, drafts, dry_run=dry_run, refuses=refuses, advice=advice
        )

    def _draft(self, loop: Loop, payload: Payload) -> Draft:
        if not may_write(self.role, payload.TYPE):
            roles = " or ".join(sorted(payload.ROLES - {"importer"}))
            raise RefusedError(
                f"refused by trust.role-not-allowed: {self.actor} has the role {self.role}, and "
                f"{payload.TYPE} needs the key of a {roles}. Ask one to run this.",
                code="role-not-allowed",
            )
        id, files = None, []
        if isinstance(payload, Message):
            stamp = "".join(filter(str.isdigit, self.time[:19]))
            payload.message_id = f"msg-{stamp}-{self.actor}-{secrets.token_hex(2)}"
            payload.conversation_id = payload.conversation_id or loop.conversation
            if self.workspace and payload.to and self._may_speak(loop):
                loop = msgspec.structs.replace(loop, pr=self.given.pr)
                files = compose(self.workspace, loop, payload, self.actor, self.time)
                id = slot_id(self.workspace, str(payload.to), files[0][0])
        place = {"stream": self.stream, "actor": self.actor}
        return make_draft(payload.TYPE, **place, data=payload, id=id, attachments=files)

    def _may_speak(self, loop: Loop) -> bool:
        """Anyone else is refused by a rule, which says more than a missing pin would."""
        return loop.state == NONE or self.is_human or self.actor in (loop.author, loop.reviewer)

    def _deliver(self) -> list[str]:
        if self.workspace is None:
            return []
        entries = self.chain.reader.stream(self.stream)
        return deliver_newest(self.chain, self.workspace, entries, self.actor)

    def _result(self, step: Step, delivered: list[str], archived: list[str]) -> Result:
        loop = lookup.loop_of(step.after)
        seq = step.receipts[-1].seq if step.receipts else self._repeats
        sent = next((taken for taken in loop.timeline if taken.seq == seq), None)
        had_files = any(b'"_attachments"' in (event.raw or b"") for event in self._loaded.events)
        if step.drafts and had_files and sent and sent.to and not self.workspace:
            self.notes.append("this loop has OACP messages, but this one is only in the ledger")
        return {
            "ok": not any(problem.fails for problem in step.raised),
            "dry_run": self.given.dry_run,
            "duplicate": self._repeats is not None,
            "seq": seq if seq and seq > 0 else None,
            "events": [draft.type for draft in step.drafts],
            "message_id": sent and sent.message_id,
            "delivered": delivered,
            "archived": archived,
            "raised": [summarize_problem(problem) for problem in step.raised],
            "notes": self.notes + (self.mailbox.notes if self.mailbox else []),
            "loop": standing(step.after, self.given.oacp_dir),
        }

    def data_at(self, seq: int, shape: type[_Data]) -> _Data | None:
        """The data of one of this loop's events, for use inside `decide`."""
        events = (e for e in self._loaded.events if e.seq == seq and e.type == shape.TYPE)
        return next((event.read(shape) for event in events), None)

    def newest(self, loop: Loop, shape: type[_Data]) -> tuple[int, _Data] | None:
        """This actor's last applied event of one type."""
        for step in reversed(loop.timeline):
            if step.sender == self.actor and (data := self.data_at(step.seq, shape)):
                return step.seq, data
        return None

    @property
    def standing_violations(self) -> list[Problem]:
        return [problem for problem in self._loaded.audit.problems if problem.fails]

    def advice(self, loop: Loop) -> str:
        commands, upcoming = next_commands(loop, self.given.oacp_dir), next_of(loop)
        if not commands:
            return f"The loop is {loop.state}, and nothing is owed."
        return f"The loop is {loop.state}; next, {upcoming.action}: `{commands[0]}`."

    def refuse(self, loop: Loop, rule: str, why: str) -> RefusedError:
        by = f" by {rule}" if "." in rule else ""
        return RefusedError(f"refused{by}: {why}. {self.advice(loop)}", code=rule)

    def require_open(self, loop: Loop) -> None:
        if loop.state in FINAL:
            raise self.refuse(loop, ignored.AFTER_CLOSE.id, "the loop has ended")
        if loop.state == NONE:
            raise self.refuse(loop, "no-loop", "no review was requested")

    def require_party(self, loop: Loop, name: str | None, side: str) -> None:
        """Before looking for a repeat, so that nobody is told that another's step was theirs."""
        if loop.state != NONE and self.actor != name:
            why = f"this step is for the {side}, {name}, and not for {self.actor}"
            raise self.refuse(loop, ignored.WRONG_ACTOR.id, why)


@contextmanager
def open_turn(given: arguments.Step, actor: str) -> Iterator[Turn]:
    for name in given.__struct_fields__:
        values = value if isinstance(value := getattr(given, name), list) else [value]
        flag, texts = "--" + name.replace("_", "-"), [v for v in values if isinstance(v, str)]
        if any(not text.strip() for text in texts):
            raise InputError(f"{flag} is empty. Give it some text.")
        if any(storable(text) != text for text in texts):
            raise InputError(f"{flag} is not UTF-8. Convert it.")
    with Chain() as chain:
        yield Turn(chain, given, actor)
