"""The `ledger` command. Agents' calls skip Typer, which takes longer to load than they to run."""

import os
import sys

_HOOK_COMMANDS = ("install", "uninstall", "flush", "--help", "-h")
_EMIT_FLAGS = "--stream --as --data --id --at --attach"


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
    """Whatever happens, the exit code is 0: any other can block the agent."""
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
    """A well-formed `emit`, `skill` or `run` runs here. Typer takes the rest, and all errors."""
    if sys.stdout is None and words[:1] != ["run"]:  # Closed by a caller who wants no output.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    match words:
        case ["emit", *rest] if call := _parse(rest, _EMIT_FLAGS, "--batch"):
            return _emit(*call)
        case ["skill", name] if not name.startswith("-"):
            from loop_ledger.commands.workflows.self_review import answer_on_standard_streams

            return answer_on_standard_streams(name)
        case ["run", "--skill", skill, "--", *program] if program:
            return _wrap(skill, None, program)
        case ["run", "--skill", skill, "--stream", stream, "--", *program] if program:
            return _wrap(skill, stream, program)
    from loop_ledger.commands.cli import run

    return run(words)


def _parse(
    words: list[str], flags: str, switches: str
) -> tuple[str | None, list[tuple[str, str]]] | None:
    """At most one argument, and each option with its value. None for anything else."""
    options: list[tuple[str, str]] = []
    argument, rest = None, iter(words)
    for word in rest:
        flag, equals, attached = word.partition("=")
        if (
            flag in flags.split()
            and (value := attached if equals else next(rest, None)) is not None
        ):
            if flag != "--attach" and flag in dict(options):
                return None
            options.append((flag, value))
        elif word in switches.split():
            options.append((word, ""))
        elif word.startswith("-") or argument is not None:
            return None
        else:
            argument = word
    return argument, options


def _emit(event_type: str | None, options: list[tuple[str, str]]) -> int:
    from loop_ledger.commands.record.emit import EmitArguments, emit

    given, named = EmitArguments(), dict(options)
    given.type, given.batch = event_type, "--batch" in named
    given.stream, given.actor, given.data = map(named.get, ("--stream", "--as", "--data"))
    given.id, given.at = named.get("--id"), named.get("--at")
    given.attach = tuple(value for flag, value in options if flag == "--attach")
    return emit(given)


def _wrap(skill: str, stream: str | None, command: list[str]) -> int:
    from loop_ledger.commands.record.run import run_skill

    return run_skill(skill, stream, command)


if __name__ == "__main__":
    main()
