"""The arguments of `ledger emit`, read without importing anything."""

_VALUE_FLAGS = {"--stream": "stream", "--as": "actor", "--data": "data", "--id": "id", "--at": "at"}


class EmitArguments:
    type: str | None = None
    stream: str | None = None
    actor: str | None = None
    data: str | None = None
    id: str | None = None
    at: str | None = None
    attach: tuple[str, ...] = ()
    batch = False


def parse_plainly(words: list[str]) -> EmitArguments | None:
    """Parse a well-formed call. Anything else is None, and goes to Typer for help or an error."""
    arguments = EmitArguments()
    rest = iter(words)
    for word in rest:
        flag, equals, attached = word.partition("=")
        if flag in _VALUE_FLAGS or flag == "--attach":
            if (value := attached if equals else next(rest, None)) is None:
                return None
            if flag == "--attach":
                arguments.attach += (value,)
            else:
                setattr(arguments, _VALUE_FLAGS[flag], value)
        elif word == "--batch":
            arguments.batch = True
        elif word.startswith("-") or arguments.type is not None:
            return None
        else:
            arguments.type = word
    return arguments
