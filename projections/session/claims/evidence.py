"""Keeps what a session has run and changed so far, and which failures stand."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from loop_ledger.projections.session.checks import KINDS, Check, Kind, TeamChecks, summaries
from loop_ledger.projections.session.checks.outputs import Shown, may_run_something
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.claims.assessment import (
    UNSUPPORTED,
    Assessment,
    assess,
    name_of,
)
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.claims.runs import (
    Failure,
    Occurrence,
    Run,
    Seen,
    includes,
    is_later,
    is_one_language,
    is_same_check,
    may_be_alike,
    may_include,
)
from loop_ledger.projections.session.declared import DeclaredCheck
from loop_ledger.projections.session.paths import file_type, from_top, is_test, matters, posix_form
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import resolve_path

_KEPT_RUNS = 64
_KEPT_CONTENTS = 32
_NEARBY_RUNS = 8
# Likely to be gone again, or to be the agent's notes.
_THROWAWAY = re.compile(r"(?i)(^|[/_.-])((tmp|scratch|repro)(?![a-z])[^/]*|status\.(ya?ml|json))$")
_PRINT_THEIR_INPUT = ("cat", "echo", "printf", "sed", "awk", "jq")


class Recovery(NamedTuple):
    """A failure, and the pass that lifted it."""

    failure: Failure
    passed: Run


class Evidence:
    """What a session has run and changed. Add its calls as they happened, a subagent's included."""

    def __init__(self) -> None:
        self.team: TeamChecks = ()
        self.declared: Sequence[DeclaredCheck] = ()
        self.recoveries: list[Recovery] = []
        self.changes: list[Occurrence] = []  # All of them. One that may have happened has no path.
        self._seen = Seen()
        self._clock = 0
        self._before_stash: Seen | None = None
        self._content: str | None = None  # Of the working tree now, if git has told it.
        self._when_checked: dict[tuple[str | None, Kind], Seen] = {}  # By content.

    def add_shell_call(
        self,
        seq: int,
        text: str,
        shown: Shown,
        *,
        changed: Sequence[str] | None = None,
        cwd: str = "",
        top: str = "",
        until: int | None = None,
    ) -> None:
        """Add a shell call, or only its first `until` commands.

        `changed` is what git saw change during the call. If it is None, changes are inferred from
        the commands, whose paths start at `cwd`. `top` is the project's folder, by default `cwd`.
        """
        line = read_line(text)
        checks = shown.checks
        top = top or cwd
        if checks:
            self._content = None  # Until git tells what they ran on.
        # Git does not say when in the call files changed: before its checks, unless the line tells.
        changes_last = bool(changed and checks) and _writes_last(line.commands, checks)
        if changed and not changes_last:
            self.add_changes(seq, changed)
        if shown.log:
            self.add_log(shown.log)
        for at, command in enumerate(line.commands[:until]):
            if self._follow_stash(command):
                continue
            if changed is None:
                self._infer_changes(seq, command, cwd, top)
            if not any(check.name for check in checks):
                self._add_unknown_command(seq, command)
            for check in checks:
                if check.position == at:
                    self._add_run(Run(self._mark(seq, check.command), check))
        if line.unread:
            self.add_hint(seq, "an unreadable command")
        self.add_hint(seq, "a git hook", shown.hooked)
        for kind in shown.passed:
            runner = next(filter(may_run_something, reversed(line.commands)))
            folder = folder_of(runner, cwd, top)
            guess = Check(kind, shlex.join(runner.layers[0]), "passed", folder=folder)
            self._add_run(Run(self._mark(seq, guess.command), guess))
        if changed and changes_last:
            self.add_changes(seq, changed)

    def add_background_results(self, started_seq: int, seq: int, checks: Sequence[Check]) -> None:
        """Give a background call's checks their results. They count from when it started."""
        results = {(check.position, check.kind): check for check in checks}
        for at, (mark, started) in enumerate(self._seen.runs):
            check = results.get((started.position, started.kind))
            if mark.seq == started_seq and check and (check.result != "unknown" or started.doubt):
                # Its own end outweighs what a log seemed to say of it.
                self._seen.failures = [f for f in self._seen.failures if f.run.mark != mark]
                self._end_run(at, Run(mark._replace(seq=seq), check))

    def add_log(self, log: str) -> None:
        """Add a log that the agent read, which may end a run whose result was not known."""
        runs = self._seen.runs
        running = {mark.seq for mark, check in runs[-_NEARBY_RUNS:] if check.doubt == "unfinished"}
        if len(running) > 1:
            return  # It may be the log of either.
        for at in {run.check.kind: at for at, run in enumerate(runs)}.values():
            mark, check = runs[at]
            if check.doubt in ("hidden", "unfinished"):
                said = summaries.summary_of(check.kind, summaries.plain_text(log))
                if said == "failed" or (said == "passed" and not summaries.has_bad_news(log)):
                    self._end_run(at, Run(mark, replace(check, result=said, doubt=None)))

    def add_changes(self, seq: int, paths: Iterable[str], top: str = "") -> None:
        for given in reversed(list(paths)):  # The first is named.
            path = given.removeprefix(f"{top}/") if top else given
            change = self._mark(seq, path)
            declared = () if path.startswith(("/", "~")) else self.declared
            concerned = [check.name for check in declared if check.concerns(path)]
            if not (concerned or matters(given, top)):
                continue
            if _THROWAWAY.search(path):
                self.add_possible_change(seq)
            else:
                self._content = None
                self._seen.change = change
                self._seen.changes[file_type(path)] = change
                self._seen.touched.update(dict.fromkeys(concerned, change))
                self.changes.append(change)

    def add_possible_change(self, seq: int) -> None:
        """Note that files may have changed, and that the record does not say which."""
        self._content = None
        self._seen.possible_change = self._mark(seq, "")
        self.changes.append(self._seen.possible_change)

    def add_gap(self, seq: int, why: str, kinds: Iterable[Kind] = KINDS) -> None:
        """Note that the record lacks something. `why` ends the sentence "... pass, but"."""
        self._seen.gaps.update(dict.fromkeys(kinds, self._mark(seq, why)))

    def add_hint(self, seq: int, name: str, kinds: Sequence[Kind] = KINDS) -> None:
        """Note a script, a hook or a tool that is likely to run checks, and told nothing."""
        mark = self._mark(seq, f"the record does not show what {name} checked")
        self._seen.hints.update(dict.fromkeys(kinds, mark))
        self._doubt_failures(mark._replace(text=name), lambda c: c.kind in kinds)

    def set_content(self, content: str | None, checks: Sequence[Check]) -> None:
        """Note the working tree's content after the last call, which ran `checks`."""
        self._content = content
        if checks and content is None:  # They may have run on any.
            self._when_checked.clear()
        elif checks:
            then = self._seen.copy()
            kinds = {kind for check in checks for kind in (check.kind, *check.implies)}
            for kind in sorted(kinds):  # The order decides which is forgotten first.
                self._when_checked.pop((content, kind), None)
                self._when_checked[content, kind] = then
            while len(self._when_checked) > _KEPT_CONTENTS:
                del self._when_checked[next(iter(self._when_checked))]

    def assess(self, claim: Claim) -> Assessment:
        """Assess a claim. An edit that was undone, as to see a test fail, undoes no pass."""
        assessment = assess(claim, self._seen, self.declared)
        then = self._when_checked.get((self._content, claim.kind))
        if then and assessment.finding in UNSUPPORTED:
            earlier = assess(claim, then, self.declared)
            if earlier.finding == "supported":
                return earlier
        return assessment

    def standing_failures(self) -> list[Run]:
        """Return the runs that failed, unless their check may have passed since."""
        standing = []
        for failure in self._seen.failures:
            mark, check = failure.run
            then = self._when_checked.get((self._content, check.kind), self._seen)
            is_undone = all(other.run is not failure.run for other in then.failures)
            if not (failure.rerun or is_undone or is_later(self._seen.gaps.get(check.kind), mark)):
                standing.append(failure.run)
        return standing

    def last_changes(self) -> tuple[Occurrence | None, Occurrence | None]:
        """Return the newest change that was seen, and the newest that may have happened."""
        return self._seen.change, self._seen.possible_change

    def copy(self) -> "Evidence":
        """Return a copy for assessing claims. It lacks the earlier recoveries and changes."""
        other = Evidence()
        other.team = self.team
        other.declared = self.declared
        other._seen = self._seen.copy()
        other._clock = self._clock
        other._before_stash = self._before_stash and self._before_stash.copy()
        other._content = self._content
        other._when_checked = dict(self._when_checked)
        return other

    def _mark(self, seq: int, text: str) -> Occurrence:
        self._clock += 1
        return Occurrence(self._clock, seq, text)

    def _add_run(self, run: Run) -> None:
        self._seen.runs.append(run)
        self._end_run(-1, run)
        del self._seen.runs[:-_KEPT_RUNS]

    def _end_run(self, at: int, run: Run) -> None:
        """Put a run in its place, and raise, lift or doubt failures by its result."""
        seen = self._seen
        seen.runs[at] = run
        mark, check = run
        rerun = mark._replace(text=name_of(check))
        if check.result == "failed":
            later = (other for other in seen.runs if is_later(other.mark, mark))
            if not any(c.result == "passed" and includes(c, check) for _, c in later):
                self._add_failure(run)
        elif check.result == "passed":
            lifted = [
                failure
                for failure in seen.failures
                if is_later(mark, failure.run.mark) and includes(check, failure.run.check)
            ]
            seen.failures = [failure for failure in seen.failures if failure not in lifted]
            self.recoveries += [Recovery(failure, run) for failure in lifted]
            seen.failures = [_after_a_slip(failure, check, rerun) for failure in seen.failures]
            # A part that had failed too is likely to be what made the whole fail.
            may_be = may_be_alike if lifted and check.part else may_include
            self._doubt_failures(rerun, lambda failed: may_be(check, failed))
        elif check.doubt not in ("no-tests", "not-started"):
            self._doubt_failures(rerun, lambda failed: may_be_alike(check, failed))

    def _add_failure(self, run: Run) -> None:
        failures = self._seen.failures
        largest = run
        for same in [each for each in failures if is_same_check(each.run.check, run.check)]:
            failures.remove(same)
            largest = max(run, same.largest, key=lambda each: each.check.tests or 0)
        failures.append(Failure(run, largest))
        del failures[:-_KEPT_RUNS]

    def _doubt_failures(self, rerun: Occurrence, may_be: Callable[[Check], bool]) -> None:
        """A rerun that tells nothing counts only if files changed after the failure."""
        seen = self._seen
        for at, failure in enumerate(seen.failures):
            mark, check = failure.run
            if not failure.rerun and seen.has_changed_since(mark) and may_be(check):
                seen.failures[at] = failure._replace(rerun=rerun)

    def _add_unknown_command(self, seq: int, command: Command) -> None:
        """Note what a command may have checked that is not known for one kind of check."""
        words = command.words
        runners = runners_of(command, self.team)
        name = f"`{' '.join(words[:3])[:80]}`"
        looks_at_ci = words[:2] == ("gh", "run") or words[:3] == ("gh", "pr", "checks")
        if looks_at_ci or any(runner.kind is None for runner in runners):
            self.add_hint(seq, name)
        elif any(runner.kind == "build" and not runner.tool for runner in runners):
            self.add_hint(seq, name, ["types"])
        elif not runners and _could_be_a_check(command):
            self._seen.unknown = self._mark(seq, name)
            self._doubt_failures(self._seen.unknown, lambda _: True)

    def _follow_stash(self, command: Command) -> bool:
        """Forget what ran between `git stash` and `pop`: it was other code. True at the `pop`."""
        if command.words[:2] != ("git", "stash"):
            return False
        action = next((word for word in command.words[2:3] if not word.startswith("-")), "push")
        if action in ("push", "save"):
            self._before_stash = self._seen.copy()
        elif action in ("pop", "apply") and self._before_stash:
            self._before_stash.gaps = self._seen.gaps
            self._seen = self._before_stash
            self._before_stash = None
            return True
        return False

    def _infer_changes(self, seq: int, command: Command, cwd: str, top: str) -> None:
        writes = files_written(command)
        # Output that is sent to a file is a log, unless the command only prints what it is given.
        logs = () if command.program in _PRINT_THEIR_INPUT else command.outputs
        for written in writes.paths:
            path = resolve_path(posix_form(cwd), posix_form(written))
            has_suffix = "." in path.rpartition("/")[2][1:]
            if written in writes.removed and not (has_suffix or is_test(written)):
                if matters(path, top):
                    self.add_possible_change(seq)  # As often a built program or a tool's folder.
            elif written not in logs:
                self.add_changes(seq, [path], top)
        if writes.unknown and not logs:
            self.add_possible_change(seq)


def folder_of(command: Command, cwd: str, top: str) -> str:
    """Return the folder that a command ran in, from the top. One that is not known is the top."""
    folder = from_top(command.folder or ".", cwd, top)
    return "" if folder in (top, ".") or "$" in folder else folder


def _after_a_slip(failure: Failure, passed: Check, rerun: Occurrence) -> Failure:
    """A run in which no test is seen to fail may have had a wrong folder, flag or set-up."""
    failed = failure.run.check
    is_retried = failed.may_be_slip and not failed.name and is_one_language(passed, failed)
    return failure._replace(rerun=failure.rerun or rerun) if is_retried else failure


def _could_be_a_check(command: Command) -> bool:
    if command.program in ("git", "gh", "ledger") or not may_run_something(command):
        return False
    is_chore = command.arguments[:1] in (("install",), ("add",))
    return not (is_chore or "--version" in command.arguments)


def _writes_last(commands: Sequence[Command], checks: Sequence[Check]) -> bool:
    """Tell whether a line changes files that matter only after its last check."""
    last = checks[-1].position
    return not writes_code(commands[: last + 1]) and writes_code(commands[last + 1 :])


def writes_code(commands: Sequence[Command]) -> bool:
    """Tell whether commands write a file that matters, or files that they do not name."""
    writes = files_written(*commands)
    return writes.unknown or any(map(matters, writes.paths))
