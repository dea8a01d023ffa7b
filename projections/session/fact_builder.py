"""Derives a session's facts from its calls: runs, `ledger` steps, pushes, edits and commits."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.cycle import CycleBoundary, ReviewerVerdict
from ledger.vocabulary.worktree import Commit, Files, Push
from loop_ledger.projections.model import subjects
from loop_ledger.projections.model.facts import Fact
from loop_ledger.projections.model.moments import OPEN_SECONDS, Moment, Span, shifted
from loop_ledger.projections.session.checks import Check, TeamChecks, result_of
from loop_ledger.projections.session.checks.results import essential_commands
from loop_ledger.projections.session.checks.runners import runners_of
from loop_ledger.projections.session.claims.evidence import writes_code
from loop_ledger.projections.session.declared import as_written, steps_of
from loop_ledger.projections.session.facts import (
    CheckRun,
    CommitFact,
    Edit,
    SessionFact,
    SessionPush,
    Staging,
    StepCall,
    digest,
    key_of,
    may_be_a_check,
    subject_digest,
    whole_mark,
)
from loop_ledger.projections.session.paths import matters
from loop_ledger.projections.session.shell import Command, read_line
from loop_ledger.projections.session.shell.command import Words, operands, resolve_path, word_set
from loop_ledger.projections.session.shell.pushes import destinations
from loop_ledger.projections.session.state import (
    LEDGER_CHECK,
    LEDGER_RUN,
    Call,
    Session,
    SessionCommit,
    exit_code_of,
)
from loop_ledger.projections.session.suites import essence_of, is_whole_suite

_REVIEW_FILE = re.compile(r"\.archeflow/artifacts/([\w.-]+)/check-[^/]+\.md")
_MAX_IDS = 20
_MAX_COMMANDS = 32  # Of one line, since each is read against the whole of it.

_EVERYTHING = word_set(". ./ :/ :/. * ./*")
_NOT_STAGING_ALL = re.compile(r"--(dry-run|patch|interactive|update|intent-to-add)|-\w*[npiuN]\w*")
_ALL = re.compile(r"--all|--no-ignore-removal|-\w*A\w*")
_MOVES_THE_HEAD = word_set("checkout switch merge pull rebase stash")
_COMMITTING = word_set("commit merge rebase cherry-pick revert am pull")

# The start of the event types that each `ledger` command may write.
_REVIEW_STEPS = {
    "request": "review.requested",
    "supersede": "review.requested",
    "feedback": "review.feedback",
    "lgtm": "review.lgtm",
    "addressed": "review.addressed",
    "question": "review.question",
    "pause": "review.paused",
    "start": "review.started",
    "head": "review.head",
    "timeout": "review.timeout",
    "escalate": "review.escalated",
    "nit": "review.nit",
    "sanction": "review.sanctioned",
    "authorize": "review.authorized",
    "merge": "review.merg",
    "close": "review.closed",
}
_OTHER_STEPS = {
    ("waive",): "problem.waived",
    ("allow",): "secret.allowed",
    ("redact",): "ledger.redacted",
    ("key", "add"): "key.granted",
    ("key", "revoke"): "key.revoked",
    ("key", "rotate"): "key.",
    ("rules", "adopt"): "rules.",
}
_LEDGER_VALUES = word_set(
    "--as --pr --stream --data --id --at --attach --run --role --commit --repo --project"
)
_ONLY_TYPE = word_set("echo printf cat cd ledger")
_WRITE_NOTHING = word_set("--dry-run --help -h")
_MCP_TOOL = re.compile(r"(?:^|[_.-])review_([a-z]+)$|ledger[_.-]+(emit|act|verdict)$")


class LedgerStep(NamedTuple):
    """A `ledger` command, or a tool of our MCP server, that may write entries."""

    writes: str  # The start of the event types.
    target: str | None
    signer: str | None = None
    position: int = 0  # Among the line's commands.
    may_relay: bool = False  # It signs a review that another may have written.


class _ToolArguments(msgspec.Struct):
    pr: int | None = None
    type: str | None = None
    stream: str | None = None
    run_id: str | None = None
    run: str | None = None
    dry_run: bool = False


def facts_of(session: Session, team: TeamChecks = ()) -> list[Fact]:
    """Return one fact for a session, but one for each call of a stream of `ledger run`.

    Such a stream may last for years.
    """
    made: dict[int, list[SessionCommit]] = {}
    for committed in session.commits:
        made.setdefault(committed.call.seq, []).append(committed)
    groups = [session.calls] if session.is_conversation else [[call] for call in session.calls]
    nothing = SessionFact(stream=session.stream, is_conversation=session.is_conversation)
    facts = (_FactBuilder(session, team).build(calls, made) for calls in groups)
    return [fact for fact in facts if fact != nothing]


class _FactBuilder:
    def __init__(self, session: Session, team: TeamChecks) -> None:
        self._session = session
        # A team's own runner is a whole suite as its `[checks]` table spells it.
        spelled = (read_line(pattern.text).commands[:1] for _, pattern in team)
        self._team_suites = {digest(essence_of(each)) for first in spelled for each in first}
        self._fact = SessionFact(stream=session.stream, is_conversation=session.is_conversation)
        self._trees: list[Files] = []  # Many runs share one, and name it by its number here.
        self._tree_numbers: dict[tuple[object, ...], int] = {}
        self._last_end: dict[str | None, Moment] = {}  # By agent.
        self._last_content: dict[str | None, tuple[str, Moment]] = {}  # By place.
        self._typed: set[tuple[str | None, str]] = set()  # Each agent's own files, by last name.
        self._last_turn = {
            said.agent_id: said.at
            for said in sorted([*session.prompts, *session.replies], key=lambda said: said.at)
            if not said.interim
        }

    def build(self, calls: list[Call], made: dict[int, list[SessionCommit]]) -> SessionFact:
        """`made` has the commits of each call, by its seq."""
        fact = self._fact
        for call in calls:
            if call.kind != "read" and call.outcome != "denied":
                self._add_call(call)
            fact.commits += map(_made, made.get(call.seq, ()))
        if fact.is_conversation:
            for seq in self._session.gaps:
                erased = Moment(seq, self._session.started_at)
                fact.runs.append(
                    CheckRun(Span(erased, erased), None, "unknown", [], attested=False)
                )
        if any(run.key for run in fact.runs) or fact.steps:
            fact.trees = self._trees
        else:  # Gaps matter only beside something that is known.
            fact.runs = []
        return fact

    def _add_call(self, call: Call) -> None:
        span = _span_of(call)
        line = call.line
        commands = line.commands if line else ()
        is_own_text = self._note_typing(call, commands)
        # An author may well start a reviewer and sign its answer. Nobody saw who wrote that.
        steps = [step for step in steps_in(commands) if is_own_text or not step.may_relay]
        if call.ran:
            self._add_declared_run(call, span, call.ran)
        elif call.kind == "shell":
            self._add_runs(call, span, commands, is_read=line is not None and not line.unread)
        elif call.kind == "other" and (step := step_of_tool(call.tool, call.about)):
            steps.append(step)
        self._note_same_files(call)
        if call.tool not in (LEDGER_RUN, LEDGER_CHECK):  # A person may have typed that.
            self._add_steps(call, span, commands, steps)
            self._add_staging(call, span, commands)
        self._add_pushes(call, span, commands, steps)
        self._add_edits(call, span, commands, steps)
        if span.end:
            self._last_end[call.where.agent_id] = span.end

    def _note_typing(self, call: Call, commands: Sequence[Command]) -> bool:
        """Keep track of the files that an agent typed. Say whether a line uses no other text."""
        agent = call.where.agent_id

        def named(paths: Iterable[str]) -> set[tuple[str | None, str]]:
            return {(agent, posixpath.basename(path)) for path in paths}

        if call.kind == "edit":
            self._typed |= named(call.paths)
        for command in commands:
            if command.program not in _ONLY_TYPE or not named(_read_by(command)) <= self._typed:
                if self._typed:
                    self._typed -= named(w for c in commands for w in (*c.outputs, *c.arguments))
                return False
            self._typed |= named(command.outputs)
        return True

    def _add_runs(
        self, call: Call, span: Span, commands: Sequence[Command], *, is_read: bool
    ) -> None:
        """Add the commands that may be checks: how each ended, and on which files it ran."""
        runs = self._fact.runs
        candidates = {id(c) for c in essential_commands(commands) if may_be_a_check(c)}
        if not is_read or len(candidates) > _MAX_COMMANDS:
            trees = self._numbers(_trees_at_ends(call))
            runs.append(CheckRun(span, None, "unknown", trees, call.attested))
        if len(candidates) > _MAX_COMMANDS:
            candidates = set()
        for at, command in enumerate(_with_exports(commands)):
            checks = [check for check in call.checks if check.position == at]
            if not checks and id(commands[at]) not in candidates:
                continue
            result = _result(call, command, checks) if span.end else "unknown"
            if result is None:
                continue
            run = _run_of(command, checks, span, result)
            run.attested = call.attested
            run.whole |= run.essence in self._team_suites
            run.known = _has_own_status(call, commands, at, checks)
            if (folder := _folder(call, command)) is not None:
                run.folder = folder
                run.trees = self._numbers(_trees_run_on(call, commands, at))
            runs.append(run)

    def _add_declared_run(self, call: Call, span: Span, ran: CheckRan) -> None:
        """Add a run by `ledger check`. To rules that do not declare it, it is a plain command."""
        [check] = call.checks
        steps = steps_of(call.command or "") if not call.is_cut else ()
        run = CheckRun(span, digest([ran.run_sha256]), check.result, [], attested=True)
        if len(steps) == 1 and not steps[0].folder:
            tools = [runner.tool for runner in runners_of(steps[0]) if runner.kind == check.kind]
            known_as = [replace(check, tool=tool) for tool in tools]
            run = _run_of(steps[0], known_as, span, check.result)
        has_started = ran.report is None or ran.report.failed > 0
        if check.result != "failed" or has_started:
            run.kinds = {check.kind: check.result}
        else:
            run.kinds = {check.kind: "unknown"}
        run.attested = True
        run.known = True
        run.folder = ran.dir
        run.trees = self._numbers(_trees_of_a_lone_run(call))
        run.declared = ran.run_sha256[:32]
        run.name = ran.name
        run.scope = ran.scope
        run.report = ran.report and replace(ran.report, unread=None)
        run.failed_ids = ran.failed_ids[:_MAX_IDS]
        self._fact.runs.append(run)

    def _note_same_files(self, call: Call) -> None:
        """Git's filters change a file's id as it is committed. Earlier runs were on that too."""
        git = call.git
        if git and git.same_files and git.before and git.files:
            number = self._tree_numbers.get(_identity(git.before))
            if number is not None:
                self._trees[number] = git.files
                self._tree_numbers.setdefault(_identity(git.files), number)

    def _numbers(self, trees: Sequence[Files | None]) -> list[int]:
        """Return the numbers of working trees, or none at all if any is not known."""
        known = [files for files in trees if files is not None]
        return sorted(set(map(self._number, known))) if len(known) == len(trees) else []

    def _number(self, files: Files) -> int:
        identity = _identity(files)
        if identity not in self._tree_numbers:
            self._tree_numbers[identity] = len(self._trees)
            self._trees.append(files)
        return self._tree_numbers[identity]

    def _add_steps(
        self, call: Call, span: Span, commands: Sequence[Command], steps: list[LedgerStep]
    ) -> None:
        agent = call.where.agent_id
        # A turn that went on without the result never ran the call, as when a person says no.
        was_dropped = call.result_seq is None and self._last_turn.get(agent, "") > call.at
        if not steps or was_dropped:
            return
        if call.request_seq is None:
            if call.outcome == "failed":
                return
            earliest = Moment(0, shifted(call.at, -OPEN_SECONDS), late=True)
            last = self._last_end.get(agent)
            span = Span(last if last and last.at > earliest.at else earliest, span.end)
        for step in steps:
            is_left_running = bool(commands) and commands[step.position].status == "background"
            step_call = StepCall(
                Span(span.start, None) if is_left_running else span,
                step.writes,
                step.target,
                step.signer,
                agent,
                self._place(call),
                call.where.branch,
                call.hooked,
                asked_git=(call.git or call.git_before) is not None,
            )
            self._fact.steps.append(step_call)

    def _add_staging(self, call: Call, span: Span, commands: Sequence[Command]) -> None:
        where = call.where
        at = next((at for at, command in enumerate(commands) if _stages_all(command)), None)
        if at is None or span.end is None:
            return
        may_be_skipped = at > 0 and commands[at - 1].joined_by in ("&&", "||")
        is_committed = bool(call.git and call.git.commits)
        if may_be_skipped and call.outcome != "ok" and not is_committed:
            return
        # The branch is the one on which the call began, in the working tree that it first names.
        is_elsewhere = any(_git_action(c) in ("checkout", "switch") for c in commands[:at])
        if not is_elsewhere and commands[at].folder in ("", commands[min(at, 1)].folder):
            staged = Staging(span, where.repo, where.branch, where.agent_id, where.acting_as)
            self._fact.stagings.append(staged)

    def _add_pushes(
        self, call: Call, span: Span, commands: Sequence[Command], steps: list[LedgerStep]
    ) -> None:
        own = [at for at, command in enumerate(commands) if _git_action(command) == "push"]
        is_first = bool(own and steps) and own[-1] < steps[0].position
        pushes = call.git.pushed if call.git else []
        if own and not pushes and {"-n", "--dry-run"}.isdisjoint(commands[own[-1]].arguments):
            pushes = _untraced_pushes(call, commands[own[-1] :])
        for push in pushes:
            self._fact.pushes.append(SessionPush(span, push, call.where.repo, bool(own), is_first))

    def _add_edits(
        self, call: Call, span: Span, commands: Sequence[Command], steps: list[LedgerStep]
    ) -> None:
        if (place := self._place(call)) is None:
            return
        edits = self._fact.edits
        start, end = _trees_at_ends(call)
        if start and end:
            content, seen = self._last_content.get(place, (start.content, span.start))
            if content != start.content and seen.precedes(span.start):
                edits.append(Edit(Span(seen, span.start), place, None))
            self._last_content[place] = end.content, span.end or span.start
        for name in _REVIEW_FILE.findall(" ".join(call.changed)):
            if (pair := (f"run/{name}", place)) not in self._fact.cycle_places:
                self._fact.cycle_places.append(pair)
        path = next((p for p in call.changed if matters(p) and not p.startswith("/")), None)
        is_tracked = bool(start and end and start.content != end.content)
        if path and (is_tracked or not call.checks):  # What a check leaves behind is no edit.
            is_moved = any(_git_action(command) in _MOVES_THE_HEAD for command in commands)
            if _ends_with_the_boundary(commands, steps):
                span = Span(span.start, span.start)
            marks = [whole_mark(start), whole_mark(end)] if start and end else []
            edits.append(Edit(span, place, None if is_moved else path, *marks))
        elif is_tracked and not call.changed and not call.is_seen_by_git:
            edits.append(Edit(span, place, None))

    def _place(self, call: Call) -> str | None:
        git = call.git or call.git_before
        top = (git and git.top) or self._session.top
        return digest([top, call.where.branch or ""]) if top else None


def _run_of(command: Command, checks: list[Check], span: Span, result: str) -> CheckRun:
    """Describe a run by its command. `checks` has what that is known as, if anything."""
    key, essence, typed = _digests_of(command)
    run = CheckRun(span, key, result, [], attested=False, essence=essence, typed=typed)
    if command.assignments:
        run.setting = digest(sorted(command.assignments))
    if checks:
        run.kinds = {kind: "passed" for c in checks if c.result == "passed" for kind in c.implies}
        run.kinds |= {check.kind: check.result for check in checks}
        run.tool = checks[0].tool
        run.part = checks[0].part
        run.whole = _is_whole(command)
    return run


@lru_cache(maxsize=1024)  # Agents run the same commands again and again.
def _digests_of(command: Command) -> tuple[str, str, str]:
    return key_of(command), digest(essence_of(command)), digest(as_written(command))


@lru_cache(maxsize=1024)
def _is_whole(command: Command) -> bool:
    runners = [runner for runner in runners_of(command) if runner.kind]
    return bool(runners) and all(
        not runner.part and is_whole_suite(command, runner.tool) for runner in runners
    )


def _has_own_status(call: Call, commands: Sequence[Command], at: int, checks: list[Check]) -> bool:
    """Tell whether a pass is the command's own: by the line's status, or by `echo $?`."""
    if commands[at].status == "shown":
        return call.outcome == "ok"
    after = at + len(commands[at].piped_into) + 1
    shows_status = any("$" in word for echo in commands[after:][:1] for word in echo.arguments)
    return shows_status and {check.grade for check in checks} == {"known"}


def _identity(files: Files) -> tuple[object, ...]:
    return (files.content, files.head, files.more_untracked, files.more_code, *files.untracked)


def _span_of(call: Call) -> Span:
    start = Moment(call.seq, call.at, call.late)
    if call.result_seq is None or call.is_running:
        return Span(start, None)
    return Span(start, Moment(call.result_seq, call.result_at or call.at, call.late))


def _made(committed: SessionCommit) -> CommitFact:
    call = committed.call
    commit = committed.commit or Commit(committed.sha, "")
    subject = None if committed.commit else subject_digest(committed.subject or "")
    is_own = any(_git_action(c) in _COMMITTING for c in read_line(call.command or "").commands)
    return CommitFact(call.result_seq or call.seq, replace(commit, subject=None), subject, is_own)


def _trees_at_ends(call: Call) -> tuple[Files | None, Files | None]:
    """Return the working tree at a call's start and at its end, or as last seen."""
    start = call.git_before.files if call.git_before else None
    if call.git is None:
        return start, start
    return call.git.before or start or call.git.files, call.git.files


def _trees_run_on(call: Call, commands: Sequence[Command], at: int) -> list[Files | None]:
    """Git saw only the call's two ends, so the commands around this one tell which it was."""
    start, end = _trees_at_ends(call)
    earlier = writes_code(commands[:at])
    later = writes_code(commands[at + 1 :])
    if (earlier and (later or call.git is None)) or (later and call.git_before is None):
        return [None]  # As in `git stash; pytest; git stash pop`.
    if earlier:
        return [end]
    if later:
        return [start]
    is_alone = sum(map(may_be_a_check, essential_commands(commands))) == 1
    return _trees_of_a_lone_run(call) if is_alone else [start, end]


def _trees_of_a_lone_run(call: Call) -> list[Files | None]:
    """The files that a check adds are its output. If it changes any, it ran on two contents."""
    start, end = _trees_at_ends(call)
    if start and end and start.content == end.content and {*start.untracked} <= {*end.untracked}:
        return [start]
    return [start, end]


def _with_exports(commands: Sequence[Command]) -> Iterator[Command]:
    """Give each command the variables that were exported before it on its line."""
    exported: Words = ()
    for command in commands:
        yield replace(command, assignments=exported + command.assignments) if exported else command
        if command.program == "export":
            exported += command.arguments


def _result(call: Call, command: Command, checks: list[Check]) -> str | None:
    """Tell how a command of an ended call came out. None if a failure kept it from running."""
    if checks:
        results = {check.result for check in checks}
        return next(result for result in ("failed", "unknown", "passed") if result in results)
    if any(runner.kind for runner in runners_of(command)):
        return None
    code = exit_code_of(call.outcome, call.exit_code)
    return result_of(shlex.join(command.words), call.command or "", code, call.tail)


def _folder(call: Call, command: Command) -> str | None:
    """Return a command's folder from the top. None if it left the tree that git was asked about."""
    git = call.git or call.git_before
    top = (git and git.top) or ""
    path = resolve_path(call.where.cwd or "", command.folder)
    if top and f"{path}/".startswith(f"{top}/") and "$" not in path:
        return path[len(top) + 1 :]
    return None if command.folder else ""


def _git_action(command: Command) -> str | None:
    return command.arguments[0] if command.program == "git" and command.arguments else None


def _stages_all(command: Command) -> bool:
    if _git_action(command) not in ("add", "stage"):
        return False
    arguments = command.arguments[1:]
    if any(map(_NOT_STAGING_ALL.fullmatch, arguments)):
        return False
    paths = operands(arguments)
    return not _EVERYTHING.isdisjoint(paths) if paths else any(map(_ALL.fullmatch, arguments))


def _untraced_pushes(call: Call, commands: Sequence[Command]) -> list[Push]:
    """Return what a push, the first of `commands`, did if it left no trace in the repository."""
    push, *later = commands
    git = call.git
    branch = call.where.branch or ""
    remote = next(iter(operands(push.arguments)[1:]), "origin")
    if call.outcome != "ok" and not call.landed:
        return []
    if git is None or git.changed is None or git.unknown or re.search("[/:]", remote):
        return [Push("", each) for each in call.landed or [branch]]
    if not git.hides_push or branch not in (
        call.landed or destinations(push.words[2:], branch, {})
    ):
        return []
    is_known = (call.landed or push.status == "shown") and not any(map(_git_action, later))
    # The commit that the remote's branch was at is not known.
    return [Push(remote, branch, "", git.head) if is_known else Push("", branch)]


def _ends_with_the_boundary(commands: Sequence[Command], steps: list[LedgerStep]) -> bool:
    """In `sed -i ... && ledger act`, the edit is over before the call is."""
    if not steps or not CycleBoundary.TYPE.startswith(steps[0].writes):
        return False
    rest = commands[steps[0].position :]
    return not (writes_code(rest) or any(map(may_be_a_check, rest)))


def _read_by(command: Command) -> list[str]:
    """Return the files whose text `cat` or `ledger verdict` takes, or that any command is fed."""
    named = operands(command.arguments, _LEDGER_VALUES)
    if command.program == "ledger" and named[:1] == ["verdict"]:
        return [*command.inputs, *named[1:]]
    return [*command.inputs, *(named if command.program == "cat" else ())]


def steps_in(commands: Sequence[Command]) -> Iterator[LedgerStep]:
    for position, command in enumerate(commands):
        words = command.arguments
        if command.program != "ledger" or not _WRITE_NOTHING.isdisjoint(words):
            continue
        inline = dict(word.partition("=")[::2] for word in command.assignments)
        options = _options(words)
        signer = _literal(options.get("--as") or inline.get("LEDGER_AS"))
        named = operands(words, _LEDGER_VALUES)
        stream = options.get("--stream") or options.get("--run")
        if step := _step_of(named, options.get("--pr"), stream):
            if step.writes == "secret.allowed" and "--call" in command.arguments:
                step = step._replace(writes="call.allowed")
            yield step._replace(signer=signer, position=position)


def step_of_tool(tool: str | None, arguments: str) -> LedgerStep | None:
    if not (found := _MCP_TOOL.search(tool or "")):
        return None
    try:  # The arguments are JSON, if they were kept.
        given = msgspec.json.decode(arguments, type=_ToolArguments, strict=False)
    except msgspec.DecodeError:
        given = _ToolArguments()
    if given.dry_run:
        return None
    named = ["review", found[1]] if found[1] else [found[2], given.type or given.run_id or "$"]
    return _step_of(named, str(given.pr), given.stream or given.run)


def _step_of(named: list[str], pr: str | None, stream: str | None) -> LedgerStep | None:
    """`named` has the words after `ledger` that are no options."""
    match named:
        case ["review", step, *_] if step in _REVIEW_STEPS:
            return LedgerStep(_REVIEW_STEPS[step], _pull_steps(pr))
        case ["verdict", *_] if stream:
            return LedgerStep(ReviewerVerdict.TYPE, _run_steps(stream))
        case ["verdict", *_]:
            return LedgerStep(_REVIEW_STEPS["lgtm"], _pull_steps(pr), may_relay=True)
        case ["emit", *rest]:
            stream = _literal(stream)
            event_type = _literal(rest[0]) if rest else None
            return LedgerStep(
                event_type or "", subjects.of_stream_steps(stream) if stream else None
            )
        case ["act", run, *_]:
            return LedgerStep("cycle.", _run_steps(run))
    writes = _OTHER_STEPS.get(tuple(named[:1])) or _OTHER_STEPS.get(tuple(named[:2]))
    return LedgerStep(writes, None) if writes else None


def _pull_steps(pr: str | None) -> str | None:
    return subjects.of_pull_steps(int(pr)) if pr and re.fullmatch(r"[0-9]{1,16}", pr) else None


def _run_steps(run: str) -> str | None:
    stream = _literal("run/" + run.removeprefix("run/"))
    return subjects.of_stream_steps(stream) if stream else None


def _options(words: Words) -> dict[str, str]:
    options = {name: value for name, value in pairwise(words) if name in _LEDGER_VALUES}
    joined = (word.partition("=") for word in words)
    return options | {
        name: value for name, equals, value in joined if equals and name in _LEDGER_VALUES
    }


def _literal(word: str | None) -> str | None:
    return None if word is None or "$" in word or "`" in word else word
