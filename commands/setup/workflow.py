"""Writes the GitHub workflow, with a line that tells CI where to install this package from."""

import re
from contextlib import suppress
from importlib import metadata
from importlib.resources import files
from typing import Final
from urllib.parse import unquote, urlsplit

import msgspec

from loop_ledger.queries.git.checkout import ask
from loop_ledger.queries.git.remotes import remote_at

WORKFLOW_FOLDER: Final = ".github/workflows"
PACKAGE_VARIABLE: Final = "LEDGER_PACKAGE"

_ASKS_THE_GATE = re.compile(rb"\bledger (receipt|review check)\b")
_PLAIN_URL = re.compile(r"(git\+(https|ssh)|https)://[\w.~%+@:/#=-]+")


class _Commit(msgspec.Struct):
    vcs: str
    commit_id: str


class _DirectUrl(msgspec.Struct):
    """What an installer notes of a package that it did not get from an index (PEP 610)."""

    url: str
    vcs_info: _Commit | None = None
    dir_info: dict[str, object] | None = None
    subdirectory: str | None = None


def is_gate(workflow: bytes) -> bool:
    return bool(_ASKS_THE_GATE.search(workflow))


def workflow_text(package: str | None) -> str:
    text = files(__package__).joinpath("workflow.yml").read_text(encoding="utf-8")
    return text.replace(f'{PACKAGE_VARIABLE}: ""', f'{PACKAGE_VARIABLE}: "{package or ""}"')


def installed_package() -> str | None:
    """Return what `pip` elsewhere could install to get this very version, if that is known."""
    with suppress(metadata.PackageNotFoundError):
        return package_at(metadata.distribution("loop-ledger").read_text("direct_url.json") or "")
    return None


def package_at(direct_url: str) -> str | None:
    """The bare name is never an answer: on an index, it could be anyone's package."""
    try:
        origin = msgspec.json.decode(direct_url, type=_DirectUrl)
    except msgspec.DecodeError:
        return None
    package = origin.url
    if origin.url.startswith("file:"):
        if origin.vcs_info is None and origin.dir_info is None:
            return None
        commit = origin.vcs_info.commit_id if origin.vcs_info else "HEAD"
        package = _published(unquote(urlsplit(origin.url).path), commit)
    elif origin.vcs_info:
        package = f"{origin.vcs_info.vcs}+{origin.url}@{origin.vcs_info.commit_id}"
    package = re.sub(r"(?<=https://)[^/]*@", "", package)  # It may be a token.
    if package and origin.subdirectory:
        package += f"#subdirectory={origin.subdirectory}"
    return package if _PLAIN_URL.fullmatch(package) else None


def _published(clone: str, revision: str) -> str:
    """Name a commit of a local clone by its remote. Empty unless that remote has the commit."""
    url = ask("-C", clone, "config", "--get", "remote.origin.url") or ""
    remote = remote_at("origin", url, "")
    commit = ask("-C", clone, "rev-parse", "--verify", "--quiet", revision)
    is_top = ask("-C", clone, "rev-parse", "--show-prefix") == ""
    if not (remote.host and commit and is_top):
        return ""
    if not ask("-C", clone, "for-each-ref", "--contains", commit, "refs/remotes/origin"):
        return ""
    # CI has no key for ssh.
    address = f"https://{remote.host}/{remote.repo}.git" if remote.is_ssh else url
    return f"git+{address}@{commit}"
