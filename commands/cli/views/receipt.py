"""A change's receipt as text, as Markdown, and as annotations for GitHub Actions."""

from collections.abc import Iterator
from typing import Final

from ledger.text import printable, shorten
from loop_ledger.commands.terminal.escaping import markdown_line, markdown_text
from loop_ledger.queries.receipt.model import CLEAR, ChangeReceipt
from loop_ledger.queries.receipt.wording import Row, explanation, headline, sections

# With these, a receipt fits a comment on a pull request, which takes 64 kB.
_MOST_ROWS: Final = 10  # Of each section.
_LONGEST_ROW: Final = 400
_SECTION_BYTES: Final = 6000
_LABEL_WIDTH: Final = 12


def text_lines(receipt: ChangeReceipt) -> list[str]:
    lines = [f"{receipt.verdict.upper()}  {headline(receipt)}"]
    lines += [f"  {sentence}" for sentence in explanation(receipt)]
    lines.append("")
    for label, rows in sections(receipt):
        body = []
        for row in rows[:_MOST_ROWS]:
            seqs = ", ".join(f"#{seq}" for seq in row.seqs)
            body.append(f"{row.text} ({seqs})" if seqs else row.text)
            body += [f"  {line.expandtabs(4)}" for line in row.diff]
        if left_out := len(rows[_MOST_ROWS:]):
            body.append(f"... and {left_out:,} more: --json lists them all")
        labels = [label] + [""] * (len(body) - 1)
        lines += [
            f"{start:<{_LABEL_WIDTH}} {line}" for start, line in zip(labels, body, strict=True)
        ]
    return lines


def markdown_lines(receipt: ChangeReceipt) -> list[str]:
    mark = ":white_check_mark: " if receipt.verdict == CLEAR else ""
    lines = [f"### {mark}{receipt.verdict.upper()}: {markdown_text(headline(receipt))}"]
    lines += _markdown_list("", [Row(sentence) for sentence in explanation(receipt)])
    for label, rows in sections(receipt):
        lines += _markdown_list(label, rows)
    return lines


def _markdown_list(label: str, rows: list[Row]) -> list[str]:
    """Lists the rows that fit a section's share of the room, and says how many did not."""
    lines = ["", f"**{label}**"] if label else []
    if rows:
        lines.append("")
    room = _SECTION_BYTES
    for number, row in enumerate(rows):
        item = list(_markdown_item(row))
        room -= sum(len(line.encode()) + 1 for line in item)
        if number == _MOST_ROWS or room < 0:
            lines.append(f"- and {len(rows) - number:,} more, which `--json` lists")
            break
        lines += item
    return lines


def _markdown_item(row: Row) -> Iterator[str]:
    # A forge would take `#8` for a link to an issue.
    noun = "entry" if len(row.seqs) == 1 else "entries"
    seqs = f" ({noun} {', '.join(map(str, row.seqs))})" if row.seqs else ""
    yield f"- {markdown_line(shorten(printable(row.text), _LONGEST_ROW))}{seqs}"
    if row.diff:
        # No line of a diff starts with a backtick, so none can end the block.
        yield "  ```diff"
        yield from (f"  {shorten(printable(line.expandtabs(4)), 160)}" for line in row.diff)
        yield "  ```"


def annotations(receipt: ChangeReceipt) -> list[str]:
    """Returns a workflow command for each file to look at. GitHub shows ten for each step."""
    commands = []
    for item in receipt.look_at[:_MOST_ROWS]:
        place = _escaped(item.path).replace(":", "%3A").replace(",", "%2C")
        message = "%0A".join(_escaped(line.expandtabs(4)) for line in (item.why, *item.lines))
        commands.append(f"::warning file={place},line={item.line},title=Look at this::{message}")
    return commands


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
