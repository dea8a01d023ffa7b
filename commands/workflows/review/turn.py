"""One run of one step: find the loop, judge the decision as replay would, record it, deliver it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError, StoreUnavailableError
from ledger.format.times import now
from ledger.text import storable
from ledger.vocabulary import may_write
from ledger.vocabulary.base import HUMANS, Payload
from ledger.vocabulary.review import Judgement, Message, Requested
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import Masker, ledger_masker
from loop_ledger.commands.record.background import push_soon
from loop_ledger.commands.sources.oacp.message_files import slot_id
from loop_ledger.commands.sources.oacp.outgoing import compose, deliver_newest
from loop_ledger.commands.sources.oacp.recorded import fields_of
from loop_ledger.commands.sources.oacp.workspace import find_project
from loop_ledger.commands.workflows.review import arguments
from loop_ledger.commands.workflows.review.advice import DEFAULT_PROJECT
from loop_ledger.commands.workflows.review.decisions.situation import Decision, Situation
from loop_ledger.commands.workflows.review.findings_file import (
    Report,
    attachment_of,
    report_of,
    text_of_file,
    text_of_value,
)
from loop_ledger.commands.workflows.review.github import PullRequest, call_off_if_held
from loop_ledger.commands.workflows.review.inbox import Mailbox
from loop_ledger.commands.workflows.review.status import (
    LoopStatus,
    judge_loops,
    load_loops,
    loop_of,
)
from loop_ledger.commands.workflows.steps import refusal, retry_on_conflict
from loop_ledger.projections.audit.replay import summarize_problem
from loop_ledger.projections.loop import rules
from loop_ledger.projections.loop.facts import pull_subject, task_list
from loop_ledger.projections.loop.policy import loop_stream, same_repo
from loop_ledger.projections.loop.state import FINAL, NONE, Loop
from loop_ledger.projections.model.problems import Problem
from loop_ledger.queries.audit.resumed import ResumedHistory
from loop_ledger.queries.audit.stream import Loaded, Step
from loop_ledger.queries.git.checkout import Checkout
from loop_ledger.queries.git.pulls import Naming, Pull, recorded_of

# Only warnings in a replay, but a step that raises one would be ignored or is plainly a slip.
_POINTLESS = {
    rules.AFTER_CLOSE.id,
    rules.VERDICT_ON_VOID_REQUEST.id,
    rules.ADDRESSED_UNEXPECTED.id,
    rules.PACKET_INVALID.id,
    rules.NIT_MALFORMED.id,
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
    "loop.packet-invalid": "Fix the findings.",
    "loop.check-contradicted": "Send `ledger review feedback --failed COMMAND`, or run it again.",
    "loop.self-approved": "The reviewer must be another agent: another session, or a subagent.",
    "loop.effect-undeclared": "The author must replace the request, and declare it.",
}


class StepResult(msgspec.Struct, kw_only=True):
    dry_run: bool
    duplicate: bool  # The step was taken before, so nothing new is recorded.
    seq: int | None
    events: list[str]  # The types that it recorded.
    message_id: str | None
    delivered: list[str]
    archived: list[str]
    raised: list[Problem]  # The problems that it added.
    notes: list[str]
    loop: LoopStatus

    @property
    def ok(self) -> bool:
        return not any(problem.fails for problem in self.raised)

    def summary(self) -> dict[str, object]:
        return {
            "ok": self.ok,
            **msgspec.structs.asdict(self),
            "raised": [summarize_problem(problem) for problem in self.raised],
            "loop": self.loop.summary(),
        }


class Plan(msgspec.Struct):
    """A decision that the rules allow."""

    step: Step
    repeats: int | None  # The entry that took this same step before.

    @property
    def is_new(self) -> bool:
        return self.repeats is None


class Turn:
    """One attempt at a step. It holds the loop as it was read, and writes only at that version."""

    def __init__(
        self,
        history: ResumedHistory,
        given: arguments.Step,
        actor: str,
        masker: Masker,
        read_report: Callable[[], Report],
    ) -> None:
        self._masker = masker
        self.read_report = read_report
        self._history = history
        self.chain = history.chain
        self.given = given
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
        [self.status] = judge_loops(self._history, [self._loaded.audit], self.given.oacp_dir)
        active = self.chain.reader.known_trust.active.values()
        self.at = Situation(
            loop=self.status.loop,
            events=self._loaded.events,
            actor=self._signer.name,
            role=self._signer.role,
            time=now(),
            project=self.project,
            advice=_advice_for(self.status),
            has_workspace=self.workspace is not None,
            parties=frozenset(grant.name for grant in active if grant.role in HUMANS | {"agent"}),
        )

    def _load(self, stream: str) -> Loaded:
        return self.mailbox.load(stream) if self.mailbox else self._history.load(stream)

    def _streams_of_pull(self) -> list[str]:
        recorded = self._history.streams_under(pull_subject(self.given.pr))
        return list(dict.fromkeys([*recorded, *(self.mailbox.unwritten if self.mailbox else ())]))

    @cached_property
    def siblings(self) -> list[Loop]:
        """Every loop with this number, of any project or repository, oldest first."""
        found = sorted(map(self._load, self._streams_of_pull()), key=lambda it: it.events[0].seq)
        loops = (loop_of(loaded.audit) for loaded in found)
        return [loop for loop in loops if loop.pr == self.given.pr]

    def loops_of_task(self, task_id: str) -> list[tuple[Loop, Requested | None]]:
        """Return each loop of a task, with its last request."""
        found = []
        for loaded in load_loops(self._history, task_list(task_id)):
            loop = loop_of(loaded.audit)
            last = next(event for event in loaded.events if event.seq == loop.requests[-1].seq)
            found.append((loop, last.read(Requested)))
        return found

    @property
    def refs(self) -> Pull:
        """The pull request as git has it."""
        asked = self.at.last_request
        repo = self.at.loop.repo or self.repo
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
        """Return the repository and the stream that the arguments mean."""
        given = self.given
        project = self.project or DEFAULT_PROJECT
        naming = Naming(self.git, given.repo)
        recorded = recorded_of(self.siblings)
        if isinstance(given, arguments.Request):
            repo = naming.for_request(recorded, given.pr)
        else:
            repo = naming.among(recorded)
        if repo:
            usual = loop_stream(project, repo, given.pr)
            if self.chain.reader.stored.seqs_of(usual):
                return repo, usual
        if loop := _choose_loop(self.siblings, self.project, repo):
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
            return Plan(self._history.rehearse(self._loaded, []), decision)
        step = self._history.rehearse(self._loaded, [self._draft(each) for each in decision])
        if not is_fact:
            _refuse_if_broken(step.raised, self.at.advice)
        return Plan(step, None)

    def record(self, plan: Plan) -> StepResult:
        """Append at the version that was read, then send and archive any OACP files."""
        step = plan.step
        if self.given.dry_run:
            [status] = judge_loops(self._history, [step.after], self.given.oacp_dir)
            return self._result(plan, status, [], [])
        archived: list[str] = []
        delivered = self._deliver()  # What an earlier run recorded, and did not live to send.
        expected = self._held | {self.stream: len(self._loaded.entries)}
        step.receipts = self.chain.append(step.drafts, expect=expected)
        self._held = {}
        if self.mailbox:
            self._loaded = self._load(self.stream)
            delivered += self._deliver()
            archived = self.mailbox.archive_finished(self.stream, self.notes)
        self._read()
        return self._result(plan, self.status, delivered, archived)

    @contextmanager
    def after_record(self, result: StepResult) -> Iterator[None]:
        """Guard an effect elsewhere. If it is refused for good, the step stands all the same."""
        try:
            yield
        except RefusedError as error:
            result.notes.append(error.message)
        except StoreUnavailableError as error:
            message = f"the step is recorded (entry {result.seq}), but {error.message}"
            raise StoreUnavailableError(message, code=error.code) from None

    def _draft(self, payload: Payload) -> Draft:
        payload = self._masker.struct(payload)  # It may hold the subjects of commits.
        loop = self.at.loop
        if not may_write(self.at.role, payload.TYPE):
            roles = " or ".join(sorted(payload.ROLES - {"importer"}))
            raise RefusedError(
                f"refused by trust.role-not-allowed: {self.at.actor} has the role {self.at.role}, "
                f"and {payload.TYPE} needs the key of a {roles}. Ask one to run this.",
                code="role-not-allowed",
            )
        id = None
        files = []
        if isinstance(payload, Message):
            stamp = "".join(filter(str.isdigit, self.at.time[:19]))
            payload.message_id = f"msg-{stamp}-{self.at.actor}-{secrets.token_hex(2)}"
            payload.conversation_id = payload.conversation_id or loop.conversation
            if self.workspace and payload.to and self._may_speak(loop):
                loop = msgspec.structs.replace(loop, pr=self.given.pr)
                files = compose(self.workspace, loop, payload, self.at.actor, self.at.time)
                id = slot_id(self.workspace, str(payload.to), files[0][0])
        if isinstance(payload, Judgement) and (original := self.read_report().original):
            files = [*files, attachment_of(original, self._masker)]
        return make_draft(
            payload.TYPE,
            stream=self.stream,
            actor=self.at.actor,
            data=payload,
            id=id,
            attachments=files,
        )

    def _may_speak(self, loop: Loop) -> bool:
        """Say whether to compose a file. A rule refuses anyone else, and says more than a missing
        pin.
        """
        return (
            loop.author is None or self.at.is_human or self.at.actor in (loop.author, loop.reviewer)
        )

    def _deliver(self) -> list[str]:
        if self.workspace is None:
            return []
        entries = self._loaded.entries
        return deliver_newest(self.chain, self.workspace, entries, self.at.actor)

    def _result(
        self, plan: Plan, status: LoopStatus, delivered: list[str], archived: list[str]
    ) -> StepResult:
        step = plan.step
        seq = step.receipts[-1].seq if step.receipts else plan.repeats
        sent = next((taken for taken in status.loop.timeline if taken.seq == seq), None)
        files = (file for entry in self._loaded.entries for file in fields_of(entry).attachments)
        is_undelivered = step.drafts and sent and sent.to and not self.workspace
        if is_undelivered and any(file.name.endswith(".yaml") for file in files):
            self.notes.append("this loop has OACP messages, but this one is only in the ledger")
        return StepResult(
            dry_run=self.given.dry_run,
            duplicate=not plan.is_new,
            seq=seq if seq and seq > 0 else None,
            events=[draft.type for draft in step.drafts],
            message_id=sent.message_id if sent else None,
            delivered=delivered,
            archived=archived,
            raised=list(step.raised),
            notes=self.notes + (self.mailbox.notes if self.mailbox else []),
            loop=status,
        )


def run_step(
    step: Callable[[Turn, Any], StepResult],
    given: arguments.Step,
    actor: str,
    report: Report | None = None,
) -> StepResult:
    """Run a step. If another writer gets to the loop first, it starts again from what is there.

    `report` is a review that was read already, in place of the file that --findings names.
    """
    _require_text(given)
    masker = ledger_masker()
    masked = masker.struct(given)  # Before deciding, so that a repeat is still a duplicate.

    @cache  # Standard input cannot be read again.
    def read_once() -> Report:
        read = report or _report_in(given)
        # The original is masked when it is attached.
        masked = masker.struct(msgspec.structs.replace(read, original=""))
        return msgspec.structs.replace(masked, original=read.original)

    with Chain() as chain:
        try:
            return retry_on_conflict(
                lambda: _take(step, Turn(ResumedHistory(chain), masked, actor, masker, read_once)),
                f"the loop of PR {given.pr}",
            )
        finally:  # A step may be recorded, and then fail elsewhere.
            if not given.dry_run:
                push_soon()


def _report_in(given: arguments.Step) -> Report:
    findings = given.findings if isinstance(given, arguments.Verdict) else None
    if findings is None:
        return Report()
    if isinstance(findings, str):
        return report_of(text_of_file(findings), findings)
    return report_of(text_of_value(findings, "findings"), "findings")


def _require_text(given: arguments.Step) -> None:
    for name, value in msgspec.structs.asdict(given).items():
        flag = "--" + name.replace("_", "-")
        values = value if isinstance(value, list) else [value]
        texts = [text for text in values if isinstance(text, str)]
        if any(not text.strip() for text in texts):
            raise InputError(f"{flag} is empty. Give it some text.")
        if any(storable(text) != text for text in texts):
            raise InputError(f"{flag} is not UTF-8. Convert it.")


def _take(step: Callable[[Turn, Any], StepResult], turn: Turn) -> StepResult:
    """Run a step, then call off a queued merge if the loop may no longer merge."""
    given = turn.given
    if given.dry_run:
        return step(turn, given)
    try:
        result = step(turn, given)
    except RefusedError as error:
        is_merge = isinstance(given, arguments.Merge)
        if is_merge and (note := call_off_if_held(turn.status, turn.git, given.repo)):
            raise RefusedError(f"{error.message} {note}", code=error.code) from None
        raise
    if note := call_off_if_held(turn.status, turn.git, given.repo):
        result.notes.append(note)
    return result


def _refuse_if_broken(raised: list[Problem], advice: str) -> None:
    if broken := [problem for problem in raised if problem.fails or problem.rule in _POINTLESS]:
        remedies = (_REMEDIES[problem.rule] for problem in broken if problem.rule in _REMEDIES)
        raise refusal(broken, next(remedies, advice))


def _advice_for(status: LoopStatus) -> str:
    state = status.loop.state
    if advice := status.owed or status.reopening:
        return f"The loop is {state}; next, {advice[0].action}: `{advice[0].command}`."
    return f"The loop is {state}, and nothing is owed."


def _choose_loop(loops: list[Loop], project: str | None, repo: str | None) -> Loop | None:
    """Return the one loop of a pull request that a command can mean."""
    fitting = [
        loop
        for loop in loops
        if loop.state != NONE and project in (None, loop.project) and same_repo(loop.repo, repo)
    ]
    if len({(loop.repo or "").casefold() for loop in fitting}) == 1:
        fitting = [loop for loop in fitting if loop.state not in FINAL] or fitting[-1:]
    if len(fitting) > 1:
        streams = ", ".join(loop.stream for loop in fitting)
        raise InputError(f"that could mean {streams}. Choose with --repo or --project.")
    return fitting[0] if fitting else None
