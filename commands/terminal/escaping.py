"""Keeps recorded text from being read as a formula in a spreadsheet, or as markup in Markdown."""

import re

from ledger.text import printable

_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Spreadsheets skip leading blanks, and some read the full-width signs as the plain ones.
_FORMULA = re.compile("[\t\n]|[\\s\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_MARKUP = re.compile(r"[\\`*\[\]|~$&<>]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# GitHub makes links of addresses, @names and #numbers, and pictures of :names:, even if escaped.
_LINK_START = re.compile(r"@|#(?=\d)|:(?=//|[a-z+][\w+-]*:)|www(?=\.)", re.IGNORECASE)
_BLOCK_START = re.compile(r"^[ #+-]|(?<=\d)[.)]")  # Of code, a heading, a rule or a list.


def csv_text(text: str) -> str:
    """Return a cell's text. A CSV writer must still quote it."""
    text = _STEERING.sub(lambda found: printable(found[0]), text)
    return "'" + text if _FORMULA.match(text) else text


def markdown_text(text: str) -> str:
    """Return text for a table's cell, or for anywhere in a line but its start."""
    text = _MARKUP.sub(lambda found: _ENTITIES.get(found[0]) or "\\" + found[0], printable(text))
    return _LINK_START.sub(r"\g<0>&NoBreak;", text)


def markdown_line(text: str) -> str:
    """Return text for the start of a line, or of a list's item."""
    text = markdown_text(text)
    at = len(text) - len(text.lstrip("0123456789"))
    if _BLOCK_START.match(text, at):
        return f"{text[:at]}&#{ord(text[at])};{text[at + 1 :]}"
    return text
