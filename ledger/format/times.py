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


def first_point(text: str | None) -> int | str | None:
    """What a user means by --since: a seq, or a time in the stored form."""
    return None if text is None else _point(text, "00:00:00")


def last_point(text: str | None) -> int | str | None:
    """Likewise for --until."""
    return None if text is None else _point(text, "23:59:59.999999")


def _point(text: str, time_of_day: str) -> int | str:
    """A bare date is that whole day in UTC, the zone in which every time is printed."""
    if text.isascii() and text.isdigit() and len(text) < 19:
        return int(text)
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
    try:
        return parse_time(f"{text}T{time_of_day}Z" if is_date else text)
    except InputError:
        if ":" in text:
            raise
        raise InputError(
            f"{shorten(text)!r} is not a seq, a date or a time. "
            "Write it like 120, 2026-01-15 or 2026-01-15T09:30:00Z."
        ) from None


def _tidy(text: str) -> str:
    text = re.sub(r"(UTC|GMT)$", "Z", text.strip().upper())
    return re.sub(r" (?=Z$|[+-][\d:]+$)", "", text)
