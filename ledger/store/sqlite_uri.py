"""Names a database file to SQLite, which by itself opens no path of over about 500 bytes."""

import os
import sqlite3
import sys
from functools import cache

from ledger.errors import StoreUnavailableError

_LONGEST_PATH = 500  # SQLite's 512 bytes must also hold the suffix `-journal`.
_ESCAPES = str.maketrans({"%": "%25", "?": "%3f", "#": "%23"})
_VFS_NAME = b"ledger-verbatim"

# Open folders, by device and inode. They stay open, since SQLite uses their names until it closes.
_descriptors: dict[tuple[int, int], int] = {}


def database_uri(path: str, option: str = "mode=rwc") -> str:
    """Return what `sqlite3.connect(..., uri=True)` takes for the file at `path`."""
    real = os.path.realpath(path)
    if len(os.fsencode(real)) > _LONGEST_PATH:
        path = _short_path(real)
        option += f"&vfs={_VFS_NAME.decode()}"
    # The empty authority keeps a path that starts with // from being read as a host.
    return f"file://{os.path.abspath(path).translate(_ESCAPES)}?{option}"


def _short_path(path: str) -> str:
    """Reach the file through a descriptor of its folder, which Linux lists in /proc."""
    folder, name = os.path.split(path)
    if not os.path.isdir("/proc/self/fd") or _verbatim_vfs() is None:
        raise StoreUnavailableError(
            f"SQLite cannot open {path} here, since that path is over {_LONGEST_PATH} bytes long. "
            "Move the project, or point LEDGER_DIR at a shorter path."
        )
    status = os.stat(folder)
    key = (status.st_dev, status.st_ino)
    if key not in _descriptors:
        _descriptors[key] = os.open(folder, os.O_RDONLY)
    return f"/proc/self/fd/{_descriptors[key]}/{name}"


@cache
def _verbatim_vfs() -> object | None:
    """Register a copy of SQLite's file layer (its VFS) that takes a path as it is given.

    The usual one resolves links, and so would arrive at the long path again. The cache keeps the
    copy alive. Returns None if this Python hides SQLite's C interface.
    """
    import ctypes
    from ctypes import c_char_p, c_int, c_void_p

    resolver = ctypes.CFUNCTYPE(c_int, c_void_p, c_char_p, c_int, c_void_p)

    class Vfs(ctypes.Structure):
        """Version 1 of `struct sqlite3_vfs`, with names for the fields that change."""

        _fields_ = (
            ("version", c_int),
            ("sizes", c_int * 2),
            ("next", c_void_p),
            ("name", c_char_p),
            ("before", c_void_p * 4),
            ("full_pathname", resolver),
            ("after", c_void_p * 8),
        )

    def copy_path(_vfs: int, path: bytes, room: int, into: int) -> int:
        if len(path) >= room:
            return sqlite3.SQLITE_CANTOPEN
        ctypes.memmove(into, path + b"\0", len(path) + 1)
        return sqlite3.SQLITE_OK

    library = ctypes.CDLL(getattr(sys.modules[sqlite3.connect.__module__], "__file__", None))
    if not hasattr(library, "sqlite3_vfs_find"):
        return None
    library.sqlite3_vfs_find.restype = ctypes.POINTER(Vfs)
    vfs = Vfs.from_buffer_copy(library.sqlite3_vfs_find(None).contents)
    vfs.version = 1
    vfs.name = _VFS_NAME
    vfs.full_pathname = resolver(copy_path)
    library.sqlite3_vfs_register(ctypes.byref(vfs), 0)
    return vfs
