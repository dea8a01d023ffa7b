"""Runs the peer `agentsview` as a black box: with a new home, no network and no daemon."""

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAM = os.environ.get("BENCH_AGENTSVIEW")
# With a process namespace too, nothing that it starts can outlive it.
_ISOLATED = ("unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child")


def can_run() -> bool:
    if not PROGRAM or not shutil.which("unshare"):
        return False
    return subprocess.run([*_ISOLATED, "true"], capture_output=True).returncode == 0


def first_import_seconds(transcripts: Path) -> float:
    """Time its first `sync` of the transcripts in that home folder."""
    with tempfile.TemporaryDirectory(dir=transcripts.parent) as home:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": home,
            "CLAUDE_PROJECTS_DIR": str(transcripts / ".claude/projects"),
            "AGENTSVIEW_NO_DAEMON": "1",
            "AGENTSVIEW_TELEMETRY_ENABLED": "0",
            "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1",
        }
        started = time.perf_counter()
        said = subprocess.check_output([*_ISOLATED, str(PROGRAM), "sync"], env=env, cwd=home)
        seconds = time.perf_counter() - started
    if not re.search(rb"Database: [1-9]", said):
        raise SystemExit(f"agentsview imported no session: {said.decode()}")
    return seconds
