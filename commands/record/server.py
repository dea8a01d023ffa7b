"""The resident writer, `ledger serve`. It takes requests from a socket, and commits them in groups.

Hooks start it as a program: `python -m` this module, the ledger's folder and their own stream.
"""

import asyncio
import errno
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

from ledger.chain import folder_for_writing
from ledger.errors import LedgerError, RefusedError, StoreUnavailableError
from ledger.store.folder import admit_to_socket
from ledger.store.lock import FileLock
from loop_ledger.commands.record import client, wire
from loop_ledger.commands.record.handler import (
    Access,
    Request,
    RequestHandler,
    bad_request,
    refusal,
    success,
)
from loop_ledger.commands.record.hooks.guard import Judge
from loop_ledger.commands.record.launcher import LOCK_FILE

REQUEST_SECONDS = 5.0  # For a request to arrive, and for a reply to leave.
_BYTES_A_SECOND = 1 << 20  # A large message gets more time.
_TICK_SECONDS = 0.25
_LINGER_SECONDS = 0.001
_LOCK_SECONDS = 0.5
_IDLE_SECONDS_FOR_HOOKS = 300
_MAX_CALLERS = 200  # Below the 256 files that macOS lets a process open.
_MAX_MESSAGE = wire.MAX_REQUEST + wire.HEAD_SIZE + 4 * wire.MAX_FIELDS
_LARGE = 256 << 10
_MAX_BUFFERED = 4 * wire.MAX_REQUEST  # Of large requests together.
_WORKERS = 4
_OBSERVERS = 16  # They mostly wait for git.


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
    judge = Judge(folder, keeps_up=True)
    with closing(judge), closing(RequestHandler(folder, access, judge)) as handler:
        access.check_names(handler.chain)
        with _only_server(folder), closing(_Listener(folder, bool(access.names))) as listener:
            server = _Server(folder, access, handler, listener)
            asyncio.run(server.run(ready, idle, started_for))
    if _is_upgraded():
        message = "ledger was upgraded or removed, so its server has stopped. Start it again."
        raise StoreUnavailableError(message)


@contextmanager
def _only_server(folder: str) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(os.path.join(folder, LOCK_FILE), _LOCK_SECONDS))
        except LedgerError as error:
            if error.code != "locked":
                raise
            message = f"{folder} has a server already. `ledger serve --stop` stops it."
            raise RefusedError(message, code="already-serving") from None
        yield


def _is_upgraded() -> bool:
    try:
        return wire.installed_build() != wire.BUILD
    except OSError as error:
        return isinstance(error, FileNotFoundError)


class _Listener:
    """The socket in a ledger's folder. Only the holder of the server's lock may make it."""

    def __init__(self, folder: str, is_shared: bool) -> None:
        self._path = wire.socket_path(folder)
        with suppress(FileNotFoundError):
            os.unlink(self._path)  # Left by a server that was killed.
        mask = os.umask(0o111 if is_shared else 0o177)
        try:
            self.socket = socket.socket(socket.AF_UNIX)
            wire.at_socket(folder, self.socket.bind)
            self.socket.listen(socket.SOMAXCONN)
        except OSError as error:
            if error.errno == errno.EPERM:
                raise client.sandboxed(folder) from None
            raise
        finally:
            os.umask(mask)
        self._bound_inode = self._inode()

    def is_reachable(self) -> bool:
        """Say whether the socket file still leads here. The folder may be moved or removed."""
        return self._bound_inode is not None and self._inode() == self._bound_inode

    def close(self) -> None:
        if self.is_reachable():
            with suppress(FileNotFoundError):
                os.unlink(self._path)
        self.socket.close()

    def _inode(self) -> int | None:
        try:
            return os.stat(self._path).st_ino
        except OSError:
            return None


class _Server:
    """Each connection has a task, which reads a request, waits for its reply and sends that.

    Small requests share a commit, on the loop's own thread. The rest run in other threads.
    """

    def __init__(
        self, folder: str, access: Access, handler: RequestHandler, listener: _Listener
    ) -> None:
        self._folder = folder
        self._access = access
        self._handler = handler
        self._listener = listener
        self._workers = ThreadPoolExecutor(_WORKERS)
        self._observers = ThreadPoolExecutor(_OBSERVERS)
        self._stopping = asyncio.Event()
        self._callers: set[asyncio.Task[None]] = set()
        self._deadlines: dict[asyncio.StreamReader, float] = {}  # Of requests still to arrive.
        self._buffered = 0
        self._last_answered = time.monotonic()
        self._group: list[tuple[Request, asyncio.Future[bytes]]] = []
        self._last_group_size = 0
        self._next_commit: asyncio.Handle | None = None

    async def run(
        self, ready: Callable[[], None], idle: float | None, started_for: str | None
    ) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        with self._workers, self._observers:
            accepting = await asyncio.start_unix_server(
                self._accept, sock=self._listener.socket, backlog=socket.SOMAXCONN
            )
            ready()
            while not self._stopping.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._stopping.wait(), _TICK_SECONDS)
                for reader, deadline in list(self._deadlines.items()):
                    if time.monotonic() > deadline:
                        self._interrupt(reader, f"it took over {REQUEST_SECONDS:g} seconds")
                if self._is_finished(idle, started_for):
                    self._stopping.set()
            accepting.close()
            while self._callers:
                for reader in list(self._deadlines):
                    self._interrupt(reader, "it is stopping")
                await asyncio.wait(self._callers, timeout=_TICK_SECONDS)

    def _is_finished(self, idle: float | None, started_for: str | None) -> bool:
        if not self._listener.is_reachable() or _is_upgraded():
            return True
        if len(self._deadlines) < len(self._callers):  # A request is being answered.
            return False
        if idle is not None and time.monotonic() - self._last_answered > idle:
            return True
        return bool(started_for and not self._callers and self._handler.has_all_ended(started_for))

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        caller = asyncio.create_task(self._converse(reader, writer))
        self._callers.add(caller)
        caller.add_done_callback(self._callers.remove)
        if len(self._callers) > _MAX_CALLERS and self._deadlines:
            slowest = min(self._deadlines, key=self._deadlines.__getitem__)
            self._interrupt(slowest, "it was the slowest of too many")

    def _interrupt(self, reader: asyncio.StreamReader, fault: str) -> None:
        """Refuse a request that has not all arrived."""
        del self._deadlines[reader]
        reader.set_exception(bad_request(fault))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Answer one caller's requests in turn, until it leaves or is refused."""
        writer.transport.set_write_buffer_limits(0)
        with closing(writer), suppress(OSError, asyncio.IncompleteReadError):
            uid = wire.peer_uid(writer.get_extra_info("socket"))
            try:
                if not self._access.admits(uid):
                    raise client.not_admitted(uid)
                while not self._stopping.is_set():
                    request = await self._read(reader, uid)
                    await _send(writer, await self._answer(request))
                    self._last_answered = time.monotonic()
            except LedgerError as error:
                await _send(writer, refusal(error))

    async def _read(self, reader: asyncio.StreamReader, uid: int) -> Request:
        self._deadlines[reader] = time.monotonic() + REQUEST_SECONDS
        try:
            head = await reader.readexactly(wire.HEAD_SIZE)
            size = wire.size_of(head)
            if size <= _LARGE:
                return Request.parse(uid, head + await reader.readexactly(size - len(head)))
            with self._buffering(size):
                self._deadlines[reader] = time.monotonic() + _seconds_for(size)
                return Request.parse(uid, head + await reader.readexactly(size - len(head)))
        except ValueError as error:
            raise bad_request(error) from None
        finally:
            self._deadlines.pop(reader, None)

    @contextmanager
    def _buffering(self, size: int) -> Iterator[None]:
        """Count a large request against the memory that all of them may take."""
        if size > _MAX_MESSAGE:
            raise bad_request("it is over the limit of 128 MiB")
        if self._buffered > _MAX_BUFFERED:
            raise bad_request("too many large requests are under way")
        self._buffered += size
        try:
            yield
        finally:
            self._buffered -= size

    async def _answer(self, request: Request) -> bytes:
        loop = asyncio.get_running_loop()
        if request.kind == b"stop":
            return self._stop(request.uid)
        if request.size > _LARGE or request.kind in (b"batch", b"judge"):
            with self._buffering(request.size):
                return await loop.run_in_executor(self._workers, self._answer_alone, request)
        if request.kind in (b"hook", b"guard"):
            await loop.run_in_executor(self._observers, self._handler.observe_ahead, request)
        return await self._join_group(request)

    def _stop(self, uid: int) -> bytes:
        if uid != self._access.own_uid:
            raise RefusedError("only the server's own user may stop it. Ask that user.")
        self._stopping.set()
        return success()

    def _answer_alone(self, request: Request) -> bytes:
        """Answer in a worker, which queues for the store as another process would."""
        with closing(RequestHandler(self._folder, self._access, self._handler.judge)) as handler:
            return handler.answer([request])[0]

    def _join_group(self, request: Request) -> asyncio.Future[bytes]:
        """Add a request to the next commit, and return its reply to come.

        Callers that were just answered may be about to ask again, and a commit is costly. So while
        the group is short of those, the commit waits for a moment.
        """
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[bytes] = loop.create_future()
        self._group.append((request, reply))
        if len(self._group) >= min(2 * self._last_group_size, len(self._callers)):
            if self._next_commit:
                self._next_commit.cancel()
            self._next_commit = loop.call_soon(self._commit_group)
        elif self._next_commit is None:
            self._next_commit = loop.call_later(_LINGER_SECONDS, self._commit_group)
        return reply

    def _commit_group(self) -> None:
        group = self._group
        self._group = []
        self._next_commit = None
        self._last_group_size = len(group)
        try:
            answers = self._handler.answer([request for request, _ in group])
        except Exception as error:  # Or its callers would wait for ever.
            answers = [refusal(error)] * len(group)
        for (_, reply), answer in zip(group, answers, strict=True):
            reply.set_result(answer)


async def _send(writer: asyncio.StreamWriter, reply: bytes) -> None:
    """Send a reply. Raises TimeoutError, an OSError, if the caller does not take it."""
    writer.write(reply)
    if writer.transport.get_write_buffer_size():
        try:
            await asyncio.wait_for(writer.drain(), _seconds_for(len(reply)))
        except TimeoutError:
            writer.transport.abort()
            raise


def _seconds_for(size: int) -> float:
    return REQUEST_SECONDS + size / _BYTES_A_SECOND


if __name__ == "__main__":
    serve(
        sys.argv[1],
        Access(),
        idle=_IDLE_SECONDS_FOR_HOOKS,
        ready=lambda: None,
        started_for=sys.argv[2],
    )
