"""Takes digests of a command's input and output, without changing what it reads or writes.

A terminal is never tapped: the command would notice, and behave differently.
"""

import fcntl
import os
import select
import socket
import stat
import subprocess
import sys
import termios
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

_BLOCK = 1 << 16
_PAGE = 4096


class Tap:
    """Stands between one of our standard streams and the command's."""

    child_end: int | None = None  # What the command gets in place of ours.
    failure: str | None = None  # Why output that the command takes for written was lost.

    def __init__(self) -> None:
        self._hash = sha256()
        self._size = 0
        self._thread = threading.Thread(target=self._pump, daemon=True)
        self._ended, self._end = os.pipe()

    def start(self) -> None:
        if self.child_end is not None:
            os.close(self.child_end)
        self._thread.start()

    def finish(self) -> dict[str, object]:
        """Return the size and digest of what passed. Call it once the command has exited."""
        os.close(self._end)
        self._thread.join()
        return {"size": self._size, "sha256": self._hash.hexdigest()}

    def _pump(self) -> None:
        raise NotImplementedError

    def _count(self, block: bytes) -> None:
        self._hash.update(block)
        self._size += len(block)

    def _wait_for(self, descriptor: int, event: int, outlet: int | None = None) -> int:
        """Wait for `event` and return what happened, or 0 once the command has exited.

        Raises BrokenPipeError if the reader of `outlet` goes first: `tail -f` watches for that.
        """
        poll = select.poll()
        if outlet is not None:
            poll.register(outlet, 0)
        poll.register(descriptor, event)
        poll.register(self._ended, select.POLLIN)
        happened = dict(poll.poll())
        if happened.keys() == {outlet}:
            raise BrokenPipeError
        return 0 if self._ended in happened else happened[descriptor]


class OutputTap(Tap):
    """Copies what the command writes to our own descriptor `target`."""

    def __init__(self, target: int) -> None:
        super().__init__()
        self._target = target
        self._source, self.child_end = os.pipe()

    def _pump(self) -> None:
        try:
            outlet = self._target if stat.S_ISFIFO(os.fstat(self._target).st_mode) else None
            while self._wait_for(self._source, select.POLLIN, outlet):
                if not self._pass_on(_BLOCK):
                    break
            else:
                self._hand_over()
        except ConnectionError:
            pass  # Our reader has gone, and the command gets its own broken pipe.
        except OSError as error:
            self.failure = error.strerror
        os.close(self._source)

    def _pass_on(self, limit: int) -> int:
        block = os.read(self._source, limit)
        self._count(block)
        rest = memoryview(block)
        while rest:
            try:
                rest = rest[os.write(self._target, rest) :]
            except BlockingIOError:
                select.select([], [self._target], [])
        return len(block)

    def _hand_over(self) -> None:
        """Pass on what is left. What the command left running may write on, after we have gone."""
        left = _unread(self._source)
        while left > 0:
            left -= self._pass_on(left)
        if not select.select([self._source], [], [], 0)[0] or _unread(self._source):
            subprocess.Popen(
                ["cat"], stdin=self._source, stdout=self._target, stderr=subprocess.DEVNULL
            )


class _FileInputTap(Tap):
    """The command reads the file itself. How far it got shows in the offset that we share."""

    def __init__(self) -> None:
        super().__init__()
        self._start = os.lseek(0, 0, os.SEEK_CUR)

    def _pump(self) -> None:
        select.select([self._ended], [], [])
        with suppress(OSError):
            left = os.lseek(0, 0, os.SEEK_CUR) - self._start
            while left > 0 and (block := os.pread(0, min(left, _BLOCK), self._start + self._size)):
                self._count(block)
                left -= len(block)


class _StreamInputTap(Tap):
    """Offers the command a copy of what waits, and takes from our input only what it has read.

    So input that the command leaves is still there for the next, as in a `while read` loop.
    """

    def __init__(self, peek: Callable[[], bytes]) -> None:
        super().__init__()
        self._peek = peek
        self.child_end, self._sink = os.pipe()
        fcntl.fcntl(self._sink, fcntl.F_SETPIPE_SZ, _PAGE)  # Now it has room only when empty.

    def _pump(self) -> None:
        with suppress(OSError):
            while self._wait_for(0, select.POLLIN) and (block := self._peek()):
                os.write(self._sink, block)
                is_drained = self._wait_for(self._sink, select.POLLOUT) == select.POLLOUT
                if taken := len(block) - _unread(self._sink):
                    self._count(os.read(0, taken))
                if not is_drained:
                    break
        os.close(self._sink)


def input_tap() -> Tap | None:
    """Make the tap that suits our standard input, or None if it cannot be tapped unnoticed."""
    mode = os.fstat(0).st_mode
    if stat.S_ISREG(mode):
        return _FileInputTap()
    if sys.platform == "linux" and stat.S_ISFIFO(mode):
        return _StreamInputTap(_pipe_peeker())
    if sys.platform == "linux" and stat.S_ISSOCK(mode):
        # Given no family and type, Python would ask for them, which Codex's sandbox refuses.
        source = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, os.dup(0))
        return _StreamInputTap(lambda: source.recv(_PAGE, socket.MSG_PEEK))
    return None


def _pipe_peeker() -> Callable[[], bytes]:
    import ctypes  # Python has no binding of tee(2), which copies from a pipe and leaves it full.

    tee = ctypes.CDLL(None).tee
    copy, into = os.pipe()

    def peek() -> bytes:
        size = tee(0, into, ctypes.c_size_t(_PAGE), 0)
        return os.read(copy, size) if size > 0 else b""

    return peek


def _unread(pipe: int) -> int:
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
