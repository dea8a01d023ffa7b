"""Runs a command as if nothing stood between it and its caller."""

import errno
import os
import resource
import shutil
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from loop_ledger.commands.record.run.taps import OutputTap, Tap, input_tap

_PASSED_ON = frozenset(
    getattr(signal, "SIG" + name)
    for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH")
)
_AWAITED = _PASSED_ON | {signal.SIGCHLD}
_STREAMS = ("stdin", "stdout", "stderr")


class Outcome(msgspec.Struct):
    code: int  # Negative for a signal.
    duration_ms: float
    digests: dict[str, dict[str, object]] = {}
    failure: str | None = None  # Why the command did not start.
    lost_output: str | None = None  # Why what it wrote could not be passed on.


def run(command: Sequence[str]) -> Outcome:
    """Signals stay blocked on return, so that a second one cannot cost the record."""
    closed = [number for number in range(3) if not _is_open(number)]
    for _ in closed:
        os.open(os.devnull, os.O_RDWR)  # Or one of our pipes would take its number.
    taps = {n: tap for n in range(3) if n not in closed and (tap := _tap(n, closed))}
    ends = {n: tap.child_end for n, tap in taps.items() if tap.child_end is not None}
    if 1 in ends and 2 not in closed and os.path.sameopenfile(1, 2):
        ends[2] = ends[1]  # One pipe for both keeps their order.
    signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    started = time.monotonic()
    try:
        child = _spawn(command, ends, mask)
    except OSError as error:
        code = 127 if isinstance(error, FileNotFoundError) else 126  # As a shell does.
        return Outcome(code, 0, failure=error.strerror)
    for tap in taps.values():
        tap.start()
    code = _wait(child)
    duration_ms = round((time.monotonic() - started) * 1000, 1)
    digests = {_STREAMS[n]: tap.finish() for n, tap in taps.items()}
    lost = next((tap.failure for tap in taps.values() if tap.failure), None)
    if lost and code in (0, -signal.SIGPIPE):
        code = 1  # Unwrapped, the command would have met the error itself.
    return Outcome(code, duration_ms, digests, lost_output=lost)


def end_as(code: int) -> int:
    """Return the command's exit code, or die of the signal that it died of."""
    if code >= 0:
        return code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # SIGKILL has no handler to reset.
        signal.signal(-code, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
    os.kill(os.getpid(), -code)
    return 128 - code


def _spawn(command: Sequence[str], ends: dict[int, int], mask: Iterable[int]) -> int:
    if not command[0]:
        raise FileNotFoundError(errno.ENOENT, "its name is empty")
    try:
        return os.posix_spawnp(
            command[0],
            list(command),
            _given_environment(),
            file_actions=[(os.POSIX_SPAWN_DUP2, end, n) for n, end in ends.items()],
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these two.
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC or not _is_text(script := shutil.which(command[0])):
            raise
    return _spawn(["/bin/sh", "--", str(script), *command[1:]], ends, mask)  # It has no `#!`.


def _is_text(path: str | None) -> bool:
    if path is None:
        return False
    with open(path, "rb") as file:
        return b"\0" not in file.readline(256)


def _given_environment() -> dict[bytes, bytes]:
    """In the C locale Python sets LC_CTYPE for itself, which would change how `wc` counts."""
    environment = dict(os.environb)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        environment.pop(b"LC_CTYPE", None)
        environment |= {name: value for name, value in given.items() if name == b"LC_CTYPE"}
    return environment


def _tap(number: int, closed: list[int]) -> Tap | None:
    if number == 0:
        return input_tap()
    is_shared = number == 2 and 1 not in closed and os.path.sameopenfile(1, 2)
    return None if os.isatty(number) or is_shared else OutputTap(number)


def _is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def _wait(child: int) -> int:
    while True:
        number, is_from_terminal = _next_signal()
        if number != signal.SIGCHLD:
            if not is_from_terminal:  # A terminal signals the whole group, the command included.
                os.kill(child, number)
        elif (status := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(status[1])


def _next_signal() -> tuple[int, bool]:
    if not hasattr(signal, "sigwaitinfo"):  # macOS does not say who sent it.
        return signal.sigwait(_AWAITED), False
    info = signal.sigwaitinfo(_AWAITED)
    is_typed = info.si_signo in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
    return info.si_signo, is_typed and info.si_code > 0
