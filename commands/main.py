"""The `ledger` command. Agents' calls skip Typer, which takes longer to load than they to run."""

import os
import sys

_HOOK_COMMANDS = ("install", "uninstall", "flush", "--help", "-h")
_CHANGE_A_VERDICT = ("check", "verdict", "waive", "rules", "redact")  # And each review step.


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["hook"] and not any(word in _HOOK_COMMANDS for word in words[1:2]):
        _hook(words[1:])
    from loop_ledger.commands.terminal.console import collect_rarely, exit_code_of

    if words[:1] != ["emit"]:  # A served `emit` loads too little for that to pay.
        collect_rarely()
    code = exit_code_of(lambda: _run(words))
    # Everything is flushed and closed by now, and tearing the interpreter down takes a while.
    if sys.stdout is not None:
        exit_code_of(sys.stdout.flush)
    os._exit(code)


def _hook(words: list[str]) -> None:
    """Run a hook, and exit 0 whatever happens, since any other code can block the agent."""
    try:
        from loop_ledger.commands.record.hooks.entry import take_payload

        take_payload(words)
    except BaseException as error:
        os.write(2, f"ledger: this hook event may be lost ({type(error).__name__}).\n".encode())
        if os.environ.get("LEDGER_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)


def _run(words: list[str]) -> int:
    """Run a well-formed `emit`, `skill`, `run` or `check`. Typer takes the rest."""
    if sys.stdout is None and words[:1] != ["run"]:  # Closed by a caller who wants no output.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    match words:
        case ["emit", *rest]:
            from loop_ledger.commands.record.emit import emit, parse_arguments

            if given := parse_arguments(rest):
                return emit(given)
        case ["skill", name] if not name.startswith("-"):
            return _ask_gate(name, None)
        case ["skill", name, "--as", asker] if not name.startswith("-"):
            return _ask_gate(name, asker)
        case ["run", "--skill", skill, "--", *program] if program:
            return _run_skill(skill, None, program)
        case ["run", "--skill", skill, "--stream", stream, "--", *program] if program:
            return _run_skill(skill, stream, program)
    try:
        if words[:1] == ["check"] and not any(word.startswith("-") for word in words):
            from loop_ledger.commands.record.check_command import check_and_print

            return check_and_print(words[1:])
        from loop_ledger.commands.cli import run

        return run(words)
    finally:
        if words and words[0] in _CHANGE_A_VERDICT:
            from loop_ledger.commands.record.background import push_soon

            push_soon()


def _ask_gate(skill: str, asker: str | None) -> int:
    from loop_ledger.commands.workflows.self_review import answer_on_standard_streams

    return answer_on_standard_streams(skill, asker)


def _run_skill(skill: str, stream: str | None, command: list[str]) -> int:
    from loop_ledger.commands.record.run import run_skill

    return run_skill(skill, stream, command)


if __name__ == "__main__":
    main()
