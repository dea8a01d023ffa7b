"""What the machine can do with none of our code. A rate is in events a second."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from bench.harness import seconds_of

MESSAGE = os.urandom(480)  # About the size of a header.
BARE_IMPORTS = (
    "import eventsourcing.sqlite, msgspec, cryptography.hazmat.primitives.asymmetric.ed25519"
)
_KEY = Ed25519PrivateKey.generate()


def signing_rate(count: int = 50_000) -> float:
    return count / seconds_of(lambda: [_KEY.sign(MESSAGE) for _ in range(count)])


def checking_rate(count: int = 20_000) -> float:
    public = _KEY.public_key()
    signature = _KEY.sign(MESSAGE)
    return count / seconds_of(lambda: [public.verify(signature, MESSAGE) for _ in range(count)])


def checking_rate_on_two_cores(count: int = 20_000) -> float:
    """Less than twice that of one, where a busy core slows its neighbour. OpenSSL frees the GIL."""
    with ThreadPoolExecutor(2) as pool:
        return 2 * count / seconds_of(lambda: list(pool.map(checking_rate, [count, count])))


def skill_call(number: int) -> dict[str, object]:
    """About 250 bytes as JSON."""
    return {
        "skill": "lint",
        "ok": number % 20 > 0,
        "duration_ms": number % 977,
        "path": f"src/module_{number % 500}/handlers.py",
        "purpose": "Check the handlers for unused imports and unchecked input before the review",
        "input_sha256": f"{number:064x}",
    }


def reading_seconds(database: Path) -> float:
    """One core reads each entry from SQLite, hashes its data, and passes that through msgspec."""
    select = "SELECT state FROM stored_events WHERE originator_id = 'entries'"

    def read() -> None:
        with closing(sqlite3.connect(database)) as connection:
            for (state,) in connection.execute(select):
                body = state[state.index(b"\n") + 65 :]  # After the header and the signature.
                sha256(body).digest()
                msgspec.json.format(body[16:], indent=-1)

    return seconds_of(read)
