"""`ledger run`: runs a command as if nothing stood in between, and records it as a skill call."""

import errno
import os
import resource
import shutil
import signal
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from ledger.files.location import find_folder
from ledger.vocabulary.common import SkillCall
from ledger.write.drafts import make_draft
from loop_ledger.commands.masking.settings import settings_or_safest
from loop_ledger.commands.record.client import new_token
from loop_ledger.commands.record.hooks import git_activity
from loop_ledger.commands.record.hooks.cleaning import clean
from loop_ledger.commands.record.hooks.recorder import check_not_the_gate, record_or_keep
from loop_ledger.commands.record.observations import Observation, time_of
from loop_ledger.commands.record.taps import OutputTap, Tap, input_tap
from loop_ledger.commands.terminal import console
from loop_ledger.queries.git.remotes import identity_of
from loop_ledger.queries.git.repository import top_of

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


def run_skill(skill: str, stream: str | None, command: Sequence[str]) -> int:
    """Run and record a command, and return its exit code.

    Bad usage stops the command from running. Trouble with the ledger never does.
    """
    stream = f"skill/{skill}" if stream is None else stream
    make_draft(SkillCall.TYPE, stream=stream, actor="runtime", data={"skill": skill})
    check_not_the_gate(skill)
    token = new_token()
    folder = None
    top = None
    with suppress(OSError):  # The working directory is gone.
        folder = find_folder()
        top = top_of(os.getcwd())
    before, at_start = git_activity.look(top) if top else (None, None)
    outcome = _execute(command)
    facts = {"skill": skill, "ok": outcome.code == 0, "duration_ms": outcome.duration_ms}
    facts |= {"command": list(command), **_ending(outcome), **outcome.digests}
    facts["acting_as"] = os.environ.get("LEDGER_AS") or None
    if top:
        facts["git"] = git_activity.look(top, before, " ".join(command))[1] if before else at_start
        facts |= identity_of(top)
    data = clean(facts, settings_or_safest(folder))
    seen = Observation(SkillCall.TYPE, stream, token, time_of(token), data)
    trouble = record_or_keep([seen], folder)
    with suppress(OSError):
        if outcome.failure:
            console.warn(f"cannot run {command[0]!r} ({outcome.failure}). Check the command.")
        if outcome.lost_output:
            console.warn(f"output was lost ({outcome.lost_output}). Check where it goes.")
        if trouble:
            console.warn(trouble)
    return _end_as(outcome.code)


def _ending(outcome: Outcome) -> dict[str, object]:
    if outcome.code < 0:
        return {"signal": -outcome.code, "reason": signal.strsignal(-outcome.code)}
    reason = outcome.failure or outcome.lost_output
    reason = reason or (f"exit code {outcome.code}" if outcome.code else None)
    return {"exit_code": outcome.code, "reason": reason}


def _execute(command: Sequence[str]) -> Outcome:
    """Run the command. Signals stay blocked on return, so that one cannot cost the record."""
    closed = [number for number in range(3) if not _is_open(number)]
    for _ in closed:
        os.open(os.devnull, os.O_RDWR)  # Or one of our pipes would take its number.
    taps = _make_taps(closed)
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


def _end_as(code: int) -> int:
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
        script = shutil.which(command[0])
        if error.errno != errno.ENOEXEC or script is None or not _is_text(script):
            raise
    return _spawn(["/bin/sh", "--", script, *command[1:]], ends, mask)  # It has no `#!`.


def _is_text(path: str) -> bool:
    with open(path, "rb") as file:
        return b"\0" not in file.readline(256)


def _given_environment() -> dict[bytes, bytes]:
    """Return our environment without the LC_CTYPE that Python sets, which `wc` would notice."""
    environment = dict(os.environb)
    with suppress(OSError), open("/proc/self/environ", "rb") as file:
        given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
        environment.pop(b"LC_CTYPE", None)
        environment |= {name: value for name, value in given.items() if name == b"LC_CTYPE"}
    return environment


def _make_taps(closed: list[int]) -> dict[int, Tap]:
    """Tap the standard streams, by descriptor. Outputs that share a file share a tap."""
    taps: dict[int, Tap] = {}
    if 0 not in closed and (tap := input_tap()):
        taps[0] = tap
    if 1 not in closed and not os.isatty(1):
        taps[1] = OutputTap(1)
    is_shared = 1 not in closed and os.path.sameopenfile(1, 2)
    if 2 not in closed and not os.isatty(2) and not is_shared:
        taps[2] = OutputTap(2)
    return taps


def _is_open(descriptor: int) -> bool:
    try:
        os.fstat(descriptor)
    except OSError:
        return False
    return True


def _wait(child: int) -> int:
    """Pass signals on to the command until it ends, and return its exit code."""
    while True:
        number, is_from_terminal = _next_signal()
        if number != signal.SIGCHLD:
            if not is_from_terminal:  # A terminal signals the whole group, the command included.
                os.kill(child, number)
        elif (status := os.waitpid(child, os.WNOHANG))[0]:
            return os.waitstatus_to_exitcode(status[1])


def _next_signal() -> tuple[int, bool]:
    """Wait for a signal. Return its number, and whether it came from the terminal."""
    if not hasattr(signal, "sigwaitinfo"):  # macOS does not say who sent it.
        return signal.sigwait(_AWAITED), False
    info = signal.sigwaitinfo(_AWAITED)
    is_typed = info.si_signo in (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
    return info.si_signo, is_typed and info.si_code > 0
