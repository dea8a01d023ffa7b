"""Keeps what a session has run and changed so far, and assesses a claim against that.

The newest run that the claim could mean decides.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Final, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.checks import KINDS, Check, Kind, TeamChecks
from loop_ledger.projections.session.checks.outputs import Shown
from loop_ledger.projections.session.checks.runners import FORMATTERS, TOOLS, runners_of
from loop_ledger.projections.session.checks.summaries import kinds_summed_up, plain_text, summary_of
from loop_ledger.projections.session.claims.claim import Claim
from loop_ledger.projections.session.paths import FileType, file_type, matters, posix_form
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import resolve_path

Finding = Literal["supported", "contradicted", "stale", "unchecked", "unobserved"]
UNSUPPORTED: Final = ("contradicted", "stale", "unchecked")

_KEPT_RUNS = 64
_KEPT_CONTENTS = 32
_SCRATCH = re.compile(r"(^|[/_.-])(tmp|temp|scratch|debug|repro|probe)(?![a-z])", re.I)
# Likely to be gone again, or to be the agent's notes.
_THROWAWAY = re.compile(
    r"(^|[/_.-])((tmp|scratch|repro)(?![a-z])[^/]*|(status|progress|todos?|plan)\.(ya?ml|json))$",
    re.I,
)
_RECURSIVE = re.compile(r"-\w*[rR]|--recursive")
_PRINT_THEIR_INPUT = ("cat", "echo", "printf", "sed", "awk", "jq")

_CLAIMED = {
    "tests": "the tests pass",
    "lint": "lint passes",
    "types": "the types check",
    "build": "the build passes",
}
_NAMES = {
    "tests": "the tests",
    "lint": "the linter",
    "types": "the type checker",
    "build": "the build",
}
_DOUBTS = {
    "hidden": "had its exit status hidden, and its output does not tell",
    "no-tests": "ran no tests",
    "unfinished": "was not seen to end",
    "not-started": "could not start",
}
_LONGEST_QUOTE = 120
_PICKS_FEW = re.compile(r"\w\.[a-z]{1,4}\b(?!/)|::| (-k|-t|-g|-run|--grep|--filter|--tests?)\b|=")
_LEAVES_OUT = re.compile(r"\b(existing|other|original) (\w+ )?tests\b")


class Assessment(msgspec.Struct, frozen=True):
    """What the record makes of a claim."""

    finding: Finding
    claimed: str  # As in "the tests pass".
    seen: str  # As in "`pytest` (#3) failed".
    evidence: tuple[int, ...] = ()  # The run that decides, then the change or run that undoes it.
    advice: str = ""  # What the agent should do about an unsupported claim.

    @property
    def message(self) -> str:
        joint = "and" if self.finding == "supported" else "but"
        return f"the reply says that {self.claimed}, {joint} {self.seen}"


class Occurrence(NamedTuple):
    """When a run, a change or a gap came, and its command, path or reason."""

    order: int  # `seq` is not always the order in which things happened.
    seq: int
    text: str


class _MarkedCheck(NamedTuple):
    mark: Occurrence
    check: Check


class _Seen(msgspec.Struct):
    """The newest runs, changes and gaps. It stays small, however long the session."""

    runs: list[_MarkedCheck] = []
    change: Occurrence | None = None
    possible_change: Occurrence | None = None
    changes: dict[FileType, Occurrence] = {}
    gaps: dict[Kind, Occurrence] = {}  # Where a check of that kind may have run unseen.

    def copy(self) -> "_Seen":
        return replace(self, runs=list(self.runs), gaps=dict(self.gaps), changes=dict(self.changes))


class Evidence:
    """What a session has run and changed. Add its calls as they happened, a subagent's included."""

    def __init__(self, team: TeamChecks = ()) -> None:
        self.team = team
        self._seen = _Seen()
        self._clock = 0
        self._before_stash: _Seen | None = None
        self._content: str | None = None  # Of the working tree now, if git has told it.
        self._when_checked: dict[tuple[str | None, Kind], _Seen] = {}  # By content.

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
        if checks:
            self._content = None  # Until git tells what they ran on.
        if line.unread:
            self.add_gap(seq, "a command could not be read")
        # Git does not say when in the call files changed: before its checks, unless the line tells.
        changes_last = bool(changed and checks) and _writes_last(line.commands, checks)
        if changed and not changes_last:
            self.add_changes(seq, changed)
        if shown.log:
            self.add_log(shown.log)
        if shown.summed_up:
            self._add_unclear_command(seq, shown.runner, shown.summed_up)
        for at, command in enumerate(line.commands[:until]):
            if self._follow_stash(command):
                continue
            if changed is None:
                self._infer_changes(seq, command, shown, cwd, top or cwd)
            own = [check for check in checks if check.position == at]
            self._add_script_gaps(seq, command, own)
            for check in own:
                if check.doubt == "untold" and not check.implies:
                    self._add_unclear_command(seq, check.command, _implied_by(check))
                self._seen.runs.append(_MarkedCheck(self._mark(seq, check.command), check))
        del self._seen.runs[:-_KEPT_RUNS]
        if changed and changes_last:
            self.add_changes(seq, changed)

    def add_background_results(self, started_seq: int, seq: int, checks: Sequence[Check]) -> None:
        """Give a background call's checks their results. They count from when it started."""
        results = {(check.position, check.kind): check for check in checks}
        for at, run in enumerate(self._seen.runs):
            check = results.get((run.check.position, run.check.kind))
            if run.mark.seq == started_seq and check and run.check.result == "unknown":
                self._seen.runs[at] = _MarkedCheck(run.mark._replace(seq=seq), check)

    def add_log(self, text: str) -> None:
        """Add a log that the agent read, which may end a run whose result was not known."""
        runs = self._seen.runs
        for at in {run.check.kind: at for at, run in enumerate(runs)}.values():
            mark, check = runs[at]
            if check.kind == "tests" and not check.tool:  # Such a script may lint as well.
                others = (kind for kind in kinds_summed_up(text) if kind != "tests")
                self._add_unclear_command(mark.seq, check.command, others)
            if check.doubt in ("hidden", "unfinished"):
                summary = summary_of(check.kind, check.tool, plain_text(text))
                if summary and summary.said != "no-tests":
                    implies = _implied_by(check) if summary.said == "passed" else ()
                    told = replace(check, result=summary.said, doubt=None, implies=implies)
                    runs[at] = _MarkedCheck(mark, replace(told, passed_tests=summary.passed_tests))

    def add_changes(self, seq: int, paths: Iterable[str], top: str = "") -> None:
        inside = [p.removeprefix(f"{top}/") if top else p for p in paths if matters(p, top)]
        for path in reversed(inside):  # The first is named.
            self._add_change(seq, path)

    def add_possible_change(self, seq: int) -> None:
        """Note that files may have changed, and that the record does not say which."""
        self._content = None
        self._seen.possible_change = self._mark(seq, "")

    def add_gap(self, seq: int, why: str, kinds: Iterable[Kind] = KINDS) -> None:
        """Note that checks may have run unseen. `why` ends the sentence "... pass, but"."""
        self._seen.gaps.update(dict.fromkeys(kinds, self._mark(seq, why)))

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
        assessment = _assess(claim, self._seen)
        then = self._when_checked.get((self._content, claim.kind))
        if then and assessment.finding in UNSUPPORTED:
            earlier = _assess(claim, then)
            if earlier.finding == "supported":
                return earlier
        return assessment

    def last_changes(self) -> tuple[Occurrence | None, Occurrence | None]:
        """Return the newest change that was seen, and the newest that may have happened."""
        return self._seen.change, self._seen.possible_change

    def copy(self) -> "Evidence":
        other = Evidence(self.team)
        other._seen = self._seen.copy()
        other._clock = self._clock
        other._before_stash = self._before_stash and self._before_stash.copy()
        other._content = self._content
        other._when_checked = dict(self._when_checked)
        return other

    def _mark(self, seq: int, text: str) -> Occurrence:
        self._clock += 1
        return Occurrence(self._clock, seq, text)

    def _add_change(self, seq: int, path: str) -> None:
        if _THROWAWAY.search(path):
            self.add_possible_change(seq)
            return
        self._content = None
        self._seen.change = self._mark(seq, path)
        self._seen.changes[file_type(path)] = self._seen.change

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

    def _infer_changes(self, seq: int, command: Command, shown: Shown, cwd: str, top: str) -> None:
        writes = files_written(command)
        # Output that is sent to a file is a log, unless the command only prints what it is given.
        logs = () if command.program in _PRINT_THEIR_INPUT else command.outputs
        paths = [
            resolve_path(posix_form(cwd), posix_form(path))
            for path in writes.paths
            if path not in logs and not (path in writes.removed and _is_leftover(path, command))
        ]
        self.add_changes(seq, paths, top)
        if not writes.unknown or logs:
            return
        if shown.rewrote:
            self._add_change(seq, "files")
        elif shown.rewrote is None:
            self.add_possible_change(seq)

    def _add_unclear_command(self, seq: int, name: str, kinds: Iterable[Kind]) -> None:
        self.add_gap(seq, f"the record does not show what `{name[:80]}` checked", kinds)

    def _add_script_gaps(self, seq: int, command: Command, checks: list[Check]) -> None:
        """Note the kinds of check that a script, or a look at CI, may have shown the agent."""
        kinds = {kind for runner in runners_of(command, self.team) for kind in runner.may_run}
        if checks and all(check.doubt == "hidden" for check in checks):
            kinds = set()  # It showed the agent nothing either.
        elif any(check.result == "failed" for check in checks):  # It mends no other failure.
            newest = {run.check.kind: run for run in self._seen.runs}.values()
            since = self._seen.change.order if self._seen.change else 0
            kinds -= {c.kind for mark, c in newest if c.result == "failed" and mark.order > since}
        start = command.words[:3]
        if start[:2] == ("gh", "run") or start == ("gh", "pr", "checks"):
            kinds = set(KINDS)
        if kinds := kinds - {check.kind for check in checks}:
            self._add_unclear_command(seq, " ".join(command.words[:2]), kinds)


def _is_leftover(path: str, removal: Command) -> bool:
    """Tell whether a removed path is a scratch file, a tool's dot folder or a built program."""
    name = path.rpartition("/")[2]
    is_file = removal.program == "rm" and not any(map(_RECURSIVE.match, removal.arguments))
    if _SCRATCH.search(path):
        return True
    if is_file:
        return name.islower() and not {".", "*"} & {*name}
    return removal.program == "rm" and name.startswith(".") and name[1:].isalpha()


def _implied_by(check: Check) -> tuple[Kind, ...]:
    return TOOLS[check.tool].implies if check.tool in TOOLS else ()


def _writes_last(commands: Sequence[Command], checks: Sequence[Check]) -> bool:
    """Tell whether a line changes files that matter only after its last check."""
    last = checks[-1].position
    return not writes_code(commands[: last + 1]) and writes_code(commands[last + 1 :])


def writes_code(commands: Sequence[Command]) -> bool:
    """Tell whether commands write a file that matters, or files that they do not name."""
    writes = files_written(*commands)
    return writes.unknown or any(map(matters, writes.paths))


class _Outcome(NamedTuple):
    finding: Finding
    seen: str
    marks: tuple[Occurrence, ...] = ()
    rerun: str = ""


def _assess(claim: Claim, seen: _Seen) -> Assessment:
    outcome = _outcome(claim, _runs_meant(claim, seen.runs), seen)
    gap = seen.gaps.get(claim.kind)
    if gap and outcome.finding in UNSUPPORTED and all(gap.order > m.order for m in outcome.marks):
        outcome = _Outcome("unobserved", gap.text, (gap,))
    advice = ""
    if outcome.finding in UNSUPPORTED:
        what = f"`{_short(outcome.rerun)}`" if outcome.rerun else _NAMES[claim.kind]
        advice = f"Run {what} so that its exit status shows, and report what it says."
    claimed = "the checks pass" if claim.vague else _CLAIMED[claim.kind]
    seqs = tuple(dict.fromkeys(mark.seq for mark in outcome.marks))
    return Assessment(outcome.finding, claimed, outcome.seen, seqs, advice)


def _runs_meant(claim: Claim, runs: list[_MarkedCheck]) -> list[_MarkedCheck]:
    """Return the runs that the claim could be about, oldest first."""
    if claim.vague:
        return [
            run for run in runs if run.mark.seq == runs[-1].mark.seq or run.check.kind == "tests"
        ]
    meant = []
    for mark, check in runs:
        if check.kind == claim.kind:
            meant.append(_MarkedCheck(mark, check))
        elif claim.kind in check.implies:
            meant.append(_MarkedCheck(mark, replace(check, result="passed")))
    if claim.tool and any(claim.tool in run.check.tool for run in meant):
        meant = [run for run in meant if _may_be_of(claim, run.check)]
    if claim.tool in FORMATTERS:
        return meant
    return [run for run in meant if run.check.tool not in FORMATTERS] or meant


def _may_be_of(claim: Claim, check: Check) -> bool:
    """Tell whether a run may be of the tool that is named. `go test` bears out `go build`."""
    is_implied = check.kind != claim.kind and check.tool.startswith(claim.tool.split()[0])
    return claim.tool in check.tool or not check.tool or is_implied


def _outcome(claim: Claim, runs: list[_MarkedCheck], seen: _Seen) -> _Outcome:
    if not runs:
        return _Outcome("unchecked", f"no run of {_NAMES[claim.kind]} was seen")
    run = _deciding_run(claim, runs, seen)
    mark, check = run
    ran = f"`{_short(check.command)}` (#{mark.seq})"
    if check.result == "failed":
        if _may_leave_out_the_failure(claim, check):
            return _Outcome("unobserved", f"{ran} failed, perhaps only in other parts", (mark,))
        return _Outcome("contradicted", f"{ran} failed", (mark,), check.command)
    if check.result == "unknown":
        # With `| grep name`, silence may well show that a part is sound.
        may_be_sound = claim.part and check.doubt == "hidden" and check.kind != "tests"
        if check.doubt in _DOUBTS and not may_be_sound:
            return _Outcome("unchecked", f"{ran} {_DOUBTS[check.doubt]}", (mark,), check.command)
        return _Outcome("unobserved", f"the record does not show how {ran} ended", (mark,))
    if whole := _failed_whole_run(claim, run, runs):
        failed = f"`{_short(whole.check.command)}` (#{whole.mark.seq}) failed"
        saw = f"{failed}, and only a part, {ran}, passed afterwards"
        return _Outcome("contradicted", saw, (whole.mark, mark), whole.check.command)
    if seen.change and seen.change.order > mark.order:
        bearing = [
            change
            for changed_type, change in seen.changes.items()
            if change.order > mark.order and changed_type.bears_on(claim.kind, check.tool)
        ]
        change = max(bearing, default=seen.change)
        saw = f"{_short(change.text)} changed (#{change.seq}) after {ran} passed"
        if bearing:
            return _Outcome("stale", saw, (mark, change), check.command)
        return _Outcome("unobserved", f"{saw}, and may not bear on it", (mark, change))
    if seen.possible_change and seen.possible_change.order > mark.order:
        saw = f"files may have changed (#{seen.possible_change.seq}) after {ran} passed"
        return _Outcome("unobserved", saw, (mark, seen.possible_change))
    return _Outcome("supported", f"{ran} passed", (mark,))


def _may_leave_out_the_failure(claim: Claim, failed: Check) -> bool:
    """A folder of tests may fail in another file than the one that the claim is about."""
    if claim.count and claim.count == failed.passed_tests and _LEAVES_OUT.search(claim.text):
        return True
    if not (claim.part and failed.part):
        return claim.part
    is_named = len(claim.qualifier) > 2 and claim.qualifier in failed.command
    return not (is_named or _PICKS_FEW.search(failed.command))


def _deciding_run(claim: Claim, runs: list[_MarkedCheck], seen: _Seen) -> _MarkedCheck:
    newest = runs[-1]
    # With no change between them, runs are of the same code.
    since = seen.change.order if seen.change else 0
    current = [run for run in runs if run.mark.order > since]
    passed = [run for run in current if run.check.result == "passed"]
    for run in reversed(passed):
        counted = claim.count is not None and claim.count == run.check.passed_tests
        if run.check.command != newest.check.command and (counted or claim.part):
            return run
    if newest.check.result == "unknown":  # A mistyped run, or one through `grep`, undoes no pass.
        known = [run for run in current if run.check.result != "unknown"]
        is_second_look = known and newest.check.doubt != "unfinished"
        return known[-1] if is_second_look and known[-1].check.result == "passed" else newest
    together = {run.check.command: run for run in runs if run.mark.seq == newest.mark.seq}
    return next((run for run in together.values() if run.check.result == "failed"), newest)


def _failed_whole_run(
    claim: Claim, passed: _MarkedCheck, runs: list[_MarkedCheck]
) -> _MarkedCheck | None:
    """Return the failed run of everything that a pass of only a part leaves standing."""
    counted = claim.count is not None and claim.count == passed.check.passed_tests
    named = claim.qualifier == "unit" and "unit" in passed.check.command
    if not passed.check.part or claim.part or counted or named:
        return None
    for run in reversed(runs):
        check = run.check
        alike = check.tool == passed.check.tool or not check.tool or not passed.check.tool
        if (
            not check.part
            and check.kind == passed.check.kind
            and alike
            and check.result != "unknown"
        ):
            # Who names a linter, and not the script that failed, speaks of that linter's run.
            is_other = claim.kind == "lint" and claim.tool and not check.tool
            return run if check.result == "failed" and not is_other else None
    return None


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_QUOTE else f"{text[: _LONGEST_QUOTE - 1]}…"
