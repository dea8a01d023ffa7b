"""An exclusive `flock` with a time limit. The kernel frees it when its holder dies."""

import errno
import os
import threading

from ledger.errors import StoreUnavailableError, UnsupportedError, read_only

try:
    import fcntl
except ImportError:
    raise UnsupportedError(
        "a ledger needs the file locks of Linux or macOS. On Windows, run ledger in WSL.",
        code="unsupported-system",
    ) from None


class FileLock:
    """Waits up to `wait` seconds for the lock, then raises StoreUnavailableError."""

    def __init__(self, path: str | os.PathLike[str], wait: float) -> None:
        self._path = path
        self._wait = wait

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def acquire(self) -> None:
        try:
            descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT, 0o666)
        except OSError as error:
            folder = os.path.dirname(self._path)
            if error.errno in (errno.EROFS, errno.EPERM, errno.EACCES):
                raise read_only(folder) from error
            raise StoreUnavailableError(
                f"cannot write in {folder} ({error.strerror}). "
                "Check that it exists and has free space, then retry."
            ) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._queue(descriptor)
        except OSError as error:
            os.close(descriptor)
            raise StoreUnavailableError(
                f"cannot lock {self._path} ({error.strerror}). Keep the ledger on a local disk."
            ) from error
        self._descriptor = descriptor

    def release(self) -> None:
        os.close(self._descriptor)

    def _queue(self, descriptor: int) -> None:
        """Wait for the lock. `flock` has no time limit, so a thread waits on our behalf."""
        twin = os.dup(descriptor)  # The lock lasts until both descriptors are closed.

        def wait() -> None:
            try:
                fcntl.flock(twin, fcntl.LOCK_EX)
            finally:
                os.close(twin)

        waiter = threading.Thread(target=wait, daemon=True)
        try:
            waiter.start()
            waiter.join(self._wait)
            if waiter.is_alive():
                raise StoreUnavailableError(
                    f"another process has held {self._path} for over {self._wait:g} seconds. "
                    "Retry, or stop that process.",
                    code="locked",
                )
        except BaseException:
            os.close(descriptor)
            raise
