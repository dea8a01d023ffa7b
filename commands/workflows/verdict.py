"""Signs a review as a loop's feedback or LGTM, or as a verdict in a run of the findings cycle."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from ledger.chain import Chain
from ledger.errors import InputError, RefusedError
from ledger.files.location import project_of
from ledger.text import shorten
from ledger.vocabulary.cycle import ReviewerVerdict
from ledger.write.drafts import Draft, make_draft
from loop_ledger.commands.masking import ledger_masker
from loop_ledger.commands.sources.archeflow.folder import find_run, is_run_id
from loop_ledger.commands.sources.archeflow.review import as_reported
from loop_ledger.commands.sources.reviews import reader
from loop_ledger.commands.sources.reviews.model import APPROVED, REJECTED, Reading, UnreadableError
from loop_ledger.commands.workflows.judged import judged_now
from loop_ledger.commands.workflows.review import arguments, steps
from loop_ledger.commands.workflows.review.findings_file import (
    attachment_of,
    report_of,
    text_of_value,
)
from loop_ledger.commands.workflows.review.turn import StepResult, run_step
from loop_ledger.commands.workflows.steps import take_step
from loop_ledger.projections.cycle import WORKFLOW, rules
from loop_ledger.projections.cycle.policy import CRITICAL, STREAM_PREFIX
from loop_ledger.projections.cycle.state import Run
from loop_ledger.projections.model.workflow import NOT_A_PARTICIPANT
from loop_ledger.queries.audit.stream import Loaded

_IGNORED_IF = (NOT_A_PARTICIPANT.id, rules.ROLE_NOT_HELD.id)
_OF_A_LOOP = ("commit", "repo", "project", "github")


class GiveVerdict(arguments.Arguments, kw_only=True):
    review: Annotated[
        str | dict[str, Any],
        Meta(description="JSON that fits `ledger schema verdict`, Codex's review, or Markdown."),
    ]
    pr: Annotated[arguments.Natural | None, Meta(description="The loop's pull request.")] = None
    run: Annotated[str | None, Meta(description="The findings cycle's run.")] = None
    role: Annotated[str | None, Meta(description="In a run. Default: the signer's own.")] = None
    commit: Annotated[str | None, Meta(description="The reviewed commit. Default: HEAD.")] = None
    repo: arguments.Repo = None
    project: arguments.ProjectName = None
    github: arguments.GitHub = False
    dry_run: arguments.DryRun = False


class VerdictResult(msgspec.Struct, kw_only=True):
    verdict: str  # APPROVED or REJECTED.
    stream: str
    type: str  # Of the event.
    seq: int | None  # None in a dry run.
    findings: int  # The open ones.
    duplicate: bool  # It was given before, so nothing new is recorded.
    dry_run: bool
    notes: list[str]
    step: StepResult | None = None  # In a loop.

    @property
    def ok(self) -> bool:
        return self.step is None or self.step.ok

    def summary(self) -> dict[str, object]:
        fields = msgspec.structs.asdict(self)
        del fields["step"]
        return {"ok": self.ok, **fields, **(self.step.summary() if self.step else {})}


def give_verdict(given: GiveVerdict, actor: str, source: str = "the review") -> VerdictResult:
    """Record a review, signed by `actor`, with its masked original. `source` names it in messages.

    Raises InputError, and records nothing, unless it is sure whether the review approves.
    """
    if (given.pr is None) == (given.run is None):
        raise InputError("a verdict is for one loop or one run. Give either --pr N or --run RUN.")
    for name in _OF_A_LOOP if given.run else ("role",):
        if getattr(given, name):
            other = "--pr" if given.run else "--run"
            raise InputError(f"--{name} goes only with {other}. Leave it out.")
    text = text_of_value(given.review, source)
    if given.pr is not None:
        return _in_loop(given, given.pr, actor, text, source)
    return _in_run(given, actor, text, source)


def _unsure(source: str, doubt: str | None) -> InputError:
    why = doubt or "no line gives a verdict"
    return InputError(f"{source}: {why}. {reader.PLAIN_FORM}.", code="unreadable-review")


def _in_loop(given: GiveVerdict, pr: int, actor: str, text: str, source: str) -> VerdictResult:
    report = report_of(text, source)
    is_blocked = any(finding.blocking for finding in report.open_findings)
    if not (is_blocked or report.verdict):
        raise _unsure(source, report.objection)
    approves = report.verdict == APPROVED and not is_blocked
    if is_blocked and report.verdict == APPROVED:
        report.notices.append(f"{source}: it approves, but a finding blocks, so this is feedback")
    shape = arguments.Lgtm if approves else arguments.Feedback
    step = shape(
        pr=pr,
        commit=given.commit or "HEAD",
        repo=given.repo,
        project=given.project,
        github=given.github,
        dry_run=given.dry_run,
    )
    result = run_step(steps.lgtm if approves else steps.feedback, step, actor, report)
    return VerdictResult(
        verdict=APPROVED if approves else REJECTED,
        stream=result.loop.loop.stream,
        type="review.lgtm" if approves else "review.feedback",
        seq=result.seq,
        findings=len(report.open_findings),
        duplicate=result.duplicate,
        dry_run=given.dry_run,
        notes=result.notes,
        step=result,
    )


def _in_run(given: GiveVerdict, actor: str, text: str, source: str) -> VerdictResult:
    run_id = (given.run or "").removeprefix(STREAM_PREFIX)
    if not is_run_id(run_id):
        raise InputError(f"{shorten(run_id)!r} is not a run id. Use one such as 2026-09-01-login.")
    stream = STREAM_PREFIX + run_id
    reading = _read_for_run(text, source, given.role or actor)
    word = reading.verdict or REJECTED
    findings = [as_reported(finding) for finding in reading.open_findings]
    masker = ledger_masker()
    withdrawn = [f.id for f in reading.findings if f.id and f.disposition == "withdrawn"]
    verdict = masker.struct(ReviewerVerdict(word, given.role, findings, judged_now(), withdrawn))
    masker.text(reading.summary)  # So that its secrets are known when the original is masked.
    files = [attachment_of(text, masker)]
    draft = make_draft(verdict.TYPE, stream=stream, actor=actor, data=verdict, attachments=files)
    with Chain() as chain:
        project = Path(project_of(chain.folder) or Path(chain.folder).parent)
        has_folder = find_run(run_id, Path.cwd(), project) is not None
        step = take_step(
            chain,
            stream,
            lambda loaded: _unless_given(loaded, draft, has_folder=has_folder),
            dry_run=given.dry_run,
            refuses=lambda problem: problem.fails or problem.rule in _IGNORED_IF,
            advice=lambda _: "Sign as a reviewer that the run names, or check --role.",
        )
    seq = step.receipts[-1].seq if step.receipts else None
    if not step.drafts:
        seq = _standing(step.after.states[WORKFLOW.name], draft)
    return VerdictResult(
        verdict=word,
        stream=stream,
        type=verdict.TYPE,
        seq=seq,
        findings=len(findings),
        duplicate=not step.drafts,
        dry_run=given.dry_run,
        notes=[masker.text(f"{source}: {notice}") for notice in reading.notices],
    )


def _read_for_run(text: str, source: str, role: str) -> Reading:
    try:
        reading = reader.read(text, role)
    except UnreadableError as error:
        raise _unsure(source, str(error)) from None
    if any(finding.grade.severity == CRITICAL for finding in reading.open_findings):
        if reading.verdict == APPROVED:
            reading.notices.append("it approves, but has a CRITICAL, so it counts as REJECTED")
        reading.verdict = REJECTED
    if reading.verdict is None:
        raise _unsure(source, reading.doubt)
    return reading


def _unless_given(loaded: Loaded, draft: Draft, *, has_folder: bool) -> list[Draft]:
    """Return the draft, unless the open cycle has this very verdict. Refuse a run that is over."""
    run: Run | None = loaded.audit.states.get(WORKFLOW.name)
    if run is None and not has_folder:
        raise InputError(
            f"there is no run {draft.stream}. Check the id, or start it with `ledger emit "
            f"cycle.run.started --stream {draft.stream}`.",
            code="no-run",
        )
    if run and run.cycles and (decision := run.cycles[-1].recorded_decision) in ("merge", "stop"):
        raise RefusedError(
            f"refused by {rules.CONTINUED_AFTER_STOP.id}: {draft.stream} has ended with "
            f"`{decision}`. Start a new run.",
            code=rules.CONTINUED_AFTER_STOP.id,
        )
    return [] if run and _standing(run, draft) else [draft]


def _standing(run: Run, draft: Draft) -> int | None:
    """Return the entry of the open cycle's verdict that is the same as `draft`."""
    events = (verdict.event for verdict in run.open.verdicts.values())
    return next((e.seq for e in events if (e.actor, e.raw) == (draft.actor, draft.data)), None)
