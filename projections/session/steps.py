"""Which entries a command, or a tool of the MCP server, may write."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import msgspec

from loop_ledger.projections.model import subjects
from loop_ledger.projections.session.shell import Command
from loop_ledger.projections.session.shell.command import Words, names, operands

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
    ("redact",): "ledger.redacted",
    ("key", "add"): "key.granted",
    ("key", "revoke"): "key.revoked",
    ("key", "rotate"): "key.",
    ("rules", "adopt"): "rules.",
}
_VALUED = names("--as --pr --stream --data --id --at --attach")
_WRITE_NOTHING = names("--dry-run --help -h")
_MCP_TOOL = re.compile(r"(?:^|[_.-])review_([a-z]+)$|ledger[_.-]+(emit|act)$")


class Invocation(NamedTuple):
    writes: str  # The start of the event types.
    target: str | None
    signer: str | None
    position: int = 0  # Among the line's commands.


class _Arguments(msgspec.Struct):
    pr: int | None = None
    type: str | None = None
    stream: str | None = None
    run_id: str | None = None
    dry_run: bool = False


def invocations_in(commands: Sequence[Command]) -> Iterator[Invocation]:
    for position, command in enumerate(commands):
        words = command.arguments
        if command.program != "ledger" or not _WRITE_NOTHING.isdisjoint(words):
            continue
        inline = dict(word.partition("=")[::2] for word in command.assignments)
        options = _options(words)
        signer = _literal(options.get("--as") or inline.get("LEDGER_AS"))
        named = operands(words, _VALUED)
        if found := _written(named, options.get("--pr"), options.get("--stream")):
            yield Invocation(*found, signer, position)


def invocation_of_tool(tool: str | None, about: str) -> Invocation | None:
    """`about` has the tool's short arguments as JSON, if they were kept."""
    if not (found := _MCP_TOOL.search(tool or "")):
        return None
    given = _Arguments()
    with suppress(msgspec.DecodeError):
        given = msgspec.json.decode(about, type=_Arguments, strict=False)
    named = ["review", found[1]] if found[1] else [found[2], given.type or given.run_id or "$"]
    written = _written(named, str(given.pr), given.stream)
    return Invocation(*written, None) if written and not given.dry_run else None


def _written(named: list[str], pr: str | None, stream: str | None) -> tuple[str, str | None] | None:
    match named:
        case ["review", step, *_] if step in _REVIEW_STEPS:
            is_number = pr is not None and re.fullmatch(r"[0-9]{1,16}", pr)
            return _REVIEW_STEPS[step], subjects.of_pull_steps(int(pr or 0)) if is_number else None
        case ["emit", *rest]:
            stream = _literal(stream)
            event_type = _literal(rest[0]) if rest else None
            return event_type or "", subjects.of_stream_steps(stream) if stream else None
        case ["act", run, *_]:
            stream = _literal("run/" + run.removeprefix("run/"))
            return "cycle.", subjects.of_stream_steps(stream) if stream else None
    writes = _OTHER_STEPS.get(tuple(named[:1])) or _OTHER_STEPS.get(tuple(named[:2]))
    return (writes, None) if writes else None


def _options(words: Words) -> dict[str, str]:
    options = {name: value for name, value in pairwise(words) if name in _VALUED}
    joined = (word.partition("=") for word in words)
    return options | {name: value for name, equals, value in joined if equals and name in _VALUED}


def _literal(word: str | None) -> str | None:
    return None if word is None or "$" in word or "`" in word else word
