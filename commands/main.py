"""The `ledger` command. Agents' calls skip Typer, which takes longer to load than they to run."""

import os
import sys

from loop_ledger.commands.console import exit_code_of


def main() -> None:
    code = exit_code_of(lambda: _run(sys.argv[1:]))
    # Everything is flushed and closed by now, and tearing the interpreter down takes a while.
    exit_code_of(sys.stdout.flush)
    os._exit(code)


def _run(words: list[str]) -> int:
    if words[:1] == ["emit"]:
        from loop_ledger.commands.emit.arguments import parse_plainly

        if arguments := parse_plainly(words[1:]):
            from loop_ledger.commands.emit.direct import emit

            return emit(arguments)
    from loop_ledger.commands.cli import run

    return run(words)
