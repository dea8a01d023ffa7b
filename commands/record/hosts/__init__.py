"""The agent programs that are recorded, with one module for each.

To add one, write a module here that defines `HOST`, a `host.Host`, and `READER`, a subclass of
`transcripts.TranscriptReader`. Then list its name below. A module is loaded only when it is asked
for, since every hook imports this one.
"""

from ledger.errors import InputError

TYPE_CHECKING = False  # `typing` is slow to import.
if TYPE_CHECKING:
    from types import ModuleType

    from loop_ledger.commands.record.hosts.host import Host
    from loop_ledger.commands.record.hosts.transcripts import TranscriptReader

HOST_NAMES = ("claude-code", "codex", "gemini", "copilot")


def host_named(name: str) -> "Host":
    host: Host = _module_of(name).HOST
    return host


def reader_of(name: str) -> "type[TranscriptReader]":
    reader: type[TranscriptReader] = _module_of(name).READER
    return reader


def all_hosts() -> "list[Host]":
    return [host_named(name) for name in HOST_NAMES]


def host_or_generic(name: str) -> "Host":
    """Any program may call a hook. One that is not listed may use any listed host's event names."""
    from loop_ledger.commands.record.hosts.host import Host

    if name in HOST_NAMES:
        return host_named(name)
    generic = Host()
    generic.name = name or "unknown"
    generic.events = {event: kind for host in all_hosts() for event, kind in host.events.items()}
    return generic


def _module_of(name: str) -> "ModuleType":
    from importlib import import_module

    if name not in HOST_NAMES:
        raise InputError(f"there is no host {name!r}. Choose one of {', '.join(HOST_NAMES)}.")
    return import_module(f"{__name__}.{name.replace('-', '_')}")
