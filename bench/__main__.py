"""Runs `measure(folder)` of each module here, or of those named, and prints a Markdown table."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules


def main() -> None:
    names = sys.argv[1:] or [module.name for module in iter_modules([str(Path(__file__).parent)])]
    print("| Measure | Value | Target | From |\n|---|---|---|---|", flush=True)
    for name in names:
        if measure := getattr(import_module(f"bench.{name}"), "measure", None):
            # A folder for each, so that none meets what another added or deleted.
            with tempfile.TemporaryDirectory(prefix="ledger-bench-") as folder:
                os.environ["LEDGER_KEYS"] = os.path.join(folder, "keys")
                for result in measure(Path(folder)):
                    print(result, flush=True)


if __name__ == "__main__":
    main()
