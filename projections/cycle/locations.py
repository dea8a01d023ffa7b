"""The file and line that a reviewer points at."""

import re
import unicodedata

UNKNOWN_FILE = "unknown"

# The look-behind and the possessive `+` keep a long line from being scanned once per character.
PATH_AND_LINE = re.compile(r"(?<![\w./\\-])([\w./\\-]++):([0-9]{1,15})")
# A whole location may hold more than running text can: spaces, and `app/(shop)/[id]/+page.ts`.
_WHOLE_PATH = re.compile(
    r"(?:[A-Za-z]:(?=/))?(?:[\w./ -]|(?<![^/])[@+$]|\[++[\w.-]++\]++(?=[/.])|\([\w.-]++\)/)++"
)
_PROSE = re.compile(
    r"(?:^| )(?:see|in|at|of|and|or|near|around|from|also|file|line|-) |\.\w+ ", re.IGNORECASE
)


def split_location(location: str | None) -> tuple[str, int | None]:
    """A path is the same file whichever slashes and Unicode form it is written with."""
    text = composed((location or "").replace("\\", "/"))
    line = None
    if match := PATH_AND_LINE.search(text):
        line = int(match[2])
        whole = text[: match.end(1)].rpartition("`")[2].strip()
        is_path = match.start() and _WHOLE_PATH.fullmatch(whole) and not _PROSE.search(whole)
        text = whole if is_path else match[1]
    return text.replace("`", "").strip().removeprefix("./") or UNKNOWN_FILE, line


def composed(text: str) -> str:
    """A separate accent is not a word character, and would cut a path in two."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)
