"""The messages that pass over the server's socket, and how both ends reach that socket.

    message   "LDG1", the size of the rest, then fields
    field     its size, then its bytes. The size 0xFFFFFFFF stands for an absent value.
    request   "build", the client's BUILD, the request's kind, then its fields (see `handler`).
              `status` and `stop` have only their kind, so that any install understands them.
    reply     the exit code, the error's code, standard output, then lines for standard error

Sizes take four bytes, big-endian. The format is private: a client whose request is not understood
writes directly. Every `emit` and `hook` imports this module, so it imports little.
"""

import os
import socket
import sys
from collections.abc import Callable, Sequence

SOCKET_FILE = "serve.sock"
MAGIC = b"LDG1"
HEAD_SIZE = 8
MAX_REQUEST = 128 << 20
MAX_FIELDS = 4096
_ABSENT = b"\xff" * 4
_MAX_ADDRESS = 100  # Of 108 bytes on Linux, and 104 on macOS.


def installed_build() -> int:
    """Return when this code was installed, which also tells two installs of one version apart."""
    return os.stat(__file__).st_mtime_ns


BUILD = installed_build()


def pack(fields: Sequence[bytes | None]) -> bytes:
    parts: list[bytes] = []
    for field in fields:
        parts += (_ABSENT,) if field is None else (len(field).to_bytes(4), field)
    return b"".join([MAGIC, sum(map(len, parts)).to_bytes(4), *parts])


def size_of(head: bytes | bytearray) -> int:
    """Return the size of the whole message that starts with `head`. ValueError if it is not one."""
    if head[:4] != MAGIC:
        raise ValueError("it is not in this release's format")
    return HEAD_SIZE + int.from_bytes(head[4:HEAD_SIZE])


def unpack(message: bytes) -> list[bytes | None]:
    fields: list[bytes | None] = []
    at = HEAD_SIZE
    while at < len(message) and len(fields) < MAX_FIELDS:
        size = message[at : at + 4]
        at += 4
        if size == _ABSENT:
            fields.append(None)
        else:
            end = at + int.from_bytes(size)
            fields.append(message[at:end])
            at = end
    if at != len(message):
        raise ValueError("its fields do not add up to its size")
    return fields


def to_field(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogatepass")


def to_text(field: bytes | None) -> str | None:
    return None if field is None else field.decode(errors="surrogatepass")


def socket_path(folder: str) -> str:
    return os.path.join(folder, SOCKET_FILE)


def at_socket(folder: str, use: Callable[[str], object]) -> None:
    """Call `use` with an address for the folder's socket, however long the folder's path is."""
    if len(os.fsencode(socket_path(folder))) <= _MAX_ADDRESS:
        use(socket_path(folder))
    elif hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd"):
        descriptor = os.open(folder, os.O_PATH)
        try:
            use(f"/proc/self/fd/{descriptor}/{SOCKET_FILE}")
        finally:
            os.close(descriptor)
    else:
        from contextlib import chdir

        with chdir(folder):
            use(SOCKET_FILE)


def peer_uid(connection: socket.socket) -> int:
    """Return the user at the other end, as the kernel reports it."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(0, 1, 76)  # LOCAL_PEERCRED, on macOS and FreeBSD.
    return int.from_bytes(credentials[4:8], sys.byteorder)
