"""Starts git, and the programs used beside it. One that is given up on leaves nothing running."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO

# Inside one of git's own hooks, these would point every command at the repository that runs it.
_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


@contextmanager
def started(
    command: Sequence[str | bytes],
    environment: Mapping[str, str],
    *,
    folder: str | None = None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stderr: int = subprocess.PIPE,
    may_prompt: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program. Unless it has finished by the end of the block, kill it and its children.

    One that `may_prompt` keeps our terminal, if there is one, so that ssh can ask for a passphrase.
    It then shares our process group: Ctrl-C reaches its children, and we kill only the program.
    """
    has_own_group = not (may_prompt and _has_terminal())
    with subprocess.Popen(
        command,
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=stderr,
        cwd=folder,
        env=environment,
        start_new_session=has_own_group,
    ) as process:
        try:
            yield process
        finally:
            if has_own_group and process.returncode is None:
                # macOS refuses if only zombies are left.
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.kill()


def run(
    command: Sequence[str],
    environment: Mapping[str, str],
    seconds: float,
    *,
    folder: str | None = None,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
) -> subprocess.CompletedProcess[bytes]:
    """Run a program that may reach a remote. Raises what `subprocess.run` does."""
    with started(command, environment, folder=folder, stdin=stdin, may_prompt=True) as process:
        stdout, stderr = process.communicate(timeout=seconds)
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def plain_environment() -> dict[str, str]:
    """Return our environment, without the variables that choose a repository for git."""
    return {name: value for name, value in os.environ.items() if name not in _REDIRECTING}


def override_setting(environment: dict[str, str], name: str, value: str) -> None:
    """Give git a setting through its environment, where other users cannot read it."""
    given = environment.get("GIT_CONFIG_COUNT", "")
    count = int(given) if given.isdecimal() else 0
    environment[f"GIT_CONFIG_KEY_{count}"] = name
    environment[f"GIT_CONFIG_VALUE_{count}"] = value
    environment["GIT_CONFIG_COUNT"] = str(count + 1)


def _has_terminal() -> bool:
    try:
        os.close(os.open(os.ctermid(), os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
