"""One run of one step: find the loop, judge the decision as replay would, record it, deliver it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import msgspec

from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.format.times import now
from ledger.vocabulary import may_write
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import Message
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.sources.oacp.acceptance import slot_id
from loop_ledger.commands.sources.oacp.delivery import deliver_newest
from loop_ledger.commands.sources.oacp.outgoing import compose
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments, lookup
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.commands.workflows.review.findings_file import Report
from loop_ledger.commands.workflows.review.github import PullRequest
from loop_ledger.commands.workflows.review.mailbox import Mailbox
from loop_ledger.commands.workflows.review.refusals import advice_for, refuse_if_broken
from loop_ledger.commands.workflows.review.status import Judged, Result, judge_loops
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.loop.facts import pull_subject
from loop_ledger.projections.loop.policy import loop_stream
from loop_ledger.projections.loop.state import NONE, Loop
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded, Step
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Naming, Pull, recorded_of


class Plan(msgspec.Struct):
    """A decision that the rules allow."""

    step: Step
    repeats: int | None  # The entry that took this same step before.

    @property
    def is_new(self) -> bool:
        return self.repeats is None


class Turn:
    def __init__(
        self,
        history: ResumedHistory,
        given: arguments.Step,
        actor: str,
        read_report: Callable[[str | None], Report],
    ) -> None:
        self.read_report = read_report
        self.history, self.chain, self.given = history, history.chain, given
        self._signer = self.chain.keyring.grant_held(actor, self.chain.reader.trust())
        self.git = Checkout()
        self.notes: list[str] = []
        self.workspace = find_project(given.oacp_dir, given.project)
        self.mailbox = None
        if self.workspace:
            self.mailbox = Mailbox(history, self.workspace, actor, dry_run=given.dry_run)
        self.project = self.workspace.name if self.workspace else given.project
        self.repo, self.stream = self._locate()
        self._held: dict[str, int] = {}
        self._read()

    def _read(self) -> None:
        self._loaded = self._load(self.stream)
        [self.judged] = judge_loops(self.history, [self._loaded.audit], self.given.oacp_dir)
        active = self.chain.reader.known_trust.active.values()
        self.at = Situation(
            loop=self.judged.loop,
            events=self._loaded.events,
            actor=self._signer.name,
            role=self._signer.role,
            time=now(),
            project=self.project,
            advice=advice_for(self.judged),
            has_workspace=self.workspace is not None,
            parties=frozenset(grant.name for grant in active if grant.role in HUMANS | {"agent"}),
        )

    def _load(self, stream: str) -> Loaded:
        return self.mailbox.load(stream) if self.mailbox else self.history.load(stream)

    def _streams_of_pull(self) -> list[str]:
        recorded = self.history.streams_under(pull_subject(self.given.pr))
        return list(dict.fromkeys([*recorded, *(self.mailbox.unwritten if self.mailbox else ())]))

    @cached_property
    def siblings(self) -> list[Loop]:
        """Every loop with this number, of any project or repository, oldest first."""
        found = sorted(map(self._load, self._streams_of_pull()), key=lambda it: it.events[0].seq)
        return [loop for it in found if (loop := lookup.loop_of(it.audit)).pr == self.given.pr]

    @property
    def refs(self) -> Pull:
        """The pull request as git has it."""
        asked, repo = self.at.last_request, self.at.loop.repo or self.repo
        return Pull(self.git, self.given.pr, repo, asked.head_repo if asked else None)

    def live_head(self) -> str | None:
        asked = self.at.last_request
        return self.refs.live_head(self.at.loop.branch or "", asked.base if asked else None)

    def on_github(self) -> PullRequest:
        repo = self.at.loop.repo if self.at.loop.requests else self.repo
        return PullRequest(self.git, repo, self.given.pr, self.given.repo)

    def hold_siblings(self) -> None:
        """Make the next record fail if another loop of the pull request moves before it."""
        stored = self.chain.reader.stored
        self._held = {stream: len(stored.seqs_of(stream)) for stream in self._streams_of_pull()}
        self._read()

    def _locate(self) -> tuple[str | None, str]:
        given, project = self.given, self.project or lookup.DEFAULT_PROJECT
        naming, recorded = Naming(self.git, given.repo), recorded_of(self.siblings)
        if isinstance(given, arguments.Request):
            repo = naming.for_request(recorded, given.pr)
        else:
            repo = naming.among(recorded)
        if repo and self.chain.reader.stored.seqs_of(usual := loop_stream(project, repo, given.pr)):
            return repo, usual
        if loop := lookup.choose(self.siblings, self.project, repo):
            return repo, loop.stream
        if isinstance(given, arguments.Request | arguments.Authorize):
            repo = repo or naming.name or "local/repo"
            return repo, loop_stream(project, repo, given.pr)
        others = ", ".join(loop.stream for loop in self.siblings if loop.state != NONE)
        advice = f"For {others}, pass --repo and --project" if others else "Request a review first"
        raise InputError(
            f"there is no review loop for PR {given.pr} here. {advice}.", code="no-loop"
        )

    def judge(self, decision: Decision, *, is_fact: bool = False) -> Plan:
        """Refuse what would raise a violation. A fact is recorded even if it is bad."""
        if isinstance(decision, int):
            return Plan(self.history.rehearse(self._loaded, []), decision)
        step = self.history.rehearse(self._loaded, [self._draft(each) for each in decision])
        if not is_fact:
            refuse_if_broken(step.raised, self.at.advice)
        return Plan(step, None)

    def record(self, plan: Plan) -> Result:
        """Append at the version that was read, then send and archive any OACP files."""
        step = plan.step
        if self.given.dry_run:
            [judged] = judge_loops(self.history, [step.after], self.given.oacp_dir)
            return self._result(plan, judged, [], [])
        archived: list[str] = []
        delivered = self._deliver()  # What an earlier run recorded, and did not live to send.
        expected = self._held | {self.stream: len(self._loaded.entries)}
        step.receipts, self._held = self.chain.append(step.drafts, expect=expected), {}
        if self.mailbox:
            self._loaded = self._load(self.stream)
            delivered += self._deliver()
            archived = self.mailbox.archive_finished(self.stream, self.notes)
        self._read()
        return self._result(plan, self.judged, delivered, archived)

    @contextmanager
    def after_record(self, result: Result) -> Iterator[None]:
        """For an effect elsewhere. If it is refused for good, the step stands all the same."""
        try:
            yield
        except RefusedError as error:
            result["notes"].append(error.message)
        except StoreUnavailableError as error:
            message = f"the step is recorded (entry {result['seq']}), but {error.message}"
            raise StoreUnavailableError(message, code=error.code) from None

    def _draft(self, payload: Payload) -> Draft:
        loop = self.at.loop
        if not may_write(self.at.role, payload.TYPE):
            roles = " or ".join(sorted(payload.ROLES - {"importer"}))
            raise RefusedError(
                f"refused by trust.role-not-allowed: {self.at.actor} has the role {self.at.role}, "
                f"and {payload.TYPE} needs the key of a {roles}. Ask one to run this.",
                code="role-not-allowed",
            )
        id, files = None, []
        if isinstance(payload, Message):
            stamp = "".join(filter(str.isdigit, self.at.time[:19]))
            payload.message_id = f"msg-{stamp}-{self.at.actor}-{secrets.token_hex(2)}"
            payload.conversation_id = payload.conversation_id or loop.conversation
            if self.workspace and payload.to and self._may_speak(loop):
                loop = msgspec.structs.replace(loop, pr=self.given.pr)
                files = compose(self.workspace, loop, payload, self.at.actor, self.at.time)
                id = slot_id(self.workspace, str(payload.to), files[0][0])
        place = {"stream": self.stream, "actor": self.at.actor}
        return make_draft(payload.TYPE, **place, data=payload, id=id, attachments=files)

    def _may_speak(self, loop: Loop) -> bool:
        """Anyone else is refused by a rule, which says more than a missing pin would."""
        return (
            loop.author is None or self.at.is_human or self.at.actor in (loop.author, loop.reviewer)
        )

    def _deliver(self) -> list[str]:
        if self.workspace is None:
            return []
        entries = self._loaded.entries
        return deliver_newest(self.chain, self.workspace, entries, self.at.actor)

    def _result(
        self, plan: Plan, judged: Judged, delivered: list[str], archived: list[str]
    ) -> Result:
        step = plan.step
        seq = step.receipts[-1].seq if step.receipts else plan.repeats
        sent = next((taken for taken in judged.loop.timeline if taken.seq == seq), None)
        had_files = any(b'"_attachments"' in (event.raw or b"") for event in self._loaded.events)
        if step.drafts and had_files and sent and sent.to and not self.workspace:
            self.notes.append("this loop has OACP messages, but this one is only in the ledger")
        return {
            "ok": not any(problem.fails for problem in step.raised),
            "dry_run": self.given.dry_run,
            "duplicate": not plan.is_new,
            "seq": seq if seq and seq > 0 else None,
            "events": [draft.type for draft in step.drafts],
            "message_id": sent and sent.message_id,
            "delivered": delivered,
            "archived": archived,
            "raised": [summarize_problem(problem) for problem in step.raised],
            "notes": self.notes + (self.mailbox.notes if self.mailbox else []),
            "loop": judged.summary(),
        }
