"""Prints pip constraints for the lowest versions that pyproject.toml allows.

A development tool has no lowest version, and keeps its pin from constraints.txt.
"""

import re
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
TOOL_EXTRAS = ("dev", "slow", "lint")


def name_of(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower()


def at_its_floor(requirement):
    floor = re.search(r">=\s*([\w.]+)", requirement)
    if floor is None:
        sys.exit(f"pyproject.toml gives no lowest version of {requirement}. Add one with >=.")
    return f"{name_of(requirement)}=={floor[1]}"


def constraints():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = settings["project"]["optional-dependencies"]
    tools = {name_of(tool) for extra in TOOL_EXTRAS for tool in extras.pop(extra)}
    required = settings["build-system"]["requires"] + settings["project"]["dependencies"]
    for requirements in extras.values():
        required += requirements
    tools -= {name_of(requirement) for requirement in required}
    pins = [pin for pin in (ROOT / "constraints.txt").read_text().split() if name_of(pin) in tools]
    return [at_its_floor(requirement) for requirement in required] + pins


if __name__ == "__main__":
    print(*constraints(), sep="\n")
