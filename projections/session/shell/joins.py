"""Whether a block's exit status tells of a command in it."""

import re

import msgspec
from msgspec.structs import replace

from loop_ledger.projections.session.shell.syntax import Stage
from loop_ledger.projections.session.shell.words import text_of

_FAILS = re.compile(r"\b(exit(?! +0)|false)\b[^;\n]*[;\s})]*$")


class Place(msgspec.Struct):
    """Where a stage's pipeline stands in its list of `&&` and `||`, and that list in its block."""

    ends_list: bool = True  # The list passes only if this pipeline ran and passed.
    chained: bool = False  # `&&` follows, so `set -e` lets it fail.
    last: bool = True
    background: bool = False


def places_of(stages: list[Stage]) -> list[Place]:
    places = []
    after = Place()
    for at in reversed(range(len(stages))):
        operator = stages[at].joined_by
        if operator == "&&":
            after = replace(after, chained=True)
        elif operator == "||":
            exits = at + 1 < len(stages) and _fails(stages[at + 1])
            after = Place(exits, last=exits, background=after.background)
        elif operator != "|":
            after = Place(last=at == len(stages) - 1, background=operator == "&")
        places.append(after)
    places.reverse()
    doubtful = False
    for at, stage in enumerate(stages):
        before = stages[at - 1].joined_by if at else ""
        doubtful = stage.negated or before == "||" or (doubtful and before == "|")
        if doubtful:
            places[at] = replace(places[at], ends_list=False)
    return places


def _fails(stage: Stage) -> bool:
    """Whether it is `exit 1`, or a block that ends so."""
    nodes = [stage.block] if stage.block else stage.words
    text = " ".join(map(text_of, nodes))
    return bool(_FAILS.search(text[-80:]) if stage.block else _FAILS.match(text[:80]))
