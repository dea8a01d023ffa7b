"""Prints output, and turns errors into messages and exit codes. It is cheap to import."""

import os
import sys

from ledger.errors import LedgerError, explain
from ledger.text import printable, storable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

INTERNAL_ERROR = 70
# JSON escapes only the first 32 control characters. These can steer a terminal too.
_UNSAFE_IN_JSON = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
_has_written = False


def collect_rarely() -> None:
    """Slow the garbage collector down before loading libraries, which it would delay."""
    import gc

    gc.set_threshold(100_000)


def write(content: bytes) -> None:
    """Write bytes to standard output, even an unbuffered one that takes them only in part."""
    global _has_written
    _has_written = _has_written or bool(content)
    rest = memoryview(content)
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) or 0 :]
    sys.stdout.buffer.flush()


def abandon_output() -> None:
    """Discard standard output after a failed write, so that flushing does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(*lines: str) -> None:
    """Print lines for a person, with any control characters in them made visible."""
    write("".join(printable(line) + "\n" for line in lines).encode())


def say_json(value: object) -> None:
    import msgspec

    write(safe_json(msgspec.json.encode(value)) + b"\n")


def safe_json(text: bytes) -> bytes:
    """Escape the characters that JSON allows and that could steer a terminal."""
    if text.isascii() and b"\x7f" not in text:
        return text
    import re

    return re.sub(_UNSAFE_IN_JSON, lambda m: f"\\u{ord(m[0]):04x}", text.decode()).encode()


def warn(message: str) -> None:
    if sys.stderr is not None:  # With it closed, `print` would fall back on standard output.
        print(f"ledger: {printable(message)}", file=sys.stderr, flush=True)


def describe_failure(error: Exception) -> tuple[int, str]:
    """Return the exit code and the one-line message for an error."""
    if isinstance(error, LedgerError):
        return error.exit_code, explain(error)
    if isinstance(error, OSError):
        return 4, f"{error}. Check the path, its permissions and free space, then retry."
    return INTERNAL_ERROR, (
        f"internal error: {error!r}. Please report it; LEDGER_DEBUG=1 shows where it arose."
    )


def say_failure_in_json(error: Exception) -> None:
    """Print an error as JSON, unless part of an answer has been printed already."""
    if _has_written or isinstance(error, BrokenPipeError):
        return
    exit_code, message = describe_failure(error)
    other = "internal-error" if exit_code == INTERNAL_ERROR else "store-unavailable"
    code = error.code if isinstance(error, LedgerError) else other
    say_json({"ok": False, "error": {"code": code, "message": storable(message)}})


def exit_code_of(command: "Callable[[], int | None]") -> int:
    """Run a command. Whatever goes wrong becomes one line on standard error."""
    try:
        return command() or 0
    except BrokenPipeError:  # As in `ledger log | head`.
        abandon_output()
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        code, message = describe_failure(error)
        if code == INTERNAL_ERROR and os.environ.get("LEDGER_DEBUG"):
            raise
        warn(message)
        return code
