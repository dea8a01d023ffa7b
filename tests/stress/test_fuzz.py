import os
import subprocess
import sys

import pytest

from tests.stress import IS_FULL, SEED
from tests.support import ROOT

pytestmark = pytest.mark.slow


def python(*words):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, *words], env=env, capture_output=True, text=True)


def test_no_parser_crashes_or_runs_away():
    done = python("-m", "tests.stress.fuzzer", str(SEED), "5000" if IS_FULL else "200")
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("fault", "named"),
    [("1 / 0", "ZeroDivisionError"), ("bytearray(2 << 30)", "MemoryError"), ("spin()", "TooSlow")],
)
def test_the_fuzzer_catches_a_faulty_parser(fault, named):
    program = (
        "from tests.stress import fuzzer\n"
        "def spin():\n    while True: pass\n"
        "fuzzer.CPU_SECONDS_CAP = 0.1\n"
        "fuzzer.apply_caps()\n"
        f"print(fuzzer.fuzz('x', b'sound', lambda c: c == b'sound' or {fault}, ValueError, 1, 9))"
    )
    assert named in python("-c", program).stdout
