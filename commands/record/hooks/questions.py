"""What the guard asks of the judge, and is told. Both may cross the server's socket."""

from typing import Literal

import msgspec

from loop_ledger.commands.record.observations import Observation


class ProposedCall(msgspec.Struct):
    """A call as the host gave it: neither masked nor cut, and never recorded."""

    kind: str
    command: str | None = None
    paths: tuple[str, ...] = ()
    relayed: str | None = None  # The command line that a tool other than a shell is given.
    digest: str = ""  # The same for the same call in the same session and folder.
    checks: list[tuple[str, str]] = []  # The folder and command of each check that it would run.


class Question(msgspec.Struct):
    events: list[Observation]  # Yet to be recorded, and with their content. The hook's own is last.
    call: ProposedCall | None = None
    is_stop: bool = False
    is_repeat: bool = False  # Another hook got the same payload, and may have answered it.
    is_unkept: bool = False  # The record will hold only digests of `events`.
    has_waiting: bool = False  # Earlier events could not be recorded yet.

    @property
    def needs_ruling(self) -> bool:
        return self.call is not None or self.is_stop


class Ruling(msgspec.Struct):
    action: Literal["allow", "deny", "send-back", "fail"] = "allow"
    told: str = ""  # To the agent.
    recorded: str = ""  # For the chain.
    names: list[str] = []  # The rules that a call breaks, or the kinds of the claims.
    call_digest: str | None = None  # Of a call that is denied.
    allowed_by: int | None = None  # The human's entry that lets a call pass.


def failure(cause: str) -> Ruling:
    """The ruling that the guard could not judge. The agent goes on, and the gap is recorded."""
    return Ruling("fail", recorded=cause)
