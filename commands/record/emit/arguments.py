"""The arguments of `ledger emit`."""


class EmitArguments:
    type: str | None = None
    stream: str | None = None
    actor: str | None = None
    data: str | None = None
    id: str | None = None
    at: str | None = None
    attach: tuple[str, ...] = ()
    batch = False
