"""Which ledger a hook records in, and how long it may wait. Imports only `os`: every hook asks."""

import os

from ledger.files.location import find_folder

# Codex gives its last hook three seconds, which must cover the server and then the store.
PATIENCE = 1.0
GIT_SECONDS = 1.5
GUARD_SECONDS = 3.0


def find_ledger(host: str, cwd: object) -> str | None:
    """The project's ledger, even if the agent has since changed to a folder outside it."""
    return next(filter(None, map(find_folder, project_places(host, cwd))), None)


def project_places(host: str, cwd: object) -> list[str]:
    """The folders that may be the project's, the likeliest first."""
    variable = {"claude-code": "CLAUDE_PROJECT_DIR", "gemini": "GEMINI_PROJECT_DIR"}.get(host)
    try:
        own = os.getcwd()
    except OSError:  # The working directory is gone.
        own = "/"
    places = (os.environ.get(variable) if variable else None, cwd, own)
    return [place for place in places if isinstance(place, str) and os.path.isabs(place)]
