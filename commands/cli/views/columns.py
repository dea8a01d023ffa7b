"""Short rows of text, lined up and cut to a terminal's width."""

import shutil
from collections.abc import Container, Sequence

from rich.cells import cell_len, set_cell_size

from ledger.text import printable


def terminal_width() -> int:
    return min(shutil.get_terminal_size((120, 0)).columns, 200)


def fitted(text: str, width: int) -> str:
    text = printable(text[: 2 * width])
    return text if cell_len(text) <= width else set_cell_size(text, width - 3) + "..."


def lined_up(
    rows: Sequence[Sequence[str]], width: int, *, right: Container[int] = (), indent: str = ""
) -> list[str]:
    """The last column takes the room that is left. `right` has the places of numbers."""
    cells = [[fitted(cell, 30) for cell in row[:-1]] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    room = max(width - len(indent) - sum(widths) - 2 * len(widths), 24)
    lines = []
    for row, first in zip(rows, cells, strict=True):
        padded = []
        for place, cell in enumerate(first):
            gap = " " * (widths[place] - cell_len(cell))
            padded.append(gap + cell if place in right else cell + gap)
        lines.append((indent + "  ".join([*padded, fitted(row[-1], room)])).rstrip())
    return lines
