"""`ledger hook HOST`. With the server up, this passes the payload on and imports nothing more."""

import json
import os
import signal

from ledger.files.location import find_folder
from loop_ledger.commands.record import background, client, wire
from loop_ledger.commands.record.hooks import GIT_SECONDS, GUARD_SECONDS, PATIENCE
from loop_ledger.queries import unrecorded

MAX_PAYLOAD = 64 << 20
_INPUT_SECONDS = 1.0


def take_payload(words: list[str]) -> None:
    """Record the payload on standard input. `words` are the arguments after `hook`."""
    _outlast_one_signal()
    host, event = _host_and_event(words)
    guards = "--guard" in words
    token = client.new_token()
    payload = b"" if os.isatty(0) else _read_input()
    if not payload:
        _refuse_no_payload(host)
        return
    fields = _fields_of(payload)
    acting_as = os.environ.get("LEDGER_AS")
    places = _project_places(host, fields.get("cwd"))
    folder = _first_ledger(places)
    reply = None
    if folder and _is_served(folder):
        patience = PATIENCE
        if "tool_name" in fields or "toolName" in fields:
            patience += GIT_SECONDS
        if guards:
            patience += GUARD_SECONDS
        named = [wire.to_field(text) for text in (token, host, event)]
        request = [b"guard" if guards else b"hook", *named, payload, wire.to_field(acting_as)]
        reply = client.ask(folder, request, patience)
        if reply.exit_code == 0:
            _answer(reply.output)
            background.start_if_due(folder, is_hook=True)
            return

    from loop_ledger.commands.record.hooks.opt_in import USERS_FLAG, has_opted_in

    folder = folder or _first_ledger(places)  # The first look may have come while it moved.
    asked = (has_opted_in(host, place, is_users_hook=USERS_FLAG in words) for place in places)
    if not folder and not any(asked):
        return

    from loop_ledger.commands.record.hooks.payloads import HookCall
    from loop_ledger.commands.record.hooks.unserved import handle

    call = HookCall(host, event, token, acting_as)
    _answer(handle(payload, call, folder, reply, serves="--serve" in words, guards=guards))
    if folder:
        background.start_if_due(folder, is_hook=True)


def _project_places(host: str, cwd: object) -> list[str]:
    """The folders that may be the project's, the likeliest first.

    The agent may have left the project. A host that tells where it is does so in a variable with
    the first word of its name, which spares loading the host's module.
    """
    named = os.environ.get(f"{host.partition('-')[0].upper()}_PROJECT_DIR")
    try:
        own = os.getcwd()
    except OSError:  # The working directory is gone.
        own = "/"
    return [place for place in (named, cwd, own) if isinstance(place, str) and os.path.isabs(place)]


def _first_ledger(places: list[str]) -> str | None:
    return next(filter(None, map(find_folder, places)), None)


def _is_served(folder: str) -> bool:
    """Another user's server would open no path of ours, and waiting events must go first."""
    return (
        unrecorded.is_own(folder)
        and not unrecorded.has_unrecorded(folder)
        and client.has_socket(folder)
    )


def _answer(text: bytes) -> None:
    while text:
        text = text[os.write(1, text) :]


def _fields_of(payload: bytes) -> dict[str, object]:
    try:
        text = payload.decode(json.detect_encoding(payload), "replace")
        value = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _refuse_no_payload(word: str) -> None:
    """No host calls without a payload under another name, so that is a person's slip."""
    from loop_ledger.commands.record.hosts import HOST_NAMES

    if word in ("unknown", *HOST_NAMES):
        usage = "`ledger hook HOST` got no payload on standard input. See `ledger hook --help`."
        os.write(2, f"ledger: {usage}\n".encode())
        return
    usage = f"`ledger hook` has no command {word!a}. Choose install, uninstall or flush."
    os.write(2, f"ledger: {usage}\n".encode())
    os._exit(2)


def _outlast_one_signal() -> None:
    """A host that is interrupted or closed signals its hooks, which are about to end anyway."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: signal.signal(caught, signal.SIG_DFL))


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

    payload = bytearray()
    size = 0
    signal.signal(signal.SIGALRM, give_up)
    try:
        # What is over the limit is still read: a host may take a closed pipe for a failure.
        while size < 16 * MAX_PAYLOAD:
            signal.setitimer(signal.ITIMER_REAL, _INPUT_SECONDS)
            block = os.read(0, 1 << 16)
            if not block:
                break
            size += len(block)
            if size <= MAX_PAYLOAD:
                payload += block
    except OSError:
        pass
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
    return bytes(payload)
