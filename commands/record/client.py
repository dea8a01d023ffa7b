"""Sends requests to a ledger's server. Every `emit` and `hook` pays for what this imports."""

import errno
import os
import socket
import time

from ledger.errors import LedgerError, RefusedError, StoreUnavailableError
from loop_ledger.commands.record import wire

# These errors are about the server, not about the event, so writing directly may work.
NOT_SERVED = frozenset(
    {"no-server", "no-answer", "sandboxed", "bad-request", "user-not-allowed", "untrusted-server"}
    | {"store-unavailable"}  # Its connection may be stale.
    | {"decision"}
    | {"no-private-key", "passphrase-needed", "exposed-key", "bad-key-file"}
)


class Reply:
    """The server's answer. With an `exit_code`, `code` and `messages` describe the error."""

    def __init__(self, exit_code: int, code: str, output: bytes, messages: list[str]) -> None:
        self.exit_code = exit_code
        self.code = code
        self.output = output
        self.messages = messages

    def error(self) -> LedgerError:
        error = LedgerError(" ".join(self.messages), code=self.code)
        error.exit_code = self.exit_code
        return error


def new_token() -> str:
    """Make an id in the shape of the writer's own, whose module is too slow to import.

    It is fixed before a request is sent. If no reply comes, the client writes under the same id,
    so the event is recorded once whether or not the server got that far.
    """
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"


def has_socket(folder: str) -> bool:
    return os.path.exists(wire.socket_path(folder))


def ask(folder: str, fields: list[bytes | None], patience: float) -> Reply:
    """Send one request, and wait `patience` seconds for the reply.

    It never raises: the lack of a server or of an answer is a reply with a code in NOT_SERVED.
    """
    if fields not in ([b"status"], [b"stop"]):
        fields = [b"build", b"%d" % wire.BUILD, *fields]
    size = sum(len(field) + 4 for field in fields if field)
    if len(fields) > wire.MAX_FIELDS or size > wire.MAX_REQUEST:
        message = "the request is over the server's limit of 128 MiB. Send it in smaller parts."
        return Reply(2, "bad-request", b"", [message])
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(patience)
            wire.at_socket(folder, connection.connect)
            _check_server(wire.peer_uid(connection), folder)
            return exchange(connection, wire.pack(fields))
    except (LedgerError, OSError, ValueError) as cause:
        error = cause if isinstance(cause, LedgerError) else _unreachable(folder, cause)
        return Reply(error.exit_code, error.code, b"", [error.message])


def exchange(connection: socket.socket, request: bytes) -> Reply:
    """Send a packed request on an open connection, and read its reply."""
    try:  # noqa: SIM105 (contextlib is slow to import)
        connection.sendall(request)
    except ConnectionError:
        pass  # A refusal may have come before the server had read it all.
    received = bytearray()
    while len(received) < wire.HEAD_SIZE or len(received) < wire.size_of(received):
        block = connection.recv(1 << 16)
        if not block:
            raise ConnectionResetError
        received += block
    exit_code, code, output, *lines = [field or b"" for field in wire.unpack(bytes(received))]
    messages = [wire.to_text(line) or "" for line in lines]
    return Reply(int(exit_code), code.decode(), output, messages)


def _check_server(uid: int, folder: str) -> None:
    """Trust ourselves, root, and the folder's owner, unless anyone could have put it there."""
    if uid in (os.geteuid(), 0):
        return
    is_shared_place = os.stat(os.path.dirname(folder)).st_mode & 0o002
    is_chosen = bool(os.environ.get("LEDGER_DIR")) or not is_shared_place
    if not is_chosen or uid != os.stat(folder).st_uid:
        raise RefusedError(
            f"the socket in {folder} is served by the user {uid}, who may have planted it, "
            "so nothing was sent. If that user owns this ledger, name it in LEDGER_DIR.",
            code="untrusted-server",
        )


def _unreachable(folder: str, cause: Exception) -> LedgerError:
    """Say why a request got no reply."""
    if isinstance(cause, FileNotFoundError | ConnectionRefusedError):
        return no_server(folder)
    if not isinstance(cause, PermissionError):
        message = f"the server of {folder} did not answer. Run `ledger doctor`."
        return StoreUnavailableError(message, code="no-answer")
    if not has_socket(folder):
        return no_server(folder)
    may_connect = os.access(wire.socket_path(folder), os.W_OK, effective_ids=True)
    if cause.errno == errno.EPERM or may_connect:  # The file's mode is not what refused.
        return sandboxed(folder)
    return not_admitted(os.geteuid())


def is_foreign(folder: str) -> bool:
    """Say whether the ledger is another user's, so that only its server can write for us."""
    can_write = os.access(folder, os.W_OK, effective_ids=True)
    return os.stat(folder).st_uid != os.geteuid() and not can_write


def no_server(folder: str) -> LedgerError:
    if not os.access(folder, os.X_OK, effective_ids=True):
        return StoreUnavailableError(
            f"you have no access to {folder}. Its owner can let you reach its server with "
            "`chmod 711` on it, and `ledger serve --allow`.",
            code="user-not-allowed",
        )
    return StoreUnavailableError(
        f"no server is running for {folder}. Its owner starts one with `ledger serve`.",
        code="no-server",
    )


def sandboxed(folder: str) -> LedgerError:
    return StoreUnavailableError(
        f"a sandbox keeps this command from the socket {wire.socket_path(folder)}. "
        "Run it outside the sandbox, or allow that Unix socket in the sandbox's settings.",
        code="sandboxed",
    )


def not_admitted(uid: int) -> LedgerError:
    return RefusedError(
        f"this ledger's server does not admit the user {uid}. "
        f"Its owner can restart it with `ledger serve --allow {uid}=NAME`.",
        code="user-not-allowed",
    )
