"""`ledger doctor`."""

import typer

from loop_ledger.commands.cli import options
from loop_ledger.commands.terminal import console


def register(app: typer.Typer) -> None:
    app.command(rich_help_panel=options.MAINTAIN)(doctor)


def doctor(as_json: options.Json = False) -> int:
    """Check the store, keys, file modes, hooks, sessions, server and unrecorded events."""
    from loop_ledger.commands.admin.doctor import examine, exit_code, lines

    findings = examine()
    code = exit_code(findings)
    if as_json:
        console.say_json({"ok": not code, "findings": findings})
    else:
        console.say(*lines(findings))
    return code
