"""Timestamps. The stored form, `2026-01-15T09:30:00.000000Z`, sorts as text."""

import re
from datetime import UTC, datetime

from ledger.errors import InputError
from ledger.text import shorten

_STORED_SHAPE = re.compile(r"\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d:\d\d\.\d{6}Z", re.ASCII).fullmatch


def now() -> str:
    return stored_form(datetime.now(UTC))


def stored_form(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"


def is_stored_form(text: str) -> bool:
    try:
        return bool(_STORED_SHAPE(text) and datetime.fromisoformat(text))
    except ValueError:
        return False


def parse_time(value: str | datetime) -> str:
    """Turn an ISO 8601 time into the stored form. A missing zone is refused, never guessed."""
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(_tidy(value))
        if moment.utcoffset() is not None:
            return stored_form(moment)
    except (ValueError, OverflowError):
        raise InputError(
            f"{shorten(str(value))!r} is not an ISO 8601 time. Write it like 2026-01-15T09:30:00Z."
        ) from None
    raise InputError(
        f"the time {str(value)!r} has no time zone. "
        f"Add Z for UTC or an offset such as +02:00, as in {moment.isoformat()}Z."
    )


def seq_or_time(text: str) -> int | str:
    """A point in a ledger, as a user names it."""
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else parse_time(text)


def _tidy(text: str) -> str:
    text = re.sub(r"(UTC|GMT)$", "Z", text.strip().upper())
    return re.sub(r" (?=Z$|[+-][\d:]+$)", "", text)
