"""What a command line is read into."""

import posixpath
from typing import Literal

import msgspec

Words = tuple[str, ...]

# "shown": the line exits 0 only if the command ran and passed. "hidden": a pipe, `|| true`, `;`,
# `if` or the like stands between. "background": the line does not wait for it.
Status = Literal["shown", "hidden", "background"]


class UnreadableError(Exception):
    """Says why a line's commands cannot be told."""


class Command(msgspec.Struct, frozen=True):
    """One simple command. Words are unquoted; `$X`, `~` and globs stay as they were written."""

    layers: tuple[Words, ...]  # As written, then with each wrapper taken off in turn.
    assignments: Words = ()  # `CI=1`, before the program or given to `env`.
    folder: str = ""  # From where the line started, or absolute. Has a `$` if it is not known.
    status: Status = "shown"
    joined_by: str = ""  # What follows it: `&&`, `||`, `|`, `;`, `&`, or nothing.
    outputs: Words = ()  # Targets of `>` and `>>`, from where the line started.
    inputs: Words = ()
    fed: str | None = None  # The text of its heredoc or here-string.
    piped_into: tuple["Command", ...] = ()  # The later stages of its pipeline, nearest first.

    @property
    def words(self) -> Words:
        return self.layers[-1]

    @property
    def program(self) -> str:
        return program_of(self.words)

    @property
    def arguments(self) -> Words:
        return self.words[1:]


class Line(msgspec.Struct, frozen=True):
    commands: tuple[Command, ...] = ()  # In the order in which they start.
    unread: str | None = None  # Why it may run more than `commands`.


def program_of(words: Words) -> str:
    return words[0].rpartition("/")[2] if words else ""


def within(folder: str, path: str) -> str:
    """`path`, as seen from the place that `folder` is seen from."""
    if not path.startswith(("~", "$", "`")):
        path = posixpath.join(folder, path)
    path = posixpath.normpath(path)
    return "" if path == "." else path


def operands(arguments: Words, valued: frozenset[str] = frozenset()) -> list[str]:
    """The arguments that are neither options nor the value of an option in `valued`."""
    found: list[str] = []
    rest = iter(arguments)
    for word in rest:
        if word == "--":
            found.extend(rest)
        elif word in valued:
            next(rest, None)
        elif not word.startswith("-"):
            found.append(word)
    return found


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
