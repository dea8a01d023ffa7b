"""The Typer application. Each command parses, calls into the layers below, and prints.

A module in `MODULES` adds its commands in `register(app)`. It imports what a command needs inside
that command, so that one does not pay for all.
"""

from importlib import import_module
from typing import Annotated, Any

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli.command_line import CommandLine
from loop_ledger.commands.terminal import console

# Each module with its commands, in the order of `ledger --help`.
MODULES = {
    "setup": ("setup", "init", "guide", "key"),
    "record": ("emit", "import", "serve", "mcp"),
    "check": ("check",),
    "hooks": ("run", "hook"),
    "workflows": ("act", "skill"),
    "verdict": ("verdict", "schema"),
    "review": ("review",),
    "receipt": ("receipt",),
    "audit": ("replay", "verify"),
    "commits": ("commits",),
    "rules": ("rules",),
    "reading": ("log", "show"),
    "report": ("report",),
    "session": ("session",),
    "search": ("search",),
    "sql": ("sql",),
    "evidence": ("export", "checkpoint", "prove", "check-proof", "push", "allow"),
    "maintenance": ("waive", "doctor", "redact", "backup", "restore", "move", "recover"),
}


def build_app(first_word: str = "") -> typer.Typer:
    """Build the application. If `first_word` is a command, load only its module, to save time."""
    settings = {"help_option_names": ["--help", "-h"]}
    app = typer.Typer(add_completion=False, context_settings=settings)
    app.callback(invoke_without_command=True)(_ledger)
    needed = [module for module, commands in MODULES.items() if first_word in commands]
    for module in needed or MODULES:
        import_module(f"{__name__}.{module}").register(app)
    return app


def _hide_types_of_switches(command: Any, parent: typer.Context | None) -> None:
    """Typer would show `--json <bool>`, as if it took a value."""
    context = typer.Context(command, parent, **command.context_settings)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_types_of_switches(inner, context)


def run(given: list[str]) -> int:
    """Run the command that these words ask for, and return its exit code."""
    given = given or ["--help"]
    root = typer.main.get_command(build_app(given[0]))
    if "--help" in given or "-h" in given:
        _hide_types_of_switches(root, None)
    line = CommandLine(root, given)
    try:
        return _invoke(root, line)
    except Exception as error:
        if line.wants_json:
            console.say_failure_in_json(error)
        raise


def _invoke(root: Any, line: CommandLine) -> int:
    if line.repeated:
        raise _bad_usage(f"{line.repeated} takes one value, and is given twice", line.command)
    try:
        code = root.main(line.prepared, prog_name="ledger", standalone_mode=False)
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
