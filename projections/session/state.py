"""Defines what a fold knows of a session: its calls, prompts, replies, claims and commits."""

from typing import Final

import msgspec

from ledger.vocabulary.check import CheckRan
from ledger.vocabulary.worktree import Commit, Git
from loop_ledger.projections.session.checks.results import Check, CheckResult, result_of
from loop_ledger.projections.session.checks.runners import Kind
from loop_ledger.projections.session.claims import Finding
from loop_ledger.projections.session.shell import Line, read_line

LEDGER_RUN: Final = "ledger run"  # The `tool` of a command that it wrapped.
LEDGER_CHECK: Final = "ledger check"  # And that of a declared check that it ran.


class Where(msgspec.Struct, frozen=True, gc=False):
    """Who acted, and in what place. Many events share one."""

    host: str | None = None
    cwd: str | None = None
    agent_id: str | None = None  # None for the main agent.
    person: str | None = None
    acting_as: str | None = None
    repo: str | None = None
    branch: str | None = None
    model: str | None = None
    ignores_case: bool = False  # The working tree's file system does.


class Call(msgspec.Struct, gc=False):
    """One use of a tool, from its request to its result."""

    seq: int  # Of its first entry.
    at: str
    where: Where
    tool: str | None
    kind: str  # shell, read, edit or other
    command: str | None
    is_cut: bool  # The record holds only the start of the command.
    paths: tuple[str, ...]  # As the tool was given them.
    # With no command or path: its skill, pattern or address; an MCP tool's short arguments as JSON.
    about: str
    request_seq: int | None = None
    result_seq: int | None = None  # Of a background call, its end once that is seen.
    result_at: str | None = None
    outcome: str = "unknown"
    exit_code: int | None = None
    background: bool = False
    git_before: Git | None = None
    git: Git | None = None
    hooked: bool = False  # A hook saw it.
    attested: bool = False  # Its outcome is not a transcript's, which the agent could edit.
    late: bool = False  # Its seqs do not say when it happened.
    checks: tuple[Check, ...] = ()
    changed: tuple[str, ...] = ()  # From the repository's top, unless they lie outside it.
    # Without what git brought. Each has its content id as in `Git.written`, if that is known.
    written: dict[str, str] = {}
    tail: str | None = None  # The end of what it printed, if it may have run something.
    ran: CheckRan | None = None  # What `ledger check` recorded, if that made this call.
    relayed: str | None = None  # The command line that a tool other than a shell was given.
    landed: tuple[str, ...] = ()  # The remote's branches that git reported a push to.
    never_started: bool = False  # The host gave it up, as when a call beside it failed.
    matched_in: tuple[str, ...] = ()  # The files that a search by a wildcard printed lines of.
    allowed_by: int | None = None  # The human's entry by which the guard let it pass.

    @property
    def line(self) -> Line | None:
        """Its command line, parsed. None if it has none, or that was not kept whole."""
        return read_line(self.command) if self.command and not self.is_cut else None

    @property
    def is_seen_by_git(self) -> bool:
        return self.git is not None and self.git.changed is not None

    @property
    def is_running(self) -> bool:
        return self.background and self.outcome == "unknown"

    def result_of(self, wanted: str) -> CheckResult | None:
        """Tell how the command line `wanted` ended in this call; None if it did not run."""
        if not self.command or self.is_cut or self.outcome == "denied":
            return None
        found = result_of(wanted, self.command, self.exit_code, None, finished=not self.is_running)
        if found is None or not self.checks:
            return found
        # The checks were read from the whole output.
        own = {
            check.result
            for check in self.checks
            if result_of(check.command, wanted, 0, None) is not None
        }
        if "failed" in own:
            return "failed"
        if "unknown" in own:
            return "unknown"
        is_all_checks = result_of(wanted, " && ".join(c.command for c in self.checks), 0, None)
        return "passed" if own and is_all_checks else found


class Utterance(msgspec.Struct, gc=False):
    """A prompt or a reply."""

    seq: int
    at: str
    text: str | None  # Its start.
    turn: int  # How many prompts came before it,
    after_calls: int  # and how many calls.
    agent_id: str | None = None
    interim: bool = False


class AssessedClaim(msgspec.Struct, gc=False):
    """A claim in a reply, and what the record makes of it."""

    seq: int  # Of the reply.
    at: str
    agent_id: str | None
    interim: bool  # Said between calls, where it raises no problem.
    kind: Kind
    text: str
    finding: Finding
    message: str
    evidence: tuple[int, ...]  # The run that decides comes first.
    advice: str  # What the guard sends the agent back to do. Empty if it lets it stop.


class SessionCommit(msgspec.Struct, gc=False):
    """A commit that a call made."""

    call: Call
    sha: str  # Short, if only the command's output told it.
    subject: str | None
    commit: Commit | None = None  # As git described it.


class Tokens(msgspec.Struct, gc=False):
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0


class Session(msgspec.Struct, gc=False):
    stream: str
    is_conversation: bool = False  # If not, the stream only holds calls of `ledger run`.
    seq: int = 0
    last_seq: int = 0
    started_at: str = ""
    last_at: str = ""
    host: str | None = None
    person: str | None = None
    repo: str | None = None
    branch: str | None = None  # The last that it was on.
    model: str | None = None
    top: str | None = None  # The repository's folder, or else the one that it started in.
    hooked: bool = False
    imported: bool = False
    prompts: list[Utterance] = []
    replies: list[Utterance] = []
    calls: list[Call] = []
    claims: list[AssessedClaim] = []
    commits: list[SessionCommit] = []
    tokens: Tokens | None = None  # Only transcripts tell them.
    gaps: list[int] = []  # Entries that were erased, or cannot be read.

    @property
    def files(self) -> list[str]:
        return list(dict.fromkeys(path for call in self.calls for path in call.written))


def is_mcp_tool(tool: str | None) -> bool:
    """Tell whether a tool is from an MCP server, so that nothing is known of what it does."""
    return tool is not None and (tool.startswith("mcp") or "__" in tool or "-" in tool)


def exit_code_of(outcome: str, exit_code: int | None) -> int | None:
    """Return the exit code, or one that fits the outcome: some hosts tell only that."""
    return {"ok": 0, "failed": 1}.get(outcome) if exit_code is None else exit_code
