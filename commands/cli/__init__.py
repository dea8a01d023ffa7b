"""The Typer application. Each command parses, calls into the layers below, and prints.

A module here adds its commands by defining `register(app)`. It imports what a command needs inside
that command, so that one does not pay for all.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated, Any

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options
from loop_ledger.commands.cli.words import Words
from loop_ledger.commands.terminal import console


def build_app(first_word: str = "") -> typer.Typer:
    """With a known command as `first_word`, the rest are left out: building them all is slow."""
    settings = {"help_option_names": ["--help", "-h"]}
    app = typer.Typer(add_completion=False, context_settings=settings)
    app.callback(invoke_without_command=True)(_ledger)
    for name in sorted((m.name for m in iter_modules(__path__)), key=lambda n: n != first_word):
        if register := getattr(import_module(f"{__name__}.{name}"), "register", None):
            register(app)
        commands = [c for c in app.registered_commands if _name_of(c) == first_word]
        groups = [group for group in app.registered_groups if group.name == first_word]
        if commands or groups:
            app.registered_commands, app.registered_groups = commands, groups
            break
    app.registered_commands.sort(key=_place_in_help)
    return app


def _place_in_help(command: typer.models.CommandInfo) -> tuple[int, bool]:
    comes_later = _name_of(command) not in ("init", "emit")
    return options.PANELS.index(str(command.rich_help_panel)), comes_later


def _name_of(command: typer.models.CommandInfo) -> str:
    return command.name or getattr(command.callback, "__name__", "").replace("_", "-")


def _hide_types_of_switches(command: Any, parent: typer.Context | None) -> None:
    """Typer would show `--json <bool>`, as if it took a value."""
    context = typer.Context(command, parent, **command.context_settings)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_types_of_switches(inner, context)


def run(given: list[str]) -> int:
    given = given or ["--help"]
    root = typer.main.get_command(build_app(given[0]))
    if "--help" in given or "-h" in given:
        _hide_types_of_switches(root, None)
    words = Words(root, given)
    try:
        return _invoke(root, words)
    except Exception as error:
        if words.wants_json:
            console.say_failure_in_json(error)
        raise


def _invoke(root: Any, words: Words) -> int:
    if words.repeated:
        raise _bad_usage(f"{words.repeated} takes one value, and is given twice", words.command)
    try:
        code = root.main(words.prepared, prog_name="ledger", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "ledger")
        raise _bad_usage(" ".join(error.format_message().split()), command) from None
    except SystemExit as stop:  # Typer turns a closed pipe into exit 1, which means a violation.
        if isinstance(stop.__context__, BrokenPipeError):
            raise stop.__context__ from None
        raise
    except typer.Abort:
        return 130
    return code if isinstance(code, int) else 0


def _bad_usage(cause: str, command: str) -> InputError:
    sentence = cause if cause.endswith((".", "?")) else f"{cause}."
    return InputError(f"{sentence} See `{command} --help`.", code="bad-usage")


def _ledger(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A signed audit trail for AI agents: record what they do, then replay it against the rules."""
    if version:
        from importlib import metadata

        console.say(f"ledger {metadata.version('loop-ledger')}")
        raise typer.Exit
