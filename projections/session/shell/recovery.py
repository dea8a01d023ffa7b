"""Splits a line that the grammar rejects into statements, so that one bad word costs only itself.

The grammar fails on some valid bash, such as `echo == a ==` and `sed s/a$/b/`, on the syntax of
zsh, and on a line that was cut short. Here only quotes, brackets and operators are read.
"""

import re
import shlex
from collections.abc import Iterator
from typing import Final

from loop_ledger.projections.session.shell.command import word_set
from loop_ledger.projections.session.shell.syntax import HEREDOC, QUOTED, Heredoc, cut_heredocs

ENTER: Final = "("  # In place of a statement: a subshell starts,
LEAVE: Final = ")"  # or ends.

_LONG_WORD = 1_000
_LEFT_OUT = "'...'"
_TOKEN = (
    r"(?s)(?P<comment>#[^\n]*)|\\\n|(?P<end>&&|\|\||[;\n]|&(?!>))|(?P<bracket>[()`])"
    r"|(?P<operator>\d*[<>]+[&|]?|&>>?|\|&?\s*)"
    rf"""|(?P<word>(?:{QUOTED}|\\.|\$\{{[^{{}}]*+\}}|[^\s;&|<>()`'"\\])++)|(?P<open>['"].*)"""
)
_WORD_PART = rf"(?s)({QUOTED}|\\.|\$\w+|\$\{{\w+\}}|[\w./:@%+,-]+)|."
_KEYWORDS = word_set("if then elif else fi while until do done esac ! { } |")
_HEADERS = word_set("for select case function [[ [")  # What follows is no command.


def statements_in(text: str, *, is_cut: bool) -> Iterator[list[str] | str]:
    """Yield ENTER, LEAVE, and the words and operators of each pipeline. Heredocs must be cut."""
    if unclosed := HEREDOC.search(re.sub(r"<<\s*\d", "<<(", text)):  # A number: it is a shift.
        end = text.find("\n", unclosed.end())
        text = text[: unclosed.start()] + (text[unclosed.end() : end + 1] if end > 0 else "")
    tokens = list(re.finditer(_TOKEN, text))
    if tokens and tokens[-1]["open"] and not is_cut:  # The shell refuses that line.
        while tokens and tokens[-1][0] != "\n":
            tokens.pop()
    elif tokens and is_cut and tokens[-1].end() == len(text):
        tokens.pop()  # `--force` may be the start of `--force-with-lease`.
    words: list[str] = []
    outer: list[tuple[str, list[str]]] = []  # Each open bracket, and the words before it.
    for token in tokens:
        bracket = token["bracket"]
        follows_bracket = words and text[token.start() - 1] in ")`"
        if token["word"] and follows_bracket:
            words[-1] += token[0]
        elif token["end"] or (token[0] == "{") or (token[0] in _KEYWORDS and words[-1:] == ["|"]):
            yield from _command_in(words)
            words = []
        elif token["word"] or token["operator"]:
            words.append(token[0].strip())
        elif bracket == "(" or (bracket == "`" and not (outer and outer[-1][0] == "`")):
            if words[-1:] in (["<"], [">"]):
                words[-1] = "$"
            elif bracket == "`":
                words.append("$")  # As `$(` leaves it: a word that is not known.
            yield ENTER
            outer.append((bracket, words))
            words = []
        elif bracket and outer:
            inner = words
            words = outer.pop()[1]
            if not (words and words[-1].endswith("=")):  # Or it was an array.
                yield from _command_in(inner)
            yield LEAVE
        elif bracket:  # It ends a pattern of `case`.
            words = []
    for unfinished in (words, *(before for _, before in reversed(outer))):
        yield from _command_in(unfinished)


def _command_in(words: list[str]) -> Iterator[list[str]]:
    first = next((at for at, word in enumerate(words) if word not in _KEYWORDS), None)
    if first is not None and words[first] not in _HEADERS:
        yield words[first:]


def spellings_of(words: list[str]) -> Iterator[str]:
    """Yield a statement for the grammar, with its odd characters escaped, then with less in it."""
    plain = [word if re.fullmatch(r"\d*[<>&|]+", word) else _escaped(word) for word in words]
    while plain and re.fullmatch(r"\d*[<>&|]+", plain[-1]):
        plain.pop()
    yield " ".join(plain)
    yield " ".join(_LEFT_OUT if "$" in word or len(word) > _LONG_WORD else word for word in plain)


def _escaped(word: str) -> str:
    return re.sub(_WORD_PART, lambda part: part[1] or f"\\{part[0]}", word)


def outline_of(text: str) -> str:
    """Return a line with each of its commands, but without its long words and heredocs."""
    heredocs: dict[str, Heredoc] = {}
    text = cut_heredocs(text, heredocs)
    text = re.sub(_TOKEN, lambda t: _LEFT_OUT if len(t["word"] or "") > _LONG_WORD else t[0], text)
    for name, (body, _) in reversed(heredocs.items()):
        fed = _LEFT_OUT if len(body) > _LONG_WORD else shlex.quote(body)
        text = text.replace(f"<{name}", f"<<<{fed}")
    return f"{text}\n"
