"""The Typer application. Each command parses, calls into the layers below, and prints.

A module here adds its commands by defining `register(app)`. It imports what a command needs inside
that command, so that one does not pay for all.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import Annotated

import typer

from loop_ledger.commands import console
from loop_ledger.commands.cli import options


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.callback(invoke_without_command=True)(_ledger)
    for found in iter_modules(__path__):
        if register := getattr(import_module(f"{__name__}.{found.name}"), "register", None):
            register(app)
    app.registered_commands.sort(key=lambda c: options.PANELS.index(str(c.rich_help_panel)))
    return app


def run(words: list[str]) -> int:
    try:
        code = build_app()(words or ["--help"], prog_name="ledger", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "ledger")
        cause = " ".join(error.format_message().split())
        console.warn(f"{cause}{'' if cause.endswith(('.', '?')) else '.'} See `{command} --help`.")
        return 2
    except typer.Abort:
        return 130
    return code if isinstance(code, int) else 0


def _ledger(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A signed audit trail for AI agents: record what they do, then replay it against the rules."""
    if version:
        from importlib import metadata

        console.say(f"ledger {metadata.version('loop-ledger')}")
        raise typer.Exit
