"""`ledger hook HOST`. With the server up, this passes the payload on and imports nothing more."""

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import os

from ledger.files.location import find_folder
from loop_ledger.commands.record.client import client, wire
from loop_ledger.commands.record.hooks import places

# Codex gives its last hook three seconds, which must cover the server and then the store.
PATIENCE = 1.0
MAX_PAYLOAD = 64 << 20
_INPUT_SECONDS = 1.0


def take_payload(words: list[str]) -> None:
    _outlast_one_signal()
    host, event = _host_and_event(words)
    token, payload = client.new_token(), b"" if os.isatty(0) else _read_input()
    if not payload:
        usage = "`ledger hook HOST` got no payload on standard input. See `ledger hook --help`."
        os.write(2, f"ledger: {usage}\n".encode())
        return
    folder, reply = _find_ledger(host), None
    if folder and client.has_socket(folder) and not places.has_unrecorded(folder):
        request = [b"hook", token.encode(), wire.to_field(host), wire.to_field(event), payload]
        if (reply := client.ask(folder, request, PATIENCE)).exit_code == 0:
            return
    from loop_ledger.commands.record.hooks.payloads import Source
    from loop_ledger.commands.record.hooks.recording import record_payload

    source = Source(host, event, token)
    record_payload(payload, source, folder, reply, start_server="--serve" in words)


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


def _find_ledger(host: str) -> str | None:
    """The project's ledger, even if the agent has since changed to a folder outside it."""
    project = os.environ.get("GEMINI_PROJECT_DIR" if host == "gemini" else "CLAUDE_PROJECT_DIR")
    try:
        return (find_folder(project) if project else None) or find_folder()
    except OSError:  # The working directory is gone.
        return None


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
