"""Checks a command line before Typer parses it, for what Typer would misread in silence."""

import re
from itertools import islice
from typing import Any

# One key id in 64 starts with a hyphen. As short options, an `h` in it would ask for help.
_HYPHENATED_KEY_ID = re.compile(r"-[A-Za-z0-9_-]{42}")


class CommandLine:
    """What the words given to the Typer command `root` ask for."""

    def __init__(self, root: Any, given: list[str]) -> None:
        self.command = "ledger"
        self.repeated: str | None = None  # An option that takes one value, and was given more.
        self.wants_json = False
        self.prepared: list[str] = []  # The same call, as Typer must get it.
        self._scan(root, given)

    def _scan(self, command: Any, given: list[str]) -> None:
        seen: set[str] = set()
        key_ids: list[str] = []
        rest = iter(given)
        for word in rest:
            if word == "--":
                self.prepared += [word, *key_ids, *rest]
                return
            flag = _flag_in(word)
            option = _option_named(flag, command)
            if option is None and _HYPHENATED_KEY_ID.fullmatch(word) and _takes_key_id(command):
                key_ids.append(word)
                continue
            self.prepared.append(word)
            if word == "--json":
                self.wants_json = True
            if word in getattr(command, "commands", {}):
                command = command.commands[word]
                self.command += f" {word}"
                seen.clear()
            elif option is None:
                if not word.startswith("-") and _passes_on_the_rest(command):
                    self.prepared += rest
            elif not option.is_flag:
                if option.name in seen and not option.multiple:
                    self.repeated = self.repeated or flag
                seen.add(option.name)
                if word == flag:  # The value is not attached, so it is the next word.
                    self.prepared += islice(rest, 1)
        if key_ids:
            self.prepared += ["--", *key_ids]


def _flag_in(word: str) -> str:
    """The word without an attached value: `--output` of `--output=a`, and `-o` of `-oa`."""
    return word.partition("=")[0] if word.startswith("--") else word[:2]


def _option_named(flag: str, command: Any) -> Any:
    options = (p for p in command.params if p.param_type_name == "option" and flag in p.opts)
    return next(options, None)


def _takes_key_id(command: Any) -> bool:
    return any(p.param_type_name == "argument" and p.metavar == "KEY" for p in command.params)


def _passes_on_the_rest(command: Any) -> bool:
    return command.context_settings.get("allow_interspersed_args") is False
