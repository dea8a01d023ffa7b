"""Who works in a working tree, on which branch of which repository."""

import os
import time
from contextlib import suppress
from functools import lru_cache

from loop_ledger.queries.git.asking import NotKnownError, Repository, git_folders, line_in
from loop_ledger.queries.git.remotes import repo_named, settings_in

_SECONDS = 0.5
_FRESH_SECONDS = 10  # A setting may also come from a file that is not watched here.


def identity_of(top: str) -> dict[str, str | None]:
    """`person`, `repo` and `branch`, as far as they are known."""
    known: dict[str, str | None] = {}
    with suppress(NotKnownError, OSError, ValueError):
        own, common = git_folders(top)
        stamp = os.stat(os.path.join(common, "config")).st_mtime_ns, time.time() // _FRESH_SECONDS
        known["person"], known["repo"] = _configured(top, common, stamp)
        branch = line_in(os.path.join(own, "HEAD")).partition("ref: refs/heads/")[2]
        if branch == ".invalid":  # The refs are in a reftable.
            asked = Repository(top, _SECONDS).ask("branch", "--show-current")
            branch = asked.decode(errors="replace").strip()
        known["branch"] = branch or None
    return known


@lru_cache(maxsize=64)
def _configured(top: str, common: str, _stamp: object) -> tuple[str | None, str]:
    listing = Repository(top, _SECONDS).ask("config", "--list", "-z").decode(errors="replace")
    settings = settings_in(listing)
    return settings.get("user.email") or None, repo_named(settings, common)
