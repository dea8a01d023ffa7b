"""A list of checks with one verdict at its end, some of which may not be known here."""

import re
from collections.abc import Iterator
from itertools import islice

from loop_ledger.projections.session.claims.phrases import LIST_ENDS

_ASIDE = re.compile(r" ?\([^()]*\)")
_OPENING = re.compile(r".*(?:[:;—] |\()")
_BETWEEN = re.compile(r",? and |, | [+·&] ")
# With one of these, the words between two commas are a clause, and no name.
_NO_NAME = re.compile(
    r"\b(?:is|are|was|were|ha[sd]|have|but|not|no|so|i|we|you|it|they|to|ran|run|wrote|made|need"
    r"|fix|add|keep|get|make|with|except|\w+ed|pass\w*|clean|green|fail\w*)\b|n't|^\d+$"
)
_PLURAL_OR_NAME = re.compile(r"(?:s|snippet|fmt|@\S+|~)$")
_LONGEST_NAME = 6  # In words.
_MOST_VERDICTS = 4


def listed_checks(sentence: str) -> Iterator[tuple[int, int]]:
    """Where each such list starts and its verdict ends, as in "Tests, lint and gofmt all pass"."""
    for verdict in islice(LIST_ENDS.finditer(sentence), _MOST_VERDICTS):
        before = _ASIDE.sub(lambda aside: "~" * len(aside[0]), sentence[: verdict.start()])
        opening = _OPENING.match(before)
        if verdict[0] == " pass" and not _PLURAL_OR_NAME.search(before):
            continue  # As in "lint and a manual pass".
        start = end = len(before)
        names = 0
        cuts = [(opening.end(),) * 2 if opening else (0, 0)]
        cuts += [found.span() for found in _BETWEEN.finditer(before, cuts[0][0])]
        for cut, begins in reversed(cuts):
            name = before[begins:end]
            if _NO_NAME.search(name) or len(name.split()) > _LONGEST_NAME:
                names = 0 if "@" in name else names  # The list may be that clause's object.
                break
            start, end, names = begins, cut, names + 1
        if names > 1 and (first := before.find("@", start)) >= 0:
            yield first, verdict.end()
