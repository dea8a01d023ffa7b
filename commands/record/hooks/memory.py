"""What the hooks of one conversation must know of the earlier ones. It holds no recorded text.

Each conversation has one private file, which can always be deleted: what was forgotten is then
recorded as not known.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256

import msgspec

from ledger.files.location import keys_folder
from loop_ledger.commands.record.hooks.unrecorded import is_own_ledger
from loop_ledger.queries.git.snapshots import Snapshot

MAX_CALLS = 200
_WITH_SNAPSHOTS = 32  # Of the open calls, the newest.
_LOCK_SECONDS = 2.0
_KEPT_SECONDS = 7 * 24 * 3600


class Call(msgspec.Struct, omit_defaults=True):
    id: str
    at: str
    tool: str | None = None
    agent_id: str | None = None
    key: str | None = None  # Stands for the tool and its input, where the host gives no id.
    is_open: bool = True  # No result has come.
    is_settled: bool = False  # Its outcome is known, or was looked for in vain.
    closed_by: str | None = None
    task_id: str | None = None
    before: Snapshot | None = None
    # Of a call that others run inside, such as a subagent's: what they have reported.
    reported: set[str] | None = None


class Stop(msgspec.Struct):
    """The end of a turn whose text is yet to be found."""

    since: str
    at: str
    transcript: str


class Memory(msgspec.Struct, omit_defaults=True):
    calls: list[Call] = []
    last_event: str | None = None
    last_stamp: str | None = None
    deliveries: dict[str, str] = {}  # Tokens of payloads that may come again, by their digest.
    turn_started: str = ""
    stops: list[Stop] = []
    root: str | None = None  # Of a subagent that has subagents of its own.

    def trim(self) -> None:
        """The last result may be delivered again, so its call keeps its snapshot."""
        del self.calls[:-MAX_CALLS]
        repeatable, room = set(self.deliveries.values()), _WITH_SNAPSHOTS
        for call in reversed(self.calls):
            is_needed = call.is_open or call.task_id or call.closed_by in repeatable
            if call.before and is_needed and room:
                room -= 1
            else:
                call.before = call.reported = None


_decode = msgspec.msgpack.Decoder(Memory).decode


def folder_for(ledger: str) -> str:
    return os.path.join(ledger if is_own_ledger(ledger) else keys_folder(), "conversations")


@contextmanager
def remembering(folder: str | None, conversation: str) -> Iterator[Memory]:
    """Hooks of one conversation take turns here. If the file cannot be had, they go without."""
    with ExitStack() as stack:
        descriptor, memory = None, Memory()
        with suppress(OSError, msgspec.DecodeError):
            if folder:
                descriptor = _locked(folder, conversation, stack)
                memory = _decode(os.pread(descriptor, os.fstat(descriptor).st_size, 0))
        yield memory
        memory.trim()
        with suppress(OSError, UnicodeEncodeError):
            if descriptor is not None:
                os.ftruncate(descriptor, os.pwrite(descriptor, msgspec.msgpack.encode(memory), 0))


def forget_old(folder: str) -> None:
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            if time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                os.unlink(file.path)


def _locked(folder: str, conversation: str, stack: ExitStack) -> int:
    os.makedirs(folder, 0o700, exist_ok=True)
    name = sha256(conversation.encode(errors="replace")).hexdigest()[:32]
    descriptor = os.open(os.path.join(folder, name), os.O_RDWR | os.O_CREAT, 0o600)
    stack.callback(os.close, descriptor)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.002)
