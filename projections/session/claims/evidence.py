"""What a session has run and changed so far, kept small enough to judge any claim at once."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from loop_ledger.projections.session.checks import KINDS, Check, Kind, TeamChecks, find_checks
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.checks.summaries import kinds_summed_up, plain, summary_of
from loop_ledger.projections.session.claims.claim import Claim, Judgement
from loop_ledger.projections.session.claims.findings import Mark, Run, Seen, judge
from loop_ledger.projections.session.claims.paths import matters
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import names, within

_KEPT_RUNS = 64
_REWROTE = re.compile(r"\b[1-9]\d* (files? reformatted|fixed)|^Fixed [1-9]|^Fast-forward", re.M)
_LEFT_ALONE = re.compile(r"files? left unchanged|All checks passed|No fixes applied|up to date")
_SCRATCH = re.compile(r"(^|[/_.-])(tmp|temp|scratch|debug|repro)", re.I)
_HOOKED = re.compile(
    r"husky|lint-staged|lefthook|pre-(commit|push)|\.{5}(Passed|Failed)|^[$>] \w", re.M
)
_SHOW_LOGS = names("cat tail head grep rg sed wait")
_RUN_NOTHING = _SHOW_LOGS | names("cd echo printf ls find wc sort awk jq diff sleep rm mkdir true")


class Evidence:
    """Feed it a session's calls in the order in which they happened, a subagent's included."""

    def __init__(self, team: TeamChecks = ()) -> None:
        self._team = team
        self._seen = Seen()
        self._clock = 0
        self._before_stash: Seen | None = None

    def ran(
        self,
        seq: int,
        text: str,
        exit_code: int | None,
        output: str | None,
        *,
        changed: Sequence[str] | None = None,
        cwd: str = "",
        top: str = "",
        finished: bool = True,
    ) -> list[Check]:
        """Take note of a shell call, and return its checks.

        `changed` is what git saw change during the call. If it is None, changes are inferred from
        the commands, whose paths start at `cwd`. `top` is the project's folder, by default `cwd`.
        """
        line = read_line(text)
        checks = find_checks(text, exit_code, output, self._team, finished=finished)
        if line.unread:
            self.missed(seq, "a command could not be read")
        # Git does not say when in the call files changed: before its checks, unless the line tells.
        late = bool(changed and checks) and _writes_last(line.commands, checks)
        if changed and not late:
            self.changed(seq, changed)
        if output and not checks and any(c.program in _SHOW_LOGS for c in line.commands):
            self.read(output)
        if output and not checks:
            self._note_unknown_runner(seq, line.commands, output)
        for at, command in enumerate(line.commands):
            if self._follow_stash(command):
                continue
            if changed is None:
                self._infer_changes(seq, command, output or "", cwd, top or cwd)
            own = [check for check in checks if check.position == at]
            self._note_script(seq, command, own)
            for check in own:
                self._seen.runs.append(Run(self._mark(seq, check.command), check))
        del self._seen.runs[:-_KEPT_RUNS]
        if changed and late:
            self.changed(seq, changed)
        return checks

    def ended(self, started_seq: int, seq: int, checks: Sequence[Check]) -> None:
        """A background call's checks have their results. They count from when it started."""
        results = {(check.position, check.kind): check for check in checks}
        for at, run in enumerate(self._seen.runs):
            check = results.get((run.check.position, run.check.kind))
            if run.mark.seq == started_seq and check and run.check.result == "unknown":
                self._seen.runs[at] = Run(run.mark._replace(seq=seq), check)

    def read(self, text: str) -> None:
        """The agent read a log, which may end a run whose result was not known."""
        runs = self._seen.runs
        for at in {run.check.kind: at for at, run in enumerate(runs)}.values():
            mark, check = runs[at]
            if check.doubt in ("hidden", "unfinished"):
                summary = summary_of(check.kind, check.tool, plain(text))
                if summary and summary.said != "no-tests":
                    runs[at] = Run(mark, replace(check, result=summary.said, doubt=None))

    def changed(self, seq: int, paths: Iterable[str] | None, top: str = "") -> None:
        """Files changed. None: some may have, and the record does not say which."""
        if paths is None:
            self._seen.possible_change = self._mark(seq, "")
        elif path := next((path for path in paths if matters(path, top)), None):
            self._seen.change = self._mark(seq, path.removeprefix(f"{top}/") if top else path)

    def missed(self, seq: int, why: str, kinds: Iterable[Kind] = KINDS) -> None:
        """Something may have run checks unseen. `why` ends the sentence "... cannot be judged:"."""
        self._seen.gaps.update(dict.fromkeys(kinds, self._mark(seq, why)))

    def judge(self, claim: Claim) -> Judgement:
        return judge(claim, self._seen)

    def _mark(self, seq: int, text: str) -> Mark:
        self._clock += 1
        return Mark(self._clock, seq, text)

    def _follow_stash(self, command: Command) -> bool:
        """Runs between `git stash` and `pop` were of other code, and the pair changes nothing."""
        if command.words[:2] != ("git", "stash"):
            return False
        action = next((word for word in command.words[2:3] if not word.startswith("-")), "push")
        if action in ("push", "save"):
            self._before_stash = replace(self._seen, runs=list(self._seen.runs))
        elif action in ("pop", "apply") and self._before_stash:
            self._seen, self._before_stash = self._before_stash, None
            return True
        return False

    def _infer_changes(self, seq: int, command: Command, output: str, cwd: str, top: str) -> None:
        writes = files_written(command)
        # Output that is sent to a file is a log, unless the command only prints what it is given.
        logs = (
            ()
            if command.program in ("cat", "echo", "printf", "sed", "awk", "jq")
            else command.outputs
        )
        paths = [
            within(cwd, path)
            for path in writes.paths
            if path not in logs and not (path in writes.removed and _SCRATCH.search(path))
        ]
        self.changed(seq, paths, top)
        if not writes.unknown or logs:
            return
        if _REWROTE.search(output):
            self._seen.change = self._mark(seq, "files")
        elif not _LEFT_ALONE.search(output):
            self.changed(seq, None)

    def _note_unknown_runner(self, seq: int, commands: Sequence[Command], output: str) -> None:
        """A git hook, or a program that is not known, may run checks too."""
        for command in commands:
            is_git = command.program == "git"
            if is_git and command.arguments[:1] not in (("commit",), ("push",)):
                continue
            if command.program not in _RUN_NOTHING:
                kinds = KINDS if is_git and _HOOKED.search(output) else kinds_summed_up(output)
                self._note_gap(seq, command, kinds)
                return

    def _note_gap(self, seq: int, command: Command, kinds: Iterable[Kind]) -> None:
        name = " ".join(command.words[:2])[:80]
        self.missed(seq, f"the record does not show what `{name}` checked", kinds)

    def _note_script(self, seq: int, command: Command, checks: list[Check]) -> None:
        kinds = {kind for runner in runners_of(command, self._team) for kind in runner.may_run}
        start = command.words[:3]
        if start[:2] == ("gh", "run") or start == ("gh", "pr", "checks"):
            kinds = set(KINDS)
        if kinds := kinds - {check.kind for check in checks}:
            self._note_gap(seq, command, kinds)


def _writes_last(commands: Sequence[Command], checks: list[Check]) -> bool:
    last = checks[-1].position
    before, after = files_written(*commands[: last + 1]), files_written(*commands[last + 1 :])
    if before.unknown or any(map(matters, before.paths)):
        return False
    return after.unknown or any(map(matters, after.paths))
