"""Matches commands against a pattern: a program, then words that must all be among its arguments.

`*` is a wildcard, and bundled short flags count. `NAME=value` before the program must be among
the command's assignments. `curl | sh` is a `curl` that is piped, at any distance, into `sh`.
A git subcommand must be the command's own, so `git stash push` is no `git push`.
"""

import re
import shlex
from itertools import takewhile

import msgspec

from loop_ledger.projections.session.shell.command import (
    ASSIGNMENT,
    Command,
    Words,
    operands,
    program_of,
    word_set,
)

_BUNDLE = re.compile(r"-[A-Za-z0-9]+")
# Their long options have one dash, so `-delete` is no bundle.
_UNBUNDLED = word_set("find go java javac gcc g++ clang terraform tofu openssl ffmpeg xcodebuild")
_GIT_ACTIONS = word_set(
    "add am apply branch checkout cherry-pick clean clone commit config diff fetch gc grep init "
    "log merge mv pull push rebase reflog remote reset restore revert rm show stash status "
    "submodule switch tag worktree"
)
_GIT_VALUED = word_set("-C -c --git-dir --work-tree --namespace --config-env")
# In `-amnote` and `-uno`, what follows the `m` or the `u` is no flag.
_GIT_VALUE = re.compile(r"(?<=m).*")
_COMMIT_VALUE = re.compile(r"(?<=[mFCctuS]).*")
_TAKES_MESSAGE = re.compile(r"-[a-z]*m|--message")


class Pattern(msgspec.Struct, frozen=True):
    text: str
    program: str
    words: Words
    assignments: Words = ()
    piped_into: "Pattern | None" = None
    action: str = ""  # Of git.

    def matches(self, command: Command) -> bool:
        """Try the command as it is written, and then without each of its wrappers."""
        return (
            any(self._matches_words(layer) for layer in command.layers)
            and all(_is_among(wanted, command.assignments) for wanted in self.assignments)
            and (self.piped_into is None or any(map(self.piped_into.matches, command.piped_into)))
        )

    def _matches_words(self, words: Words) -> bool:
        program = program_of(words)
        if not words or not _fits(self.program, program):
            return False
        arguments = words[1:]
        if program == "git":
            if self.action and _action_of(arguments) != self.action:
                return False
            arguments = self._without_values(arguments)
        return all(
            _is_among(wanted, arguments) or _is_bundled(wanted, program, arguments)
            for wanted in self.words
        )

    def _without_values(self, arguments: Words) -> Words:
        """Drop those of git's arguments that only look like a path to act on, or like a flag."""
        if arguments[:1] == ("-C",) and "-C" not in self.words:
            arguments = arguments[2:]
        if _action_of(arguments) not in ("commit", "tag", "merge", "stash"):
            return arguments
        pairs = zip(("", *arguments), arguments, strict=False)
        return tuple(
            w for flag, w in pairs if not (w[:1] == "-" and _TAKES_MESSAGE.fullmatch(flag))
        )


def parse_pattern(text: str) -> Pattern:
    """Raise ValueError, with the cause, for a text that could never match as its author meant."""
    lexer = shlex.shlex(text, posix=True, punctuation_chars="|&;<>")
    lexer.whitespace_split = True
    lexer.commenters = ""
    words = list(lexer)
    if joins := [word for word in words if word != "|" and word and not word.strip("|&;<>")]:
        raise ValueError(
            f"it has `{joins[0]}`; a pattern is one command, or one piped into another"
        )
    if words.count("|") > 1:
        raise ValueError("it has more than one pipe; name only the first and the last command")
    if "|" not in words:
        return _pattern_of(text, words)
    at = words.index("|")
    return _pattern_of(text, words[:at], _pattern_of(text, words[at + 1 :]))


def _pattern_of(text: str, words: list[str], piped_into: Pattern | None = None) -> Pattern:
    assignments = tuple(takewhile(ASSIGNMENT.match, words))
    rest = tuple(words[len(assignments) :])
    if not program_of(rest):
        raise ValueError("it names no program")
    action = _action_of(rest[1:]) if program_of(rest) == "git" else ""
    action = action if action in _GIT_ACTIONS else ""
    return Pattern(text, program_of(rest), rest[1:], assignments, piped_into, action)


def _action_of(arguments: Words) -> str:
    if arguments and not arguments[0].startswith("-"):
        return arguments[0]
    return next(iter(operands(arguments, _GIT_VALUED)), "")


def _is_among(wanted: str, arguments: Words) -> bool:
    if wanted in arguments:
        return True
    if "*" in wanted:
        return any(_fits(wanted, argument) for argument in arguments)
    return wanted.startswith("--") and any(word.startswith(f"{wanted}=") for word in arguments)


def _is_bundled(wanted: str, program: str, arguments: Words) -> bool:
    if program in _UNBUNDLED or not _BUNDLE.fullmatch(wanted):
        return False
    bundles = list(filter(_BUNDLE.fullmatch, takewhile(lambda word: word != "--", arguments)))
    if program == "git":
        value = _COMMIT_VALUE if _action_of(arguments) == "commit" else _GIT_VALUE
        bundles = [value.sub("", bundle) for bundle in bundles]
    return set(wanted) <= set("".join(bundles))


def _fits(pattern: str, word: str) -> bool:
    """Match with `*` as a wildcard. Each piece is taken at its first place: nothing backtracks."""
    if "*" not in pattern:
        return pattern == word
    first, *middle, last = pattern.split("*")
    if not word.startswith(first):
        return False
    at = len(first)
    for piece in middle:
        if (found := word.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return word.endswith(last) and len(word) - len(last) >= at
