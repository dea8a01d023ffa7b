"""What could not be read, summed up: one notice for each kind, with the first place."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ledger.text import counted, printable, shorten

_MESSAGES = {
    "torn": "left out an unfinished last line{more}. If the host is still writing, import again.",
    "damaged": "skipped a line that is not a record of this host{more}. The rest was imported.",
    "long": "skipped a line of over 32 MiB{more}. The rest was imported.",
    "unknown": "skipped a record of an unknown type{more}: {details}. The rest was imported.",
    "unreadable": "cannot read this file{more}: {details}. Mend that, then import again.",
    "foreign": "skipped a file that does not start like any host's transcript{more}.",
    "compressed": "skipped a compressed transcript{more}. Unpack a copy with zstd, and import it.",
}
_MAX_DETAILS = 5


class Faults:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._details: dict[str, list[str]] = {}

    def add(self, kind: str, path: Path, line: int | None = None, detail: object = "") -> None:
        self._counts[kind] += 1
        self._first.setdefault(kind, f"{path}:{line}" if line else str(path))
        details = self._details.setdefault(kind, [])
        if len(details) < _MAX_DETAILS and (said := printable(shorten(str(detail)))) not in details:
            details.append(said)

    def notices(self) -> Iterator[tuple[str, str]]:
        for kind, count in self._counts.items():
            more = f", and {counted(count - 1, 'other')}" if count > 1 else ""
            details = ", ".join(self._details[kind])
            yield printable(self._first[kind]), _MESSAGES[kind].format(more=more, details=details)
