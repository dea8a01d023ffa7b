"""The `ledger` command. Agents' calls skip Typer, which takes longer to load than they to run."""

import os
import sys

_HOOK_COMMANDS = ("install", "uninstall", "flush", "--help")


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["hook"] and not any(word in _HOOK_COMMANDS for word in words[1:2]):
        _hook(words[1:])
    from loop_ledger.commands.console import exit_code_of

    code = exit_code_of(lambda: _run(words))
    # Everything is flushed and closed by now, and tearing the interpreter down takes a while.
    if sys.stdout is not None:
        exit_code_of(sys.stdout.flush)
    os._exit(code)


def _hook(words: list[str]) -> None:
    """Whatever happens, the exit code is 0: any other can block the agent."""
    try:
        from loop_ledger.commands.hooks.entry import take_payload

        take_payload(words)
    except BaseException as error:
        os.write(2, f"ledger: this hook event may be lost ({type(error).__name__}).\n".encode())
        if os.environ.get("LEDGER_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)


def _run(words: list[str]) -> int:
    if words[:1] == ["emit"]:
        from loop_ledger.commands.emit.arguments import parse_plainly

        if arguments := parse_plainly(words[1:]):
            from loop_ledger.commands.emit.routing import emit

            return emit(arguments)
    match words:
        case ["sql" | "report", *_]:
            from loop_ledger.commands.reporting.shortcut import run_plainly

            if run_plainly(words):
                return 0
        case ["run", "--skill", skill, "--", *command] if command:
            return _wrap(skill, None, command)
        case ["run", "--skill", skill, "--stream", stream, "--", *command] if command:
            return _wrap(skill, stream, command)
    from loop_ledger.commands.cli import run

    return run(words)


def _wrap(skill: str, stream: str | None, command: list[str]) -> int:
    from loop_ledger.commands.wrapping.skill import run_skill

    return run_skill(skill, stream, command)


if __name__ == "__main__":
    main()
