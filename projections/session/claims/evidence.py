"""What a session has run and changed so far, kept small enough to judge any claim at once."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from loop_ledger.projections.session.checks import KINDS, Check, Kind, TeamChecks
from loop_ledger.projections.session.checks.runners import TOOLS, runners_of
from loop_ledger.projections.session.checks.summaries import kinds_summed_up, plain, summary_of
from loop_ledger.projections.session.claims.claim import UNSUPPORTED, Claim, Judgement
from loop_ledger.projections.session.claims.findings import Mark, Run, Seen, judge
from loop_ledger.projections.session.claims.outputs import Shown, read_output
from loop_ledger.projections.session.claims.paths import matters, posix_form, sort_of
from loop_ledger.projections.session.shell import Command, files_written, read_line
from loop_ledger.projections.session.shell.command import within

_KEPT_RUNS = 64
_KEPT_CONTENTS = 32
_SCRATCH = re.compile(r"(^|[/_.-])(tmp|temp|scratch|debug|repro|probe)(?![a-z])", re.I)
# Likely to be gone again, or to be the agent's notes.
_THROWAWAY = re.compile(
    r"(^|[/_.-])((tmp|scratch|repro)(?![a-z])[^/]*|(status|progress|todos?|plan)\.(ya?ml|json))$",
    re.I,
)
_RECURSIVE = re.compile(r"-\w*[rR]|--recursive")


class Evidence:
    """Feed it a session's calls in the order in which they happened, a subagent's included."""

    def __init__(self, team: TeamChecks = ()) -> None:
        self.team = team
        self._seen = Seen()
        self._clock = 0
        self._before_stash: Seen | None = None
        self._content: str | None = None  # Of the working tree now, if git has told it.
        self._when_checked: dict[tuple[str | None, Kind], Seen] = {}  # By content.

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
        """Take note of a shell call whose output is at hand, and return its checks."""
        shown = read_output(text, exit_code, output, self.team, finished=finished)
        self.saw(seq, text, shown, changed=changed, cwd=cwd, top=top)
        return list(shown.checks)

    def saw(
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
        """Take note of a shell call, or of only its first `until` commands.

        `changed` is what git saw change during the call. If it is None, changes are inferred from
        the commands, whose paths start at `cwd`. `top` is the project's folder, by default `cwd`.
        """
        line, checks = read_line(text), shown.checks
        if checks:
            self._content = None  # Until git tells what they ran on.
        if line.unread:
            self.missed(seq, "a command could not be read")
        # Git does not say when in the call files changed: before its checks, unless the line tells.
        late = bool(changed and checks) and _writes_last(line.commands, checks)
        if changed and not late:
            self.changed(seq, changed)
        if shown.log:
            self.read(shown.log)
        if shown.summed_up:
            self._note_gap(seq, shown.runner, shown.summed_up)
        for at, command in enumerate(line.commands[:until]):
            if self._follow_stash(command):
                continue
            if changed is None:
                self._infer_changes(seq, command, shown, cwd, top or cwd)
            own = [check for check in checks if check.position == at]
            self._note_script(seq, command, own)
            for check in own:
                if check.doubt == "untold" and not check.implies:
                    self._note_gap(seq, check.command, _implied_by(check))
                self._seen.runs.append(Run(self._mark(seq, check.command), check))
        del self._seen.runs[:-_KEPT_RUNS]
        if changed and late:
            self.changed(seq, changed)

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
            if check.kind == "tests" and not check.tool:  # Such a script may lint as well.
                others = (kind for kind in kinds_summed_up(text) if kind != "tests")
                self._note_gap(mark.seq, check.command, others)
            if check.doubt in ("hidden", "unfinished"):
                summary = summary_of(check.kind, check.tool, plain(text))
                if summary and summary.said != "no-tests":
                    implies = _implied_by(check) if summary.said == "passed" else ()
                    told = replace(check, result=summary.said, doubt=None, implies=implies)
                    runs[at] = Run(mark, replace(told, passed_tests=summary.passed_tests))

    def changed(self, seq: int, paths: Iterable[str] | None, top: str = "") -> None:
        """Files changed. None: some may have, and the record does not say which."""
        if paths is None:
            self._content = None
            self._seen.possible_change = self._mark(seq, "")
            return
        inside = [p.removeprefix(f"{top}/") if top else p for p in paths if matters(p, top)]
        for path in reversed(inside):  # The first is named.
            self._note_change(seq, path)

    def left(self, content: str | None, checks: Sequence[Check]) -> None:
        """The last call, which ran `checks`, left the working tree with this content."""
        self._content = content
        if checks and content is None:  # They may have run on any.
            self._when_checked.clear()
        elif checks:
            then = _copied(self._seen)
            for kind in {kind for check in checks for kind in (check.kind, *check.implies)}:
                self._when_checked.pop((content, kind), None)
                self._when_checked[content, kind] = then
            while len(self._when_checked) > _KEPT_CONTENTS:
                del self._when_checked[next(iter(self._when_checked))]

    def missed(self, seq: int, why: str, kinds: Iterable[Kind] = KINDS) -> None:
        """Something may have run checks unseen. `why` ends the sentence "... cannot be judged:"."""
        self._seen.gaps.update(dict.fromkeys(kinds, self._mark(seq, why)))

    def judge(self, claim: Claim) -> Judgement:
        """An edit that was undone, as to see a test fail without its fix, undoes no pass."""
        judged = judge(claim, self._seen)
        then = self._when_checked.get((self._content, claim.kind))
        if then and judged.finding in UNSUPPORTED:
            earlier = judge(claim, then)
            return earlier if earlier.finding == "supported" else judged
        return judged

    def last_changes(self) -> tuple[Mark | None, Mark | None]:
        """The newest that was seen, and the newest that may have happened."""
        return self._seen.change, self._seen.possible_change

    def copy(self) -> "Evidence":
        """For trying something out: what it is told stays with it."""
        other = Evidence(self.team)
        other._seen, other._clock = _copied(self._seen), self._clock
        other._before_stash = self._before_stash and _copied(self._before_stash)
        other._content, other._when_checked = self._content, dict(self._when_checked)
        return other

    def _mark(self, seq: int, text: str) -> Mark:
        self._clock += 1
        return Mark(self._clock, seq, text)

    def _note_change(self, seq: int, path: str) -> None:
        self._content = None
        if _THROWAWAY.search(path):
            self._seen.possible_change = self._mark(seq, "")
        else:
            self._seen.change = self._seen.changes[sort_of(path)] = self._mark(seq, path)

    def _follow_stash(self, command: Command) -> bool:
        """Runs between `git stash` and `pop` were of other code, and the pair changes nothing."""
        if command.words[:2] != ("git", "stash"):
            return False
        action = next((word for word in command.words[2:3] if not word.startswith("-")), "push")
        if action in ("push", "save"):
            self._before_stash = _copied(self._seen)
        elif action in ("pop", "apply") and self._before_stash:
            self._before_stash.gaps = self._seen.gaps
            self._seen, self._before_stash = self._before_stash, None
            return True
        return False

    def _infer_changes(self, seq: int, command: Command, shown: Shown, cwd: str, top: str) -> None:
        writes = files_written(command)
        # Output that is sent to a file is a log, unless the command only prints what it is given.
        logs = (
            ()
            if command.program in ("cat", "echo", "printf", "sed", "awk", "jq")
            else command.outputs
        )
        paths = [
            within(posix_form(cwd), posix_form(path))
            for path in writes.paths
            if path not in logs and not (path in writes.removed and _is_leftover(path, command))
        ]
        self.changed(seq, paths, top)
        if not writes.unknown or logs:
            return
        if shown.rewrote:
            self._note_change(seq, "files")
        elif shown.rewrote is None:
            self.changed(seq, None)

    def _note_gap(self, seq: int, name: str, kinds: Iterable[Kind]) -> None:
        self.missed(seq, f"the record does not show what `{name[:80]}` checked", kinds)

    def _note_script(self, seq: int, command: Command, checks: list[Check]) -> None:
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
            self._note_gap(seq, " ".join(command.words[:2]), kinds)


def _is_leftover(path: str, removal: Command) -> bool:
    """A scratch file, a tool's dot folder, or a program that was built: a file with no suffix."""
    name = path.rpartition("/")[2]
    is_file = removal.program == "rm" and not any(map(_RECURSIVE.match, removal.arguments))
    if _SCRATCH.search(path):
        return True
    if is_file:
        return name.islower() and not {".", "*"} & {*name}
    return removal.program == "rm" and name.startswith(".") and name[1:].isalpha()


def _implied_by(check: Check) -> tuple[Kind, ...]:
    return TOOLS[check.tool].implies if check.tool in TOOLS else ()


def _copied(seen: Seen) -> Seen:
    return replace(seen, runs=list(seen.runs), gaps=dict(seen.gaps), changes=dict(seen.changes))


def _writes_last(commands: Sequence[Command], checks: Sequence[Check]) -> bool:
    last = checks[-1].position
    before, after = files_written(*commands[: last + 1]), files_written(*commands[last + 1 :])
    if before.unknown or any(map(matters, before.paths)):
        return False
    return after.unknown or any(map(matters, after.paths))
