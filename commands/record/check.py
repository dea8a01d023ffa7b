"""`ledger check`: runs the project's declared checks, and records how each ended and on what."""

import os
import shlex
import shutil
import signal
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec

from ledger.chain import Chain
from ledger.errors import InputError, LedgerError
from ledger.files.location import find_folder
from ledger.text import shorten, storable
from ledger.vocabulary.check import STREAM_PREFIX, CheckRan, marks_of
from ledger.vocabulary.worktree import Git, mark_of
from loop_ledger.commands.masking.settings import settings_or_safest
from loop_ledger.commands.record import junit
from loop_ledger.commands.record.check_process import Output, execute
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks import git_activity
from loop_ledger.commands.record.hooks.cleaning import clean
from loop_ledger.commands.record.hooks.recorder import record_or_keep
from loop_ledger.commands.record.observations import Observation, time_of
from loop_ledger.projections.session.declared import REPORT, DeclaredCheck, check_of
from loop_ledger.projections.session.paths import is_litter
from loop_ledger.queries.caller import Caller, session_at_work
from loop_ledger.queries.git import snapshots
from loop_ledger.queries.git.contents import Contents
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import NotKnownError, Repository, top_of
from loop_ledger.queries.team.project import RULES_FILE, declared_checks

_MOST_IDS = 200
_MOST_MARKS = 50_000
_GIT_SECONDS = 120


class CheckResult(msgspec.Struct, kw_only=True):
    """How one run of a declared check came out."""

    name: str
    kind: str
    result: str  # passed, failed or unknown
    reason: str | None  # Why it is no pass.
    exit_code: int | None
    signal: int | None  # That by which it was stopped from outside.
    duration_ms: float
    tests: int | None = None  # From its report: all that it lists.
    skipped: int | None = None
    failed: list[str] = []  # The ids of the tests that failed.
    stream: str
    notes: list[str] = []  # Why the run may not count for a commit.


class CheckResults(msgspec.Struct):
    ok: bool  # Every check that was asked for ran, and passed.
    checks: list[CheckResult]


def run_checks(
    wanted: Sequence[str] = (),
    *,
    output: Output = None,
    on_start: Callable[[DeclaredCheck], object] = lambda check: None,
    on_end: Callable[[CheckResult], object] = lambda result: None,
) -> CheckResults:
    """Run the checks with these names or kinds, or else all, and record each in turn.

    `output` takes what the checks print. Bad input raises InputError before anything runs. Trouble
    with the ledger never stops a check: its record then waits.
    """
    git_top = top_of(".")
    top = git_top or os.path.realpath(".")
    checks = declared_checks(top, wanted)
    for check in checks:
        if not os.path.isdir(os.path.join(top, check.dir)):
            cause = f"check {check.name}: there is no folder {shorten(check.dir)}"
            raise InputError(f"{RULES_FILE}: {cause}. `dir` is from the top of the repository.")
    if not shutil.which("bash"):
        raise InputError("checks are run by `bash`. Install it, or put it on PATH.")
    runner = _Runner(top, find_folder(), output, is_in_git=git_top is not None)
    results = []
    for check in checks:
        on_start(check)
        results.append(result := runner.run(check))
        on_end(result)
        if result.signal:
            break
    return CheckResults(all(result.result == "passed" for result in results), results)


class _Runner:
    def __init__(self, top: str, folder: str | None, output: Output, *, is_in_git: bool) -> None:
        self._top = top
        self._folder = folder
        self._output = output
        self._is_in_git = is_in_git
        self._settings = settings_or_safest(folder)
        self._caller = _find_caller(folder)

    def run(self, check: DeclaredCheck) -> CheckResult:
        top = self._top
        before, seen = git_activity.look(top) if self._is_in_git else (None, None)
        files = _files_to_commit(top, before) if before else None
        with tempfile.TemporaryDirectory(prefix="ledger-", ignore_cleanup_errors=True) as scratch:
            path = os.path.join(scratch, "report.xml")
            command = check.run.replace(REPORT, shlex.quote(path))
            ending = execute(command, os.path.join(top, check.dir), self._output)
            tests = junit.read_report(path) if check.has_report else None
        if before:
            seen = git_activity.look(top, before, check.run)[1]
        ran = CheckRan(check.name, check.kind, check.run_sha256, check.run, check.dir)
        ran.exit_code = ending.exit_code
        ran.signal = ending.signal
        ran.duration_ms = ending.duration_ms
        ran.report = tests.counts if tests else None
        ran.git = msgspec.convert(seen, Git | None)
        result = self._result_of(ran, tests)
        ran.scope = _scope(check, files, ran.git, result.notes)
        if trouble := self._record(ran, tests, result):
            result.notes.append(trouble)
        return result

    def _result_of(self, ran: CheckRan, tests: junit.Results | None) -> CheckResult:
        check = check_of(ran)
        result = CheckResult(
            name=ran.name,
            kind=ran.kind,
            result=check.result,
            reason=None if check.result == "passed" else _reason(ran),
            exit_code=ran.exit_code,
            signal=ran.signal,
            duration_ms=ran.duration_ms or 0,
            stream=self._caller.stream if self._caller else STREAM_PREFIX + ran.name,
        )
        if tests and not tests.unread:
            result.tests = tests.counts.tests
            result.skipped = len(tests.skipped)
            result.failed = tests.failed
        return result

    def _record(
        self, ran: CheckRan, tests: junit.Results | None, result: CheckResult
    ) -> str | None:
        """Record a run. If the record has to wait, say why."""
        settings = self._settings
        ran.cwd = storable(os.path.normpath(os.path.join(self._top, ran.dir)))
        ran.agent_id = self._caller.agent_id if self._caller else None
        ran.acting_as = os.environ.get("LEDGER_AS") or None
        identity = identity_of(self._top) if self._is_in_git else {}
        if tests:
            ran.failed_ids = tests.failed[:_MOST_IDS]
            ran.skipped_ids = tests.skipped[:_MOST_IDS]
        data = clean(msgspec.to_builtins(ran) | identity, settings)
        # These are digests, which masking could take for keys.
        data |= {"run_sha256": ran.run_sha256} | ({"scope": ran.scope} if ran.scope else {})
        is_told = self._caller and result.result == "passed" and settings.content != "digests"
        if is_told and tests and len(tests.passed) <= _MOST_MARKS:
            data["passed_marks"] = marks_of(tests.passed)
        token = new_token()
        seen = Observation(CheckRan.TYPE, result.stream, token, time_of(token), data)
        return record_or_keep([seen], self._folder)


def _find_caller(folder: str | None) -> Caller | None:
    with suppress(LedgerError, OSError):  # As when only a server may read the ledger.
        if folder:
            with Chain(folder) as chain:
                return session_at_work(chain.reader)
    return None


def _reason(ran: CheckRan) -> str:
    report = ran.report
    if ran.exit_code is None:
        return f"it was stopped by {signal.Signals(ran.signal or signal.SIGKILL).name}"
    if report and report.failed:
        return f"{report.failed:,} of {report.tests:,} failed"
    reasons = [f"it exited with {ran.exit_code}"] if ran.exit_code else []
    if report and report.unread:
        reasons.append(report.unread)
    elif report and ran.kind == "tests" and report.tests == report.skipped:
        reasons.append("every test was skipped" if report.tests else "its report has no tests")
    return ", and ".join(reasons)


def _files_to_commit(top: str, seen: snapshots.Snapshot) -> dict[str, int] | None:
    """Return the mark of each file, as `git add --all` would store it. None if git cannot tell."""
    try:
        if seen.skipped_filters:
            seen = snapshots.take(Repository(top, _GIT_SECONDS), is_for_check=True)
    except (NotKnownError, OSError):
        return None
    files = Contents(top, seen.head).files() if seen.head else {}
    if files is None:
        return None
    for path, blob in seen.present.items():
        name = path.decode(errors="replace")
        was_committed = files.pop(name, None) is not None
        if blob and (was_committed or not is_litter(name, mark_of(path, blob))):
            files[name] = mark_of(path, blob)
    return files


def _scope(
    check: DeclaredCheck, files: dict[str, int] | None, git: Git | None, notes: list[str]
) -> str | None:
    """Return the content that a check ran on, or else add a note on why it covers no commit."""
    if files is None or git is None or git.changed is None:
        cause = git.unknown if git and git.unknown else "there is no git repository here"
        notes.append(f"this run counts for no commit, since {cause}.")
        return None
    edited = [path for path in git.changed if path in files and check.concerns(path)]
    if edited or git.more_changed:
        named = ", ".join(shorten(path) for path in edited[:5]) or "many files"
        notes.append(
            f"this run counts for no commit, since {named} changed meanwhile. Run it again."
        )
        return None
    if check.paths and not any(map(check.concerns, files)):
        notes.append(f"no file matches its `paths`, so no change calls for it. Fix {RULES_FILE}.")
    return check.scope_of(files)
