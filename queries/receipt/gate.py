"""Joins what the sessions, the checks and the reviews tell of a change into its receipt.

`receipt`, `review check`, `review merge`, the page, Python and MCP all ask here. Each part is
looked up by what the change holds, so the size of a ledger does not matter.
"""

from collections.abc import Iterator, Sequence
from typing import Final

import msgspec
from msgspec.structs import replace

from ledger.errors import InputError
from ledger.format import jsondata
from ledger.text import one_line, shorten
from loop_ledger.projections.audit.replay import count_unjudged
from loop_ledger.projections.audit.withheld import public_message
from loop_ledger.projections.cross.check_runs import content_named
from loop_ledger.projections.cross.merge_gate import (
    BASE_NOT_REVIEWED,
    NO_APPROVAL,
    RUN_NOT_PASSED,
    VIOLATION_STANDS,
    Objection,
    describe_violation,
    in_ledger,
)
from loop_ledger.projections.cross.requirements import NOT_ADOPTED, UNMET, CheckAnswer, CheckState
from loop_ledger.projections.cross.reviewed_base import judge_base, reviewed_base
from loop_ledger.projections.model import decided, subjects
from loop_ledger.projections.model.problems import REMARK, Problem
from loop_ledger.projections.session.facts import SessionFact
from loop_ledger.projections.session.paths import is_check_setting, is_source_among_output, matters
from loop_ledger.projections.team.watch import BLIND_SPOTS
from loop_ledger.queries.audit.checks import ask_checks
from loop_ledger.queries.commits.attribution import Attribution, Contributor, attribute
from loop_ledger.queries.git.commits import content_of
from loop_ledger.queries.origins import Histories
from loop_ledger.queries.receipt.change import Change, add_diff, declares_checks, files_in
from loop_ledger.queries.receipt.model import (
    ChangeReceipt,
    CheckRow,
    FileRow,
    LedgerRow,
    LookAt,
    ProblemRow,
    ReviewRow,
    SessionRow,
    verdict_of,
)
from loop_ledger.queries.receipt.reviews import Pull, PullReview, pulls_of, runs_of

REVIEW: Final = "review"
RECORD: Final = "record"
_NOT_CHECKS: Final = (REVIEW, RECORD, decided.CYCLE, decided.SELF_REVIEW)
_MOST_DIFFS: Final = 20
_TURNED: Final = "changed between a failing and a passing run"

Raised = tuple[str | None, Problem]  # With the name of its ledger.


class Demands(msgspec.Struct, frozen=True):
    """What the caller asks of a change, beyond what always holds it."""

    pr: int | None = None  # By default, the pull requests that the record ties to the change.
    repo: str | None = None
    require: Sequence[str] = ()
    with_prompts: bool = False  # Whether the receipt may quote prompts, replies and commands.


def make_receipt(histories: Histories, change: Change, demands: Demands) -> ChangeReceipt:
    return _Gate(histories, change, demands).receipt()


def objections_to(histories: Histories, change: Change, demands: Demands) -> list[Objection]:
    """Returns what holds a change: the reasons of its receipt."""
    return _Gate(histories, change, demands).objections()


class _Gate:
    def __init__(self, histories: Histories, change: Change, demands: Demands) -> None:
        self._histories = histories
        self._change = change
        self._demands = demands
        self._notes: list[str] = []
        self._reviews: list[PullReview] = []
        if demands.pr is not None:
            self._reviews.append(PullReview(histories, Pull(demands.pr, demands.repo), change))
        self._base = change.base or self._reviewed_base()
        self._written = self._attribute()
        self._commits = [commit.sha for commit in self._written.commits] or [change.head]
        # A new pull request does not escape an objection to the same work. Only an approval does.
        if self._approver() is None:
            originals = self._written.originals
            pulls = pulls_of(histories, change, self._commits, originals, demands.repo)
            self._reviews += [PullReview(histories, p, change) for p in pulls if p.pr != demands.pr]
        self._content = self._content_of_head()
        self._runs = runs_of(histories, change, self._commits, self._content)
        self._checks = self._ask_checks(demands_declared=True)
        self._is_recorded = bool(
            self._written.sessions
            or self._runs
            or any(review.loops for review in self._reviews)
            or any(map(self._is_of_change, self._checks.checks))
        )
        if not self._is_recorded and not demands.require:
            # No failure is of this change: a check that had seen it would have recorded it.
            self._checks = replace(self._ask_checks(demands_declared=False), objections=[])

    def objections(self) -> list[Objection]:
        found = [*self._review_objections(), *self._checks.objections, *self._run_objections()]
        if RECORD in self._demands.require and not self._is_recorded:
            message = f"a record is required, and the ledger knows nothing of {self._change.head}"
            found.append(Objection(UNMET, message))
        found += self._violations_besides(found)
        return list(map(self._worded, found))

    def receipt(self) -> ChangeReceipt:
        change = self._change
        checks = self._checks
        objections = self.objections()
        reviews = [row for review in self._reviews for row in review.rows()]
        reviews += [_run_row(name, run, self._content) for name, run in self._runs]
        hints = [hint for review in self._reviews for hint in review.hints()] if objections else []
        raised = self._raised()
        rows = [self._problem_row(name, problem) for name, problem in raised]
        first = self._reviews[0] if self._reviews else None
        named_branches = (name for review in self._reviews for name in review.branches)
        return ChangeReceipt(
            verdict=verdict_of(
                is_held=bool(objections),
                is_recorded=self._is_recorded,
                changes_code=self._changes_code,
                tests=self._tests_result(),
            ),
            base=self._base,
            head=change.head,
            branches=list(dict.fromkeys([*change.branches, *named_branches])),
            into=change.into,
            pr=first.pr if first else None,
            repo=first.repo if first else self._demands.repo,
            commits=[commit.sha for commit in self._written.commits],
            rules=[objection.rule.id for objection in objections],
            reasons=[*(objection.message for objection in objections), *hints],
            approved_by=None if objections else self._approver(),
            sessions=list(map(self._session_row, self._written.sessions)),
            files=[FileRow(path, streams) for path, streams in self._written.files.items()],
            checks=list(map(_check_row, checks.checks)),
            reviews=reviews,
            look_at=self._look_at(raised, checks),
            problems=[row for row in rows if row.severity != REMARK],
            remarks=[row for row in rows if row.severity == REMARK],
            not_checked=list(dict.fromkeys([*self._unjudged(), *checks.notes, *self._notes])),
            ledgers=[
                LedgerRow(name, each.keys.root_key, each.verified.size, each.verified.head)
                for name, each in self._histories.items()
            ],
        )

    # Gathering.

    def _reviewed_base(self) -> str | None:
        """Returns where the change starts by its approval, for when git has no base to go by."""
        records = (record for review in self._reviews for record in review.records(approving=True))
        return next((reviewed_base(record, self._change.head)[1] for record in records), None)

    def _attribute(self) -> Attribution:
        change = self._change
        git = change.git
        if git and git.is_usable and self._base:
            try:
                found = attribute(
                    change.repository(),
                    self._base,
                    change.head,
                    self._histories,
                    branches=change.branches,
                )
            except InputError:
                if change.is_range:
                    raise
            else:
                self._notes += found.not_checked
                return found
        if any(any(each.trust.adoptions.terms()) for each in self._histories.values()):
            self._notes.append(
                "Git here cannot show the change, so only the violations on its branch can hold it."
            )
        return Attribution()

    def _content_of_head(self) -> str | None:
        """Asks git, and then the record."""
        head = self._change.head
        if self._change.git and (content := content_of(head)):
            return content
        sessions = [
            fact
            for history in self._histories.values()
            for brief in history.briefs_under([subjects.of_commit(head)])
            for fact in brief.facts
            if type(fact) is SessionFact
        ]
        records = (record for review in self._reviews for record in review.records())
        return next(filter(None, (content_named(each, head, sessions) for each in records)), None)

    def _is_of_change(self, check: CheckState) -> bool:
        """Says whether a run decides the check, and saw something that the change did."""
        is_touched = check.is_demanded if check.is_declared else self._changes_code
        return is_touched and check.seq is not None

    @property
    def _changes_code(self) -> bool:
        files = self._written.files
        return any(matters(path) or is_source_among_output(path) for path in files) or not files

    def _tests_result(self) -> str:
        """A suite that passed tells nothing of a change that lies outside its `paths`."""
        suites = (check for check in self._checks.checks if check.kind == "tests")
        is_reached = any(check.is_demanded or not check.is_declared for check in suites)
        return self._checks.result_of("tests") if is_reached else "unknown"

    def _ask_checks(self, *, demands_declared: bool) -> CheckAnswer:
        return ask_checks(
            self._histories,
            self._change.head,
            folder="." if self._change.git else None,
            base=self._base,
            content=self._content,
            require=[each for each in self._demands.require if each not in _NOT_CHECKS],
            demands_declared=demands_declared,
            sessions=[(each.ledger, each.stream) for each in self._written.sessions],
        )

    def _raised(self) -> list[Raised]:
        """Returns the problems and remarks that concern the change, each once."""
        found = [(held.ledger, held.problem) for held in self._written.violations]
        found += [each for review in self._reviews for each in review.raised()]
        for session in self._written.sessions:
            findings = self._histories[session.ledger].findings_in(session.stream)
            found += [(session.ledger, p) for p in findings.problems if self._concerns(p, session)]
        return list(
            {(name, p.stream, p.seq, p.rule, p.message): (name, p) for name, p in found}.values()
        )

    def _concerns(self, problem: Problem, session: Contributor) -> bool:
        """Says whether a session's problem is of this change, and not of its other work."""
        if problem.fails:
            return False  # Attribution has found those that hold the change.
        if problem.paths:
            return any(session.stream in self._written.files.get(p, ()) for p in problem.paths)
        start = session.prompt_seq or min(session.seqs, default=0)
        seq = problem.seq or start
        return start <= seq and (session.until is None or seq < session.until)

    def _unjudged(self) -> Iterator[str]:
        for name, history in self._histories.items():
            items = [item for review in self._reviews for item in review.unjudged(name)]
            for session in self._written.sessions:
                found = history.findings_in(session.stream) if session.ledger == name else None
                blind = (i for i in found.unjudged if i.what in BLIND_SPOTS) if found else ()
                items += [item for item in blind if item not in items]
            yield from (f"{name}: {note}" if name else note for note in count_unjudged(items))
        for session in self._written.sessions:
            if not session.calls:
                yield (
                    f"An earlier release pushed {session.stream}, so its files and passing checks "
                    "are not known. Upgrade that machine, and run `ledger push` there."
                )
        is_declared = any(check.is_declared for check in self._checks.checks)
        if self._is_recorded and not is_declared and declares_checks(self._change):
            yield NOT_ADOPTED
        if any(review.rests_on_import for review in self._reviews):
            yield "The approval is an OACP message, so it rests on the importer's word."

    # What holds the change.

    def _review_objections(self) -> list[Objection]:
        change = self._change
        is_demanded = REVIEW in self._demands.require
        if self._demands.pr is not None:
            named, *others = self._reviews
            found = named.objections(demands_approval=is_demanded)
            found = found or [o for x in others for o in x.objections(demands_approval=False)]
        else:
            found = [o for each in self._reviews for o in each.objections(demands_approval=False)]
            if is_demanded and not found and self._approver() is None:
                found.append(Objection(NO_APPROVAL, f"no review approves {change.head}"))
        approving = [record for each in self._reviews for record in each.records(approving=True)]
        if is_demanded and change.target and approving and not found:
            outcome = judge_base(approving, change.head, change.target)
            if not outcome.is_met:
                found.append(Objection(BASE_NOT_REVIEWED, outcome.message))
            elif outcome.message:
                self._notes.append(outcome.message)
        return found

    def _approver(self) -> str | None:
        return next(filter(None, (review.approved_by for review in self._reviews)), None)

    def _run_objections(self) -> Iterator[Objection]:
        """Yields what the findings cycles and the self-reviews hold against the change."""
        for kind in (decided.CYCLE, decided.SELF_REVIEW):
            runs = [(name, run) for name, run in self._runs if run.kind == kind]
            passed = [
                (name, run.seq)
                for name, run in runs
                if run.state == decided.PASSED and self._content and run.covers(self._content)
            ]
            for name, run in runs:
                is_superseded = any(where == name and seq > run.seq for where, seq in passed)
                if run.state in (decided.STOPPED, decided.EXHAUSTED) and not is_superseded:
                    message = f"the {kind} {run.stream} is {run.state} (entry {run.seq})"
                    yield Objection(RUN_NOT_PASSED, in_ledger(name, message), run.stream, run.seq)
            if kind in self._demands.require and not passed:
                message = f"a {kind} is required, and none has passed on {self._change.head}"
                yield Objection(UNMET, message)

    def _violations_besides(self, objections: list[Objection]) -> list[Objection]:
        """Returns the violations that hold the change, and that no review loop has named."""
        named = [objection.cause for objection in objections if objection.cause]
        return [
            Objection(VIOLATION_STANDS, "", cause=held.problem, ledger=held.ledger)
            for held in self._written.violations
            if held.problem not in named
        ]

    # Telling.

    def _worded(self, objection: Objection) -> Objection:
        """Words a standing violation, whose own message may quote a session."""
        if objection.cause is None:
            return objection
        cause = replace(objection.cause, message=self._message(objection.ledger, objection.cause))
        return replace(objection, message=in_ledger(objection.ledger, describe_violation(cause)))

    def _message(self, ledger: str | None, problem: Problem) -> str:
        if self._demands.with_prompts:
            return problem.message
        return public_message(problem, self._histories[ledger].trust.adoptions)

    def _problem_row(self, ledger: str | None, problem: Problem) -> ProblemRow:
        return ProblemRow(
            rule=problem.rule,
            severity=problem.severity,
            stream=problem.stream,
            seq=problem.seq,
            message=self._message(ledger, problem),
            waived=problem.waived_by is not None,
            evidence=list(problem.evidence),
            ledger=ledger,
        )

    def _session_row(self, session: Contributor) -> SessionRow:
        row = SessionRow(
            stream=session.stream,
            host=session.host,
            model=session.model,
            person=session.person,
            calls=session.calls,
            denied=session.denied,
            ledger=session.ledger,
        )
        history = self._histories[session.ledger]
        if self._demands.with_prompts and session.prompt_seq and history.holds(session.prompt_seq):
            [entry] = history.entries([session.prompt_seq])
            text = jsondata.decode(entry.data or b"{}").get("text")
            row.prompt = shorten(one_line(text)) if isinstance(text, str) else None
        return row

    def _look_at(self, raised: Sequence[Raised], checks: CheckAnswer) -> list[LookAt]:
        files = self._written.files
        items: dict[str, LookAt] = {}
        for _, problem in raised:
            for path in problem.paths:
                if path in files and problem.waived_by is None:
                    items[path] = LookAt(path=path, why=_TURNED, evidence=sorted(problem.evidence))
        told = {path for _, problem in raised for path in problem.paths}
        for item in self._tests_turned(checks):
            if item.path not in told:
                items.setdefault(item.path, item)
        if any(check.result == "passed" for check in checks.checks):
            for path in files:
                if is_check_setting(path):
                    why = "changed, and can decide what a check runs or reports"
                    items.setdefault(path, LookAt(path=path, why=why))
        for item in list(items.values())[:_MOST_DIFFS]:
            add_diff(item, self._change, self._base or "")
        return list(items.values())

    def _tests_turned(self, checks: CheckAnswer) -> Iterator[LookAt]:
        """Yields the older tests whose edit turned a failure, even if another hand made it."""
        authors = {session.stream for session in self._written.sessions}
        for check in checks.checks:
            if (failure := check.failure) and failure.stream in authors and self._base:
                changed = [path for path in failure.edited_tests() if path in self._written.files]
                for path in files_in(self._change, self._base, changed[:_MOST_DIFFS]):
                    yield LookAt(path=path, why=_TURNED, evidence=[failure.seq, check.seq or 0])


def _run_row(ledger: str | None, run: decided.RunFact, content: str | None) -> ReviewRow:
    is_of_head = content is not None and run.covers(content)
    return ReviewRow(
        stream=run.stream,
        workflow=run.kind,
        state=run.state,
        approved_by=(", ".join(run.approved_by) or None) if is_of_head else None,
        round=run.round,
        findings=run.findings,
        ledger=ledger,
    )


def _check_row(check: CheckState) -> CheckRow:
    # The last run of a check that the change does not touch was for other work.
    last = check.last if check.is_demanded or not check.is_declared else None
    return CheckRow(
        name=check.name,
        kind=check.kind,
        result=check.result,
        tests=check.tests,
        skipped=check.skipped,
        failures=check.failures,
        failed=check.failed,
        seq=check.seq,
        last_run=f"its last run (entry {last.seq}) {last.why}" if last else None,
        is_demanded=check.is_demanded,
        is_declared=check.is_declared,
        waived_by=check.waived_by,
        ledger=check.ledger if check.seq or last else None,
    )
