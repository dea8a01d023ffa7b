"""From an event to its note. Events of earlier versions give notes too, from what they have."""

from zlib import crc32

import msgspec
from msgspec.structs import replace

from ledger.text import shorten
from ledger.vocabulary import session
from ledger.vocabulary.common import SkillCall
from ledger.vocabulary.tool_calls import is_notice
from ledger.vocabulary.tool_results import ending_in_notice
from loop_ledger.projections.model.event import Event
from loop_ledger.projections.session import notes
from loop_ledger.projections.session.call_notes import request_note, result_note, task_end_note
from loop_ledger.projections.session.checks.summaries import kinds_summed_up
from loop_ledger.projections.session.claims import find_claims
from loop_ledger.projections.session.recorded import Recorded, read_recorded
from loop_ledger.projections.session.state import LEDGER_RUN, Tokens, Where

GAP = notes.Gap(Where(), late=False)

_KEPT_TEXT = 400
_KEPT_REPLY = 200
_KEPT_INTERIM = 20
_RESULTS = (session.ToolFinished.TYPE, session.ToolFailed.TYPE)
_CONTINUED = "This session is being continued"


def condense(event: Event) -> None:
    """The data stays if `imported_from` is amiss, for admission to say so."""
    if (data := _read(event)) is None:
        event.note = GAP
        return
    event.note = _note(event.type, data)
    if data.imported_from is msgspec.UNSET or event.role == "importer":
        event.raw = b"{}"


def note_of(event: Event) -> notes.Note:
    if isinstance(event.note, notes.Note):
        return event.note
    data = _read(event)
    return GAP if data is None else _note(event.type, data)


def _read(event: Event) -> Recorded | None:
    try:
        return None if event.raw is None else read_recorded(event.raw)
    except msgspec.DecodeError:
        return None


def _note(event_type: str, data: Recorded) -> notes.Note:
    if event_type in _RESULTS:
        return result_note(event_type, data)
    if event_type == session.ToolRequested.TYPE:
        return request_note(data)
    where, late = data.where(), data.late
    match event_type:
        case session.SubagentStarted.TYPE if data.tool:
            return request_note(data)
        case session.Usage.TYPE:
            cached = (data.cache_read_tokens, data.cache_write_tokens)
            return notes.Usage(where, late, Tokens(data.input_tokens, *cached, data.output_tokens))
        case SkillCall.TYPE | session.SubagentStopped.TYPE if data.tool:
            return result_note(event_type, data)
        case SkillCall.TYPE if data.typed and data.host != "claude-code":  # That has a prompt too.
            return _prompt(replace(data, text=data.text or f"/{data.skill}"), is_typed=True)
        case SkillCall.TYPE if isinstance(data.command, list) or data.digest_of("command"):
            return result_note(event_type, replace(data, tool=LEDGER_RUN, kind="shell"))
        case session.Prompt.TYPE | session.Notice.TYPE:
            return _prompt(data, is_typed=event_type == session.Prompt.TYPE)
        case session.Reply.TYPE:
            return _reply(data)
        case session.SubagentStopped.TYPE if data.text or data.digest_of("text"):
            return _reply(replace(data, agent_id=data.agent_id or "subagent"))
        case session.TaskEnded.TYPE:
            return task_end_note(data)
        case session.SessionStarted.TYPE:
            return notes.Start(where, late, data.cause in ("resume", "compact", "fork"))
        case session.Unreadable.TYPE:
            return notes.Gap(where, late)
    return notes.Note(where, late)


def _prompt(data: Recorded, *, is_typed: bool) -> notes.Note:
    text = data.text or ""
    if ending := ending_in_notice(text):
        ended = (ending.call_id, ending.task_id, ending.outcome, ending.exit_code)
        return notes.TaskEnd(data.where(), data.late, *ended, None, None)
    if text.startswith(_CONTINUED):
        return notes.Start(data.where(), data.late, continues=True)
    is_typed = is_typed and not is_notice(text, data.agent_id)
    start = _start_of(data.text, _KEPT_TEXT) if is_typed else None
    summed_up = tuple(kinds_summed_up(text))
    return notes.Prompt(data.where(), data.late, start, _key(data), is_typed, summed_up)


def _reply(data: Recorded) -> notes.Reply:
    is_whole = data.text is not None and not data.digest_of("text")
    text = data.text or ""
    # What was cut off may have taken back the last line.
    claims = tuple(find_claims(text if is_whole else text.rpartition("\n")[0]))
    last_line = text.rstrip().rpartition("\n")[2][-_KEPT_TEXT:] if claims else ""
    return notes.Reply(
        data.where(),
        data.late,
        _start_of(data.text, _KEPT_INTERIM if data.interim else _KEPT_REPLY),
        _key(data),
        claims,
        is_whole,
        data.interim,
        was_sent_back=bool(data.details and data.details.stop_hook_active is True),
        last_line=" ".join(last_line.split()),
    )


def _start_of(text: str | None, limit: int) -> str | None:
    return text and shorten(text.strip(), limit)


def _key(data: Recorded) -> str:
    if data.text is None:
        return data.digest_of("text") or ""
    return f"{crc32(''.join(data.text[:_KEPT_TEXT].split())[:200].encode()):x}"
