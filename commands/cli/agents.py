"""`ledger mcp` and `ledger guide`: two ways to put the commands in an agent's hands."""

import os

import typer

from ledger.errors import InputError
from loop_ledger.commands.cli import options


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.RECORD)(mcp)
    app.command(rich_help_panel=options.SET_UP)(guide)


def mcp(actor: options.As = None) -> None:
    """Serve emit, review, act, the gate, replay and SQL as MCP tools, on standard streams."""
    from importlib.util import find_spec

    from ledger.chain import acting_name

    name = acting_name(actor)
    if find_spec("mcp") is None:
        raise InputError(
            "MCP support is not installed. "
            "Install ledger again with its extra, as in `pip install '.[mcp]'`."
        )
    from loop_ledger.commands.mcp.server import serve

    serve(name)


def guide(output: options.Output = None) -> None:
    """Print a skill file that teaches an agent these commands.

    Example: ledger guide -o .claude/skills/ledger/SKILL.md
    """
    from importlib.resources import files

    from loop_ledger.commands.terminal.outputs import write_output

    if output and (folder := os.path.dirname(output)):
        os.makedirs(folder, exist_ok=True)
    skill = files("loop_ledger.commands").joinpath("SKILL.md").read_bytes()
    write_output(output, [skill], is_public=True)
