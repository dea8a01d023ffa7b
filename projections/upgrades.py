"""Brings what earlier releases stored to today's shape, as it is read.

Stored bytes are signed and never change, so this code stays for good. No other module needs to
know what an earlier release wrote.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, Final, TypeVar

import msgspec

from ledger.vocabulary.base import Payload
from ledger.vocabulary.cycle import Reported
from ledger.vocabulary.session import ToolFailed
from loop_ledger.projections.host_formats import read_call, read_result
from loop_ledger.projections.model.event import Event

ABSENT: Final = msgspec.Raw(b"null")
OUTCOMES: Final = ("ok", "failed", "denied", "unknown")

_Data = TypeVar("_Data", bound=Payload)
# By event type: the fields of a finding that were extra ones once, and so may hold anything.
_LATER_FIELDS: Final = {
    "cycle.verdict": ("title", "file", "line", "body", "id"),
    "review.feedback": ("title", "body"),
    "review.lgtm": ("title", "body"),
}

_OLD_LEDGER_FILES: Final = "**/.ledger/**"
_LEDGER_FILES_IN_GIT: Final = ("**/.git/ledger/**", "**/.git/modules/**/ledger/**")


class CallData(msgspec.Struct, gc=False):
    """The fields of a tool call's event. The bulky ones are decoded on demand."""

    host: str | None = None
    tool: str | None = None
    input: msgspec.Raw = ABSENT
    output: msgspec.Raw = ABSENT
    reason: str | None = None
    ok: bool | None = None
    # The first hooks recorded none of the fields below.
    kind: str | None = None
    command: str | list[str] | None = None  # A list from `ledger run`.
    paths: tuple[str, ...] = ()
    outcome: str | None = None
    exit_code: int | None = None
    background: bool = False
    task_id: str | None = None


def upgrade_request(data: CallData) -> None:
    """Fill in what kind of call it is, and its command or paths, from the tool's input."""
    if data.kind is None:
        call = read_call(data.tool, decoded(data.input))
        data.kind = call.kind
        data.command = call.command
        data.paths = tuple(call.paths)


def upgrade_result(event_type: str, data: CallData) -> None:
    """Fill in how a call ended, from the tool's output."""
    if data.outcome not in OUTCOMES:
        told = read_result(data.host or "", data.tool, decoded(data.output), data.reason)
        has_failed = event_type == ToolFailed.TYPE or data.ok is False
        data.outcome = "failed" if has_failed and told.outcome != "denied" else told.outcome
        data.exit_code = told.exit_code
        data.background = told.background
        data.task_id = told.task_id


def decoded(value: msgspec.Raw) -> Any:
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:  # A number out of range.
        return None


def upgrade_protected_paths(patterns: Sequence[str]) -> list[str]:
    """Make an adopted rule that protects `.ledger` protect the ledger in git's folder too."""
    if _OLD_LEDGER_FILES not in patterns:
        return list(patterns)
    return list(dict.fromkeys([*patterns, *_LEDGER_FILES_IN_GIT]))


def shorter_names(repo: str) -> list[str]:
    """Return how a nested name was recorded at first: its URL's last two parts, Azure's too."""
    parts = repo.split("/")
    return ["/".join(parts[-2:]), f"_git/{parts[-1]}"] if len(parts) > 2 else []


def earlier_stream(stream: str, repo: str | None) -> str:
    """Return where a loop's `stream` lay at first, when a nested `repo` was named by its hash."""
    if repo is None or repo.count("/") < 2:
        return stream
    kind, project, rest = stream.split("/", 2)
    hashed = sha256(repo.encode(errors="replace")).hexdigest()[:24]
    return f"{kind}/{project}/~{hashed}/{rest.rpartition('/')[2]}"


def read_older_verdict(event: Event, shape: type[_Data]) -> _Data | None:
    """Read a verdict that does not fit `shape`, if only the later fields are at fault."""
    if (later := _LATER_FIELDS.get(event.type)) is None:
        return None
    fields = event.fields()
    try:
        findings = msgspec.convert(fields.get("findings"), list[dict[str, Any]])
        kept = [{name: each[name] for name in each if name not in later} for each in findings]
        return msgspec.convert(fields | {"findings": kept}, shape)
    except msgspec.ValidationError:
        return None


def drop_later_fields(finding: Reported) -> None:
    """Leave a finding as the first `ledger act` saw it, and as ArcheFlow does."""
    finding.title = finding.file = finding.line = finding.body = finding.id = None
