"""What the gate knows of a commit's checks, and what it demands of them.

Only a known pass meets a demand: the check's own exit status, as the runtime recorded it, on the
commit's content. A failure needs less. It is enough that a hook or a transcript saw it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import dropwhile, groupby
from typing import Final, NamedTuple, TypeVar

import msgspec

from ledger.text import counted, first_few, shorten
from ledger.vocabulary.common import ProblemWaived
from loop_ledger.projections.cross.coverage import Coverage, Head, coverage
from loop_ledger.projections.cross.merge_gate import Objection
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.problems import VIOLATION, Problem, Rule
from loop_ledger.projections.model.trust_rules import BAD_VOUCH, SUSPECT_KEY
from loop_ledger.projections.session.checks import KINDS
from loop_ledger.projections.session.declared import DeclaredCheck, spellings_of
from loop_ledger.projections.session.facts import CheckRun, SessionFact, Wanted, digest, wanted_in
from loop_ledger.projections.session.paths import is_test_or_setting
from loop_ledger.projections.session.shell.command import resolve_path

# Only the gate raises these, since only it has the commit's files.
CHECK_FAILED: Final = Rule("merge.check-failed", VIOLATION)
"""A declared check failed on the commit's content, and has not passed on it since. If no tests are
declared, any tests that ran and failed count. Only the gate raises it.
"""
UNMET: Final = Rule("merge.requirement-unmet", VIOLATION)
"""A check that is declared for the changed paths, or named with `--require`, is not known to have
passed on the commit's content. Only the gate raises it.
"""

_MOST_NAMED = 5
_ADOPT = "If ledger.toml is right, have a human run `ledger rules adopt ledger.toml`"
NOT_ADOPTED: Final = f"No adopted rules declare the checks, so none is demanded. {_ADOPT}."
_Check = TypeVar("_Check")


class HeadWaived(Fact, kw_only=True):
    """A human has accepted a failed or unmet check for one commit."""

    rule: str
    head: str
    seq: int

    def lists(self) -> list[str]:
        return [subjects.of_commit(self.head)]


class LastRun(msgspec.Struct):
    """The newest run of a check that neither passes nor blames the commit."""

    seq: int
    why: str  # Why it does not count.


class Failure(msgspec.Struct):
    """The last run that failed before a check passed."""

    stream: str
    seq: int
    coverage: Callable[[], Coverage]  # It may ask git, which a list of commits cannot afford.

    def edited_tests(self) -> Sequence[str]:
        """Return the files in which the commit differs, if they are all tests or their settings."""
        found = self.coverage()
        is_only_tests = found.covers is False and all(map(is_test_or_setting, found.differing))
        return found.differing if is_only_tests else ()


class CheckState(msgspec.Struct, kw_only=True):
    """What is known of one check on one commit."""

    name: str  # A declared check's name, or else a kind or a required command.
    kind: str | None
    result: str = "unknown"
    tests: int | None = None  # From a report: all that it lists.
    skipped: int | None = None
    failed: list[str] = []  # The ids of the first tests that failed.
    failures: int | None = None
    seq: int | None = None  # Of the run that decides.
    ledger: str | None = None
    is_declared: bool = False
    is_demanded: bool = False
    waived_by: int | None = None
    last: LastRun | None = None  # Only if the result is unknown.
    failure: Failure | None = None  # Only if tests passed, as is the next.
    doubt: str | None = None

    @property
    def title(self) -> str:
        if self.is_declared:
            return f"the check {self.name}"
        return f"the {self.name} check" if self.name in KINDS else f"`{shorten(self.name, 80)}`"

    @property
    def detail(self) -> str:
        """Say how it stands, in words that follow its title."""
        place = f" in the ledger of {self.ledger}" if self.ledger else ""
        if self.result != "unknown":
            tests = f": {_listed(self.failed, self.failures)}" if self.failed else ""
            return f"{self.result} on this content (entry {self.seq}{place}){tests}"
        unknown = "is not known to have passed on this content"
        if self.last is None:
            return unknown
        return f"{unknown}: its last run (entry {self.last.seq}{place}) {self.last.why}"


class CheckAnswer(msgspec.Struct):
    checks: list[CheckState] = []
    objections: list[Objection] = []
    notes: list[str] = []  # What is not checked, such as what a waiver lets pass.

    def result_of(self, kind: str) -> str:
        """Sum up a kind. It has passed if one check of it has, and every one that is demanded."""
        checks = [check for check in self.checks if check.kind == kind]
        if any(check.result == "failed" for check in checks):
            return "failed"
        deciding = [check for check in checks if check.is_demanded] or checks
        return "passed" if {check.result for check in deciding} == {"passed"} else "unknown"


Ledgers = Mapping[str | None, Sequence[Fact]]  # By name. A ledger by itself has none.


def judge_checks(
    head: Head,
    ledgers: Ledgers,
    declared: Sequence[DeclaredCheck] = (),
    require: Sequence[str] = (),
    *,
    demands_declared: bool = True,
) -> CheckAnswer:
    """Tell how each check stands on a commit, and what the gate holds against it.

    `require` has kinds, names of declared checks, and commands.
    """
    runs = {name: _runs_in(facts) for name, facts in ledgers.items()}
    waivers = {
        fact.rule: fact.seq
        for facts in ledgers.values()
        for fact in facts
        if type(fact) is HeadWaived and fact.head == head.sha
    }
    answer = CheckAnswer()
    for check in declared:
        state = _in_any_ledger(runs, _of_declared, check, head)
        is_required = check.name in require or _is_required_by_kind(check, declared, require, head)
        state.is_demanded = is_required or (demands_declared and _is_touched(check, head))
        _add(answer, state, waivers, is_required=is_required)
    if not declared and any(run.declared for own in runs.values() for run, _ in own):
        answer.notes.append(NOT_ADOPTED)
    declared_kinds = {check.kind for check in declared}
    for kind in KINDS:
        if kind not in declared_kinds:
            state = _in_any_ledger(runs, _of_kind, kind, head)
            state.is_demanded = kind in require
            if kind == "tests" or state.is_demanded or state.result != "unknown":
                _add(answer, state, waivers, is_required=state.is_demanded)
    names = {*KINDS, *(check.name for check in declared)}
    for command in dict.fromkeys(each for each in require if each not in names):
        state = _in_any_ledger(runs, _of_command, command, head)
        state.is_demanded = True
        _add(answer, state, waivers, is_required=True)
    return answer


def can_be_required(requirement: str) -> bool:
    parts = wanted_in(requirement)
    return requirement in KINDS or (bool(parts) and all(part.is_recorded for part in parts))


def without_doubted_passes(fact: SessionFact, problems: Sequence[Problem]) -> SessionFact:
    """Drop the passes whose signature cannot be believed. `problems` are those of its stream."""
    doubted = {p.seq for p in problems if p.fails and p.rule in (SUSPECT_KEY.id, BAD_VOUCH.id)}
    if not doubted:
        return fact
    runs = [run for run in fact.runs if run.result == "failed" or run.span.seq not in doubted]
    return msgspec.structs.replace(fact, runs=runs)


def head_waivers(admitted: list[Event], is_suspect: Callable[[Event], bool]) -> list[Fact]:
    return [
        HeadWaived(stream=event.stream, rule=waiver.rule, head=waiver.head, seq=event.seq)
        for event in admitted
        if event.type == ProblemWaived.TYPE
        and not is_suspect(event)
        and (waiver := event.read(ProblemWaived))
        and waiver.head
    ]


def _is_touched(check: DeclaredCheck, head: Head) -> bool:
    return head.changed is None or any(map(head.concern_of(check), head.changed))


def _is_required_by_kind(
    check: DeclaredCheck, declared: Sequence[DeclaredCheck], require: Sequence[str], head: Head
) -> bool:
    """A required kind means the checks that the change touches or, if it touches none, all."""
    if check.kind not in require:
        return False
    alike = (other for other in declared if other.kind == check.kind)
    return _is_touched(check, head) or not any(_is_touched(other, head) for other in alike)


def _add(
    answer: CheckAnswer, state: CheckState, waivers: Mapping[str, int], *, is_required: bool
) -> None:
    """Add a check to the answer, with what it holds against the commit."""
    answer.checks.append(state)
    if state.doubt:
        answer.notes.append(f"Why {state.title} passed: {state.doubt}.")
    stands = f"{state.title} {state.detail}"
    objections = []
    if state.result == "failed" and (state.is_declared or state.name == "tests"):
        objections.append((CHECK_FAILED, stands))
        if is_required:
            objections.append((UNMET, f"{state.title} is required"))
    elif state.is_demanded and state.result != "passed":
        objections.append((UNMET, f"{state.title} is required, and {state.detail}{_advice(state)}"))
    if not objections:
        return
    state.waived_by = waivers.get(objections[0][0].id)
    if state.waived_by is None:
        answer.objections += [Objection(rule, text, seq=state.seq) for rule, text in objections]
    else:
        answer.notes.append(f"Waived at entry {state.waived_by}: {stands}.")


def _advice(state: CheckState) -> str:
    if state.result == "failed":
        return ""
    if state.last and state.last.why.endswith(_ADOPT):
        # CI judges by the default branch's file, so adopting alone lets no change of it in.
        waive = f"ledger waive {UNMET.id} --head REV"
        return f" and, if this commit changes the check, `{waive}`" if state.is_declared else ""
    if state.is_declared:
        return f". Check it out and run `ledger check {state.name}`"
    command = "COMMAND" if state.name in KINDS else shorten(state.name, 80)
    return f". Check it out and run `ledger run --skill check -- {command}`"


def _listed(names: Sequence[str], total: int | None = None) -> str:
    return first_few([shorten(name, 120) for name in names], _MOST_NAMED, total)


class _Run(NamedTuple):
    run: CheckRun
    session: SessionFact


class _Attempt(NamedTuple):
    """A run, read as one of a given check."""

    run: CheckRun
    session: SessionFact
    result: str
    flaw: str = ""  # Why it could not pass the check, whatever it ran on.


def _runs_in(facts: Sequence[Fact]) -> list[_Run]:
    """Return the runs of one ledger, newest first."""
    sessions = [fact for fact in facts if type(fact) is SessionFact]
    runs = [_Run(run, session) for session in sessions for run in session.runs if run.key]
    if any(run.span.start.late for run, _ in runs):
        runs.sort(key=lambda each: (each.run.span.start.at, each.run.span.start.seq))
    else:
        runs.sort(key=lambda each: each.run.span.start.seq)
    return runs[::-1]


def _in_any_ledger(
    runs: Mapping[str | None, list[_Run]],
    judge: Callable[[_Check, list[_Run], Head], CheckState],
    check: _Check,
    head: Head,
) -> CheckState:
    """Take a pass from any ledger, unless the check failed in another: that may have been later."""
    states = []
    for name, own in (runs or {None: []}).items():
        state = judge(check, own, head)
        state.ledger = name if state.seq or state.last else None
        states.append(state)
    return max(states, key=_weight)


def _weight(state: CheckState) -> tuple[bool, ...]:
    return state.result == "failed", state.result == "passed", state.last is not None


def _of_declared(check: DeclaredCheck, runs: list[_Run], head: Head) -> CheckState:
    scope = head.scope_of(check) if check.paths or not head.odd_sources else None

    def covered(attempt: _Attempt) -> Coverage:
        if scope is not None and attempt.run.scope == scope:
            return Coverage(True)
        return coverage(attempt.session, attempt.run, head, head.concern_of(check))

    state = CheckState(name=check.name, kind=check.kind, is_declared=True)
    return _decide(state, list(_attempts_at(check, runs)), covered)


def _attempts_at(check: DeclaredCheck, runs: list[_Run]) -> Iterator[_Attempt]:
    """Yield the runs by `ledger check`, and the calls in which a hook saw the same commands."""
    steps = [
        (resolve_path(check.dir, step.folder), set(map(digest, spellings_of(step))))
        for step in check.steps
    ]
    for _, group in groupby(runs, lambda each: (each.session.stream, each.run.span.start.seq)):
        in_call = list(group)
        run, session = in_call[0]
        if run.declared:
            if check.run_sha256.startswith(run.declared) and run.folder == check.dir:
                yield _Attempt(run, session, run.result, _flaw_of(run))
            elif run.name == check.name and run.result == "passed":
                flaw = f"had another `run` or `dir` than the rules that judge. {_ADOPT}"
                yield _Attempt(run, session, run.result, flaw)
            continue
        seen = [
            next((run for run, _ in in_call if run.folder == folder and run.typed in typed), None)
            for folder, typed in steps
        ]
        found = [run for run in seen if run]
        if worst := max(found, key=_badness, default=None):
            flaw = _flaw_of(worst) if len(found) == len(steps) else "ran only a part of it"
            # A runner that we do not know may tell of a failure in its report alone.
            if check.has_report and not any(check.kind in run.kinds for run in found):
                flaw = "was not by `ledger check`, so its report was not read"
            yield _Attempt(worst, session, worst.result, flaw)


def _badness(run: CheckRun) -> tuple[bool, bool]:
    return run.result == "failed", run.result != "passed" or not run.known


def _of_kind(kind: str, runs: list[_Run], head: Head) -> CheckState:
    """Judge a kind of which no check is declared. A failure of any part counts."""
    attempts = []
    for run, session in runs:
        if kind in run.kinds:
            flaw = _flaw_of(run)
            if run.declared and (run.folder or not run.whole):
                flaw = f"was of a check that the rules that judge do not declare. {_ADOPT}"
            elif not flaw and not run.whole:
                flaw = "is not known to be the whole suite"
            elif not flaw and run.folder:
                flaw = f"was in {shorten(run.folder, 80)}, and not at the top"
            attempts.append(_Attempt(run, session, run.kinds[kind], flaw))
    return _decide(CheckState(name=kind, kind=kind), attempts, _by_what_matters(head), _includes)


def _includes(later: CheckRun, failed: CheckRun) -> bool:
    """Tell whether a run checked all that another did. Another suite's pass lifts no failure."""
    if later.folder != failed.folder or _flaw_of(later):
        return False
    if later.whole:
        return later.key == failed.key or (bool(later.tool) and later.tool == failed.tool)
    if failed.essence:
        return later.essence == failed.essence
    return (later.key, later.setting) == (failed.key, failed.setting)


def _of_command(command: str, runs: list[_Run], head: Head) -> CheckState:
    """Judge a required command line. Each of its commands must have passed."""
    states = []
    for wanted in wanted_in(command):
        attempts = [
            _Attempt(run, session, run.result, _flaw_of(run) or _difference(run, wanted))
            for run, session in runs
            if run.key == wanted.key and run.folder == wanted.folder
        ]
        states.append(
            _decide(CheckState(name=command, kind=None), attempts, _by_what_matters(head))
        )
    failed = (state for state in states if state.result == "failed")
    unknown = (state for state in states if state.result == "unknown")
    return next(iter([*failed, *unknown, *states]), CheckState(name=command, kind=None))


def _difference(run: CheckRun, wanted: Wanted) -> str:
    return "" if run.essence == wanted.essence else "had other options or variables"


def _flaw_of(run: CheckRun) -> str:
    if not run.attested:
        return "is only in a transcript, which the agent could edit"
    return "" if run.known else "did not show its own exit status"


def _by_what_matters(head: Head) -> Callable[[_Attempt], Coverage]:
    return lambda attempt: coverage(attempt.session, attempt.run, head, head.matters)


def _decide(
    state: CheckState,
    attempts: list[_Attempt],
    covered: Callable[[_Attempt], Coverage],
    includes: Callable[[CheckRun, CheckRun], bool] | None = None,
) -> CheckState:
    """Fill in a check's state from the attempts at it, newest first.

    A failure stands until a later run that `includes` it has passed. Without that function, all
    attempts are alike, and the newest that counts decides.
    """
    passes: list[_Attempt] = []
    for attempt in attempts:
        if attempt.result == "failed":
            is_lifted = includes and any(includes(later.run, attempt.run) for later in passes)
            if not is_lifted and covered(attempt).covers:
                return _decided_by(attempt, state)
        may_count = attempt.result == "passed" and (includes or not attempt.flaw)
        if may_count and covered(attempt).covers:
            passes.append(attempt)
            if includes is None:
                break
    if flawless := [attempt for attempt in passes if not attempt.flaw]:
        earlier = dropwhile(lambda attempt: attempt is not flawless[0], attempts)
        failed = next((attempt for attempt in earlier if attempt.result == "failed"), None)
        if failed and state.kind == "tests":
            state.failure = Failure(
                failed.session.stream, failed.run.span.seq, partial(covered, failed)
            )
            state.doubt = _shrinkage(state.failure, failed.run, flawless[0].run)
        return _decided_by(flawless[0], state)
    if attempts:
        last = next(iter(passes or attempts))
        state.last = LastRun(last.run.span.seq, _why_not(last, covered(last)))
    return state


def _shrinkage(failure: Failure, failed: CheckRun, passed: CheckRun) -> str | None:
    """Tell of a pass with fewer tests than had run on the same content.

    A variable can pick tests. It holds nothing, as a runner may list a stray error as a test.
    """
    if not (failed.report and passed.report):
        return None
    before, after = (each.tests - each.skipped for each in (failed.report, passed.report))
    if after >= before or not failure.coverage().covers:
        return None
    return (
        f"it had failed on this same content (entry {failure.seq}), and then ran "
        f"{counted(after, 'test')} in place of {before:,}"
    )


def _decided_by(attempt: _Attempt, state: CheckState) -> CheckState:
    run = attempt.run
    state.result = attempt.result
    state.seq = run.span.seq
    if run.report:
        state.tests = run.report.tests
        state.skipped = run.report.skipped
        state.failures = run.report.failed
        state.failed = run.failed_ids
    return state


def _why_not(attempt: _Attempt, found: Coverage) -> str:
    if attempt.result == "unknown":
        return "has no known result"
    if found.covers is None and found.differing:
        return f"{attempt.result}, but files changed during its call: {_listed(found.differing)}"
    if found.differing:
        return f"{attempt.result}, but these files differ: {_listed(found.differing)}"
    if found.covers is False:
        return f"{attempt.result}, but on other content"
    if found.covers is None:
        return f"{attempt.result}, but the record does not tell on which content"
    return attempt.flaw
