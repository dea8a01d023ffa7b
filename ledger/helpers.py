"""Forked helpers, which hash pages or check signatures while this process walks the chain.

They only ever save time. A helper sees the very bytes that we read, and whatever it fails to
answer is worked out here.
"""

import gc
import os
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from typing import Generic, TypeVar

import msgspec

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


class Helpers(Generic[_Task, _Result]):
    """Results come in the order of their tasks. Each helper has one task at a time."""

    def __init__(
        self, work: Callable[[_Task], _Result], task: type[_Task], result: type[_Result], most: int
    ) -> None:
        self._work = work
        self._read_task = msgspec.msgpack.Decoder(task).decode
        self._read_result = msgspec.msgpack.Decoder(result).decode
        self._children: dict[socket.socket, int] = {}
        self._pending: deque[tuple[_Task, socket.socket]] = deque()
        if (os.cpu_count() or 1) > 1 and threading.active_count() == 1:  # Else a fork is unsafe.
            with suppress(OSError):
                for _ in range(most):
                    self._fork()
        self._turns = cycle(self._children)

    def submit(self, task: _Task) -> list[tuple[_Task, _Result]]:
        """Hand over a task, and return the one that made room for it, if any."""
        if not self._children:
            return [(task, self._work(task))]
        done = [self._oldest()] if len(self._pending) == len(self._children) else []
        self._pending.append((task, connection := next(self._turns)))
        with suppress(OSError):
            _send(connection, task)
        return done

    def finish(self) -> list[tuple[_Task, _Result]]:
        return [self._oldest() for _ in range(len(self._pending))]

    def close(self) -> None:
        for connection in self._children:
            connection.close()
        for child in self._children.values():
            with suppress(ChildProcessError):
                os.waitpid(child, 0)

    def _oldest(self) -> tuple[_Task, _Result]:
        task, connection = self._pending.popleft()
        try:
            return task, self._read_result(_receive(connection))
        except (OSError, msgspec.DecodeError):
            connection.close()  # Or a late answer could pass for that of the next task.
            return task, self._work(task)

    def _fork(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            if child := os.fork():
                self._children[ours] = child
                return
            try:
                gc.disable()  # DuckDB's threads are gone, so none of its objects may be freed here.
                for parents_end in (ours, *self._children):
                    parents_end.close()
                while request := _receive(theirs):
                    _send(theirs, self._work(self._read_task(request)))
            finally:
                os._exit(0)


def _send(connection: socket.socket, value: object) -> None:
    message = msgspec.msgpack.encode(value)
    try:
        connection.sendall(len(message).to_bytes(8))
        connection.sendall(message)
    except OSError:
        connection.close()  # Its peer must not wait for the rest, nor we for an answer.
        raise


def _receive(connection: socket.socket) -> bytes:
    size = int.from_bytes(connection.recv(8, socket.MSG_WAITALL))
    return connection.recv(size, socket.MSG_WAITALL) if size else b""
