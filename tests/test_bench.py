"""The benchmarks still run. At this size their figures mean nothing."""

import os
import subprocess
import sys

import pytest

from tests.postgres import needs_postgres
from tests.support import ROOT

# Only `make bench` installs the programs that these compare with.
AGAINST_PEERS = {"peers"}
MEASURING = {path.stem for path in ROOT.glob("bench/*.py") if "\ndef measure(" in path.read_text()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    [
        pytest.param(name, marks=needs_postgres if name == "shared_store" else ())
        for name in sorted(MEASURING - AGAINST_PEERS)
    ],
)
def test_a_benchmark_runs_and_prints_its_figures(module):
    tiny = {"BENCH_SCALE": "0.003", "BENCH_ROUNDS": "1", "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-m", "bench", module],
        env=os.environ | tiny,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    figures = done.stdout.splitlines()[2:]  # Below the heading.
    assert figures and all(row.count(" |") >= 4 for row in figures), done.stdout
