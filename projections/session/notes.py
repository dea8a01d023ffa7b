"""Reads a session's event into a note: what the fold needs of it, without its bulk."""

import re
import shlex
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar
from zlib import crc32

import msgspec
from msgspec.structs import replace

from ledger.text import one_line, shorten
from ledger.vocabulary import session
from ledger.vocabulary.base import ImportedFrom
from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.worktree import Git
from loop_ledger.projections import host_formats
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session.checks import Kind
from loop_ledger.projections.session.checks.outputs import (
    NOTHING_SHOWN,
    Shown,
    end_of_log,
    may_be_log,
    may_run_something,
    read_output,
)
from loop_ledger.projections.session.checks.summaries import kinds_passed
from loop_ledger.projections.session.claims import Claim, find_claims
from loop_ledger.projections.session.declared import check_of
from loop_ledger.projections.session.paths import is_test_or_setting
from loop_ledger.projections.session.relayed import SEARCH_TOOLS, UNREAD, relayed_line
from loop_ledger.projections.session.shell import read_line
from loop_ledger.projections.session.shell.pushes import branches_landed_on
from loop_ledger.projections.session.state import (
    LEDGER_CHECK,
    LEDGER_RUN,
    Tokens,
    Where,
    exit_code_of,
    is_mcp_tool,
)
from loop_ledger.projections.upgrades import (
    ABSENT,
    OUTCOMES,
    CallData,
    decoded,
    upgrade_request,
    upgrade_result,
)

_KEPT_TEXT = 400
_KEPT_REPLY = 200
_KEPT_INTERIM = 20
_KEPT_TAIL = 240
_KEPT_VALUE = 100
_KEPT_VALUES = 10
_RESULTS = (session.ToolFinished.TYPE, session.ToolFailed.TYPE)
_CONTINUED = "This session is being continued"
_OUTCOMES = {name: name for name in OUTCOMES}
_KINDS = {name: name for name in ("shell", "read", "edit", "other")}
_COMMAND_FIELDS = ("command", "input.command", "input.cmd")
_ABOUT = ("skill", "name", "description", "agent_name", "pattern", "query", "url", "chars")
_MATCHED_IN = re.compile(r"^([\w/~.@+-]{1,300}+):", re.M)
_COMMITTED = re.compile(r"^\[[^\]\n]{1,200} ([0-9a-f]{7,64})\] (.{0,200})", re.M)
_STOPPED = re.compile(r"interrupt|timed out|cancel|abort|<tool_use_error>|[Ss]ignal", re.I)

_Value = TypeVar("_Value")
_NONE: list[Any] = []  # One for all, as nothing changes what was read.


class EventNote(msgspec.Struct, gc=False):
    """Where an event arose. An event that tells no more than that is a plain one."""

    where: Where
    late: bool


class StartNote(EventNote, gc=False):
    continues: bool  # There is an earlier part, which the stream may lack.


class GapNote(EventNote, gc=False):
    """An event that was erased, or cannot be read."""


class UsageNote(EventNote, gc=False):
    tokens: Tokens


class SpeechNote(EventNote, gc=False):
    """A prompt or a reply."""

    text: str | None  # Its start.
    key: str  # Alike in a hook's event and a transcript's.


class PromptNote(SpeechNote, gc=False):
    is_typed: bool  # By a person.
    passed: tuple[Kind, ...]  # It holds the output of checks of these kinds, which passed.


class ReplyNote(SpeechNote, gc=False):
    claims: tuple[Claim, ...]
    is_whole: bool
    interim: bool
    was_sent_back: bool  # By a stop hook, earlier in this turn.
    last_line: str  # If it has claims.


class Asked(msgspec.Struct, frozen=True, gc=False):
    """What a call was to do. Its request and its result share one."""

    call_id: str | None
    tool: str | None
    kind: str
    command: str | None
    is_cut: bool
    paths: tuple[str, ...]
    about: str
    digest: str  # Of an input that has no command or path, or that was not kept.
    relayed: str | None = None  # The command line that a tool other than a shell was given.
    allowed_by: int | None = None  # The human's entry by which the guard let it pass.

    @property
    def content(self) -> object:
        return self.command or self.paths or self.digest


class RequestNote(EventNote, gc=False):
    asked: Asked
    git: Git | None


class ResultNote(RequestNote, gc=False):
    outcome: str
    exit_code: int | None
    background: bool
    task_id: str | None
    shown: Shown = NOTHING_SHOWN
    tail: str | None = None
    commits: tuple[tuple[str, str], ...] = ()  # The sha and subject of each that git printed.
    ran: CheckRan | None = None
    landed: tuple[str, ...] = ()  # The remote's branches that git reported a push to.
    created: tuple[str, ...] | None = None  # The tests and settings that an edit says were new.
    endings: tuple["TaskEndNote", ...] = ()  # Of the background calls that it reports on.
    never_started: bool = False  # The host gave it up, as when a call beside it failed.
    matched_in: tuple[str, ...] = ()  # The files that a search by a wildcard printed lines of.


class TaskEndNote(EventNote, gc=False):
    call_id: str | None
    task_id: str | None
    outcome: str
    exit_code: int | None
    printed: str | None
    git: Git | None


GAP = GapNote(Where(), late=False)


class _Cut(msgspec.Struct, gc=False):
    field: str
    sha256: str


class _Details(msgspec.Struct, gc=False):
    stop_hook_active: Any = None
    is_interrupt: Any = None


class EventData(CallData):
    """The fields of any session event, read in one pass. The bulky ones are decoded on demand."""

    cwd: str | None = None
    agent_id: str | None = None
    person: str | None = None
    acting_as: str | None = None
    repo: str | None = None
    branch: str | None = None
    model: str | None = None
    ignores_case: bool = False
    late: bool = False
    imported_from: ImportedFrom | msgspec.UnsetType = msgspec.UNSET
    details: _Details | None = None
    cut: list[_Cut] = []
    cause: str | None = None
    text: str | None = None
    interim: bool = False
    skill: str | None = None
    typed: bool = False
    call_id: str | None = None
    allowed_by: int | None = None
    git: msgspec.Raw = ABSENT
    output_tail: str | None = None
    input_tokens: session.Count = 0
    cache_read_tokens: session.Count = 0
    cache_write_tokens: session.Count = 0
    output_tokens: session.Count = 0

    def where(self) -> Where:
        return _shared_where(
            self.host,
            self.cwd,
            self.agent_id or None,
            self.person,
            self.acting_as,
            self.repo,
            self.branch,
            self.model,
            self.ignores_case,
        )

    def git_facts(self) -> Git | None:
        return None if self.git is ABSENT else _read_git(bytes(self.git))

    def digest_of(self, field: str) -> str | None:
        """Return the digest of a field that was cut, or not kept at all."""
        return next((cut.sha256 for cut in self.cut if cut.field == field), None)


_decode_data = msgspec.json.Decoder(EventData).decode
_shared_where = lru_cache(maxsize=1024)(Where)


def condense(event: Event) -> None:
    """Put an event's note in place of its data.

    The data stays if `imported_from` is amiss, so that admission can say so.
    """
    if event.type == CheckRan.TYPE:
        event.note = note_of(event)
        return
    if (data := _read(event)) is None:
        event.note = GAP
        return
    event.note = _note(event.type, data)
    if data.imported_from is msgspec.UNSET or event.role == "importer":
        event.raw = b"{}"


def note_of(event: Event) -> EventNote:
    if isinstance(event.note, EventNote):
        return event.note
    if (data := _read(event)) is None:
        return GAP
    if event.type == CheckRan.TYPE:
        ran = event.read(CheckRan)
        return GAP if ran is None else _check_note(ran, data)
    return _note(event.type, data)


def _read(event: Event) -> EventData | None:
    try:
        return None if event.raw is None else _decode_data(event.raw)
    except msgspec.DecodeError:
        return None


def _note(event_type: str, data: EventData) -> EventNote:
    if event_type in _RESULTS:
        return _result_note(event_type, data)
    if event_type == session.ToolRequested.TYPE:
        return _request_note(data)
    where = data.where()
    match event_type:
        case session.SubagentStarted.TYPE if data.tool:
            return _request_note(data)
        case session.Usage.TYPE:
            tokens = Tokens(
                data.input_tokens,
                data.cache_read_tokens,
                data.cache_write_tokens,
                data.output_tokens,
            )
            return UsageNote(where, data.late, tokens)
        case SkillCall.TYPE | session.SubagentStopped.TYPE if data.tool:
            return _result_note(event_type, data)
        case SkillCall.TYPE if data.typed and data.host not in host_formats.REPORTS_TYPED_COMMANDS:
            return _prompt_note(replace(data, text=data.text or f"/{data.skill}"), is_typed=True)
        case SkillCall.TYPE if isinstance(data.command, list) or data.digest_of("command"):
            return _result_note(event_type, replace(data, tool=LEDGER_RUN, kind="shell"))
        case session.Prompt.TYPE | session.Notice.TYPE:
            return _prompt_note(data, is_typed=event_type == session.Prompt.TYPE)
        case session.Reply.TYPE:
            return _reply_note(data)
        case session.SubagentStopped.TYPE if data.text or data.digest_of("text"):
            return _reply_note(replace(data, agent_id=data.agent_id or "subagent"))
        case session.TaskEnded.TYPE:
            return _task_end_note(data)
        case session.SessionStarted.TYPE:
            return StartNote(
                where, data.late, continues=data.cause in ("resume", "compact", "fork")
            )
        case session.Unreadable.TYPE:
            return GapNote(where, data.late)
    return EventNote(where, data.late)


def _prompt_note(data: EventData, *, is_typed: bool) -> EventNote:
    text = data.text or ""
    if ending := host_formats.ending_in_notice(text):
        return _ending_note(data, ending)
    if text.startswith(_CONTINUED):
        return StartNote(data.where(), data.late, continues=True)
    is_typed = is_typed and not host_formats.is_notice(text, data.agent_id)
    start = _start_of(data.text, _KEPT_TEXT) if is_typed else None
    return PromptNote(data.where(), data.late, start, _text_key(data), is_typed, kinds_passed(text))


def _ending_note(data: EventData, ending: host_formats.TaskEnding) -> TaskEndNote:
    return TaskEndNote(
        data.where(),
        data.late,
        ending.call_id,
        ending.task_id,
        ending.outcome,
        ending.exit_code,
        printed=None,
        git=None,
    )


def _reply_note(data: EventData) -> ReplyNote:
    is_whole = data.text is not None and not data.digest_of("text")
    text = data.text or ""
    # What was cut off may have taken back the last line.
    claims = tuple(find_claims(text if is_whole else text.rpartition("\n")[0]))
    last_line = text.rstrip().rpartition("\n")[2][-_KEPT_TEXT:] if claims else ""
    return ReplyNote(
        data.where(),
        data.late,
        _start_of(data.text, _KEPT_INTERIM if data.interim else _KEPT_REPLY),
        _text_key(data),
        claims,
        is_whole,
        data.interim,
        was_sent_back=bool(data.details and data.details.stop_hook_active is True),
        last_line=one_line(last_line),
    )


def _start_of(text: str | None, limit: int) -> str | None:
    return text and shorten(text.strip(), limit)


def _text_key(data: EventData) -> str:
    if data.text is None:
        return data.digest_of("text") or ""
    return f"{crc32(''.join(data.text[:_KEPT_TEXT].split())[:200].encode()):x}"


def _request_note(data: EventData) -> RequestNote:
    return RequestNote(_caller(data), data.late, _asked(data), data.git_facts())


def _result_note(event_type: str, data: EventData) -> ResultNote:
    asked = _asked(data)
    if data.tool == LEDGER_RUN:
        data.outcome = "ok" if data.ok else "failed"
    upgrade_result(event_type, data)
    result = ResultNote(
        _caller(data),
        data.late,
        asked,
        data.git_facts(),
        _OUTCOMES[data.outcome or "unknown"],
        data.exit_code,
        data.background,
        data.task_id,
    )
    if result.outcome == "denied":
        return result
    result.never_started = host_formats.never_started(data.reason)
    if "*" in (asked.command or asked.relayed or ""):
        names = _MATCHED_IN.findall(_texts_in(decoded(data.output)))
        result.matched_in = tuple(dict.fromkeys(names))
    is_log = asked.kind == "read" and any(map(may_be_log, asked.paths))
    if asked.kind == "shell":
        _read_shell_output(result, data)
    elif is_log or data.tool in host_formats.POLL_TOOLS:
        result.shown = Shown(log=end_of_log(_texts_in(decoded(data.output))))
    elif data.tool == host_formats.PROCESS_LIST_TOOL:
        endings = host_formats.endings_in_list(_texts_in(decoded(data.output)))
        result.endings = tuple(_ending_note(data, ending) for ending in endings)
    elif (
        asked.kind == "edit"
        and data.output is not ABSENT
        and any(map(is_test_or_setting, asked.paths))
    ):
        created = host_formats.files_created(data.tool, decoded(data.input), decoded(data.output))
        result.created = tuple(created)
    return result


def _check_note(ran: CheckRan, data: EventData) -> ResultNote:
    """Read a run by `ledger check` as a call of its own, whose result needs no output."""
    check = check_of(ran)
    asked = Asked(None, LEDGER_CHECK, "shell", check.command, False, (), ran.name, "")
    outcome = "ok" if check.result == "passed" else "failed"
    result = ResultNote(data.where(), ran.late, asked, ran.git, outcome, ran.exit_code, False, None)
    result.shown = Shown((check,))
    result.ran = ran
    return result


def _task_end_note(data: EventData) -> TaskEndNote:
    is_output = data.text and not data.text.lstrip().startswith("<task-notification>")
    printed = end_of_log(data.output_tail or data.text or "") if is_output else None
    outcome = _OUTCOMES.get(data.outcome or "", "unknown")
    return TaskEndNote(
        data.where(),
        data.late,
        data.call_id,
        data.task_id,
        outcome,
        data.exit_code,
        printed,
        data.git_facts(),
    )


def _caller(data: EventData) -> Where:
    """Return who made a call. One host records a call to a subagent under the subagent's id."""
    where = data.where()
    return replace(where, agent_id=None) if data.tool == host_formats.SUBAGENT_TOOL else where


def _asked(data: EventData) -> Asked:
    upgrade_request(data)
    kind = data.kind or "other"
    command = shlex.join(data.command) if isinstance(data.command, list) else data.command
    paths = data.paths
    about = ""
    digest = ""
    if not command and not paths:
        given = decoded(data.input)
        about = _about(data.tool, given) or data.skill or ""
        digest = (data.digest_of("input") or "")[:16] if given is None else _checksum(given)
    relayed = None
    if kind == "other" or data.tool in SEARCH_TOOLS:
        relayed = relayed_line(data.tool, decoded(data.input))
    is_cut = kind == "shell" and any(cut.field.startswith(_COMMAND_FIELDS) for cut in data.cut)
    if kind == "other" and relayed and any(cut.field.startswith("input") for cut in data.cut):
        relayed = UNREAD
    asked = Asked(
        data.call_id or None,
        _shared(data.tool),
        _KINDS.get(kind, "other"),
        _shared(command),
        is_cut,
        _shared(paths),
        about,
        digest,
        relayed,
        data.allowed_by,
    )
    return _shared(asked)


def _about(tool: str | None, given: object) -> str:
    if is_mcp_tool(tool) and isinstance(given, dict):
        short = {name: value for name, value in given.items() if len(str(value)) <= _KEPT_VALUE}
        return msgspec.json.encode(dict(islice(short.items(), _KEPT_VALUES))).decode()
    named = map(given.get, _ABOUT) if isinstance(given, dict) else ()
    return shorten(next((text for text in named if text and isinstance(text, str)), ""))


def _checksum(given: object) -> str:
    return f"{crc32(msgspec.json.encode(given, order='sorted')):x}"


def _read_shell_output(result: ResultNote, data: EventData) -> None:
    command = result.asked.command
    if not command:
        # A late result may lack its command. The request has it, and the fold reads this then.
        printed = _printed(data)
        result.tail = printed and end_of_log(printed)
        return
    commands = read_line(command).commands
    is_active = any(map(may_run_something, commands))
    printed = _printed(data) if is_active or may_be_log(command) or "push" in command else ""
    was_stopped = result.outcome == "failed" and result.exit_code is None and _was_stopped(data)
    code = None if was_stopped else exit_code_of(result.outcome, result.exit_code)
    finished = not (result.background or was_stopped)
    result.shown = read_output(command, code, printed, finished=finished)
    if printed and is_active:
        result.tail = printed.rstrip()[-_KEPT_TAIL:]
        if any(c.words[:2] in (("git", "commit"), ("git", "cherry-pick")) for c in commands):
            result.commits = tuple(_COMMITTED.findall(printed))
    if printed and " -> " in printed:
        result.landed = branches_landed_on(printed, commands)


def _was_stopped(data: EventData) -> bool:
    if data.tool == LEDGER_RUN or (data.details and data.details.is_interrupt is True):
        return True
    return data.reason in (None, "failed") or bool(_STOPPED.search(data.reason or "", 0, 200))


def _printed(data: EventData) -> str | None:
    """Return what a shell call printed, or None if the record lacks it."""
    output = decoded(data.output)
    if data.tool == LEDGER_RUN or (output is None and data.reason is None):
        return data.output_tail
    printed = host_formats.read_result(data.host or "", data.tool, output, data.reason).printed
    if data.output_tail:
        return f"{printed}\n{data.output_tail}"
    return printed


def _texts_in(value: object) -> str:
    if isinstance(value, dict | list):
        parts = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(_texts_in, parts)))
    return value if isinstance(value, str) else ""


def _shared(value: _Value) -> _Value:
    """Return an equal value that was seen of late, so that memory holds only one."""
    return _remembered(value)  # type: ignore[no-any-return]


@lru_cache(maxsize=4096)
def _remembered(value: Any) -> Any:
    return value


@lru_cache(maxsize=256)
def _read_git(text: bytes) -> Git | None:
    try:
        git = msgspec.json.decode(text, type=Git | None)
    except msgspec.DecodeError:
        return Git(unknown="its record cannot be read")
    if git is not None:
        git.top = _shared(git.top)
        git.head = _shared(git.head)
        git.commits = git.commits or _NONE
        git.pushed = git.pushed or _NONE
        if git.changed is not None:
            git.changed = git.changed or _NONE
        for files in filter(None, (git.files, git.before)):
            files.content = _shared(files.content)
            files.untracked = _marks(tuple(files.untracked))
    return git


@lru_cache(maxsize=64)
def _marks(marks: tuple[str, ...]) -> list[str]:
    return list(map(_shared, marks))
