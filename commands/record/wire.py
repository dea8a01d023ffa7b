"""What passes over the server's socket. Imports nothing that Python has not loaded, but `_socket`.

    message   "LDG1", the size of the rest, then fields
    field     its size, then its bytes. The size 0xFFFFFFFF stands for an absent value.
    request   maybe "build" and the client's BUILD, then its kind, then its fields (see `requests`)
    reply     the exit code, the error's code, standard output, then lines for standard error

Sizes take four bytes, big-endian. The format is private: a client that meets another version of it
writes directly.
"""

import _socket
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

SOCKET_FILE = "serve.sock"
MAGIC = b"LDG1"
HEAD_SIZE = 8
MAX_REQUEST = 128 << 20
MAX_FIELDS = 4096
_ABSENT = b"\xff" * 4
_MAX_ADDRESS = 100  # Of 108 bytes on Linux, and 104 on macOS.


def installed_build() -> int:
    """When this code was installed, which tells two installs of one version apart too."""
    return os.stat(__file__).st_mtime_ns


BUILD = installed_build()


def pack(fields: "Sequence[bytes | None]") -> bytes:
    parts: list[bytes] = []
    for field in fields:
        parts += (_ABSENT,) if field is None else (len(field).to_bytes(4), field)
    return b"".join([MAGIC, sum(map(len, parts)).to_bytes(4), *parts])


def size_of(head: bytes | bytearray) -> int:
    """The size of the whole message that starts with `head`. ValueError if it is not one."""
    if head[:4] != MAGIC:
        raise ValueError("it is not in this release's format")
    return HEAD_SIZE + int.from_bytes(head[4:HEAD_SIZE])


def unpack(message: bytes) -> list[bytes | None]:
    fields: list[bytes | None] = []
    at, end = HEAD_SIZE, len(message)
    while at < end and len(fields) < MAX_FIELDS:
        size, at = message[at : at + 4], at + 4
        if size == _ABSENT:
            fields.append(None)
        else:
            fields.append(message[at : (at := at + int.from_bytes(size))])
    if at != end:
        raise ValueError("its fields do not add up to its size")
    return fields


def to_field(text: str | None) -> bytes | None:
    return None if text is None else text.encode(errors="surrogatepass")


def to_text(field: bytes | None) -> str | None:
    return None if field is None else field.decode(errors="surrogatepass")


def at_socket(folder: str, use: "Callable[[str], object]") -> None:
    """Call `use` with an address for the folder's socket, however long the folder's path is."""
    if len(os.fsencode(path := os.path.join(folder, SOCKET_FILE))) <= _MAX_ADDRESS:
        use(path)
        return
    by_descriptor = hasattr(os, "O_PATH") and os.path.isdir("/proc/self/fd")
    descriptor = os.open(folder, os.O_PATH) if by_descriptor else os.open(".", os.O_RDONLY)
    try:
        if by_descriptor:
            use(f"/proc/self/fd/{descriptor}/{SOCKET_FILE}")
        else:
            os.chdir(folder)
            use(SOCKET_FILE)
    finally:
        if not by_descriptor:
            os.fchdir(descriptor)
        os.close(descriptor)


def peer_uid(connection: _socket.socket) -> int:
    """The user at the other end, as the kernel reports it."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(0, 1, 76)  # LOCAL_PEERCRED, on macOS and FreeBSD.
    return int.from_bytes(credentials[4:8], sys.byteorder)
