"""Starts `ledger` by a fork of an interpreter that has loaded it, which spares most of a run.

Each run is still a process of its own, with its own environment, directory and exit code.
"""

import multiprocessing
import os
import sys
import tempfile
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest.mock import patch

PIPE_CAPACITY = 1 << 16

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


@cache
def _start_loaded_interpreter():
    # It is not given our `sys.path`, and would pass over the missing module in silence.
    with patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parent.parent)):
        forkserver.ensure_running()


def forked(target, arguments):
    _start_loaded_interpreter()
    return _CONTEXT.Process(target=target, args=arguments)


def run_forked(words, stdin, cwd, env, timeout):
    """The exit code, standard output and standard error. `stdin` must fit in a pipe."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("out", "err")]
        process = forked(_ledger, (words, stdin, cwd, env, outputs))
        process.start()
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise TimeoutError(f"ledger {' '.join(words)}")
        return process.exitcode, *(path.read_bytes() for path in outputs)


def _ledger(words, stdin, cwd, env, outputs):
    from loop_ledger.commands.main import main

    assert "tests.preloaded" in sys.modules
    os.environ.clear()
    os.environ.update(env)
    os.chdir(cwd)
    tempfile.tempdir = None
    reading, writing = os.pipe()
    os.write(writing, stdin)
    os.close(writing)
    opened = [reading, *(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND) for path in outputs)]
    for number, descriptor in enumerate(opened):
        os.dup2(descriptor, number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    sys.stderr = open(2, "w", errors="backslashreplace", closefd=False)  # noqa: SIM115
    sys.argv = [str(Path(sys.executable).with_name("ledger")), *words]
    main()
