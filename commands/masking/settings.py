"""Reads `settings.toml` in a ledger's folder, which says what is masked, cut or left out."""

import os
import re
from functools import lru_cache
from typing import Annotated, Literal

import msgspec

from ledger.errors import InputError
from ledger.files.encodings import read_utf8
from ledger.files.location import current_place

SETTINGS_FILE = "settings.toml"


class Settings(msgspec.Struct, frozen=True, cache_hash=True, forbid_unknown_fields=True):
    content: Literal["masked", "digests", "unmasked"] = "masked"
    max_text: Annotated[int, msgspec.Meta(ge=100, le=100_000)] = 8000
    secrets: tuple[str, ...] = ()  # Further patterns to mask.


class _File(msgspec.Struct, forbid_unknown_fields=True):
    hooks: Settings = Settings()


def read_settings(folder: str) -> Settings:
    path = os.path.join(folder, SETTINGS_FILE)
    try:
        with open(path, "rb") as file:
            return _parse(read_utf8(file, 1 << 20, "it is over 1 MiB"))
    except FileNotFoundError:
        moved_to = current_place(folder)
        return Settings() if moved_to == folder else read_settings(moved_to)
    except (OSError, ValueError, RecursionError, re.error, InputError) as error:
        raise InputError(
            f"cannot use {path} ({error}). Fix or remove it; until then only digests are recorded."
        ) from None


def settings_or_safest(folder: str | None) -> Settings:
    """Read the settings. A file that cannot be read may have asked for digests, so it gets that."""
    try:
        return read_settings(folder) if folder else Settings()
    except InputError:
        return Settings(content="digests")


@lru_cache(maxsize=1)
def _parse(text: bytes) -> Settings:
    import tomllib

    settings = msgspec.convert(tomllib.loads(text.decode()), _File).hooks
    for pattern in settings.secrets:
        re.compile(pattern)
    return settings
