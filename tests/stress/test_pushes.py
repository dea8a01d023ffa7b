"""Pushes that die at any moment: the remote always holds a whole view, and the next one works."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress

import pytest

from tests.commands.sharing.laptops import Site, git, hook
from tests.stress import IS_FULL, SEED
from tests.support import LEDGER

pytestmark = pytest.mark.slow

KILLS = 60 if IS_FULL else 2


def test_pushes_killed_at_random_moments(tmp_path, monkeypatch):
    dice, site = random.Random(SEED), Site(tmp_path, monkeypatch)
    dana = site.laptop("dana")
    # A server outlives its client, so git's other end gets a session of its own.
    hook(dana.home, "ssh", 'shift $(($# - 1)); exec setsid --wait sh -c "$1"')
    git(dana.path, "config", "core.sshCommand", dana.home / "ssh")
    git(dana.path, "remote", "set-url", "origin", f"stand-in.invalid:{site.remote}")
    dana.approve()
    started = time.monotonic()
    subprocess.run([LEDGER, "push"], stdout=subprocess.DEVNULL, check=True)
    whole, pushed = time.monotonic() - started, site.check()["integrity"]["events"]
    for _ in range(KILLS):
        size = dana.say("SECRET").seq
        with subprocess.Popen([LEDGER, "push"], start_new_session=True) as process:
            with suppress(subprocess.TimeoutExpired):
                process.wait(whole * dice.uniform(0.5, 1.2))  # Before that, Python starts.
            if process.returncode is None:  # Killed alone, it leaves a git running.
                dice.choice([os.killpg, os.kill])(process.pid, signal.SIGKILL)
        assert site.check(home="reader")["integrity"]["events"] in (pushed, size)
        started = time.monotonic()
        subprocess.run([LEDGER, "push"], stdout=subprocess.DEVNULL, check=True)
        whole, pushed = time.monotonic() - started, size
    assert site.check(home="reader")["integrity"]["events"] == pushed
    git(site.remote, "fsck", "--strict")
    assert b"SECRET" not in site.all_objects()
    dana.run("verify")
