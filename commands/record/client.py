"""Asks the server. Every import here is paid by each `ledger emit` and `ledger hook`."""

import _socket
import os
import time

from ledger.errors import LedgerError, RefusedError, StoreUnavailableError
from loop_ledger.commands.record import wire

# These errors are about the server, not about the event, so writing directly may work.
NOT_SERVED = frozenset(
    {"no-server", "no-answer", "bad-request", "user-not-allowed", "untrusted-server"}
    | {"store-unavailable"}  # Its connection may be stale.
    | {"no-private-key", "passphrase-needed", "exposed-key", "bad-key-file"}
)


class Reply:
    def __init__(self, exit_code: int, code: str, output: bytes, messages: list[str]) -> None:
        self.exit_code, self.code, self.output, self.messages = exit_code, code, output, messages

    def error(self) -> LedgerError:
        error = LedgerError(" ".join(self.messages), code=self.code)
        error.exit_code = self.exit_code
        return error


def new_token() -> str:
    """An id in the shape of `ledger.sealing.new_id`, which is too slow to import.

    It is fixed before a request is sent. If no reply comes, the client writes under the same id,
    so the event is recorded once whether or not the server got that far.
    """
    return f"{time.time_ns() // 1000:014x}{os.urandom(9).hex()}"


def has_socket(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, wire.SOCKET_FILE))


def ask(folder: str, fields: list[bytes | None], patience: float) -> Reply:
    """Send one request. The lack of a server or of an answer is a reply too, in NOT_SERVED."""
    if fields not in ([b"status"], [b"stop"]):  # Any version must understand those two.
        fields = [b"build", b"%d" % wire.BUILD, *fields]
    if len(fields) > wire.MAX_FIELDS or sum(len(f) + 4 for f in fields if f) > wire.MAX_REQUEST:
        message = "the request is over the server's limit of 128 MiB. Send it in smaller parts."
        return Reply(2, "bad-request", b"", [message])
    request = wire.pack(fields)
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        connection.settimeout(patience)
        _connect(connection, folder)
        return exchange(connection, request)
    except LedgerError as error:
        return Reply(error.exit_code, error.code, b"", [error.message])
    except (OSError, ValueError):
        message = f"the server of {folder} did not answer. Run `ledger doctor`."
        return Reply(StoreUnavailableError.exit_code, "no-answer", b"", [message])
    finally:
        connection.close()


def exchange(connection: _socket.socket, request: bytes) -> Reply:
    try:  # noqa: SIM105 (contextlib is slow to import)
        connection.sendall(request)
    except ConnectionError:
        pass  # A refusal may have come before the server had read it all.
    received = bytearray()
    while len(received) < wire.HEAD_SIZE or len(received) < wire.size_of(received):
        if not (block := connection.recv(1 << 16)):
            raise ConnectionResetError
        received += block
    exit_code, code, output, *lines = [field or b"" for field in wire.unpack(bytes(received))]
    return Reply(int(exit_code), code.decode(), output, [wire.to_text(x) or "" for x in lines])


def _connect(connection: _socket.socket, folder: str) -> None:
    try:
        wire.at_socket(folder, connection.connect)
    except PermissionError:
        raise (not_admitted(os.geteuid()) if has_socket(folder) else no_server(folder)) from None
    except (FileNotFoundError, ConnectionRefusedError):
        raise no_server(folder) from None
    if not _may_serve(uid := wire.peer_uid(connection), folder):
        raise RefusedError(
            f"the socket in {folder} is served by the user {uid}, who may have planted it, "
            "so nothing was sent. If that user owns this ledger, name it in LEDGER_DIR.",
            code="untrusted-server",
        )


def _may_serve(uid: int, folder: str) -> bool:
    """Trust ourselves, root, and the folder's owner, unless anyone could have put it there."""
    if uid in (os.geteuid(), 0):
        return True
    is_shared_place = os.stat(os.path.dirname(folder)).st_mode & 0o002
    is_chosen = bool(os.environ.get("LEDGER_DIR")) or not is_shared_place
    return is_chosen and uid == os.stat(folder).st_uid


def is_foreign(folder: str) -> bool:
    """Whether the ledger is another user's, so that only its server can write for us."""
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


def not_admitted(uid: int) -> LedgerError:
    return RefusedError(
        f"this ledger's server does not admit the user {uid}. "
        f"Its owner can restart it with `ledger serve --allow {uid}=NAME`.",
        code="user-not-allowed",
    )
