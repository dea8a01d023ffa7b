"""Codex and Copilot skip hooks that the user has not trusted, and do not say so."""

import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

from ledger.errors import LedgerError
from loop_ledger.commands.record.hooks import installing
from loop_ledger.commands.record.hooks.hosts import Host
from loop_ledger.commands.record.hooks.installing import Installed


def lack_of_trust(host: Host, path: str, ours: list[Installed], root: str) -> str | None:
    if host.name == "codex" and not _codex_trusts(host, path, ours):
        return f"Codex skips the hooks in {path} until you trust them. Open /hooks in Codex."
    is_users = path == host.settings_path(None)
    if host.name == "copilot" and not is_users and not _copilot_trusts(host, root):
        return (
            f"Copilot skips the hooks in {path} until you trust {root}. Start it there and say so, "
            "or set COPILOT_ALLOW_ALL=true."
        )
    return None


def _codex_trusts(host: Host, path: str, ours: list[Installed]) -> bool:
    """It keeps a hash of each trusted hook. Only Codex can tell whether that still fits."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        text = Path(host.user_folder(), "config.toml").read_text("utf-8-sig")
        state = tomllib.loads(text)["hooks"]["state"]
        file = os.path.realpath(path)
        by_place = {os.path.realpath(key): entry for key, entry in dict(state).items()}
        entries = [dict(by_place[f"{file}:{_place_of(hook)}"]) for hook in ours]
        return all(e.get("trusted_hash") and e.get("enabled", True) for e in entries)
    return False


def _place_of(hook: Installed) -> str:
    event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
    return f"{event}:{hook.path[2]}:{hook.path[-1]}"


def _copilot_trusts(host: Host, root: str) -> bool:
    if os.environ.get("COPILOT_ALLOW_ALL") == "true":
        return True
    with suppress(LedgerError, TypeError):
        config = installing.inspect(host, os.path.join(host.user_folder(), "config.json"))[1]
        trusted = config.get("trustedFolders") or config.get("trusted_folders") or ()
        return any(Path(root).resolve().is_relative_to(Path(top).resolve()) for top in trusted)
    return False
