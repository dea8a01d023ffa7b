"""Makes what a hook saw fit to keep: secrets masked, large values cut, everything storable."""

import json
import math
import sys
from collections.abc import Mapping
from functools import lru_cache
from hashlib import sha256
from typing import Any

import msgspec

from ledger.format.entry import MAX_DATA_SIZE
from ledger.text import shorten, storable
from loop_ledger.commands.masking import (
    MASK,
    holds_a_secret,
    is_in_key_after,
    mask,
    reads_a_secret_store,
)
from loop_ledger.commands.masking.settings import Settings

# The fields that hold what people and tools wrote. The others only name things.
CONTENT = (
    *("text", "input", "output", "reason", "command", "details", "paths", "output_tail"),
    *("failed_ids", "skipped_ids"),
)
_ABOUT_A_RESULT = ("type", "resultType", "result_type", "exitMeaning", "backgroundTaskId")
_TAIL = 2000
_MAX_LABEL = 500
_MAX_DEPTH = 32
_TEXTS_PER_FIELD = 4
_MARGIN = 4096  # Masking looks this far past a cut, so that it sees a secret that the cut splits.


def clean(data: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """Return an event's data as it may be stored. `cut` lists what was left out of it."""
    cleaned: dict[str, Any] = {}
    cuts: list[dict[str, object]] = []
    command = data.get("command")
    is_revealing = isinstance(command, str) and reads_a_secret_store(command)
    for name, value in data.items():
        if value is None or value == {}:
            continue
        is_from_store = is_revealing and name in ("output", "reason")
        if name == "git":
            cleaned[name] = _clean_git(value, settings)
        elif name == "output_tail":
            if settings.content != "digests" and len(value) > settings.max_text:
                cleaned[name] = _masked_end(value, settings, is_revealing)
        elif name not in CONTENT:
            cleaned[name] = label(value, settings) if isinstance(value, str) else value
        elif settings.content == "digests":
            cuts.append(_describe(name, _masked_whole(value, name, settings, is_from_store)))
        elif name == "command" and isinstance(value, str) and len(value) > settings.max_text:
            cleaned[name] = _masked_start(_outline(value, settings), settings.max_text, settings)
            cuts.append(_describe(name, _masked_whole(value, name, settings, is_from_store)))
        else:
            cleaner = _Cleaner(settings, is_from_store)
            cleaned[name] = cleaner.clean(value, name, 0)
            if cleaner.dropped_some:
                cuts.append(_describe(name, _masked_whole(value, name, settings, is_from_store)))
            else:
                cuts += cleaner.cuts
    if cuts:
        cleaned["cut"] = cuts
    if len(msgspec.json.encode(cleaned)) > MAX_DATA_SIZE:
        return clean(data, msgspec.structs.replace(settings, content="digests"))
    return cleaned


def without_content(data: Mapping[str, Any]) -> dict[str, Any]:
    """Reduce an event that was cleaned under other settings to digests."""
    cuts = list(data["cut"]) if isinstance(data.get("cut"), list) else []
    described = [cut.get("field") for cut in cuts if isinstance(cut, dict)]
    cuts += [_describe(n, data[n]) for n in CONTENT if n in data and n not in described]
    kept = {name: value for name, value in data.items() if name not in CONTENT}
    if isinstance(kept.get("git"), dict):
        kept["git"] = _clean_git(kept["git"], Settings(content="digests"))
    if cuts:
        kept["cut"] = cuts
    return kept


def label(text: str, settings: Settings) -> str:
    """Mask and shorten a text that only names something, such as a folder or an id."""
    if len(text) > _MAX_LABEL:
        return _masked_start(text, _MAX_LABEL, settings)
    return _short_label(text, settings)


@lru_cache(maxsize=2048)  # Keys, folders and ids come again and again.
def _short_label(text: str, settings: Settings) -> str:
    return _masked_start(text, _MAX_LABEL, settings)


def _masked_start(text: str, limit: int, settings: Settings, is_from_store: bool = False) -> str:
    start = text[: limit + _MARGIN]
    if settings.content != "unmasked":
        start = mask(start, settings.secrets, is_from_store=is_from_store)
    if len(text) > limit + _MARGIN and len(start) < limit + _MARGIN // 2:
        start = start[: -_MARGIN // 2]  # Masking shortened it, and brought the far end into view.
    return start[:limit] if start.isascii() else storable(start[:limit])


def _outline(command: str, settings: Settings) -> str:
    """Leave out a long command's bulk, so that what it runs after a heredoc is kept too."""
    from loop_ledger.projections.session.shell.recovery import outline_of

    if len(command) > MAX_DATA_SIZE:
        return command
    if settings.content != "unmasked":  # While each secret still has the text that marks it.
        command = mask(command, settings.secrets)
    return outline_of(command)


def _masked_end(text: str, settings: Settings, is_from_store: bool) -> str:
    limit = min(_TAIL, settings.max_text)
    end = text[-limit - _MARGIN :]
    if settings.content != "unmasked":
        end = mask(end, settings.secrets, is_from_store=is_from_store)
    if len(text) > limit + _MARGIN and len(end) < limit + _MARGIN // 2:
        end = end[_MARGIN // 2 :]
    return storable(end[-limit:])


def _clean_git(git: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """Clean the subjects of commits, which are the only content in what git says."""
    if not isinstance(git.get("commits"), list):
        return git
    commits = [dict(commit) for commit in git["commits"] if isinstance(commit, dict)]
    for commit in commits:
        subject = commit.pop("subject", None)
        if isinstance(subject, str) and settings.content != "digests":
            commit["subject"] = label(subject, settings)
    return git | {"commits": commits}


def _masked_whole(value: object, path: str, settings: Settings, is_from_store: bool) -> object:
    """Mask all of a value before it is digested. Otherwise a weak password could be guessed."""
    return _Cleaner(settings, is_from_store, keeps_all=True).clean(value, path, 0)


def _describe(field: str, value: object) -> dict[str, object]:
    """The size and digest of a text in UTF-8, or of anything else as compact JSON."""
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    content = value.encode(errors="surrogatepass")
    return {"field": field, "size": len(content), "sha256": sha256(content).hexdigest()}


class _Cleaner:
    """Cleans one field, within a budget of characters."""

    def __init__(self, settings: Settings, is_from_store: bool, *, keeps_all: bool = False) -> None:
        self.cuts: list[dict[str, object]] = []
        self.dropped_some = False
        self._settings = settings
        self._is_from_store = is_from_store
        self._masks = settings.content != "unmasked"
        self._limit = sys.maxsize if keeps_all else settings.max_text
        self._room = _TEXTS_PER_FIELD * self._limit

    def clean(self, value: object, path: str, depth: int) -> object:
        self._room -= 8
        if isinstance(value, str):
            return self._text(value, path)
        if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
            self.dropped_some = True
            return None
        if isinstance(value, dict):
            return self._object(value, path, depth + 1)
        if isinstance(value, list):
            return self._array(value, path, depth + 1)
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    def _text(self, text: str, path: str) -> str:
        limit = self._limit
        self._room -= min(len(text), limit)
        is_printed = self._is_from_store and path.rpartition(".")[2] not in _ABOUT_A_RESULT
        if len(text) <= limit:  # It is kept whole, even where a mask is longer than what it hides.
            return _masked_start(text, 16 * limit, self._settings, is_printed)
        whole = _masked_start(text, sys.maxsize, self._settings, is_printed)
        self.cuts.append(_describe(shorten(path, _MAX_LABEL), whole))
        return whole[:limit]

    def _object(self, fields: dict[str, object], path: str, depth: int) -> dict[str, object]:
        # As in {"name": "API_KEY", "value": ...}.
        named = next((fields[key] for key in ("name", "key", "Name", "Key") if key in fields), None)
        cleaned: dict[str, object] = {}
        for key, value in fields.items():
            if self._is_full():
                break
            name = label(key, self._settings)
            while name in cleaned:  # Two keys that were masked alike.
                name += "'"
            self._room -= len(name)
            is_secret = self._hides(named if key in ("value", "Value") else key, value)
            cleaned[name] = MASK if is_secret else self.clean(value, f"{path}.{name}", depth)
        return cleaned

    def _array(self, items: list[object], path: str, depth: int) -> list[object]:
        cleaned: list[object] = []
        before: object = None
        is_in_key = False
        for number, item in enumerate(items):
            if self._is_full():
                break
            # As in ["--token", ...], or the pair ["Authorization", ...].
            is_named = len(items) == 2 or (isinstance(before, str) and before.startswith("-"))
            is_login = before in ("-u", "--user") and isinstance(item, str) and ":" in item
            is_secret = (is_named and self._hides(before, item)) or (is_login and self._masks)
            if isinstance(item, str) and self._masks:
                is_secret = is_secret or is_in_key
                is_in_key = is_in_key_after(item, is_in_key)
            if is_secret:
                self._room -= 8
            cleaned.append(MASK if is_secret else self.clean(item, f"{path}.{number}", depth))
            before = item
        return cleaned

    def _hides(self, name: object, value: object) -> bool:
        if not self._masks or value in (None, "") or isinstance(value, bool):
            return False
        return isinstance(name, str) and holds_a_secret(name, value)

    def _is_full(self) -> bool:
        self.dropped_some |= self._room <= 0
        return self._room <= 0
