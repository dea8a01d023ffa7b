"""Presents a session to a person: as a short overview, or turn by turn."""

import posixpath
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from ledger.text import one_line
from loop_ledger.projections.session.checks import Check
from loop_ledger.projections.session.paths import from_top, posix_form
from loop_ledger.projections.session.state import Call, Session, Tokens, Utterance


class Overview(msgspec.Struct, kw_only=True, gc=False):
    """A session in a few fields, those of `ledger session --json`, so that a list needs no fold.

    None stands for what is not known or is withheld.
    """

    started_at: str
    updated_at: str | None = None
    host: str | None
    person: str | None = None
    repo: str | None = None
    model: str | None = None
    branch: str | None = None
    hooked: bool | None = None
    imported: bool | None = None
    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    first_prompt: str | None = None
    prompts: int
    tool_calls: int
    files: int | None = None
    checks: int | None = None
    commits: int | None = None
    claims: int

    @property
    def last_at(self) -> str:
        return self.updated_at or self.started_at


def overview_of(session: Session) -> Overview:
    tokens = {name: getattr(session.tokens, name, None) for name in Tokens.__struct_fields__}
    return Overview(
        started_at=session.started_at,
        updated_at=session.last_at,
        host=session.host,
        person=session.person,
        repo=session.repo,
        model=session.model,
        branch=session.branch,
        hooked=session.hooked,
        imported=session.imported,
        **tokens,
        first_prompt=next((prompt.text for prompt in session.prompts if prompt.text), None),
        prompts=len(session.prompts),
        tool_calls=len(session.calls),
        files=len(session.files),
        checks=sum(len(call.checks) for call in session.calls),
        commits=len(session.commits),
        claims=len(session.claims),
    )


class ChangedFile(msgspec.Struct, array_like=True, gc=False):
    """A file that a session changed, and the results of the calls that did."""

    folder: str
    path: str  # From `folder`, unless it lies outside.
    is_from_top: bool  # Git named the folder. If not, the session only started there.
    repo: str | None
    seqs: list[int]

    @property
    def whole_path(self) -> str:
        return self.path if self.path.startswith("~") else posixpath.join(self.folder, self.path)


def changed_files_of(session: Session) -> list[ChangedFile]:
    files: dict[tuple[str, str], ChangedFile] = {}
    for call in session.calls:
        top = call.git.top if call.git and call.is_seen_by_git else None
        for path in call.written:
            folder = posix_form(top or session.top or "")
            first = ChangedFile(folder, posix_form(path), bool(top), call.where.repo, [])
            files.setdefault((folder, path), first).seqs.append(call.result_seq or call.seq)
    return list(files.values())


class PromptTurn(NamedTuple):
    prompt: Utterance | None  # None for what came before the first.
    steps: list[Call | Utterance]  # Calls and replies.


def turns_of(session: Session) -> list[PromptTurn]:
    turns = [PromptTurn(None, []), *(PromptTurn(prompt, []) for prompt in session.prompts)]
    replies = session.replies[::-1]
    turn = 0
    for number, call in enumerate([*session.calls, None]):
        while replies and replies[-1].after_calls <= number:
            reply = replies.pop()
            turns[min(reply.turn, len(turns) - 1)].steps.append(reply)
        while turn < len(session.prompts) and session.prompts[turn].after_calls <= number:
            turn += 1
        if call is not None:
            turns[turn].steps.append(call)
    return turns if turns[0].steps else turns[1:]


def subject_of(call: Call, top: str | None) -> str:
    """Say in one line what the call worked on."""
    if call.command:
        return one_line(call.command.removeprefix(f"cd {top} && "))
    if call.paths:
        return ", ".join(from_top(path, call.where.cwd or "", top) for path in call.paths)
    return one_line(call.about)


def ending_of(call: Call) -> str:
    """Say how the call ended, unless all is well."""
    if call.outcome == "failed":
        return f"exit {call.exit_code}" if call.exit_code else "failed"
    if call.outcome == "unknown":
        return "in background" if call.background else "no result"
    if call.outcome == "denied":
        return "denied"
    failed = [check.kind for check in call.checks if check.result == "failed"]
    return f"{failed[0]} failed" if failed else ""


def checks_of(session: Session) -> Iterator[tuple[Call, Check]]:
    return ((call, check) for call in session.calls for check in call.checks)
