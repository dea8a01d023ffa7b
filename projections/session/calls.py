"""Follows a session's calls: joins requests to results, and tells the evidence what they did."""

import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ledger.vocabulary.worktree import Git
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.authorship import written_by
from loop_ledger.projections.session.checks import KINDS, Check, Kind, find_checks, result_of
from loop_ledger.projections.session.checks.outputs import Shown, read_output
from loop_ledger.projections.session.checks.results import Grade
from loop_ledger.projections.session.claims import Evidence
from loop_ledger.projections.session.claims.evidence import folder_of
from loop_ledger.projections.session.facts import whole_mark
from loop_ledger.projections.session.paths import from_top, is_test_or_setting, matters
from loop_ledger.projections.session.shell import Command, Pattern, files_written, read_line
from loop_ledger.projections.session.shell.command import word_set
from loop_ledger.projections.session.state import (
    Call,
    Session,
    SessionCommit,
    exit_code_of,
    is_mcp_tool,
)
from loop_ledger.projections.session.timeline import Item

_DELEGATES = re.compile(r"^(Agent|Task|task|invoke_agent|delegate_to_agent)$|spawn_agent$")
_MAY_RUN = re.compile(
    r"test|lint|build|compile|check|diagnos|problems|exec|run|shell|bash|command|terminal|repl\b"
    r"|stdin",
    re.I,
)
_MAY_WRITE = re.compile(r"write|edit|replace|patch|insert|rename|delete", re.I)
_BACKGROUND_TOOLS = word_set("BashOutput KillShell KillBash read_bash stop_bash list_bash")
_ONLY_LOOK = word_set(
    "cat head tail less nl wc sort uniq cut tr grep egrep rg ls find tree stat file du pwd cd echo "
    "printf sleep true which date diff jq sed awk env ps wait test ledger gh"
)
_GIT_LEAVES_FILES = word_set(
    "status diff log show branch rev-parse remote blame grep ls-files add push fetch config tag"
)
_FILE_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_MOST_OPEN = 256  # Denied calls stay open for ever.


class CallTracker:
    """Adds calls to a session. `on_result` hears of each that ran, before the evidence does."""

    def __init__(
        self, session: Session, evidence: Evidence, on_result: Callable[[Call], None]
    ) -> None:
        self.unread: list[int] = []  # Shell calls whose command cannot be read.
        self.is_created: dict[str, bool] = {}  # For each test or setting that the session changed.
        self.has_changed_project = False
        self.mentions = Mentions()
        self._session = session
        self._evidence = evidence
        self._on_result = on_result
        self._open: list[tuple[notes.Asked, Call]] = []
        self._running: dict[tuple[str, str | None], Call] = {}  # By call id, and by task id.
        self._contents: dict[str | None, str] = {}  # Of each working tree, when last seen.
        self._by_pattern: dict[str, tuple[int, list[Call]]] = {}  # And how many calls were read.
        self._last_caller: Call | None = None  # Of `ledger check`.
        self._shas: set[str] = set()
        # Since the newest run of each kind: what may have run or changed, and has not said so.
        self._unaccounted: dict[Kind, list[Call]] = {kind: [] for kind in KINDS}
        self._delegated: Call | None = None  # Until a subagent's call is seen.
        self._hinted: tuple[Kind, ...] = ()  # What else the newest shell call may have checked.

    def add_request(self, item: Item, note: notes.RequestNote) -> None:
        call = self._start(item, note)
        call.request_seq = call.seq
        call.git_before = note.git
        if self._note_content(note.git) and not any(c.git_before for _, c in self._open[-8:]):
            self._evidence.add_possible_change(call.seq)  # By a person, or by another agent.
        self._open.append((note.asked, call))
        if len(self._open) > _MOST_OPEN:
            del self._open[0]
        if call.kind != "read":
            for calls in self._unaccounted.values():
                calls.append(call)

    def add_result(self, item: Item, note: notes.ResultNote) -> None:
        call = self._pop_request(note) or self._start(item, note)
        seq = item.event.seq
        for calls in self._unaccounted.values():
            if calls and calls[-1] is call:
                calls.pop()
        if not call.command and not call.paths:  # Only the transcript's result may have them.
            call.command = note.asked.command
            call.is_cut = note.asked.is_cut
            call.paths = note.asked.paths
            self.mentions.add(call)
        _end(call, item, note)
        call.background = note.background
        call.git = note.git
        call.tail = note.tail
        call.ran = note.ran
        call.landed = note.landed
        call.never_started = note.never_started
        call.matched_in = note.matched_in
        if call.outcome == "unknown":
            self._running["call", note.asked.call_id] = call
            self._running["task", note.task_id] = call
        if call.outcome == "denied":
            return
        call.changed = _files_changed(call, self._session.top)
        call.written = written_by(call, may_commit=_may_commit(call))
        if any(path[:1] not in "/~" for path in call.changed):
            self.has_changed_project = True
        for path in filter(is_test_or_setting, call.changed):
            if path not in self.is_created:
                self.is_created[path] = self._creates(call, path, note)
        for ending in note.endings:
            self.add_task_end(item, ending)
        if call.kind == "shell":
            self._add_shell_result(seq, call, note)
        else:
            self._add_tool_result(seq, call, note)
        if note.git is not None:
            self._note_others_changes(seq, call, note.git)
        files = note.git.files if note.git else None
        content = whole_mark(files) if files and not files.more_untracked else None
        self._evidence.set_content(content, call.checks)
        self._note_commits(call, note.git, note.commits)

    def add_task_end(self, item: Item, note: notes.TaskEndNote) -> None:
        """End a call that was left running in the background."""
        ids = [("call", note.call_id), ("task", note.task_id)]
        call = next(filter(None, (self._running.get(id) for id in ids if id[1])), None)
        if call is None or call.outcome != "unknown" or note.outcome == "unknown":
            return
        started = call.result_seq or call.seq
        _end(call, item, note)
        if note.git is not None:
            call.git = note.git
            self._note_commits(call, note.git, ())
        if call.command and not call.is_cut:
            # A task that failed with no code was stopped.
            code = 0 if note.outcome == "ok" else note.exit_code
            checks = find_checks(
                call.command, code, note.printed, self._evidence.team, finished=code is not None
            )
            placed = self._placed(call, checks, code)
            if any(check.result == "unknown" for check in call.checks):
                call.checks = placed
            self._evidence.add_background_results(started, item.event.seq, placed)

    def account_for_open_calls(self, kind: Kind) -> None:
        """Before a claim is assessed, tell the evidence of calls whose effects it has not seen."""
        self._add_gaps(self._evidence, kind)
        self._unaccounted[kind] = []

    def evidence_before(self, call: Call, kind: Kind) -> Evidence:
        """Return a copy of the evidence, for asking what had been checked when `call` ran."""
        evidence = self._evidence.copy()
        if call.result_seq and kind in self._hinted:
            evidence.add_gap(call.seq, "a git hook or a script may have run it", [kind])
        self._add_gaps(evidence, kind, but=call)
        return evidence

    def that_may_run(self, wanted: Pattern) -> list[Call]:
        """Return the shell calls that run such a command, or cannot be read. Each is read once."""
        read, found = self._by_pattern.get(wanted.text, (0, []))
        for call in self._session.calls[read:]:
            line = call.line
            may_run = line is None or line.unread or any(map(wanted.matches, line.commands))
            if call.kind == "shell" and may_run:
                found.append(call)
        self._by_pattern[wanted.text] = len(self._session.calls), found
        return found

    def _add_gaps(self, evidence: Evidence, kind: Kind, but: Call | None = None) -> None:
        for call in self._unaccounted[kind]:
            if call is self._delegated:
                evidence.add_gap(call.seq, "a subagent's calls are not in the record", [kind])
            elif call.result_seq is not None or call is but:
                continue
            elif _may_check(call, kind):
                evidence.add_gap(call.seq, "the end of a call was not recorded", [kind])
            elif call.kind == "edit":
                evidence.add_possible_change(call.seq)

    def _start(self, item: Item, note: notes.RequestNote) -> Call:
        asked = note.asked
        call = Call(
            item.event.seq,
            item.event.occurred_at,
            note.where,
            asked.tool,
            asked.kind,
            asked.command,
            asked.is_cut,
            asked.paths,
            asked.about,
            hooked=not item.is_imported,
            late=item.is_out_of_order,
            relayed=asked.relayed,
            allowed_by=asked.allowed_by,
        )
        self._session.calls.append(call)
        self.mentions.add(call)
        if call.kind == "other" and _DELEGATES.search(call.tool or ""):
            self._delegated = call
        elif call.where.agent_id:
            self._delegated = None
        return call

    def _pop_request(self, note: notes.ResultNote) -> Call | None:
        """Find a result's request by id, or else the newest like it: an older one was denied."""
        given = note.asked
        best = None
        best_fit = 0
        for at in reversed(range(len(self._open))):
            asked, call = self._open[at]
            fit = 0
            if given.call_id and asked.call_id == given.call_id:
                fit = 3 if call.where.agent_id == note.where.agent_id else 2
            elif _is_alike(asked, given):
                fit = 1
            if fit > best_fit:
                best = at
                best_fit = fit
            if fit == 3:
                break
        return None if best is None else self._open.pop(best)[1]

    def _add_shell_result(self, seq: int, call: Call, note: notes.ResultNote) -> None:
        evidence = self._evidence
        top = self._session.top or ""
        changed = call.changed if call.is_seen_by_git else None
        if not call.command or call.is_cut:
            self.unread.append(call.seq)
            self._on_result(call)
            if changed is None:
                evidence.add_possible_change(seq)
            else:
                evidence.add_changes(seq, changed)
            evidence.add_gap(seq, "a command was not kept whole")
            return
        if note.ran:
            self._add_start_of_caller(top)
        shown = self._shown_by(call, call.command, note)
        call.checks = self._placed(call, shown.checks, exit_code_of(call.outcome, call.exit_code))
        shown = replace(shown, checks=call.checks) if call.checks else shown
        self._hinted = shown.passed + shown.hooked
        self._on_result(call)
        cwd = call.where.cwd or top
        evidence.add_shell_call(seq, call.command, shown, changed=changed, cwd=cwd, top=top)
        if read_line(call.command).unread:
            self.unread.append(call.seq)
        for check in call.checks:
            self._unaccounted[check.kind] = []

    def _add_start_of_caller(self, top: str) -> None:
        """In `sed -i ... && ledger check`, the edit is told after the run that it came before."""
        caller = next((call for _, call in reversed(self._open) if call.kind == "shell"), None)
        if caller is None or caller is self._last_caller or caller.line is None:
            return
        self._last_caller = caller
        starts = [command.words[:2] for command in caller.line.commands]
        if ("ledger", "check") in starts:
            until = starts.index(("ledger", "check"))
            cwd = caller.where.cwd or top
            line = caller.command or ""
            self._evidence.add_shell_call(caller.seq, line, Shown(), cwd=cwd, top=top, until=until)

    def _placed(self, call: Call, checks: Sequence[Check], code: int | None) -> tuple[Check, ...]:
        """Give each check its folder, and its name if it is a declared one."""
        declared = self._evidence.declared
        if not (checks or declared) or any(check.name for check in checks):
            return tuple(checks)
        top = (call.git and call.git.top) or self._session.top or ""
        placed = []
        for at, command in enumerate(read_line(call.command or "").commands):
            folder = folder_of(command, call.where.cwd or top, top)
            own = [replace(check, folder=folder) for check in checks if check.position == at]
            matching = (d for d in declared if d.dir == folder and d.is_run_by(command))
            if known := next(matching, None):
                told = [check for check in own if check.kind == known.kind]
                told = told or _by_status(known.kind, call, command, at, code)
                own = [replace(c, name=known.name, folder=folder, part=False) for c in told]
            placed += own
        return tuple(placed)

    def _creates(self, call: Call, path: str, note: notes.ResultNote) -> bool:
        """Tell whether a call made a file that the session had not changed before."""
        name = posixpath.basename(path)
        if name in map(posixpath.basename, note.created or ()):
            return True
        is_first_named = self.mentions.first_naming(name) in (call, None)
        if call.git and call.git.files and call.is_seen_by_git:
            before = call.git.before or call.git.files
            has_new_files = len(call.git.files.untracked) > len(before.untracked)
            return has_new_files and (is_first_named or len(call.changed) == 1)
        commands = call.line.commands if call.line else ()
        is_redirected = any(name in map(posixpath.basename, c.outputs) for c in commands)
        is_untold = note.created is None and call.tool in ("Write", "write_file", "apply_patch")
        return is_first_named and (is_redirected or is_untold)

    def _shown_by(self, call: Call, command: str, note: notes.ResultNote) -> Shown:
        """Read the output again if the note was made without the command, or a team's runners.

        For other checks the note is better, since it was made from the whole output.
        """
        team = self._evidence.team
        commands = read_line(command).commands
        own = {at for at, c in enumerate(commands) for _, runner in team if runner.matches(c)}
        if note.ran or (note.asked.command and not own):
            return note.shown
        code = exit_code_of(call.outcome, call.exit_code)
        again = read_output(command, code, note.tail, team, finished=not call.background)
        if not note.asked.command:
            return again
        checks = [check for check in note.shown.checks if check.position not in own]
        checks += [check for check in again.checks if check.position in own]
        return replace(again, checks=tuple(sorted(checks, key=lambda check: check.position)))

    def _add_tool_result(self, seq: int, call: Call, note: notes.ResultNote) -> None:
        self._on_result(call)
        evidence = self._evidence
        tool = call.tool or ""
        if call.changed:
            evidence.add_changes(seq, call.changed, self._session.top or "")
        elif not call.is_seen_by_git and _may_have_written(call):
            evidence.add_possible_change(seq)
        if note.shown.log:
            evidence.add_log(note.shown.log)
        if call is self._delegated:
            for calls in self._unaccounted.values():
                calls.append(call)
        elif call.kind == "other" and _MAY_RUN.search(tool) and _may_run_commands(call):
            evidence.add_hint(seq, tool[:80])

    def _note_others_changes(self, seq: int, call: Call, git: Git) -> None:
        self._note_content(git)
        others = [path for path in git.changed or () if path not in call.changed]
        is_shared = bool(self._open) or _DELEGATES.search(call.tool or "")  # Theirs are told.
        is_unexplained = git.more_changed or (not is_shared and any(map(matters, others)))
        if is_unexplained and not any(map(matters, call.changed)):
            self._evidence.add_possible_change(seq)

    def _note_content(self, git: Git | None) -> bool:
        """Remember a working tree's content, and tell whether it differs from the last seen."""
        if git is None or git.files is None:
            return False
        before = self._contents.get(git.top, git.files.content)
        self._contents[git.top] = git.files.content
        return before != git.files.content

    def _note_commits(
        self, call: Call, git: Git | None, printed: tuple[tuple[str, str], ...]
    ) -> None:
        if git is not None and git.commits and _may_commit(call):
            found = [SessionCommit(call, c.sha, c.subject, c) for c in git.commits]
        else:
            found = [SessionCommit(call, sha, subject) for sha, subject in printed]
        for commit in found:
            if commit.sha[:7] not in self._shas:
                self._shas.add(commit.sha[:7])
                self._session.commits.append(commit)


class Mentions:
    """Finds the first call that named a file, without going through every call each time."""

    def __init__(self) -> None:
        self._unindexed: list[Call] = []  # Most sessions never ask.
        self._by_word: defaultdict[str, list[Call]] = defaultdict(list)

    def add(self, call: Call) -> None:
        self._unindexed.append(call)

    def first_naming(self, name: str) -> Call | None:
        """Return the first call with this file name in its command or paths, unless denied."""
        for call in self._unindexed:
            for word in set(_FILE_NAME.findall(_text_of(call))):
                self._by_word[word].append(call)
        self._unindexed.clear()
        # A name with a space or a bracket has several words. The rarest has the fewest calls.
        calls = min((self._by_word[word] for word in _FILE_NAME.findall(name)), key=len, default=())
        return next((c for c in calls if c.outcome != "denied" and name in _text_of(c)), None)


def _text_of(call: Call) -> str:
    return "\n".join((call.command or "", *map(posixpath.basename, call.paths)))


def _end(call: Call, item: Item, note: notes.ResultNote | notes.TaskEndNote) -> None:
    call.result_seq = item.event.seq
    call.result_at = item.event.occurred_at
    call.outcome = note.outcome
    call.exit_code = note.exit_code
    call.attested = not item.is_imported
    call.hooked |= call.attested
    call.late |= item.is_out_of_order


def _by_status(kind: Kind, call: Call, command: Command, at: int, code: int | None) -> list[Check]:
    """Make a check of a declared command whose runner is not known. None if it did not run."""
    written = shlex.join(command.layers[0])
    result = result_of(written, call.command or "", code, call.tail, finished=not call.is_running)
    if result == "unknown":
        return [Check(kind, written, result, doubt="hidden", position=at)]
    grade: Grade = "known" if command.status == "shown" and code is not None else "guessed"
    return [Check(kind, written, result, grade=grade, position=at)] if result else []


def _is_alike(asked: notes.Asked, given: notes.Asked) -> bool:
    """Two ids that a host gave are two calls. A hook's own may stand for a transcript's."""
    ids = [id for id in (asked.call_id, given.call_id) if id and not id.startswith("hook-")]
    return len(ids) < 2 and asked.tool == given.tool and asked.content == given.content


def _may_check(call: Call, kind: Kind) -> bool:
    if call.kind != "shell":
        return False
    line = call.line
    if line is None or line.unread:
        return True
    checks = find_checks(call.command or "", None, None)
    return any(kind in (check.kind, *check.implies) for check in checks)


def _may_have_written(call: Call) -> bool:
    if call.kind == "edit":
        return call.outcome != "failed"
    return is_mcp_tool(call.tool) and bool(_MAY_WRITE.search(call.tool or ""))


def _may_run_commands(call: Call) -> bool:
    """A mere look at a background call runs nothing."""
    if call.tool in _BACKGROUND_TOOLS:
        return False
    return call.tool != "write_stdin" or bool(call.about.strip())


def _files_changed(call: Call, top: str | None) -> tuple[str, ...]:
    """Go by git, if it was asked. If not, by what the tool or command is known to write."""
    if call.git is not None and call.git.changed is not None:
        return _own_share(call, call.git.changed)
    if call.outcome == "failed":
        return ()
    named: tuple[str, ...] = ()
    if call.kind == "edit":
        named = call.paths if call.outcome == "ok" else ()
    elif line := call.line:
        named = files_written(*line.commands).paths
    cwd = call.where.cwd or top or ""
    return tuple(dict.fromkeys(from_top(path, cwd, top) for path in named))


def _own_share(call: Call, changed: list[str]) -> tuple[str, ...]:
    """Git sees all that changed during a call, another agent's work too. Keep the call's own."""
    if not changed:
        return ()
    if call.kind == "edit" and call.paths:
        own = {posixpath.basename(path) for path in call.paths}
        return tuple(path for path in changed if posixpath.basename(path) in own)
    if call.kind == "other" and not is_mcp_tool(call.tool):
        return ()  # A subagent's own calls tell what it changed.
    return () if _is_a_look(call) else tuple(changed)


def _may_commit(call: Call) -> bool:
    """If not, a commit that appeared meanwhile is a person's, or another agent's."""
    return call.kind != "edit" and not _is_a_look(call)


def _is_a_look(call: Call) -> bool:
    line = call.line if call.kind == "shell" else None
    return line is not None and not line.unread and all(map(_only_looks, line.commands))


def _only_looks(command: Command) -> bool:
    writes = files_written(command)
    if writes.paths or writes.unknown or {"-exec", "checkout"} & set(command.arguments):
        return False
    if command.program == "git":
        return not command.arguments or command.arguments[0] in _GIT_LEAVES_FILES
    return command.program in _ONLY_LOOK
