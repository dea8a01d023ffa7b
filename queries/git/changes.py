"""The size of a change, whatever the repository's settings and attributes would hide of it."""

from typing import TypeAlias

from loop_ledger.queries.git.checkout import ask

Change: TypeAlias = dict[str, int]  # Lines added and removed, by path.

_DIFF = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none")


def change_between(start: str, head: str) -> Change | None:
    """None if git lacks either commit. A rename counts as two paths."""
    span = ("--end-of-options", start, head, "--")
    if (listing := ask(*_DIFF, "--numstat", "-z", *span)) is None:
        return None
    rows = (row.split("\t", 2) for row in listing.split("\0") if row)
    return {
        path: _lines_if_text(span, path) if added == "-" else int(added) + int(removed)
        for added, removed, path in rows
    }


def _lines_if_text(span: tuple[str, ...], path: str) -> int:
    """Git counts nothing in a file that an attribute calls binary, which any file can be."""
    patch = ask(*_DIFF, "--patch", "--text", "--unified=0", *span, f":(top,literal){path}") or ""
    if "\0" in patch:
        return 0
    return sum(line.startswith(("+", "-")) for line in patch.partition("\n@@")[2].split("\n"))


def subjects_between(start: str, head: str) -> str:
    options = ("--reverse", "--max-count=20", "--no-show-signature", "--encoding=UTF-8")
    return ask("log", *options, "--format=%s", f"{start}..{head}", "--") or ""
