"""Forked helpers, which hash pages, check signatures or fold streams for this process.

They only ever save time: whatever one fails to answer is worked out here.
"""

import gc
import mmap
import os
import selectors
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Generic, TypeVar, cast

import msgspec

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")
_encode = msgspec.msgpack.encode
_ROOM = 32 << 20  # For one task or result. Only the part that is used costs memory.


def can_fork() -> bool:
    """With other threads, a fork is unsafe."""
    return (os.cpu_count() or 1) > 1 and threading.active_count() == 1


class Helpers(Generic[_Task, _Result]):
    """Each helper has one task at a time. With one helper, results come in order."""

    def __init__(
        self, work: Callable[[_Task], _Result], task: object, result: object, most: int
    ) -> None:
        """`task` and `result` are their types."""
        self._work = work
        self._read_task: Callable[[memoryview], _Task] = msgspec.msgpack.Decoder(task).decode
        self._read_result: Callable[[memoryview], _Result] = msgspec.msgpack.Decoder(result).decode
        self._children: dict[socket.socket, int] = {}
        self._shared: dict[socket.socket, mmap.mmap] = {}  # Far cheaper than sending the bytes.
        self._busy = selectors.PollSelector()  # Each connection's data is its task.
        if can_fork():
            with suppress(OSError):
                for _ in range(most):
                    self._fork()
        self._idle = list(self._children)

    def submit(self, task: _Task) -> list[tuple[_Task, _Result]]:
        """Hand over a task, and return those that were finished to make room for it."""
        message = _encode(task) if self._children else b""  # Now, while the helpers are busy.
        done = []
        while not self._idle and self._busy.get_map():
            done.append(self._next_result())
        if not self._idle:
            return [*done, (task, self._work(task))]
        self._busy.register(connection := self._idle.pop(), selectors.EVENT_READ, task)
        try:
            self._send(connection, message)
        except (OSError, ValueError):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)  # So that neither side waits for the rest.
        return done

    def map(self, tasks: Iterable[_Task]) -> Iterator[_Result]:
        """The results in the order of their tasks, which must be hashable and differ."""
        waiting: deque[_Task] = deque()
        results: dict[_Task, _Result] = {}
        for task in chain(tasks, [None]):
            if task is not None:
                waiting.append(task)
            done = self.finish() if task is None else self.submit(task)
            results.update(done)
            while waiting and waiting[0] in results:
                yield results.pop(waiting.popleft())

    def finish(self) -> list[tuple[_Task, _Result]]:
        return [self._next_result() for _ in range(len(self._busy.get_map()))]

    def close(self) -> None:
        for connection in self._children:
            connection.close()
        for child in self._children.values():
            with suppress(ChildProcessError):
                os.waitpid(child, 0)

    def _next_result(self) -> tuple[_Task, _Result]:
        """From whichever helper is first: cores differ in speed. One that fails gets no more."""
        key = self._busy.unregister(self._busy.select()[0][0].fileobj)
        connection = cast(socket.socket, key.fileobj)
        try:
            result = self._read_result(self._receive(connection))
        except (OSError, msgspec.DecodeError):
            return key.data, self._work(key.data)
        self._idle.append(connection)
        return key.data, result

    def _fork(self) -> None:
        ours, theirs = socket.socketpair()
        self._shared[ours] = self._shared[theirs] = mmap.mmap(-1, _ROOM)
        with theirs:
            if child := os.fork():
                self._children[ours] = child
                return
            try:
                gc.disable()  # DuckDB's threads are gone, so none of its objects may be freed here.
                for parents_end in (ours, *self._children):
                    parents_end.close()
                while request := self._receive(theirs):
                    self._send(theirs, _encode(self._work(self._read_task(request))))
            finally:
                os._exit(0)

    def _send(self, connection: socket.socket, message: bytes) -> None:
        """Raises ValueError if the message is too large."""
        shared = self._shared[connection]
        shared.seek(0)
        connection.sendall(shared.write(message).to_bytes(8))

    def _receive(self, connection: socket.socket) -> memoryview:
        size = int.from_bytes(connection.recv(8, socket.MSG_WAITALL))
        return memoryview(self._shared[connection])[:size]
