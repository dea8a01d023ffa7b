"""Names a repository from git's settings, in the same way for hooks and for review steps."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import Final, NamedTuple
from urllib.parse import unquote

from ledger.files.location import git_folders
from loop_ledger.queries.git.repository import NotKnownError, Repository, read_small_file

LOCAL: Final = "local/"

_HOSTED = re.compile(
    r"(?P<start>(?!file:)(?P<scheme>[a-z+]+)://(?:[^/]*@)?(?P<host>[^/@]+?)(?::\d*)?/+"
    r"|(?:[^/:@]*@)?(?P<ssh_host>[^/:]+):(?!/))"
    r"(?P<path>(?:.*/)?(?P<short>[^/]+/[^/]+?))(?:\.git)?/?"
)
_AS_GH_PREFERS = ("upstream", "github", "origin")
_TRUE = ("true", "yes", "on", "1", "")
_SECONDS = 0.5
_FRESH_SECONDS = 10  # A setting may also come from a file that is not watched here.


class Remote(NamedTuple):
    name: str | None  # None stands for a repository that has no remote, and so is itself shared.
    repo: str  # Its name in the record.
    location: str  # A longer name, for when two repositories have the same.
    short: str  # The name under which earlier versions recorded it.
    host: str | None = None  # None for a folder.
    is_ssh: bool = False
    url_start: str = ""  # With the name of any repository on that host, this makes its URL.


def settings_in(listing: str) -> dict[str, str]:
    """Read what `git config --list -z` prints. The last value of a setting counts.

    Of a remote's URLs the first counts, as git fetches from that one. An empty one clears the list.
    """
    settings: dict[str, str] = {}
    for row in listing.split("\0"):
        key, _, value = row.partition("\n")
        is_url = key.startswith("remote.") and key.endswith(".url")
        if not (is_url and value and settings.get(key)):
            settings[key] = value
    return settings


def remotes_in(settings: Mapping[str, str], common_dir: str) -> list[Remote]:
    """List at least one remote. The first is where pull requests go, as `gh` would choose it."""
    named = (re.fullmatch(r"remote\.(.+)\.url", key) for key in settings)
    names = sorted(found[1] for found in named if found)
    names = [
        *(n for n in _AS_GH_PREFERS if n in names),
        *(n for n in names if n not in _AS_GH_PREFERS),
    ]
    remotes = [remote_at(name, settings[f"remote.{name}.url"], common_dir) for name in names]
    for remote in remotes:
        chosen = settings.get(f"remote.{remote.name}.gh-resolved", "")
        if chosen == "base":
            return [remote, *(other for other in remotes if other is not remote)]
        if "/" in chosen and remote.host:  # A repository that may have no remote here.
            return [beside(remote, "/".join(chosen.split("/")[-2:])), *remotes]
    return remotes or [remote_at(None, "", common_dir)]


def remote_at(name: str | None, url: str, common_dir: str) -> Remote:
    if hosted := _HOSTED.fullmatch(url):
        host = (hosted["host"] or hosted["ssh_host"]).lower()
        is_ssh = "ssh" in (hosted["scheme"] or "ssh")
        repo = _repo_at(host, hosted["path"].strip("/").split("/"), is_ssh)
        location = f"{_plain(host.removeprefix('ssh.'))}/{repo}"
        return Remote(name, repo, location, hosted["short"], host, is_ssh, hosted["start"])
    path = (url or common_dir).rstrip("/").removesuffix(".git").rstrip("/")
    repo = LOCAL + (_plain(os.path.basename(path)) or "repo")
    whole = os.path.normpath(
        os.path.join(os.path.dirname(common_dir), path.removeprefix("file://"))
    )
    digest = sha256(whole.encode(errors="replace")).hexdigest()[:8]
    return Remote(name, repo, f"{repo}-{digest}", repo)


def beside(remote: Remote, repo: str) -> Remote:
    """Make a remote for another repository on the same host. Its URL serves as its name."""
    url = f"{remote.url_start}{repo}.git"
    return remote_at(url, url, "")


def _repo_at(host: str, parts: list[str], is_ssh: bool) -> str:
    """Return a URL's path, less what only one of a host's two protocols puts there."""
    if parts[-2] == "_git":  # Azure: ORG/PROJECT/_git/NAME.
        *above, _, name = (part for part in parts if part != "DefaultCollection")
        if host.endswith(".visualstudio.com"):
            above.insert(0, host.partition(".")[0])
        if len(above) < 2:  # It leaves out a project that has the repository's name.
            above.append(name)
        parts = [*above, name]
    elif (is_ssh, parts[0], len(parts)) in ((True, "v3", 4), (False, "scm", 3)):  # Or Bitbucket.
        parts = parts[1:]
    if len(parts) > 2:
        parts = [re.sub(r"[^\w.-]+", "-", unquote(part)).strip("-") or "_" for part in parts]
    return "/".join(parts)


def _plain(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("-")


def identity_of(top: str) -> dict[str, str | None]:
    """Return the `person`, `repo` and `branch` of a working tree, as far as they are known."""
    known: dict[str, str | None] = {}
    if (folders := git_folders(top)) is None:
        return known
    own, common = folders
    with suppress(NotKnownError, OSError):
        settings = settings_of(top)
        known["person"] = settings.get("user.email") or None
        known["repo"] = remotes_in(settings, common)[0].repo
        head = os.fsdecode(read_small_file(os.path.join(own, "HEAD"))).rstrip("\r\n")
        branch = head.partition("ref: refs/heads/")[2]
        if branch == ".invalid":  # The refs are in a reftable.
            asked = Repository(top, _SECONDS).ask("branch", "--show-current")
            branch = asked.decode(errors="replace").strip()
        known["branch"] = branch or _branch_being_rebased(own)
    return known


def ignores_case(top: str) -> bool:
    """Tell whether git found that a working tree's file system ignores the case of names."""
    with suppress(NotKnownError, OSError):
        return settings_of(top).get("core.ignorecase", "no").lower() in _TRUE
    return False


def settings_of(top: str) -> Mapping[str, str]:
    """Return git's settings in a working tree. Raises NotKnownError or OSError."""
    if (folders := git_folders(top)) is None:
        raise NotKnownError("it is no working tree")
    changed_at = os.stat(os.path.join(folders[1], "config")).st_mtime_ns
    return _settings(top, (changed_at, time.time() // _FRESH_SECONDS))


def _branch_being_rebased(git_folder: str) -> str | None:
    """A rebase detaches the head, but the work is still on that branch."""
    for state in ("rebase-merge", "rebase-apply"):
        with suppress(OSError):
            ref = os.fsdecode(read_small_file(os.path.join(git_folder, state, "head-name")))
            return ref.rstrip("\r\n").partition("refs/heads/")[2] or None
    return None


@lru_cache(maxsize=64)
def _settings(top: str, _cache_key: object) -> Mapping[str, str]:
    listing = Repository(top, _SECONDS).ask("config", "--list", "-z")
    return settings_in(listing.decode(errors="replace"))
