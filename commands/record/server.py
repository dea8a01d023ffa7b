"""The server's loop. It never waits for one client: it commits whatever requests are complete."""

import os
import selectors
import signal
import socket
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

from ledger.chain import folder_for_writing
from ledger.errors import LedgerError, RefusedError, StoreUnavailableError
from ledger.files.permissions import admit_to_socket
from ledger.store.lock import FileLock
from loop_ledger.commands.record import client, wire
from loop_ledger.commands.record.handler import Access, Desk, Request, bad_request, refusal
from loop_ledger.commands.record.launcher import LOCK_FILE

REQUEST_SECONDS = 5.0
_TICK = 0.25
_LINGER = 0.001
_NEVER = float("inf")  # The deadline of a caller who is waiting for us.
_MAX_CALLERS = 200  # Below the 256 files that macOS lets a process open.
_MAX_BUFFERED = 4 * wire.MAX_REQUEST
_LARGE = 256 << 10  # A larger request, a batch or a question is answered by another thread.
_WORKERS = 4
_OBSERVERS = 16  # They mostly wait for git.


class _Caller:
    def __init__(self, connection: socket.socket, uid: int) -> None:
        self.connection, self.uid = connection, uid
        self.received = bytearray()
        self.deadline = time.monotonic() + REQUEST_SECONDS


def serve(
    folder: str,
    access: Access,
    *,
    idle: float | None,
    ready: Callable[[], None],
    started_for: str | None = None,
) -> None:
    """Serve until stopped, or until no request has come for `idle` seconds.

    One that was `started_for` a conversation's stream also ends with the last conversation.
    """
    if access.names:
        admit_to_socket(folder)
    else:
        folder = folder_for_writing(folder)
    desk = Desk(folder, access)
    with closing(desk.committer), closing(desk.judge):
        access.check_names(desk.committer.chain)
        with (
            only_server(folder),
            listening(folder, is_shared=bool(access.names)) as (listener, is_reachable),
        ):
            server = _Server(folder, access, desk, listener)
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
                if signal.getsignal(number) != signal.SIG_IGN:
                    signal.signal(number, lambda *_: setattr(desk, "is_told_to_stop", True))
            ready()
            server.run(idle, is_reachable, started_for)
    if _is_replaced():
        message = "ledger was upgraded or removed, so its server has stopped. Start it again."
        raise StoreUnavailableError(message)


class _Server:
    def __init__(self, folder: str, access: Access, desk: Desk, listener: socket.socket) -> None:
        self._folder, self._access, self._desk, self._listener = folder, access, desk, listener
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._callers: set[_Caller] = set()
        self._complete: list[tuple[_Caller, Request]] = []
        self._last_group = 0
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._large: dict[Future[None], int] = {}  # With each one's size.
        self._observers = ThreadPoolExecutor(_OBSERVERS)
        self._observed: deque[tuple[_Caller, Request]] = deque()
        self._bell, self._ringer = socket.socketpair()  # An observer wakes the loop with this.
        self._selector.register(self._bell, selectors.EVENT_READ)

    def run(
        self, idle: float | None, is_reachable: Callable[[], bool], started_for: str | None
    ) -> None:
        last_busy = last_tidied = time.monotonic()
        with self._bell, self._ringer, self._observers, self._workers, self._selector:
            while not self._desk.is_told_to_stop:
                self._gather(_TICK)
                now = time.monotonic()
                if now - last_tidied >= _TICK:
                    last_tidied = now
                    self._tidy(now)
                    if not is_reachable():
                        break  # The folder was moved or removed, so nobody can call any more.
                    if _is_replaced():
                        break
                if self._complete or self._large:
                    self._wait_for_company()
                    self._answer_together()
                    last_busy = time.monotonic()
                elif idle is not None and now - last_busy > idle:
                    break
                if started_for and not self._callers and self._desk.has_all_ended(started_for):
                    break
            self._gather(0)
            self._answer_together()

    def _gather(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            if key.fileobj is self._bell:
                self._bell.recv(1 << 12)
                while self._observed:
                    self._complete.append(self._observed.popleft())
            elif key.data is None:
                self._accept()
            elif key.data in self._callers:
                self._read(key.data)

    def _wait_for_company(self) -> None:
        """Callers that were just answered may be about to ask again, and a commit is costly."""
        deadline = time.monotonic() + _LINGER
        while 0 < len(self._complete) < min(2 * self._last_group, len(self._callers)):
            if (left := deadline - time.monotonic()) <= 0:
                break
            self._gather(left)

    def _accept(self) -> None:
        for _ in range(_MAX_CALLERS // 4):
            try:
                connection = self._listener.accept()[0]
                connection.setblocking(False)
                caller = _Caller(connection, wire.peer_uid(connection))
            except OSError:
                return
            self._callers.add(caller)
            self._selector.register(connection, selectors.EVENT_READ, caller)
            if not self._access.admits(caller.uid):
                self._refuse(caller, client.not_admitted(caller.uid))
                continue
            if len(self._callers) > _MAX_CALLERS:
                slowest = min(self._callers, key=lambda other: other.deadline)
                self._refuse(slowest, bad_request("it was the slowest of too many"))
            self._read(caller)

    def _read(self, caller: _Caller) -> None:
        try:
            if not (block := caller.connection.recv(1 << 16)):
                raise ConnectionResetError
            caller.received += block
            if len(caller.received) >= wire.HEAD_SIZE:
                self._take_request(caller)
        except BlockingIOError:
            pass
        except OSError:
            self._forget(caller).close()
        except ValueError as error:
            self._refuse(caller, bad_request(error))

    def _take_request(self, caller: _Caller) -> None:
        size = wire.size_of(caller.received)
        if size > wire.MAX_REQUEST + wire.HEAD_SIZE + 4 * wire.MAX_FIELDS:
            raise ValueError("it is over the limit of 128 MiB")
        if size > _LARGE and self._buffered() > _MAX_BUFFERED:
            raise ValueError("too many large requests are under way")
        if len(caller.received) < size:
            return
        if len(caller.received) > size or caller.deadline == _NEVER:
            raise ValueError("more follows it before its answer")
        request = Request.of(caller.uid, wire.unpack(bytes(caller.received)))
        caller.received.clear()
        if size > _LARGE or request.kind in (b"batch", b"judge"):
            work = self._workers.submit(self._answer_alone, self._forget(caller), request)
            self._large[work] = size
        elif request.kind in (b"hook", b"guard"):
            caller.deadline = _NEVER
            self._observers.submit(self._observe, caller, request)
        else:
            caller.deadline = _NEVER
            self._complete.append((caller, request))

    def _observe(self, caller: _Caller, request: Request) -> None:
        self._desk.observe_ahead(request)
        self._observed.append((caller, request))
        self._ringer.send(b"!")

    def _answer_together(self) -> None:
        complete, self._complete = self._complete, []
        self._last_group = len(complete)
        replies = self._desk.answer([request for _, request in complete])
        deadline = time.monotonic() + REQUEST_SECONDS
        for (caller, _), reply in zip(complete, replies, strict=True):
            caller.deadline = deadline
            if caller in self._callers and not _sent_at_once(caller.connection, reply):
                self._forget(caller).close()

    def _answer_alone(self, connection: socket.socket, request: Request) -> None:
        """Runs in a worker, which queues for the store as another process would."""
        desk = Desk(self._folder, self._access, self._desk.judge)
        with connection, closing(desk.committer):
            [reply] = desk.answer([request])
            connection.settimeout(REQUEST_SECONDS + len(reply) / (1 << 20))
            with suppress(OSError):
                connection.sendall(reply)

    def _tidy(self, now: float) -> None:
        self._large = {work: size for work, size in self._large.items() if not work.done()}
        for caller in list(self._callers):
            # A large request earns time as it arrives.
            if now > caller.deadline + len(caller.received) / (8 << 20):
                self._refuse(caller, bad_request(f"it took over {REQUEST_SECONDS:g} seconds"))

    def _buffered(self) -> int:
        return sum(len(caller.received) for caller in self._callers) + sum(self._large.values())

    def _refuse(self, caller: _Caller, error: LedgerError) -> None:
        with self._forget(caller) as connection:
            _sent_at_once(connection, refusal(error))

    def _forget(self, caller: _Caller) -> socket.socket:
        self._callers.remove(caller)
        self._selector.unregister(caller.connection)
        return caller.connection


def _is_replaced() -> bool:
    try:
        return wire.installed_build() != wire.BUILD
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _sent_at_once(connection: socket.socket, reply: bytes) -> bool:
    try:
        return connection.send(reply) == len(reply)
    except OSError:
        return False


_LOCK_SECONDS = 0.5


@contextmanager
def only_server(folder: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(os.path.join(folder, LOCK_FILE), _LOCK_SECONDS))
        except LedgerError as error:
            if error.code != "locked":
                raise
            message = f"{folder} has a server already. `ledger serve --stop` stops it."
            raise RefusedError(message, code="already-serving") from None
        yield


@contextmanager
def listening(
    folder: str, *, is_shared: bool
) -> Iterator[tuple[socket.socket, Callable[[], bool]]]:
    """The listener, and a check that the folder's socket file still leads to it."""
    path = os.path.join(folder, wire.SOCKET_FILE)
    with socket.socket(socket.AF_UNIX) as listener:
        with suppress(FileNotFoundError):
            os.unlink(path)  # Left by a server that was killed: we hold the lock.
        mask = os.umask(0o111 if is_shared else 0o177)
        try:
            wire.at_socket(folder, listener.bind)
        finally:
            os.umask(mask)
        bound = _inode_of(path)  # None if the folder has gone already.

        def is_reachable() -> bool:
            return bound is not None and _inode_of(path) == bound

        try:
            listener.listen(socket.SOMAXCONN)
            listener.setblocking(False)
            yield listener, is_reachable
        finally:
            if is_reachable():
                with suppress(FileNotFoundError):
                    os.unlink(path)


def _inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


_IDLE_SECONDS = 300

if __name__ == "__main__":
    serve(sys.argv[1], Access(), idle=_IDLE_SECONDS, ready=lambda: None, started_for=sys.argv[2])
