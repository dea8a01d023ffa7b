"""`ledger hook HOST`. With the server up, this passes the payload on and imports nothing more."""

import _json
import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import os

from ledger.files import spool
from loop_ledger.commands.record import client, wire
from loop_ledger.commands.record.hooks.bearings import (
    GIT_SECONDS,
    GUARD_SECONDS,
    PATIENCE,
    find_ledger,
)

MAX_PAYLOAD = 64 << 20
_INPUT_SECONDS = 1.0


class _Defaults:
    """The settings that `_json` reads. `json` itself is slow to import."""

    strict = False
    parse_float = parse_int = parse_constant = str

    def __getattr__(self, hook: str) -> None:
        """The rest are hooks, and Python 3.15 asks for one more than 3.11."""


def take_payload(words: list[str]) -> None:
    _outlast_one_signal()
    host, event = _host_and_event(words)
    guards = "--guard" in words
    token, payload = client.new_token(), b"" if os.isatty(0) else _read_input()
    if not payload:
        _refuse_no_payload(host)
        return
    fields, acting_as = _fields_of(payload), os.environ.get("LEDGER_AS")
    folder, reply = find_ledger(host, fields.get("cwd")), None
    # Another user's server opens no path of ours, so it could not ask git.
    is_ready = folder and spool.is_own(folder) and not spool.has_unrecorded(folder)
    if folder and is_ready and client.has_socket(folder):
        named = [wire.to_field(text) for text in (token, host, event)]
        is_call = "tool_name" in fields or "toolName" in fields
        request = [b"guard" if guards else b"hook", *named, payload, wire.to_field(acting_as)]
        patience = PATIENCE + (GIT_SECONDS if is_call else 0) + (GUARD_SECONDS if guards else 0)
        reply = client.ask(folder, request, patience)
        if reply.exit_code == 0:
            _answer(reply.output)
            return
    from loop_ledger.commands.record.hooks.payloads import Source
    from loop_ledger.commands.record.hooks.recording import record_payload

    source = Source(host, event, token, acting_as)
    serves = "--serve" in words
    _answer(record_payload(payload, source, folder, reply, start_server=serves, guards=guards))


def _answer(text: bytes) -> None:
    while text:
        text = text[os.write(1, text) :]


def _fields_of(payload: bytes) -> dict[str, object]:
    try:
        value = _json.make_scanner(_Defaults())(payload.decode().lstrip(), 0)[0]  # type: ignore[arg-type]
    except Exception:  # It is read with more care later.
        return {}
    return value if isinstance(value, dict) else {}


def _refuse_no_payload(word: str) -> None:
    """No host calls without a payload under another name, so that is a person's slip."""
    from loop_ledger.commands.record.hooks.hosts import HOSTS

    if word in ("unknown", *(host.name for host in HOSTS)):
        usage = "`ledger hook HOST` got no payload on standard input. See `ledger hook --help`."
        os.write(2, f"ledger: {usage}\n".encode())
        return
    usage = f"`ledger hook` has no command {word!a}. Choose install, uninstall or flush."
    os.write(2, f"ledger: {usage}\n".encode())
    os._exit(2)


def _outlast_one_signal() -> None:
    """A host that is interrupted or closed signals its hooks, which are about to end anyway."""
    for number in (_signal.SIGHUP, _signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda caught, _: _signal.signal(caught, _signal.SIG_DFL))


def _host_and_event(words: list[str]) -> tuple[str, str | None]:
    """Whatever else is there is ignored: a mistyped flag must not cost the event."""
    host = event = None
    rest = iter(words)
    for word in rest:
        flag, equals, value = word.partition("=")
        if flag == "--event":
            event = value if equals else next(rest, None)
        elif host is None and not word.startswith("-"):
            host = word
    return host or "unknown", event


def _read_input() -> bytes:
    """Read to the end, or until the host has been silent for a while with the pipe left open."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    payload, size = bytearray(), 0
    _signal.signal(_signal.SIGALRM, give_up)
    try:
        while size < 16 * MAX_PAYLOAD:
            _signal.setitimer(_signal.ITIMER_REAL, _INPUT_SECONDS)
            if not (block := os.read(0, 1 << 16)):
                break
            # The rest is still read: a host may take a closed pipe for a failure.
            if (size := size + len(block)) <= MAX_PAYLOAD:
                payload += block
    except OSError:
        pass
    finally:
        _signal.signal(_signal.SIGALRM, _signal.SIG_IGN)
        _signal.setitimer(_signal.ITIMER_REAL, 0)
    return bytes(payload)
