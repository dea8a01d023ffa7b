"""Faults and fuzzing. `make test-slow` runs a short form, and `make stress` the full one."""

import os

IS_FULL = os.environ.get("STRESS") == "full"
SEED = int(os.environ.get("STRESS_SEED", "1"))
