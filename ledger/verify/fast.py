"""Checks a page of entries at once, for all that needs nothing from the rest of the chain.

Working on whole columns keeps the loops in C, which about halves the cost of verifying. A page
that fails here is not judged here: `ledger.checks` then goes through it, and names the fault.
"""

from collections.abc import Sequence
from datetime import datetime
from hashlib import sha256
from itertools import compress

import msgspec

from ledger.format import jsondata
from ledger.format.entry import MAX_LABEL_LENGTH, MAX_NESTING, SALT_SIZE, VERSION, Header, Record

_decode_headers = msgspec.json.Decoder(Header).decode_lines
_encode_headers = msgspec.json.Encoder().encode_lines
_reformat = msgspec.json.format
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")
_TIME_SHAPE = b"0000-00-00T00:00:00.000000Z "
_PRINTABLE_ASCII = bytes(range(32, 127))
_ALL_BUT_OPENERS = bytes(set(range(256)) - set(b"[{\n"))


class Screened(msgspec.Struct):
    """A page in which these hold: each header is canonical, with a valid `v`, `id` and times, and
    each entry's data is erased (empty here), or is a compact object that matches its digest."""

    headers: list[Header]
    data: list[bytes]
    may_list_attachments: bool


class Digested(msgspec.Struct, array_like=True):
    """The costly half of the work on a page, which needs no header decoded."""

    hashes: list[str]
    digests: list[str]  # Of the bodies that are not erased.
    has_sound_data: bool
    may_list_attachments: bool


def digest_page(records: list[Record]) -> Digested:
    bodies = [body for _, _, body in records if body]
    data = [body[SALT_SIZE:] for body in bodies]
    joined = b"\n".join(data)
    try:
        is_sound = all(data) and _are_objects(data, joined)
    except (ValueError, RecursionError):
        is_sound = False
    return Digested(
        [sha256(b"\0" + raw + signature).hexdigest() for raw, signature, _ in records],
        [sha256(body).hexdigest() for body in bodies],
        is_sound,
        jsondata.mentions(joined, b"_attachments"),
    )


def screen(records: list[Record], digested: Digested) -> Screened | None:
    text = b"\n".join([record[0] for record in records]) + b"\n"
    try:
        headers: list[Header] = _decode_headers(text)
        data = [record[2][SALT_SIZE:] for record in records]
        if (
            digested.has_sound_data
            and len(headers) == len(records)
            and _encode_headers(headers) == text
            and {header.v for header in headers} == {VERSION}
            and _are_ids([header.id for header in headers])
            and _are_times([header.recorded_at for header in headers])
            and _are_times([h.occurred_at for h in headers if h.occurred_at != h.recorded_at])
            and [header.digest for header in compress(headers, data)] == digested.digests
        ):
            return Screened(headers, data, digested.may_list_attachments)
    except (ValueError, RecursionError):
        pass
    return None


def _are_ids(ids: list[str]) -> bool:
    text = "".join(ids)
    is_printable = not text.encode().translate(None, _PRINTABLE_ASCII) or text.isprintable()
    return is_printable and all(ids) and max(map(len, ids)) <= MAX_LABEL_LENGTH


def _are_times(times: list[str]) -> bool:
    text = " ".join([*times, ""]).encode()
    return (
        text.translate(_DIGITS_TO_ZERO) == _TIME_SHAPE * len(times)
        and b"T24" not in text
        and all(map(datetime.fromisoformat, times))
    )


def _are_objects(data: Sequence[bytes], joined: bytes) -> bool:
    if not joined.isascii():
        joined.decode()
    if [_reformat(item, indent=-1) for item in data if item[0] == 123] != data:  # 123 is "{".
        return False
    most_openers = max(map(len, joined.translate(None, _ALL_BUT_OPENERS).split(b"\n")))
    return most_openers <= MAX_NESTING or all(map(jsondata.is_stored_form, data))
