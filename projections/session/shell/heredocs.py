"""Heredocs are cut out before parsing: the grammar fails on one that `;` or a pipe follows."""

import re
from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

MARK = "/dev/heredoc/"
_OPENING = re.compile(r"""(?<!<)<<-?[ \t]*(?:'([^']+)'|"([^"]+)"|\\([\w.-]+)|([\w.-]+))""")


class Heredoc(NamedTuple):
    body: str
    expands: bool  # Its delimiter is unquoted, so `$(...)` in the body runs.


def cut_heredocs(text: str, found: dict[str, Heredoc]) -> str:
    """Turn each heredoc into a redirect from a made-up file, and keep it in `found` by name."""
    if "<<" not in text:
        return text
    lines = text.split("\n")
    places = defaultdict(list)
    for number, line in enumerate(lines):
        places[line.strip()].append(number)
    kept = []
    number = 0

    def cut(opening: re.Match[str]) -> str:
        nonlocal number
        ends = places.get(opening[opening.lastindex or 0], [])
        nearest = bisect_right(ends, number)
        if nearest == len(ends):
            return opening[0]  # Never closed: it is a shift, or lies in quotes.
        name = f"{MARK}{len(found)}"
        found[name] = Heredoc("\n".join(lines[number + 1 : ends[nearest]]), bool(opening[4]))
        number = ends[nearest]
        return f"<{name}"

    while number < len(lines):
        first = number
        while lines[number].endswith("\\") and number + 1 < len(lines):
            number += 1
        kept.append(_OPENING.sub(cut, "\n".join(lines[first : number + 1])))
        number += 1
    return "\n".join(kept)
