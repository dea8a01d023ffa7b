"""Has a forked process hash the next page while this one walks the last.

It only ever saves time. The helper sees the very bytes that we read, and if anything goes wrong
the pages stop, and the caller goes on by itself from the last one that it took.
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from ledger.errors import LedgerError
from ledger.format import Record
from ledger.screening import Digested, digest_page


def digested_ahead(pages: Iterator[list[Record]]) -> Iterator[tuple[list[Record], Digested]]:
    if (os.cpu_count() or 1) < 2 or threading.active_count() > 1:  # Threads make a fork unsafe.
        return
    ours, theirs = socket.socketpair()
    child = 0
    try:
        with suppress(OSError, LedgerError, msgspec.DecodeError):
            with theirs:
                if not (child := os.fork()):
                    _help(theirs, ours)
            pending = None
            for page in pages:
                result = _receive(ours) if pending else b""
                _send(ours, page)
                if pending:
                    yield pending, msgspec.msgpack.decode(result, type=Digested)
                pending = page or None
                if pending is None:
                    return
    finally:
        ours.close()
        if child:
            with suppress(ChildProcessError):
                os.waitpid(child, 0)


def _help(connection: socket.socket, parents_end: socket.socket) -> None:
    try:
        parents_end.close()
        while request := _receive(connection):
            _send(connection, digest_page(msgspec.msgpack.decode(request, type=list[Record])))
    finally:
        os._exit(0)


def _send(connection: socket.socket, value: object) -> None:
    message = msgspec.msgpack.encode(value)
    connection.sendall(len(message).to_bytes(8))
    connection.sendall(message)


def _receive(connection: socket.socket) -> bytes:
    size = int.from_bytes(connection.recv(8, socket.MSG_WAITALL))
    return connection.recv(size, socket.MSG_WAITALL) if size else b""
