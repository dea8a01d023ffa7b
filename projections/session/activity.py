"""A session's calls: joins requests to results, and tells the evidence what ran and changed."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from ledger.vocabulary.worktree import Git
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.call_notes import code_of
from loop_ledger.projections.session.changes import changed_by, is_plugin, may_commit
from loop_ledger.projections.session.checks import KINDS, Kind, find_checks
from loop_ledger.projections.session.claims import Evidence, matters
from loop_ledger.projections.session.claims.outputs import Shown, read_output
from loop_ledger.projections.session.facts import whole_mark
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.state import Call, Committed, Session
from loop_ledger.projections.session.timeline import Moment

_DELEGATES = re.compile(r"^(Agent|Task|task|invoke_agent|delegate_to_agent)$|spawn_agent$")
_MAY_RUN = re.compile(
    r"test|lint|build|compile|check|diagnos|problems|exec|run|shell|bash|command|terminal|repl\b"
    r"|stdin",
    re.I,
)
_MAY_WRITE = re.compile(r"write|edit|replace|patch|insert|rename|delete", re.I)
_MOST_OPEN = 256  # Denied calls stay open for ever.


class Activity:
    def __init__(self, session: Session, evidence: Evidence, ran: Callable[[Call], None]) -> None:
        self._session, self._evidence, self._tell_watcher = session, evidence, ran
        self._open: list[tuple[notes.Asked, Call]] = []
        self._running: dict[tuple[str, str | None], Call] = {}  # By call id, and by task id.
        self._contents: dict[str | None, str] = {}  # Of each working tree, when last seen.
        self._shas: set[str] = set()
        # Since the newest run of each kind: what may have run or changed, and has not said so.
        self._unaccounted: dict[Kind, list[Call]] = {kind: [] for kind in KINDS}
        self._delegated: Call | None = None  # Until a subagent's call is seen.
        self._summed_up: tuple[Kind, ...] = ()  # What the newest shell call seems to have checked.
        self.unread = 0  # Shell calls whose command cannot be read.

    def request(self, moment: Moment, note: notes.Request) -> None:
        call = self._start(moment, note)
        call.request_seq, call.git_before = call.seq, note.git
        if self._has_moved(note.git) and not any(c.git_before for _, c in self._open[-8:]):
            self._evidence.changed(call.seq, None)  # By a person, or by another agent.
        self._open.append((note.asked, call))
        if len(self._open) > _MOST_OPEN:
            del self._open[0]
        if call.kind != "read":
            for calls in self._unaccounted.values():
                calls.append(call)

    def result(self, moment: Moment, note: notes.Result) -> None:
        call, seq = self._requested(note) or self._start(moment, note), moment.event.seq
        for calls in self._unaccounted.values():
            if calls and calls[-1] is call:
                calls.pop()
        if not call.command and not call.paths:  # Only the transcript's result may have them.
            asked = note.asked
            call.command, call.is_cut, call.paths = asked.command, asked.is_cut, asked.paths
        self._end(call, moment, note)
        call.background, call.git, call.tail = note.background, note.git, note.tail
        if call.outcome == "unknown":
            self._running["call", note.asked.call_id] = self._running["task", note.task_id] = call
        if call.outcome == "denied":
            return
        call.changed = changed_by(call, self._session.top)
        if call.kind == "shell":
            self._ran(seq, call, note)
        else:
            self._tell_watcher(call)
            self._used(seq, call, note)
        if note.git is not None:
            self._note_others_changes(seq, call, note.git)
        files = note.git.files if note.git else None
        content = whole_mark(files) if files and not files.more_untracked else None
        self._evidence.left(content, call.checks)
        self._note_commits(call, note.git, note.commits)

    def task_end(self, moment: Moment, note: notes.TaskEnd) -> None:
        ids = [("call", note.call_id), ("task", note.task_id)]
        call = next(filter(None, (self._running.get(id) for id in ids if id[1])), None)
        if call is None or call.outcome != "unknown" or note.outcome == "unknown":
            return
        started = call.result_seq or call.seq
        self._end(call, moment, note)
        if note.git is not None:
            call.git = note.git
            self._note_commits(call, note.git, ())
        if call.command and not call.is_cut:
            # A task that failed with no code was stopped.
            code = 0 if note.outcome == "ok" else note.exit_code
            team, finished = self._evidence.team, code is not None
            checks = find_checks(call.command, code, note.printed, team, finished=finished)
            if any(check.result == "unknown" for check in call.checks):
                call.checks = tuple(checks)
            self._evidence.ended(started, moment.event.seq, checks)

    def own_up(self, kind: Kind) -> None:
        """Before a claim is judged, tell the evidence of calls whose effects it has not seen."""
        self.tell_unaccounted(self._evidence, kind)
        self._unaccounted[kind] = []

    def tell_unaccounted(self, evidence: Evidence, kind: Kind, but: Call | None = None) -> None:
        if but and but.result_seq and kind in self._summed_up:
            evidence.missed(but.seq, "a git hook or a script may have run it", [kind])
        for call in self._unaccounted[kind]:
            if call is self._delegated:
                evidence.missed(call.seq, "a subagent's calls are not in the record", [kind])
            elif call.result_seq is not None or call is but:
                continue
            elif _may_check(call, kind):
                evidence.missed(call.seq, "the end of a call was not recorded", [kind])
            elif call.kind == "edit":
                evidence.changed(call.seq, None)

    def _start(self, moment: Moment, note: notes.Request) -> Call:
        event, asked = moment.event, note.asked
        what = (asked.tool, asked.kind, asked.command, asked.is_cut, asked.paths, asked.about)
        call = Call(event.seq, event.occurred_at, note.where, *what)
        call.hooked, call.late = not moment.is_imported, moment.is_out_of_order
        self._session.calls.append(call)
        if call.kind == "other" and _DELEGATES.search(call.tool or ""):
            self._delegated = call
        elif call.where.agent_id:
            self._delegated = None
        return call

    def _end(self, call: Call, moment: Moment, note: notes.Result | notes.TaskEnd) -> None:
        call.result_seq, call.result_at = moment.event.seq, moment.event.occurred_at
        call.outcome, call.exit_code = note.outcome, note.exit_code
        call.attested = not moment.is_imported
        call.hooked |= call.attested
        call.late |= moment.is_out_of_order

    def _requested(self, note: notes.Result) -> Call | None:
        """By its id. Without one that is known, the newest like request: an older was denied."""
        given, best, best_fit = note.asked, None, 0
        for at in reversed(range(len(self._open))):
            asked, call = self._open[at]
            fit = 0
            if given.call_id and asked.call_id == given.call_id:
                fit = 3 if call.where.agent_id == note.where.agent_id else 2
            elif _is_alike(asked, given):
                fit = 1
            if fit > best_fit:
                best, best_fit = at, fit
            if fit == 3:
                break
        return None if best is None else self._open.pop(best)[1]

    def _ran(self, seq: int, call: Call, note: notes.Result) -> None:
        evidence, top = self._evidence, self._session.top or ""
        changed = call.changed if call.is_seen_by_git else None
        if not call.command or call.is_cut:
            self.unread += 1
            self._tell_watcher(call)
            evidence.changed(seq, changed)
            evidence.missed(seq, "a command was not kept whole")
            return
        shown = self._shown_by(call, call.command, note)
        call.checks, self._summed_up = shown.checks, shown.summed_up
        self._tell_watcher(call)
        evidence.saw(seq, call.command, shown, changed=changed, cwd=call.where.cwd or top, top=top)
        if read_line(call.command).unread:
            self.unread += 1
        for check in call.checks:
            self._unaccounted[check.kind] = []
            if call.background and call.where.host == "gemini":
                evidence.missed(seq, "this host does not tell how a background call ends")

    def _shown_by(self, call: Call, command: str, note: notes.Result) -> Shown:
        """The note was made from the whole output, but before a team's runners were known."""
        team, commands = self._evidence.team, read_line(command).commands
        own = {at for at, c in enumerate(commands) for _, runner in team if runner.matches(c)}
        if note.asked.command and not own:
            return note.shown
        code = code_of(call.outcome, call.exit_code)
        again = read_output(command, code, note.tail, team, finished=not call.background)
        if not note.asked.command:
            return again
        checks = [check for check in note.shown.checks if check.position not in own]
        checks += [check for check in again.checks if check.position in own]
        return replace(again, checks=tuple(sorted(checks, key=lambda check: check.position)))

    def _used(self, seq: int, call: Call, note: notes.Result) -> None:
        evidence, tool = self._evidence, call.tool or ""
        if call.changed:
            evidence.changed(seq, call.changed, self._session.top or "")
        elif not call.is_seen_by_git and _may_have_written(call):
            evidence.changed(seq, None)
        if note.shown.log:
            evidence.read(note.shown.log)
        if call is self._delegated:
            for calls in self._unaccounted.values():
                calls.append(call)
        elif call.kind == "other" and _MAY_RUN.search(tool) and _is_opaque(call):
            evidence.missed(seq, f"the record does not show what {tool[:80]} checked")

    def _note_others_changes(self, seq: int, call: Call, git: Git) -> None:
        self._has_moved(git)
        others = [path for path in git.changed or () if path not in call.changed]
        is_shared = bool(self._open) or _DELEGATES.search(call.tool or "")  # Theirs are told.
        is_unexplained = git.more_changed or (not is_shared and any(map(matters, others)))
        if is_unexplained and not any(map(matters, call.changed)):
            self._evidence.changed(seq, None)

    def _has_moved(self, git: Git | None) -> bool:
        if git is None or git.files is None:
            return False
        before = self._contents.get(git.top, git.files.content)
        self._contents[git.top] = git.files.content
        return before != git.files.content

    def _note_commits(
        self, call: Call, git: Git | None, printed: tuple[tuple[str, str], ...]
    ) -> None:
        if git is not None and git.commits and may_commit(call):
            found = [Committed(call, c.sha, c.subject, c) for c in git.commits]
        else:
            found = [Committed(call, sha, subject) for sha, subject in printed]
        for commit in found:
            if commit.sha[:7] not in self._shas:
                self._shas.add(commit.sha[:7])
                self._session.commits.append(commit)


def _is_alike(asked: notes.Asked, given: notes.Asked) -> bool:
    """Two ids that a host gave are two calls. A hook's own may stand for a transcript's."""
    ids = [id for id in (asked.call_id, given.call_id) if id and not id.startswith("hook-")]
    return len(ids) < 2 and asked.tool == given.tool and asked.content == given.content


def _may_check(call: Call, kind: Kind) -> bool:
    if call.kind != "shell":
        return False
    if not call.command or call.is_cut or read_line(call.command).unread:
        return True
    return any(kind in (c.kind, *c.implies) for c in find_checks(call.command, None, None))


def _may_have_written(call: Call) -> bool:
    if call.kind == "edit":
        return call.outcome != "failed"
    return is_plugin(call.tool) and bool(_MAY_WRITE.search(call.tool or ""))


def _is_opaque(call: Call) -> bool:
    """A mere look at a background call runs nothing."""
    if call.tool in ("BashOutput", "KillShell", "KillBash", "read_bash", "stop_bash", "list_bash"):
        return False
    return call.tool != "write_stdin" or bool(call.about.strip())
