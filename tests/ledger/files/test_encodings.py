import io

import pytest

from ledger.files.encodings import TooLongError, split_lines, utf8_lines

LIMIT = 100_000


def test_a_line_over_the_limit_costs_only_itself():
    fits = b"a" * LIMIT
    file = io.BytesIO(fits + b"\n" + b"b" * (3 * LIMIT) + b"\n\nlast")
    assert list(split_lines(file, LIMIT)) == [
        (fits, True),
        (None, False),
        (b"", True),
        (b"last", False),
    ]


def test_a_strict_reader_stops_without_reading_the_rest_of_a_long_line():
    file = io.BytesIO(b"one\r\n" + b"b" * (10 * LIMIT))
    lines = utf8_lines(file, LIMIT, "too long")
    assert next(lines) == b"one"
    with pytest.raises(TooLongError):
        next(lines)
    assert file.tell() < 2 * LIMIT
