"""Puts an entry as a person reads it: who did what, the command, and the end of its output."""

import re
from typing import Any, Final

import msgspec

from ledger.format import jsondata
from ledger.format.entry import Entry, Header
from loop_ledger.projections import host_formats
from loop_ledger.projections.audit.streams import events_of
from loop_ledger.projections.session import notes

_LAST_LINES: Final = 30
_LAST_CHARACTERS: Final = 2500
_COLOUR: Final = re.compile(r"\x1b(?:\[[0-9;]*[mK]|\(B)")

_OF_CALLS: Final = ("denied_by", "report", "failed_ids", "skipped_ids")
FAILURES: Final = frozenset({"failed", "denied"})
ACTIONS: Final = {
    "review.requested": "asked for a review",
    "review.started": "started the review",
    "review.feedback": "asked for changes",
    "review.lgtm": "sent an LGTM",
    "review.addressed": "addressed the feedback",
    "review.question": "asked a question",
    "review.note": "sent a note",
    "review.paused": "paused the review",
    "review.escalated": "escalated",
    "review.timeout": "called a timeout",
    "review.head": "saw the head",
    "review.nit": "updated a nit",
    "review.sanctioned": "sanctioned a round",
    "review.authorized": "gave authority",
    "review.merging": "began to merge",
    "review.merged": "merged",
    "review.closed": "closed the loop",
    "review.moved": "moved the loop",
    "cycle.verdict": "gave a verdict",
    "cycle.boundary": "ended a cycle",
    "cycle.run.completed": "ended the run",
    "gate.review": "reviewed its work",
    "skill.call": "called a skill",
    "check.ran": "ran a check",
    "session.prompt": "was asked",
    "session.reply": "replied",
    "session.tool.requested": "called a tool",
    "session.tool.finished": "called a tool",
    "session.tool.failed": "called a tool",
    "problem.waived": "waived a problem",
}


class ShownEntry(msgspec.Struct, kw_only=True):
    header: Header
    hash: str
    role: str
    who: str  # The agent that a hook saw, or the sender of an imported message, or the signer.
    absence: str | None = None  # Why it has no data: it is `redacted` or `withheld`.
    fields: dict[str, Any] = {}  # Of a conversation's entry, only what was said or asked for.
    call_id: str | None = None
    ending: str = ""  # How a call ended, unless it went well.
    output: str = ""  # The end of what a call printed.

    @property
    def action(self) -> str:
        return ACTIONS.get(self.header.type, f"recorded {self.header.type}")


def show_entry(entry: Entry) -> ShownEntry:
    header = entry.header
    shown = ShownEntry(header=header, hash=entry.hash, role=entry.role, who=header.actor)
    if not entry.data:
        shown.absence = "redacted" if entry.data is None else "withheld"
        return shown
    data = jsondata.decode(entry.data)
    origin = data.get("imported_from")
    if entry.role == "importer" and isinstance(origin, dict):
        shown.who = _text(origin.get("sender")) or shown.who
    shown.fields = {name: value for name, value in data.items() if name != "output_tail"}
    shown.output = _text(data.get("output_tail"))
    note = events_of([entry])[0].note
    if isinstance(note, notes.EventNote) and entry.role in ("runtime", "importer"):
        _add_conversation(shown, note, data)
    shown.output = _end_of(shown.output)
    return shown


def agent_called(host: str, person: str | None) -> str:
    return f"{host} for {person}" if person else host


def _add_conversation(shown: ShownEntry, note: notes.EventNote, data: dict[str, Any]) -> None:
    where = note.where
    if where.host:
        shown.who = agent_called(where.host, where.person)
    if isinstance(note, notes.RequestNote):
        asked = note.asked
        shown.call_id = asked.call_id
        subject = asked.command or "\n".join(asked.paths) or data.get("input")
        shown.fields = {asked.tool or "call": subject} | {key: data.get(key) for key in _OF_CALLS}
    elif isinstance(note, notes.SpeechNote):
        shown.fields = {"text": data.get("text")}
    elif isinstance(note, notes.TaskEndNote):
        shown.fields = {}
        shown.output = shown.output or _text(data.get("text"))
    if isinstance(note, notes.ResultNote):
        shown.output = shown.output or _printed(note, data)
        failed = (check for check in note.shown.checks if check.result == "failed")
        shown.ending = next((f"{check.kind} failed" for check in failed), "")  # Behind a pipe.
    if isinstance(note, notes.ResultNote | notes.TaskEndNote) and note.outcome in FAILURES:
        shown.ending = f"exit {note.exit_code}" if note.exit_code else note.outcome


def _printed(note: notes.ResultNote, data: dict[str, Any]) -> str:
    """Returns what a command printed, or else the host's reason for a failure."""
    output = data.get("output")
    reason = _text(data.get("reason"))
    host = note.where.host or ""
    result = host_formats.read_result(host, note.asked.tool, output, reason or None)
    return result.printed.rstrip() or reason or host_formats.failure_in(output) or ""


def _end_of(output: str) -> str:
    whole = _COLOUR.sub("", output).rstrip().lstrip("\r\n")
    end = "\n".join(whole[-_LAST_CHARACTERS:].split("\n")[-_LAST_LINES:])
    return end if end == whole else f"...\n{end}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else ""
