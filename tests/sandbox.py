"""The limits that the hosts' Linux sandboxes put on a command, to pass as `preexec_fn`."""

import ctypes
import platform
import socket
import struct
import sys

_NUMBERS = {
    "x86_64": {"socket": 41, "connect": 42, "sendto": 44, "shutdown": 48, "getsockname": 51},
    "aarch64": {"socket": 198, "connect": 203, "sendto": 206, "shutdown": 210, "getsockname": 204},
}.get(platform.machine())
IS_AVAILABLE = sys.platform == "linux" and _NUMBERS is not None

_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_CALL, _FIRST_ARGUMENT = 0, 16
_NO_NEW_PRIVILEGES, _SET_SECCOMP, _FILTER = 38, 22, 2


def claude_code():
    """Refuse to make a Unix socket."""
    _install(
        _instruction(_JUMP_IF_EQUAL, _NUMBERS["socket"], else_skip=3),
        _instruction(_LOAD, _FIRST_ARGUMENT),
        _instruction(_JUMP_IF_EQUAL, socket.AF_UNIX, else_skip=1),
        _REFUSE,
    )


def codex():
    """Allow a Unix socket, and refuse to use it."""
    names = ("connect", "sendto", "shutdown", "getsockname")
    _install(*(_instruction(_JUMP_IF_EQUAL, _NUMBERS[n], else_skip=1) + _REFUSE for n in names))


def _instruction(code, value, else_skip=0):
    return struct.pack("HBBI", code, 0, else_skip, value)


_REFUSE = _instruction(_RETURN, 0x50001)  # With EPERM.
_ALLOW = _instruction(_RETURN, 0x7FFF0000)


def _install(*instructions):
    code = b"".join([_instruction(_LOAD, _CALL), *instructions, _ALLOW])
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), program) == 0
